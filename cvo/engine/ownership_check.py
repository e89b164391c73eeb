"""Finds, before a rollout, the manifests whose objects other releases have."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

from cvo.apply.server_side import digest_of_body
from cvo.engine.context import ClusterContext
from cvo.engine.manifest_applier import Applier
from cvo.engine.ownership.guard import OwnershipGuard
from cvo.engine.ownership.owner import SHARED, OwnedError, owned_by, owner_of
from cvo.engine.preflight import CheckedRelease
from cvo.errors import UsageError
from cvo.kube.by_name import read_metadata
from cvo.kube.resources import CRDS
from cvo.kube.retry import retry_transient
from cvo.objects import CRD, Identity, Json
from cvo.payload.task import Task
from cvo.state.names import ReleaseRef
from cvo.state.other_releases import ReleaseContents


@dataclass(slots=True)
class Overlap:
    refused: dict[Task, OwnedError] = field(default_factory=dict)
    handed_over: dict[Task, ReleaseRef] = field(default_factory=dict)
    """What --take-from moves."""


async def check_names(cluster: ClusterContext, take_from: tuple[str, ...]) -> None:
    """Raises UsageError for a name that no other release has."""
    names = [ref.name for ref in await cluster.others.read()] if take_from else []
    for name in take_from:
        if name == cluster.store.ref.name:
            raise UsageError(f'--take-from "{name}" is this release itself', "Name the new one with --name.")
        if name not in names:
            listed = f"Its other releases: {', '.join(names)}." if names else "It has no other release."
            raise UsageError(f'--take-from: the cluster has no release named "{name}"', listed)


async def overlap_of(cluster: ClusterContext, release: CheckedRelease) -> Overlap:
    plan, result = release.plan, Overlap()
    others = await cluster.others.read_unless_alone()
    by_kind: dict[tuple[str, str], list[Task]] = {}
    for task in plan.tasks if others else ():
        if not plan.why_skipped(task) and any(other.may_know(task.identity) for other in others.values()):
            by_kind.setdefault((task.api_version, task.kind), []).append(task)
    if not by_kind:
        return result
    applier, guard = Applier(cluster, release), OwnershipGuard(cluster, release)
    own = ReleaseContents(cluster.store.ref, release.journal)

    async def check_crd(task: Task) -> None:
        if live := await cluster.client.get(CRDS, task.name):
            body, ignored = await applier.body_for(task, CRDS), release.payload.manifest(task).ignored_fields
            try:
                guard.crd_write(task, body, live, digest_of_body(CRDS, body, ignored))
            except OwnedError as error:
                result.refused[task] = error

    async def check_kind(tasks: list[Task]) -> None:
        if tasks[0].type in SHARED:
            for task in (t for t in tasks if t.type == CRD and t.applies and not t.create_only):
                await check_crd(task)
            return
        for task, identity, live in await _located(cluster, applier, tasks):
            entry = release.inventory.get(task.identity)
            if task.delete and (
                not live or (entry and entry.deleted and entry.release_id == plan.release_id)
            ):
                continue
            if (owner := owner_of(identity, live, own, others, expected=True)) is None:
                continue
            if not guard.may_take(owner, identity):
                result.refused[task] = owned_by(owner)
            elif live:
                result.handed_over[task] = owner

    await asyncio.gather(*(retry_transient(partial(check_kind, tasks)) for tasks in by_kind.values()))
    result.refused = dict(sorted(result.refused.items(), key=lambda pair: pair[0].index))
    return result


async def _located(
    cluster: ClusterContext, applier: Applier, tasks: list[Task]
) -> list[tuple[Task, Identity, Json | None]]:
    """Each with its identity as the server has it, and its object's metadata."""
    if (resource := await cluster.discovery.find(tasks[0].api_version, tasks[0].kind)) is None:
        return [(task, task.identity, None) for task in tasks]
    keys = {task: applier.key_of(task, resource) for task in tasks}
    found = await read_metadata(cluster.client, resource, set(keys.values()))
    return [(task, Identity(*task.type, *key), found.get(key)) for task, key in keys.items()]
