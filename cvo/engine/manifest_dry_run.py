"""Works out what each task would do, by running the engine's own Applier against a dry run."""

import asyncio
import itertools
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum

from cvo.apply.diff import unified
from cvo.apply.dryrun import DryRunClient
from cvo.apply.errors import ManifestError, RefusedWriteError
from cvo.apply.ignored_values import with_live_values
from cvo.apply.merge import merged
from cvo.apply.origin import Origin, without_notes
from cvo.apply.result import Applied, ApplyResult
from cvo.apply.server_side import ImmutableError
from cvo.apply.unknown_fields import drop_field
from cvo.engine.context import ClusterContext
from cvo.engine.error_triage import triage
from cvo.engine.hook_rules import has_run
from cvo.engine.job_applier import JobApplier
from cvo.engine.manifest_applier import Applier
from cvo.engine.preflight import CheckedRelease
from cvo.health import operators
from cvo.health.check_types import Blocker, Observed
from cvo.health.checks_by_kind import CHECKS, judge
from cvo.kube.errors import ApiError, KubeError, NotServedError
from cvo.kube.resources import Resource
from cvo.kube.retry import backoff
from cvo.objects import (
    CLUSTER_OPERATOR,
    CRD,
    GIVEN_NAMESPACES,
    JOB,
    NAMESPACE,
    Identity,
    Json,
    Kind,
    dig,
    is_terminating,
)
from cvo.payload.kinds import Definition
from cvo.payload.task import Task
from cvo.plan.dependencies import GIVEN_KINDS
from cvo.redact import without_values_of
from cvo.state.names import GATE_ANNOTATION

_TRIES = 3
_WORKERS = 16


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
    refused: bool = False
    """It fails because cvo will not risk it."""
    taken_from: Origin | None = None
    owners: tuple[str, ...] = ()
    """The other releases for whose sake it is refused."""


