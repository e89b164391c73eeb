"""What each task would do: the engine's own writer and retry rules, run against a dry run."""

import asyncio
import inspect
from collections.abc import Awaitable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import TypeVar

from cvo.apply.delete import is_terminating
from cvo.apply.diff import conceal, unified
from cvo.apply.dryrun import Rehearsal
from cvo.apply.errors import ManifestError
from cvo.apply.merge import merged
from cvo.apply.server_side import Applied, ApplyResult, ImmutableError
from cvo.apply.unknown_fields import drop_field
from cvo.engine import events
from cvo.engine.applier import GATE, Applier
from cvo.engine.retry import RetryPolicy
from cvo.engine.scheduler import TaskFailedError, WorkerSlot
from cvo.engine.survey import Survey
from cvo.health import registry
from cvo.kube.discovery import Discovery
from cvo.kube.errors import ApiError, KubeError, NotServedError
from cvo.kube.informer import InformerFactory
from cvo.kube.resources import CLUSTER_OPERATORS, CLUSTER_VERSIONS, CRDS, Resource
from cvo.objects import CLUSTER_OPERATOR, CRD, JOB, NAMESPACE, Identity, Json, Kind, dig, versions_of
from cvo.payload.kinds import Definition
from cvo.payload.selection import Task
from cvo.plan.graph import Graph, Mode
from cvo.state.install import HOME
from cvo.status.blockers import Blocker

T = TypeVar("T")

_TRIES = 3


