"""Runs a chart's hooks, each in its turn, and deletes them as their policies say."""

import asyncio
from functools import partial

from cvo.apply.errors import RefusedWriteError
from cvo.apply.result import Applied
from cvo.engine.context import ClusterContext
from cvo.engine.events import TaskApplied
from cvo.engine.health_gate import Gate
from cvo.engine.hook_rules import has_run, to_delete
from cvo.engine.job_rules import stamp
from cvo.engine.job_runner import JobRunner
from cvo.engine.manifest_applier import Applier
from cvo.engine.preflight import CheckedRelease
from cvo.engine.retry import RetryPolicy
from cvo.engine.scheduler import TaskFailedError, WorkerSlot
from cvo.engine.sinks.journal import JournalWriter
from cvo.health.checks_by_kind import CHECKS, pod_succeeded
from cvo.kube.errors import KubeError
from cvo.kube.retry import retry_transient
from cvo.objects import JOB, POD, Json, dig
from cvo.payload.task import Task
from cvo.state.names import RELEASE_ANNOTATION

_DELETE_SECONDS = 5


class HookRunner:
    def __init__(
        self,
        cluster: ClusterContext,
        release: CheckedRelease,
        applier: Applier,
        retry: RetryPolicy,
        journal: JournalWriter,
        jobs: JobRunner,
    ) -> None:
        self._cluster, self._bus, self._applier, self._retry = cluster, cluster.bus, applier, retry
        self._plan, self._wait = release.plan, release.options.wait_workloads
        self._journal, self._jobs = journal, jobs

    async def run(self, task: Task, slot: WorkerSlot) -> None:
        turn = self._plan.hooks_with(task)
        # An account that an earlier try made for a Job may be gone again, so only the whole turn counts.
        if not self._has_run(task if task.runs else turn[-1]):
            try:
                await self._run(task, slot)
            except TaskFailedError:
                await self._delete(to_delete(self._plan, task, succeeded=False))
                raise
        if not any(each.runs and not self._has_run(each) for each in turn):
            await self._delete(to_delete(self._plan, task, succeeded=True))

    def _has_run(self, task: Task) -> bool:
        return has_run(self._plan, task, self._journal.entry(task.identity))

    async def _run(self, task: Task, slot: WorkerSlot) -> None:
        wait = self._wait and not task.no_wait
        if task.type == JOB:
            await self._jobs.run(task, slot, wait=wait)
        elif task.type == POD:
            await self._run_pod(task, slot, wait=wait)
        else:
            # Helm would delete it first. A Secret or a claim would lose what it holds, so it is updated.
            self._report(task, await self._retry.retry(task, slot, partial(self._applier.apply, task)))
            if task is self._plan.hooks_with(task)[-1]:
                await self._journal.note_job(task, succeeded=True)

    async def _run_pod(self, task: Task, slot: WorkerSlot, *, wait: bool) -> None:
        resource = await self._retry.retry(task, slot, partial(self._applier.resource_of, task))
        key, run_id = self._applier.key_of(task, resource), self._plan.run_id(task)
        amend = partial(stamp, release_id=run_id, recreate=True, withhold_ttl=False)

        async def start(*, again: bool) -> Json:
            live = await self._cluster.client.get(resource, task.name, key[0])
            is_ours = dig(live, "metadata", "annotations", RELEASE_ANNOTATION) == run_id
            if live and is_ours and not (again and dig(live, "status", "phase") == "Failed"):
                return live
            replacing = self._applier.replace(task, live, amend, partial(asyncio.sleep, 0)) if live else None
            return self._report(task, await (replacing or self._applier.apply(task, amend))).live

        confirm = partial(self._retry.retry, task, WorkerSlot(), partial(start, again=False))
        gate = Gate(self._cluster, resource, self._applier, task, CHECKS[POD], confirm)
        with gate.listening():
            again = bool(task.hook and task.hook.replace_failed)
            gate.written(await self._retry.retry(task, slot, partial(start, again=again)))
            while wait and (blocker := await slot.idle(gate.wait(pod_succeeded))):
                await self._retry.fail(task, slot, blocker, gate.deleted)
                gate.written(await confirm())
        if wait:
            await self._journal.note_job(task, succeeded=True)

    def _report(self, task: Task, applied: Applied) -> Applied:
        self._bus(TaskApplied(task, applied.outcome, applied.last_applied))
        self._applier.warn_about(task, applied)
        return applied

    async def _delete(self, hooks: list[Task]) -> None:
        for task in hooks:
            if entry := self._journal.entry(task.identity):
                try:
                    delete = partial(self._applier.delete_hook, task, entry.uid)
                    await retry_transient(delete, seconds=_DELETE_SECONDS)
                except (KubeError, RefusedWriteError) as error:
                    self._bus.warn(f"{task.source}: the hook {task.identity} is not deleted: {error}")