class Differ:
    def __init__(
        self, cluster: ClusterContext, client: DryRunClient, release: CheckedRelease, placeholders: list[Json]
    ) -> None:
        self._client, self._discovery, self._plan = client, cluster.discovery, release.plan
        self._applier, self._redactor = Applier(cluster, release), cluster.bus.redactor
        self._jobs, self._inventory = JobApplier(cluster, release, self._applier), release.inventory
        self._payload, self._warn = release.payload, cluster.bus.warn
        self._unchanged_crds: set[Task] = set()
        self._new_schemas: set[Kind] = set()
        # These are created before the first task.
        namespaces = (p["metadata"]["name"] for p in placeholders if p["kind"] == NAMESPACE.name)
        self._namespaces = {*GIVEN_NAMESPACES, *namespaces}
        self._kinds = {*GIVEN_KINDS, *(Definition.of(p).kind for p in placeholders if p["kind"] == CRD.name)}

    async def changes(self, wanted: Iterable[Task]) -> list[Change]:
        by_object: dict[Identity, list[Task]] = {}
        for task in wanted:
            by_object.setdefault(task.identity, []).append(task)
        changes: list[Change] = []
        pool = asyncio.Semaphore(_WORKERS)

        async def work(tasks: list[Task]) -> None:
            async with pool:
                changes.extend([await self._task(task) for task in tasks])
                await self._forget(tasks[-1])

        for crds in (True, False):  # What can be said of a custom object depends on its CRD's change.
            async with asyncio.TaskGroup() as group:
                for identity, tasks in by_object.items():
                    if (identity.type == CRD) == crds:
                        group.create_task(work(tasks))
        return sorted(changes, key=lambda change: change.task.index)

    async def _task(self, task: Task) -> Change:
        if why := self._plan.why_skipped(task):
            return Change(task, Action.SKIP, why=why)
        if task.hook:
            if has_run(self._plan, task, self._inventory.get(task.identity)):
                return Change(task, Action.UNCHANGED, why="it has already run for this release")
            turn = "after" if task.hook.post else "before"
            return Change(task, Action.CREATE, why=f"a hook, which runs {turn} the rest of {task.component}")
        if task.applies:
            duplicates = [other for other in self._plan.applying[task.identity] if other.stays]
            winner = next((other for other in reversed(duplicates) if not other.create_only), duplicates[0])
            if task is not winner:
                return Change(task, Action.UNCHANGED, why=f"{winner.source} has the last word on it")
        if task.type == CLUSTER_OPERATOR and not task.versions:
            blocker = operators.no_versions(task)
            return Change(task, Action.FAIL, why=blocker.message, advice=blocker.advice)
        tries = itertools.count(1)
        while True:
            try:
                return await (self._delete(task) if task.delete else self._apply(task))
            except (KubeError, ManifestError) as error:
                if change := await self._after_error(task, error, count := next(tries)):
                    return change
            await self._forget(task)
            await asyncio.sleep(backoff(count))

    async def _after_error(self, task: Task, error: KubeError | ManifestError, tries: int) -> Change | None:
        """None to try again. It stops where a rollout would report the task as blocked."""
        if isinstance(error, ApiError) and error.missing_namespace in self._namespaces:
            return await self._estimate(task, f"the namespace {error.missing_namespace} is yet to be made")
        if isinstance(error, NotServedError) and task.type in self._kinds:
            return await self._estimate(task, "its CRD is yet to be made")
        if "does not support dry run" in str(error):
            return await self._estimate(task, str(error))
        blocker, dependency = triage(self._plan, task, error, tries, self._unchanged_crds)
        if dependency:
            return await self._estimate(task, f"it needs the release's {dependency.identity.ref}")
        if blocker is None:
            return None
        change = await self._estimate(task, failure=blocker)
        immutable = change.why if isinstance(error, ImmutableError) else ""
        return replace(change, immutable=immutable, refused=isinstance(error, RefusedWriteError))

    async def _delete(self, task: Task) -> Change:
        deleted = await self._applier.delete(task)
        if deleted and is_terminating(deleted.live):
            return Change(task, Action.UNCHANGED, why="it is already being deleted")
        return Change(task, Action.DELETE if deleted else Action.UNCHANGED)

    async def _apply(self, task: Task) -> Change:
        resource = await self._discovery.resolve(task.api_version, task.kind)
        before, applied = await self._dry_run(task, resource)
        if applied is None:
            return Change(task, Action.UNCHANGED, why="it has already run for this release")
        after = applied.live
        if task.defines and dig(before, "spec", "versions") != after["spec"]["versions"]:
            self._new_schemas.add(task.defines.kind)
        elif task.defines:
            self._unchanged_crds.update(self._plan.applying[task.identity])
        if before is None:  # The server's defaults, and what it pretends to allocate, would only be noise.
            after = await self._applier.body_for(task, resource)
            for path in applied.dropped:
                drop_field(after, path)
        change = _compared(task, before, after, applied.taken_from)
        is_awaited = self._plan.check_of(task) and (task.type == JOB or not task.create_only)
        if before and applied.outcome in (ApplyResult.CREATED, ApplyResult.RECREATED):
            immutable = without_values_of(applied.immutable, before, after)
            change = replace(change, action=Action.RECREATE, immutable=immutable)
        elif before and is_awaited and (blocker := judge(Observed(before, task))) and blocker.terminal:
            return replace(
                change, action=Action.FAIL, taken_from=None, why=blocker.detail, advice=blocker.advice
            )
        elif before and task.create_only:
            return replace(change, why="it is create-only, and exists")
        elif before and task.type in CHECKS and (caveat := CHECKS[task.type].caveat(Observed(after, task))):
            self._warn(caveat)
        if task.type in self._new_schemas:
            # A field that the old schema lacks is sent again under the new one.
            change = await self._estimate(task) if applied.dropped or applied.pending else change
            return replace(change, unverified="the release changes its CRD's schema")
        if applied.pending:
            why = f"its CRD is not updated, and lacks {', '.join(applied.pending)}"
            return replace(change, action=Action.FAIL, taken_from=None, why=why)
        return replace(change, dropped=applied.dropped)

    async def _dry_run(self, task: Task, resource: Resource) -> tuple[Json | None, Applied | None]:
        """Again if someone wrote between the read and the dry run, since that would show as cvo's change."""
        for tries in range(1, _TRIES + 1):
            before = await self._client.get(resource, task.name, self._applier.namespace_of(task))
            if task.type == JOB:
                job = await self._jobs.read(task, self._inventory.get(task.identity))
                applied = await self._jobs.apply(task, job)
            else:
                applied = await self._applier.apply(task)
            if applied is None or applied.outcome is ApplyResult.RECREATED:
                break
            versions = {dig(obj, "metadata", "resourceVersion") for obj in (before, applied.live)}
            if not before or len(versions) == 1 or tries == _TRIES:
                break
            await self._forget(task)
        return before, applied

    async def _estimate(self, task: Task, unverified: str = "", failure: Blocker | None = None) -> Change:
        """From the manifest alone, where the server has given no result."""
        before, change = None, Change(task, Action.DELETE)
        if not task.delete:
            before, body = await self._read_and_render(task)
            if before is None or task.create_only:
                change = _compared(task, before, before or body)
            else:
                sent = with_live_values(before, body, self._payload.manifest(task).ignored_fields)
                origin = None if failure else self._applier.taken_from(task, body, before)
                change = _compared(task, before, merged(before, sent, self._client.manager), origin)
        if failure is None:
            return replace(change, unverified=unverified)
        detail = self._redactor.text(without_values_of(failure.detail, before), about=task.identity)
        return replace(
            change, action=Action.FAIL, why=failure.with_detail(detail).detail, advice=failure.advice
        )

    async def _read_and_render(self, task: Task) -> tuple[Json | None, Json]:
        before = None
        with suppress(KubeError, ManifestError):
            await self._forget(task)
            if served := await self._discovery.find(task.api_version, task.kind):
                before = await self._client.get(served, task.name, self._applier.namespace_of(task))
            guess = Resource(task.api_version, task.kind, "", bool(task.namespace))
            return before, await self._applier.body_for(task, served or guess)
        return before, self._applier.merged_body(task)

    async def _forget(self, task: Task) -> None:
        with suppress(KubeError):
            resource = await self._discovery.resolve(task.api_version, task.kind)
            self._client.forget(resource, task.name, self._applier.namespace_of(task))


def _compared(task: Task, before: Json | None, after: Json, origin: Origin | None = None) -> Change:
    diff = unified(before, after)
    action = Action.CREATE if before is None else Action.UPDATE if diff else Action.UNCHANGED
    if before and origin:
        return Change(task, action, diff and unified(*without_notes(before, after)), taken_from=origin)
    if task.type != CLUSTER_OPERATOR:
        return Change(task, action, diff)
    closed = judge(Observed(before or operators.absent(task.name), task))
    diff = unified(_without_gate(before), _without_gate(after)) if before else ""
    return Change(task, action, diff, awaits=closed.detail if closed else "")


def _without_gate(operator: Json) -> Json:
    """That annotation is cvo's own note of what it waits for."""
    annotations = dict(operator["metadata"].get("annotations") or {})
    annotations.pop(GATE_ANNOTATION, None)
    return operator | {"metadata": operator["metadata"] | {"annotations": annotations}}
