"""Runs a Job to its end, and keeps the journal ahead of it, so that no run goes unrecorded."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial

from cvo.apply.result import ApplyResult
from cvo.engine.callbacks import Callbacks
from cvo.engine.context import ClusterContext
from cvo.engine.events import TaskApplied
from cvo.engine.health_gate import Gate
from cvo.engine.job_applier import JobApplier
from cvo.engine.job_rules import JobStep, ttl_of, withheld_ttl
from cvo.engine.manifest_applier import Applier
from cvo.engine.preflight import CheckedRelease
from cvo.engine.retry import RetryPolicy
from cvo.engine.scheduler import WorkerSlot
from cvo.engine.sinks.journal import JournalWriter
from cvo.health import jobs
from cvo.health.check_types import Blocker, Observed
from cvo.health.checks_by_kind import CHECKS, Judge
from cvo.kube.errors import KubeError
from cvo.kube.retry import retry_transient
from cvo.objects import JOB, Json, holds
from cvo.payload.task import Task
from cvo.state.names import TTL_ANNOTATION

_TTL_SECONDS = 5


class JobRunner:
    def __init__(
        self,
        cluster: ClusterContext,
        release: CheckedRelease,
        applier: Applier,
        retry: RetryPolicy,
        journal: JournalWriter,
        callbacks: Callbacks,
    ) -> None:
        self._cluster, self._applier, self._retry = cluster, applier, retry
        self._journal, self._callbacks = journal, callbacks
        self._plan = release.plan
        self._jobs = JobApplier(cluster, release, applier)

    async def run(self, task: Task, slot: WorkerSlot, *, wait: bool) -> None:
        """Without `wait`, only a Job that has already failed blocks, and not even that under no-wait."""
        resource = await self._retry.retry(task, slot, partial(self._applier.resource_of, task))
        confirm = partial(self._start, task, WorkerSlot())
        gate = Gate(self._cluster, resource, self._applier, task, CHECKS[JOB], confirm)
        with gate.listening():
            gate.written(await self._start(task, slot, first=True))
            while blocker := await slot.idle(gate.wait(self._judge(task, wait=wait))):
                # Deleting it is how a person asks a resident for another run, so no time to live may do that.
                await self._record(task, gate.live, keep=self._retry.forever, blocked=True)
                expires = ttl_of(gate.live) is not None
                await self._retry.fail(task, slot, blocker, asyncio.Event().wait if expires else gate.deleted)
                gate.written(await self._start(task, slot))
        await self._record(task, gate.live)

    def _judge(self, task: Task, *, wait: bool) -> Judge:
        """A Job may use any object through the API, so what is queued behind it in its own file is named."""
        if (check := self._plan.check_of(task)) is None:
            return lambda _: None
        if not wait and check.without_waiting:
            return check.without_waiting
        if not (later := self._plan.later_in_file(task)):
            return check.judge
        note, advice = jobs.queued_behind_job(later)

        def judge(job: Observed) -> Blocker | None:
            blocker = jobs.succeeded(job)
            return blocker and replace(blocker, advice=f"{blocker.advice} The {note}. {advice}")

        return judge

    async def _start(self, task: Task, slot: WorkerSlot, *, first: bool = False) -> Json | None:
        """The Job to wait for."""
        before = self._journal.entry(task.identity)

        async def once() -> Json | None:
            job = await self._jobs.read(task, self._journal.entry(task.identity), first=first)
            if job.live is None and job.entry != before:  # The note of a refused try is no sign of a run.
                job = await self._jobs.read(task, before, first=first)
            applied = await self._jobs.apply(task, job, partial(self._journal.note_job, task))
            if job.step in (JobStep.RAN_BEFORE, JobStep.DISCARD):
                outcome = ApplyResult.DELETED if job.step is JobStep.DISCARD else ApplyResult.UNCHANGED
                self._cluster.bus(TaskApplied(task, outcome, None))
                await self._journal.note_job(task, succeeded=True)
                return None
            if applied is None:
                self._cluster.bus(TaskApplied(task, ApplyResult.UNCHANGED, None))
                await self._record(task, job.live)
                return None
            self._callbacks.after_apply(task, applied.live)
            self._cluster.bus(TaskApplied.of(task, applied))
            self._applier.warn_about(task, applied)
            if ttl_of(applied.live) is not None and not holds(applied.live, "Failed"):
                await self._journal.note_job(task, may_expire=True)
            return applied.live

        return await self._retry.retry(task, slot, once)

    async def _record(
        self, task: Task, live: Json | None, *, keep: bool = False, blocked: bool = False
    ) -> None:
        """Once the journal has the Job's result, its time to live may begin."""
        if live is None or not jobs.has_ended(live):
            return
        succeeded = not blocked if task.rule and not task.no_wait else holds(live, "Complete")
        if succeeded and not task.hook and task is not self._plan.applying[task.identity][-1]:
            return  # A later manifest of this Job has the last word.
        is_saved = await self._journal.note_job(task, succeeded=succeeded)
        if is_saved and not keep and (seconds := withheld_ttl(live)) is not None:
            metadata = {"uid": live["metadata"]["uid"], "annotations": {TTL_ANNOTATION: None}}
            changes = {"metadata": metadata, "spec": {"ttlSecondsAfterFinished": seconds}}
            with suppress(KubeError):  # The next run tries again.
                patch = partial(
                    self._cluster.client.patch, await self._applier.resource_of(task), live, changes
                )
                await retry_transient(patch, seconds=_TTL_SECONDS)
