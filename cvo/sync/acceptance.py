"""Gathers what the preconditions need from the cluster, and accepts or refuses a release."""

import asyncio
import platform
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from cvo.errors import RefusedError
from cvo.graph import Mode
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import ApiError
from cvo.kube.resources import CLUSTER_OPERATORS, CLUSTER_VERSIONS, CONFIG_MAPS, CRDS
from cvo.kube.retrying import persist
from cvo.kube.watching import Watches
from cvo.objects import Identity, Json, dig, holds, mappings
from cvo.payload.contents import Payload
from cvo.resources.delete import is_leaving, locate
from cvo.resources.standins import is_stand_in
from cvo.status import preconditions, upgradeable
from cvo.status.clusterversion import Target, refused_status
from cvo.status.preconditions import Finding
from cvo.sync import events
from cvo.sync.bootstrap import NAME
from cvo.sync.inventory import Inventory
from cvo.sync.survey import Survey
from cvo.times import now

_GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


class UpgradeableSources:
    """Reads what may object to a minor update. It follows the event stream for new deletions."""

    def __init__(self, client: Client, discovery: Discovery, watches: Watches, inventory: Inventory) -> None:
        self._client, self._discovery = client, discovery
        self._operators = watches.of(CLUSTER_OPERATORS)
        self._deleted = {key: (e.api_version, e.uid) for key, e in inventory.items() if e.deleted and e.uid}
        self._last = upgradeable.Sources()

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.TaskApplied) and event.task.manifest.deletes and event.receipt:
            self._deleted[event.task.manifest.identity] = event.task.manifest.api_version, event.receipt.uid

    async def read(self, afresh: bool) -> upgradeable.Sources:
        if afresh:
            gates, acks = await asyncio.gather(
                self._client.get(CONFIG_MAPS, "admin-gates", "openshift-config-managed"),
                self._client.get(CONFIG_MAPS, "admin-acks", "openshift-config"),
            )
            await asyncio.gather(*map(self._forget_if_gone, list(self._deleted)))
            self._last = upgradeable.Sources(
                (), list(self._deleted), dig(gates, "data") or {}, dig(acks, "data") or {}
            )
        return replace(self._last, operators=list(self._operators.objects.values()))

    async def _forget_if_gone(self, identity: Identity) -> None:
        api_version, uid = self._deleted[identity]
        with suppress(ApiError):  # An API that is down may still hold the object.
            found = await locate(self._client, self._discovery, identity, api_version)
            if not (found and found[1]["metadata"]["uid"] == uid and is_leaving(found[1])):
                self._deleted.pop(identity, None)


async def accept(
    client: Client,
    watches: Watches,
    survey: Survey,
    sources: UpgradeableSources,
    emit: events.Emit,
    *,
    force: bool,
) -> Target:
    """Raises RefusedError, after saying so in the status, if a precondition blocks."""
    payload, release, live = survey.payload, survey.payload.release, survey.cluster_version
    target = _target(payload)
    findings: list[Finding] = []
    objection = None
    if live and survey.history and not survey.is_head:
        objection = upgradeable.objection(
            live["spec"],
            dig(live, "status", "desired", "version") or "",
            await persist(lambda: sources.read(True)),
            progressing=holds(live, "Progressing"),
        )
        findings += preconditions.check(live, release.version, release.metadata.previous, objection)
    if payload.definitions and not survey.is_head and survey.mode is not Mode.RECONCILE:
        crds = watches.of(CRDS)
        await crds.settled()
        findings += _dropped_versions(payload, {name: crd for (_, name), crd in crds.objects.items()})
    if not findings:
        return target
    text = preconditions.describe(findings, forced=force)
    if force or not preconditions.blocks(findings):
        emit(events.Warned(text))
        return replace(target, accepted_risks=text)

    async def record() -> None:
        if (current := await client.get(CLUSTER_VERSIONS, NAME)) and current.get("status"):
            status = refused_status(current, target, text, objection, now())
            await client.replace(CLUSTER_VERSIONS, current | {"status": status}, "status")

    await persist(record)
    raise RefusedError(
        f"{release.version} was refused, and no manifest was applied. {text}",
        "Resolve that, or pass --force to go on regardless; the history records a forced update.",
    )


def _target(payload: Payload) -> Target:
    release, machine = payload.release, platform.machine()
    architecture = "Multi" if release.metadata.multi_architecture else _GO_ARCHITECTURES.get(machine, machine)
    return Target(
        release.version,
        release.image,
        payload.version_hash,
        payload.capabilities,
        architecture,
        release.metadata.url,
        release.metadata.channels,
    )


def _dropped_versions(payload: Payload, crds: dict[str, Json]) -> Iterator[Finding]:
    """The server would refuse such a CRD, but only halfway through the update."""
    for task, definition in payload.definitions.values():
        name = task.manifest.identity.name
        stored = set(dig(crds.get(name), "status", "storedVersions") or ())
        if stored <= set(definition.versions) or is_stand_in(crds[name]) or task.manifest.create_only:
            continue
        kept = {version.get("name") for version in mappings(task.manifest.body(), "spec", "versions")}
        if dropped := sorted(stored - kept):
            yield Finding(
                "CustomResourceStoredVersions",
                "StoredVersionRemoved",
                f"{task.manifest.source} drops {', '.join(dropped)} from {name}, but objects may still be "
                "stored so. Migrate them and update the CRD's status.storedVersions first.",
            )
