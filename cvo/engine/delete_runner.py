"""Runs the tasks of manifests with the delete annotation, so that no operator goes before its objects."""

import asyncio
from functools import partial

from cvo.apply.result import ApplyResult
from cvo.deletion.finalizers import finalizers_of, may_serve_operator
from cvo.engine.context import ClusterContext
from cvo.engine.events import TaskApplied, TaskBlocked, TaskFinished
from cvo.engine.manifest_applier import Applier
from cvo.engine.preflight import CheckedRelease
from cvo.engine.retry import RetryPolicy
from cvo.engine.scheduler import BackgroundWait, WorkerSlot
from cvo.health.check_types import Blocker, Severity
from cvo.kube.retry import retry_transient
from cvo.objects import WORKLOADS, Json
from cvo.payload.kinds import is_built_in
from cvo.payload.task import Task

_LOOK_AGAIN = 0.5


class DeleteRunner:
    def __init__(
        self, cluster: ClusterContext, release: CheckedRelease, applier: Applier, retry: RetryPolicy
    ) -> None:
        self._discovery, self._emit = cluster.discovery, cluster.bus
        self._applier, self._retry = applier, retry
        plan = release.plan
        self._marked = [
            task
            for task in plan.tasks
            if task.delete and not plan.why_skipped(task) and task.identity not in plan.applying
        ]

    async def run(self, task: Task, slot: WorkerSlot) -> BackgroundWait | None:
        if await self._retry.retry(task, slot, partial(self._obstacle, task)):
            # The object that it waits for may be ordered after it.
            return BackgroundWait(self._delete_later(task), blocks_level=False)
        await self._delete(task, slot)
        return None

    async def _delete(self, task: Task, slot: WorkerSlot) -> None:
        deleted = await self._retry.retry(task, slot, partial(self._applier.delete, task))
        outcome = ApplyResult.DELETED if deleted else ApplyResult.UNCHANGED
        self._emit(TaskApplied(task, outcome, deleted.last_applied if deleted else None))

    async def _delete_later(self, task: Task) -> None:
        while blocker := await retry_transient(partial(self._obstacle, task)):
            self._emit(TaskBlocked(task, blocker))
            await asyncio.sleep(_LOOK_AGAIN)
        await self._delete(task, WorkerSlot())
        self._emit(TaskFinished(task))

    async def _obstacle(self, task: Task) -> Blocker | None:
        """A custom resource that the release deletes, whose finalizer may need this task's object."""
        workloads = [other for other in self._marked if other.type in WORKLOADS]
        workloads = [other for other in workloads if may_serve_operator(task.identity, other.identity)]
        if task not in self._marked or not workloads or not await self._read(task):
            return None
        if not any([await self._read(other) for other in workloads]):
            return None
        for other in (other for other in self._marked if not is_built_in(other.type)):
            if (live := await self._read(other)) and (names := finalizers_of(live)):
                return Blocker(
                    "ResourceDeletionPending",
                    Severity.WAIT,
                    other.identity.ref,
                    f"{task} is deleted once {other.identity} is gone",
                    detail=f"that has the finalizer {', '.join(names)}",
                    advice="If its operator does not remove that, see the operator's log.",
                )
        return None

    async def _read(self, task: Task) -> Json | None:
        found = await self._discovery.locate(
            task.identity, task.api_version, self._applier.namespace_of(task)
        )
        return found[1] if found else None