class Action(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    RECREATE = "recreate"
    DELETE = "delete"
    FAIL = "fail"
    UNCHANGED = "unchanged"
    SKIP = "skip"


@dataclass(frozen=True, slots=True)
class Change:
    task: Task
    action: Action
    diff: str = ""
    why: str = ""
    """Why it fails, is skipped or is left as it is."""
    advice: str = ""
    unverified: str = ""
    """Why the server could not judge it."""
    immutable: str = ""
    dropped: tuple[str, ...] = ()
    awaits: str = ""
    """What keeps a ClusterOperator's gate closed as things stand."""


class _UnverifiableError(Exception):
    pass


class _Impatient(WorkerSlot):
    """Gives up where a rollout would report the task as blocked, and wait."""

    def __init__(self, task: Task, blocked: Collection[Task]) -> None:
        super().__init__()
        self._task, self._blocked = task, blocked

    async def idle(self, waiting: Awaitable[T]) -> T:
        if self._task not in self._blocked:
            return await waiting
        if inspect.iscoroutine(waiting):
            waiting.close()
        raise TaskFailedError


class _DryWriter(Applier):
    async def give_way(self, stand_in: Json, real: Json) -> None:
        await self._client.delete(CRDS, stand_in)


class Differ:
    def __init__(
        self,
        client: Rehearsal,
        discovery: Discovery,
        watches: InformerFactory,
        found: Survey,
        graph: Graph,
        stand_ins: Sequence[Json],
        emit: events.Emit,
    ) -> None:
        payload, inventory = found.payload, found.journal.inventory
        self._client, self._discovery, self._found, self._payload = client, discovery, found, payload
        self._writer = _DryWriter(client, discovery, watches, payload, graph, inventory, emit)
        self._attempts = RetryPolicy(payload, graph, self._hear)
        self._chain = graph.chains()
        self._blockers: dict[Task, Blocker] = {}
        self._new_schemas: set[Kind] = set()
        # These are made before the first task.
        self._namespaces = {HOME, *(s["metadata"]["name"] for s in stand_ins if s["kind"] == NAMESPACE.name)}
        self._kinds = {CLUSTER_OPERATOR, CLUSTER_VERSIONS.type}
        self._kinds |= {Definition.of(s).kind for s in stand_ins if s["kind"] == CRD.name}

    async def all(self, workers: int) -> list[Change]:
        by_object: dict[Identity, list[Task]] = {}
        for task in self._payload.tasks:
            by_object.setdefault(task.manifest.identity, []).append(task)
        changes: list[Change] = []
        pool = asyncio.Semaphore(workers)

        async def work(tasks: list[Task]) -> None:
            async with pool:
                changes.extend(await self._object(tasks))

        for crds in (True, False):  # What can be said of a custom object depends on its CRD's change.
            async with asyncio.TaskGroup() as group:
                for identity, tasks in by_object.items():
                    if (identity.type == CRD) == crds:
                        group.create_task(work(tasks))
        return sorted(changes, key=lambda change: change.task.index)

    def _hear(self, event: events.Event) -> None:
        if isinstance(event, events.TaskBlocked):
            self._blockers[event.task] = event.blocker

    async def _object(self, tasks: list[Task]) -> list[Change]:
        """Of the several files that may hold one object, one has the last word."""
        applying = [task for task in tasks if task.applies]
        decisive = [task for task in applying if not task.manifest.create_only][-1:] or applying[:1]
        changes = []
        for task in tasks:
            entry = self._found.journal.inventory.get(task.manifest.identity)
            if task.skip:
                change = Change(task, Action.SKIP, why=task.skip)
            elif task.manifest.deletes and self._found.mode is not Mode.UPDATE:
                change = Change(task, Action.SKIP, why="it is marked for deletion, which only an update does")
            elif task.applies and task not in decisive:
                why = f"{decisive[0].manifest.source} has the last word on it"
                change = Change(task, Action.UNCHANGED, why=why)
            elif task.applies and entry and entry.has_run_for(self._payload.release.image):
                change = Change(task, Action.UNCHANGED, why="it has already run for this release")
            else:
                change = await self._task(task)
            changes.append(change)
        await self._forget(tasks[-1])
        return changes

    async def _task(self, task: Task) -> Change:
        manifest = task.manifest
        if manifest.identity.type == CLUSTER_OPERATOR and not versions_of(manifest.body()):
            blocker = registry.no_versions(task)
            return Change(task, Action.FAIL, why=blocker.message, advice=blocker.advice)
        errors: list[Exception] = []
        try:
            worker = _Impatient(task, self._blockers)
            return await self._attempts.persist(task, worker, partial(self._attempt, task, errors))
        except _UnverifiableError as error:
            return await self._estimate(task, unverified=str(error))
        except TaskFailedError:
            blocker = self._blockers[task]
        if blocker.reason == "DependencyPending":
            return await self._estimate(task, unverified=f"it needs the release's {blocker.subject}")
        change = await self._estimate(task, why=blocker.detail or blocker.message)
        immutable = change.why if isinstance(errors[-1], ImmutableError) else ""
        return replace(change, action=Action.FAIL, advice=blocker.advice, immutable=immutable)

    async def _attempt(self, task: Task, errors: list[Exception]) -> Change:
        if errors:
            await self._forget(task)
        try:
            return await (self._delete(task) if task.manifest.deletes else self._apply(task))
        except (KubeError, ManifestError) as error:
            errors.append(error)
            if isinstance(error, ApiError) and error.missing_namespace in self._namespaces:
                raise _UnverifiableError(
                    f"the namespace {error.missing_namespace} is yet to be made"
                ) from None
            if isinstance(error, NotServedError) and task.manifest.identity.type in self._kinds:
                raise _UnverifiableError("its CRD is yet to be made") from None
            if "does not support dry run" in str(error):
                raise _UnverifiableError(str(error)) from None
            raise

    async def _delete(self, task: Task) -> Change:
        deleted = await self._writer.delete(task)
        if deleted and is_terminating(deleted.live):
            return Change(task, Action.UNCHANGED, why="it is already being deleted")
        return Change(task, Action.DELETE if deleted else Action.UNCHANGED)

    async def _apply(self, task: Task) -> Change:
        manifest, kind = task.manifest, task.manifest.identity.type
        resource = await self._discovery.resolve(manifest.api_version, kind.name)
        before, applied = await self._dry_run(task, resource)
        after = applied.live
        if kind == CRD:
            self._note_schema(task, before, after)
        if before is None:  # The server's defaults, and what it pretends to allocate, would only be noise.
            after = await self._writer.body_for(task, resource)
            for path in applied.dropped:
                drop_field(after, path)
        change = _compared(task, before, after)
        if before and applied.outcome in (ApplyResult.CREATED, ApplyResult.RECREATED):
            change = replace(
                change, action=Action.RECREATE, immutable=conceal(applied.immutable, before, after)
            )
        elif before and manifest.create_only:
            return replace(change, why="it is create-only, and exists")
        elif before and kind == JOB and (failed := registry.job_failure(task, before)):
            return replace(change, action=Action.FAIL, why=failed.detail, advice=failed.advice)
        if kind in self._new_schemas:
            unverified = "the release changes its CRD's schema"
            # A field that the old schema lacks is sent again under the new one.
            return replace(await self._estimate(task) if applied.dropped else change, unverified=unverified)
        return replace(change, dropped=applied.dropped)

    async def _dry_run(self, task: Task, resource: Resource) -> tuple[Json | None, Applied]:
        """Again if someone wrote between the read and the dry run, since that would show as cvo's change."""
        for tries in range(1, _TRIES + 1):
            before = await self._client.get(resource, *self._place(task))
            if resource.type == CLUSTER_OPERATOR:
                applied = await self._writer.announce_operator(task, self._chain[task])
            else:
                applied = await self._writer.apply(task)
            versions = {dig(obj, "metadata", "resourceVersion") for obj in (before, applied.live)}
            if not before or len(versions) == 1 or tries == _TRIES:
                break
            await self._forget(task)
        return before, applied

    def _note_schema(self, task: Task, before: Json | None, after: Json) -> None:
        kind = Definition.of(after).kind
        if dig(before, "spec", "versions") != after["spec"]["versions"]:
            self._new_schemas.add(kind)
        elif kind in self._payload.definitions:
            self._attempts.arrive(self._payload.definitions[kind][0], changed=False)

    async def _estimate(self, task: Task, *, why: str = "", unverified: str = "") -> Change:
        """From the manifest alone, where the server has given no result."""
        manifest, identity = task.manifest, task.manifest.identity
        if manifest.deletes:
            return Change(task, Action.DELETE, why=why, unverified=unverified)
        before, body = None, manifest.body()
        with suppress(KubeError, ManifestError):
            await self._forget(task)
            served = await self._discovery.find(manifest.api_version, identity.kind)
            before = await self._client.get(served, *self._place(task)) if served else None
            guess = Resource(manifest.api_version, identity.kind, "", bool(identity.namespace))
            body = await self._writer.body_for(task, served or guess)
        after = body if before is None else before if manifest.create_only else merged(before, body)
        return replace(_compared(task, before, after), why=conceal(why, before), unverified=unverified)

    def _place(self, task: Task) -> tuple[str, str]:
        identity = task.manifest.identity
        return identity.name, identity.namespace or self._payload.selection.namespace

    async def _forget(self, task: Task) -> None:
        with suppress(KubeError):
            resource = await self._discovery.resolve(task.manifest.api_version, task.manifest.identity.kind)
            self._client.forget(resource, *self._place(task))


def _compared(task: Task, before: Json | None, after: Json) -> Change:
    diff = unified(before, after)
    action = Action.CREATE if before is None else Action.UPDATE if diff else Action.UNCHANGED
    if task.manifest.identity.type != CLUSTER_OPERATOR:
        return Change(task, action, diff)
    expected = versions_of(task.manifest.body())
    closed = registry.judge_operator(before or CLUSTER_OPERATORS.new(""), expected, installing=False)
    diff = unified(_less_gate(before), _less_gate(after)) if before else ""
    return Change(task, action, diff, awaits=closed.detail if closed else "")


def _less_gate(operator: Json) -> Json:
    """That annotation is cvo's own note of what it waits for."""
    annotations = {k: v for k, v in (operator["metadata"].get("annotations") or {}).items() if k != GATE}
    return operator | {"metadata": operator["metadata"] | {"annotations": annotations}}
