"""Reads all that an uninstall has to know of the cluster. It writes nothing."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial

from cvo.deletion import finalizers
from cvo.deletion.dependents import HOLDS_DATA, every_kind, stored_objects
from cvo.engine.uninstall.fallout import Fallout
from cvo.engine.uninstall.members import named_by
from cvo.engine.uninstall.model import Survey, uid_of
from cvo.engine.uninstall.needs import BINDINGS, CALLERS, RUNS_PODS, services_called_by
from cvo.errors import CvoError
from cvo.kube.client import METADATA_LIST, Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import KubeError
from cvo.kube.resources import CRDS, LEASES, Resource
from cvo.kube.retry import retry_transient
from cvo.kube.transport import JSON
from cvo.objects import (
    CLAIM,
    CRD,
    NAMESPACE,
    POD,
    REPLICA_SET,
    SERVICE,
    VOLUME,
    WORKLOADS,
    Identity,
    Json,
    Kind,
    dig,
    is_terminating,
    mappings,
    owner_uids,
)
from cvo.payload.kinds import Definition, is_built_in
from cvo.state.journal_format import Journal
from cvo.state.names import ReleaseRef
from cvo.state.other_releases import OtherReleases

_ENDPOINT_SLICE = Kind("discovery.k8s.io", "EndpointSlice")
_WITH_POD_SPEC = RUNS_PODS - {REPLICA_SET}  # A ReplicaSet's only repeats its Deployment's.
_IN_FULL = {*_WITH_POD_SPEC, *BINDINGS, *CALLERS, CLAIM, VOLUME, SERVICE, LEASES.type, _ENDPOINT_SLICE}
"""Of other kinds the metadata is enough, so no Secret's value is read."""
_SECONDS = 3
_AT_ONCE = 8


async def take_survey(
    client: Client, ref: ReleaseRef, journal: Journal, cluster_version: Json | None
) -> Survey:
    named = set(named_by(journal))
    resources = await kinds_of(client)
    crds = await _read_crds(client, named)
    resources |= {each.type: each for each in map(_as_stored, crds.values()) if each}
    overrides = tuple(mappings(cluster_version, "spec", "overrides"))
    survey = Survey(ref, journal, {}, resources, overrides=overrides)

    near = {each.name if each.type == NAMESPACE else each.namespace for each in named}
    near |= {ref.namespace, (journal.plan and journal.plan.namespace) or "default"}
    while True:
        survey = await _with_objects(client, survey, near)
        present = set(map(survey.placed, named)) & survey.objects.keys()
        if (reached := _namespaces_reached(survey, present)) <= near:
            break
        near |= reached

    for kind in sorted(survey.unlisted.keys() & {*HOLDS_DATA, *(each.type for each in named)}):
        why = survey.unlisted[kind]
        raise CvoError(
            f"cannot tell what would be deleted, since no {kind.name} can be listed: {why}",
            "Nothing was deleted. Fix that, then run the same command again.",
        )
    return replace(
        survey,
        objects={identity: crds.get(identity, live) for identity, live in survey.objects.items()},
        others=await OtherReleases(client, ref).read(),
        writers=await _writers(client, survey, present),
        unanswered=_unanswered(survey, present),
    )


async def _with_objects(client: Client, survey: Survey, near: Collection[str]) -> Survey:
    """Of an object that does not matter only the UID is noted, since it may own one that does."""
    left_out: set[str] = set()

    def keeps(identity: Identity, live: Json) -> bool:
        if _matters(identity, live, near):
            return True
        if not is_terminating(live):
            left_out.add(uid_of(live))
        return False

    objects, unlisted = await list_objects(client, survey.resources.values(), matters=keeps)
    owners = frozenset(uid for live in objects.values() for uid in owner_uids(live) & left_out)
    return replace(survey, objects=objects, unlisted=unlisted, distant_owners=owners)


def _matters(identity: Identity, live: Json, near: Collection[str]) -> bool:
    """In other namespaces, Kubernetes's own kinds matter only if they hold data, or something owns them."""
    if not identity.namespace or identity.namespace in near:
        return True
    if not is_built_in(identity.type) or identity.type in HOLDS_DATA:
        return True
    return identity.type not in (POD, REPLICA_SET) and bool(owner_uids(live))


def _namespaces_reached(survey: Survey, named: Collection[Identity]) -> set[str]:
    """The Namespaces that could go with the release's objects, and those in which workloads could."""
    followers = Fallout(survey).of(named)
    reached = {each.name for each in followers if each.type == NAMESPACE}
    return reached | {each.namespace for each in followers if each.type in RUNS_PODS}


