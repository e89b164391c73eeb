"""Decides on a Job's next step and sends it, once: no waiting and no retries. `apply` and `diff` share it."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from cvo.apply.errors import RefusedWriteError
from cvo.apply.result import Applied, ApplyResult
from cvo.deletion.guard import DeleteGuard, Purpose
from cvo.engine.context import ClusterContext
from cvo.engine.job_rules import JobStep, next_step, stamp, step_back, ttl_of, withheld_ttl
from cvo.engine.manifest_applier import Applier
from cvo.engine.preflight import CheckedRelease
from cvo.health.jobs import has_ended
from cvo.objects import Json, holds
from cvo.payload.manifests import RECREATE
from cvo.payload.task import Task
from cvo.plan.graph import Mode
from cvo.state.inventory import InventoryEntry


class JobState(NamedTuple):
    step: JobStep
    live: Json | None
    entry: InventoryEntry | None


async def _nothing() -> None:
    pass


class JobApplier:
    def __init__(self, cluster: ClusterContext, release: CheckedRelease, applier: Applier) -> None:
        self._client, self._warn, self._applier = cluster.client, cluster.bus.warn, applier
        self._payload, self._plan, self._options = release.payload, release.plan, release.options
        self._others = cluster.others
        self._guard = DeleteGuard(
            cluster.client, cluster.discovery, self._payload, release.inventory, self._warn
        )

    async def read(self, task: Task, entry: InventoryEntry | None, *, first: bool = True) -> JobState:
        """`first` says that this run has not started the Job yet."""
        resource = await self._applier.resource_of(task)
        live = await self._client.get(resource, task.name, self._applier.namespace_of(task))
        entry = None if entry and entry.deleted else entry
        if (rollback := self._plan.rollback) and not rollback.run_jobs and not task.hook:
            return JobState(
                step_back(live, entry, rollback.visit, recreate=self._recreates(task)), live, entry
            )
        completed = self._plan.mode is Mode.RECONCILE
        step = next_step(
            live, entry, self._plan.run_id(task), recreate=self._recreates(task), completed=completed
        )
        if step is JobStep.CREATE and not task.hook and self._ran_under_earlier_name(task):
            step = JobStep.DONE
        if first and task.hook and task.hook.replace_failed and holds(live, "Failed"):
            step = JobStep.REPLACE
        if step is JobStep.EXPIRED and (self._options.force or ttl_of(self._payload.body(task)) is None):
            step = JobStep.RUN_AGAIN
        return JobState(step, live, entry)

    async def apply(
        self, task: Task, job: JobState, before_run: Callable[[], Awaitable[object]] = _nothing
    ) -> Applied | None:
        """None if there is nothing to wait for. `before_run` comes just before a new Job is created."""
        step, live, entry = job
        if live and step is JobStep.DISCARD:
            await self._guard.delete(await self._applier.resource_of(task), live, Purpose.RECREATE)
        if step in (JobStep.DONE, JobStep.RAN_BEFORE, JobStep.DISCARD):
            return None
        if step is JobStep.EXPIRED:
            self._expired(task)
            return None
        if step is JobStep.APPLY and live and entry and self._is_final(task, live, entry):
            return Applied(ApplyResult.UNCHANGED, live, entry.digest)
        is_new = live is None or step is JobStep.REPLACE
        # Nobody might come back to give it its time to live, if nobody waits for it.
        withhold = self._waits_for(task) if is_new else withheld_ttl(live) is not None
        amend = partial(
            stamp, release_id=self._plan.run_id(task), recreate=self._recreates(task), withhold_ttl=withhold
        )
        if live and step is JobStep.REPLACE:
            applied = await self._applier.replace(task, live, amend, before_run)
        else:
            if is_new:
                self._announce_run(task, job)
                await before_run()
            applied = await self._applier.apply(task, amend)
        if live and applied.outcome in (ApplyResult.CREATED, ApplyResult.RECREATED):
            self._announce_run(task, job)
        elif live and step is JobStep.INHERIT and not holds(live, "Failed") and not self._plan.has_components:
            self._announce_no_run(task)
        return applied

    def _ran_under_earlier_name(self, task: Task) -> bool:
        givers = (other for other in self._others.known.values() if other.ref.name in self._options.take_from)
        entries = filter(None, (giver.entry(task.identity) for giver in givers))
        return any(entry.succeeded and entry.release_id == self._plan.run_id(task) for entry in entries)

    def _recreates(self, task: Task) -> bool:
        return bool(task.hook) or (self._payload.manifest(task).recreates and not task.create_only)

    def _waits_for(self, task: Task) -> bool:
        return self._options.wait_workloads and not task.no_wait

    def _is_final(self, task: Task, live: Json, entry: InventoryEntry) -> bool:
        """Sending the manifest again would change nothing, and might race with a time to live."""
        recorded = (entry.uid, entry.release_id) == (live["metadata"]["uid"], self._plan.run_id(task))
        return recorded and has_ended(live) and len(self._plan.applying[task.identity]) == 1

    def _expired(self, task: Task) -> None:
        problem = "it was started for this release and is gone, perhaps by its time to live, result unknown"
        advice = (
            "Check whether its work was done. If it is safe to run twice, run `cvo apply` again with "
            f"--force. To go on without it, pass --unmanaged {task.identity.ref}."
        )
        if self._waits_for(task) and self._plan.mode is not Mode.RECONCILE:
            raise RefusedWriteError(problem, advice)
        self._warn(f"{task.identity} is not run again: {problem}")

    def _announce_run(self, task: Task, job: JobState) -> None:
        """Unless it is the first run, or one that the manifest asks for."""
        entry, name = job.entry, task.identity
        if entry and entry.release_id == self._plan.run_id(task):
            if not task.hook:
                self._warn(f"{name} is gone, and was not seen to succeed, so it runs again")
        elif (entry or job.live) and not self._recreates(task) and not self._plan.has_components:
            self._warn(f"{name} was started by an earlier release and is not kept, so it runs again")

    def _announce_no_run(self, task: Task) -> None:
        if self._plan.rollback:
            return
        how = "give it a new name" if task.create_only else f'annotate it {RECREATE}: "true"'
        self._warn(
            f"{task.source}: {task.identity} is in the cluster already, so it does not run for this release. "
            f"To run it for each release, {how}"
        )
