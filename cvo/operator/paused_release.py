"""What the resident operator does while it is paused: it reports health, and writes nothing else."""

import asyncio
from collections.abc import Iterator

from cvo.concurrency import wait_for_event
from cvo.deletion.put_back import put_back_all
from cvo.engine.context import ClusterContext
from cvo.health import operators
from cvo.health.check_types import Blocker, Observed, Severity
from cvo.kube.errors import KubeError
from cvo.kube.resources import CLUSTER_OPERATORS
from cvo.kube.retry import retry_transient
from cvo.objects import CLUSTER_OPERATOR, JOB, dig
from cvo.operator.context import OperatorContext
from cvo.payload.task import Task
from cvo.plan.graph import Mode
from cvo.plan.model import Plan
from cvo.state import pauses, timeline
from cvo.state.journal_format import TIMELINE, Journal, TooLargeError
from cvo.state.journal_replay import RolloutProgress
from cvo.state.live_objects import LiveObjects
from cvo.status.next_status import ControllerStatus
from cvo.status.object_health import expected, fault_of, must_stay_healthy
from cvo.status.paused_condition import PauseStatus
from cvo.status.release_health import current_plan, is_complete
from cvo.times import now

_BETWEEN_READS = 15.0


class PausedRelease:
    """It works from the journal, so that it needs no payload, and is the same after a restart."""

    def __init__(self, context: OperatorContext, journal: Journal) -> None:
        self._context, self._cluster = context, context.cluster
        self._plan = current_plan(context.cluster_version, journal.plan)
        self._complete = is_complete(context.cluster_version)
        self._progress = RolloutProgress(self._plan, journal.timeline.records)
        self._clocks = {} if self._complete else pauses.stopped_clocks(journal.timeline.records)
        self._operators = context.cluster.informers.of(CLUSTER_OPERATORS)
        self._faults: dict[Task, Blocker] = {}
        self._stopped = asyncio.Event()

    @classmethod
    async def begin(cls, context: OperatorContext, group: asyncio.TaskGroup) -> "PausedRelease":
        """For once the rollout and drift repair have stopped."""
        cluster = context.cluster
        for identity in await put_back_all(cluster.client, cluster.backups, cluster.bus.warn):
            cluster.bus.warn(f"put back {identity}, which had been deleted to replace it")
        paused = cls(context, await note_in_timeline(cluster, paused=True))
        await paused._read_objects()
        cluster.bus.record("Paused", "Paused: nothing is applied, repaired or pruned until it is resumed")
        group.create_task(paused._run())
        return paused

    def stop(self) -> None:
        self._stopped.set()

    def report(self) -> None:
        live = self._context.cluster_version
        if (request := pauses.pause_request(live)) and not self._stopped.is_set():
            blocked = None
            if self._plan:
                found = self._faults | dict(self._unhealthy_operators(self._plan)) | dict(self._errors())
                blocked = [(blocker, self._clocks.get(task.index, 0.0)) for task, blocker in found.items()]
            # A request that comes during the pause has not been considered.
            considered = dig(live, "status", "observedGeneration") or 0
            status = ControllerStatus(considered, pause=PauseStatus(request, blocked))
            self._context.status.set_controller_status(status, idle=True)

    async def _run(self) -> None:
        with self._operators.listening(lambda _: self.report()):
            while not await wait_for_event(self._stopped, min(_BETWEEN_READS, self._context.settings.resync)):
                await self._read_objects()
                self.report()

    def _reached(self, plan: Plan) -> list[Task]:
        """Those with a gate. An object that the rollout has not come to may be in any state."""
        tasks = (task for task in plan.task_of.values() if task.stays and plan.check_of(task))
        return [t for t in tasks if not t.no_wait and (self._complete or self._progress.tasks[t].started)]

    async def _read_objects(self) -> None:
        if not (plan := self._plan):
            return
        everything, live = plan.wait_for_all, self._context.cluster_version
        tasks = [
            t for t in self._reached(plan) if t.type == JOB or must_stay_healthy(t, everything=everything)
        ]
        managed = set(expected(live, plan) if self._complete else tasks)
        objects = LiveObjects(self._cluster.client, self._cluster.discovery, plan.namespace)
        await objects.read(task for task in tasks if task in managed and task.type != CLUSTER_OPERATOR)
        for gap in objects.gaps:
            self._cluster.bus.warn(f"could not read {gap}")
        read = {*objects.whole, *objects.missing}
        faults = {task: fault for task, fault in self._faults.items() if objects.gaps and task not in read}
        for task in read:
            observed, check = objects.observe(task) if task in objects.whole else None, plan.check_of(task)
            if observed and check and not self._complete:
                fault = check.judge(observed)
            else:
                fault = fault_of(task, observed, everything=everything)
            faults |= {task: fault} if fault else {}
        self._faults = faults

    def _unhealthy_operators(self, plan: Plan) -> Iterator[tuple[Task, Blocker]]:
        installing = plan.mode is Mode.INSTALL and not self._complete
        for task in self._reached(plan):
            if task.type == CLUSTER_OPERATOR:
                live = self._operators.objects.get(("", task.name)) or operators.absent(task.name)
                if blocker := operators.healthy(Observed(live, task, installing=installing)):
                    yield task, blocker

    def _errors(self) -> Iterator[tuple[Task, Blocker]]:
        """A manifest that had failed is not tried again, so it has still failed."""
        for task, record in () if self._complete else self._progress.blocked.items():
            if record.reason.startswith("UpdatePayload") and (task.hook or task.type != JOB):
                yield task, Blocker(record.reason, Severity.FAIL, task.identity.ref, record.message)


async def note_in_timeline(cluster: ClusterContext, *, paused: bool) -> Journal:
    """For while no rollout writes the journal. A restart during a pause is no new pause."""
    journal = await cluster.store.read_journal()
    is_writable = cluster.store.ref.journal(TIMELINE) not in journal.unreadable
    if is_writable and pauses.ends_in_pause(journal.timeline.records) != paused:
        record = timeline.PauseRecord(now()) if paused else timeline.ResumeRecord(now())
        contents = {"entries": [*journal.timeline.entries, timeline.to_entry(record)]}
        try:
            await retry_transient(lambda: cluster.store.write_journal(TIMELINE, contents), seconds=5)
        except (KubeError, TooLargeError) as error:
            cluster.bus.warn(f"going on without noting the pause in the journal: {error}")
    return journal