async def kinds_of(client: Client) -> dict[Kind, Resource]:
    found = await retry_transient(lambda: every_kind(Discovery(client)), seconds=_SECONDS)
    return {each.type: each for each in found if not (each.kind == "Event" and is_built_in(each.type))}


async def list_objects(
    client: Client,
    resources: Iterable[Resource],
    namespace: str = "",
    matters: Callable[[Identity, Json], bool] = lambda _identity, _live: True,
) -> tuple[dict[Identity, Json], dict[Kind, str]]:
    """The objects, and the kinds that could not be listed."""
    pool, unlisted = asyncio.Semaphore(_AT_ONCE), {}

    async def read(resource: Resource) -> list[Json]:
        accept = JSON if resource.type in _IN_FULL else METADATA_LIST
        head: Json = {"apiVersion": resource.api_version, "kind": resource.kind}
        items = (item | head async for item in stored_objects(client, resource, namespace, accept))
        return [
            item async for item in items if item["metadata"].get("uid") and matters(Identity.of(item), item)
        ]

    async def try_to_read(resource: Resource) -> list[Json]:
        try:
            async with pool:
                return await retry_transient(partial(read, resource), seconds=_SECONDS)
        except KubeError as error:
            unlisted[resource.type] = str(error)
            return []

    parts = await asyncio.gather(
        *map(try_to_read, sorted(resources, key=lambda each: is_built_in(each.type)))
    )
    once = {uid_of(item): item for part in parts for item in part}  # One object may be served in two groups.
    return {Identity.of(item): item for item in once.values()}, unlisted


async def _read_crds(client: Client, named: Collection[Identity]) -> dict[Identity, Json]:
    """Less their schemas, which are large."""

    async def read(name: str) -> Json | None:
        async with client.kinds_at_once:
            crd = await retry_transient(lambda: client.get(CRDS, name), seconds=_SECONDS)
        for version in mappings(crd, "spec", "versions"):
            version.pop("schema", None)
        return crd

    crds = await asyncio.gather(*(read(each.name) for each in named if each.type == CRD))
    return {Identity.of(crd): crd for crd in crds if crd}


def _as_stored(crd: Json) -> Resource | None:
    """At its storage version, a kind can be read even if its conversion webhook is down."""
    kind, plural, namespaced, served = Definition.of(crd)
    stored = [each["name"] for each in mappings(crd, "spec", "versions") if each.get("storage")]
    versions = sorted(served, key=lambda each: each not in stored)
    return Resource(f"{kind.group}/{versions[0]}", kind.name, plural, namespaced) if versions else None


async def _writers(
    client: Client, survey: Survey, named: Collection[Identity]
) -> Mapping[Identity, frozenset[Identity]]:
    accounts = {
        each: finalizers.account_of(survey.objects[each], each.namespace)
        for each in named
        if each.type in WORKLOADS
    }
    defined, kinds = {each.name for each in named if each.type == CRD}, {each.type for each in named}
    of_our_kinds = (
        each for each in survey.objects if each.type in kinds or survey.crd_names[each.type] in defined
    )
    held = [each for each in of_our_kinds if _needs_operator(each, survey.objects[each])]

    async def may_write(account: finalizers.Account, kind: Kind, namespace: str) -> bool:
        ask = partial(finalizers.any_may_write, client, [account], survey.resources[kind], namespace)
        async with client.kinds_at_once:
            return await retry_transient(ask, seconds=_SECONDS)

    questions = list({(account, each.type, each.namespace) for each in held for account in accounts.values()})
    answers = dict(
        zip(questions, await asyncio.gather(*(may_write(*each) for each in questions)), strict=True)
    )
    return {
        each: frozenset(
            key for key, account in accounts.items() if answers[account, each.type, each.namespace]
        )
        for each in held
    }


def _needs_operator(identity: Identity, live: Json) -> bool:
    """It has a finalizer that Kubernetes does not remove by itself."""
    names = finalizers.finalizers_of(live)
    if is_built_in(identity.type):
        return any("kubernetes.io/" not in name for name in names)
    return bool(names)


def _unanswered(survey: Survey, named: Collection[Identity]) -> frozenset[Identity]:
    answering = {
        Identity(*SERVICE, identity.namespace, dig(live, "metadata", "labels", "kubernetes.io/service-name"))
        for identity, live in survey.objects.items()
        if identity.type == _ENDPOINT_SLICE
        if any(dig(each, "conditions", "ready") for each in mappings(live, "endpoints"))
    }
    callers = (each for each in named if each.type in CALLERS)
    return frozenset(each for each in callers if services_called_by(survey.objects[each]) - answering)
