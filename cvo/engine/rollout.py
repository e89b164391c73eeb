"""Runs a Plan. `cvo apply` and `cvo start` differ only in its policy, and in what they do next."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace

from cvo.concurrency import run_to_end
from cvo.deletion.put_back import put_back_all
from cvo.engine import events, prune
from cvo.engine.callbacks import Callbacks
from cvo.engine.context import ClusterContext
from cvo.engine.events import Result
from cvo.engine.operator_changes import reporting_changes
from cvo.engine.placeholders import needed_placeholders
from cvo.engine.preflight import CheckedRelease
from cvo.engine.scheduler import TaskFailedError, WorkerSlot, run_graph
from cvo.engine.sinks.journal import JournalWriter
from cvo.engine.sinks.status import StatusWriter
from cvo.engine.store_payload import store_payload
from cvo.engine.taken_over import report_taken_over
from cvo.engine.task_runner import TaskRunner
from cvo.kube.resources import CRDS, NAMESPACES
from cvo.kube.retry import retry_transient
from cvo.objects import JOB, NAMESPACE, Identity, dig
from cvo.plan.graph import Mode
from cvo.plan.stop import Stop
from cvo.state import pauses
from cvo.state.names import UNINSTALLING_ANNOTATION
from cvo.state.release_notes import uninstall_began
from cvo.status import spec
from cvo.status.paused_condition import LevelStop

WORKERS = {Mode.INSTALL: 32, Mode.UPDATE: 16, Mode.RECONCILE: 2}

_LAST_WRITES_SECONDS = 4
_COMPLETE_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class Policy:
    callbacks: Callbacks
    retry_forever: bool = False
    """A task that has failed is tried again, ever more slowly: someone may fix the cluster."""
    when_cancelled: Callable[[], Result] = lambda: Result.INTERRUPTED
    began: float = field(default_factory=time.monotonic)


class Rollout:
    def __init__(self, cluster: ClusterContext, status: StatusWriter, release: CheckedRelease) -> None:
        self._cluster, self._bus, self._status = cluster, cluster.bus, status
        self._release, self._plan, self._options = release, release.plan, release.options
        self._workers = release.options.workers or WORKERS[release.plan.mode]
        self._journal = JournalWriter(cluster, release)
        self._stop = release.decision.stop
        # Only a run that continues another inherits anything from the timeline.
        self._earlier = release.journal.timeline.records if release.plan.attempt else []
        self._prune_failed = False
        self._stored = asyncio.Event()

    @asynccontextmanager
    async def recording(
        self, before_first_write: Callable[[], Awaitable[None]] | None = None
    ) -> AsyncIterator[None]:
        """Inside, the status and the journal follow this rollout."""
        bus, cluster, status = self._bus, self._cluster, self._status
        generation = cluster.store.cluster_version.live["metadata"]["generation"]
        with bus.subscribed(self._journal), ExitStack() as stack:
            async with status.pause:
                waited = pauses.stopped_clocks(self._earlier)
                bus(events.RolloutStarted(self._plan, self._release.decision.target, generation, waited))
                stack.enter_context(reporting_changes(cluster, self._release))
                if before_first_write:
                    await before_first_write()
            await status.flush()  # History must show the attempt before anything else changes.
            if uninstall_began(cluster.store.cluster_version.live):
                await cluster.store.cluster_version.remove_annotation(UNINSTALLING_ANNOTATION)
                bus.warn("this calls off an unfinished uninstall, and puts back what that has deleted")
            try:
                async with asyncio.TaskGroup() as group:
                    writing = group.create_task(self._journal.run())
                    group.create_task(self._store_payload())
                    yield
                    writing.cancel()
            finally:
                await run_to_end(_LAST_WRITES_SECONDS, self._journal.flush(), status.flush(refresh=False))

    async def run(self, policy: Policy) -> Result:
        """However it ends, it emits Ended."""
        result, until, stop = Result.FAILED, "", self._stop
        graph = (stop.plan if stop else self._plan).graph
        try:
            async with self._cluster.scoped() as cluster:
                await self._prepare(cluster)
                runner = self._runner(cluster, policy)
                with runner.gates:
                    succeeded = await run_graph(
                        graph, runner, self._workers, callbacks=policy.callbacks, partial=bool(stop)
                    )
                    await self._stored.wait()  # A release that history calls Completed can be gone back to.
                    if succeeded and stop:
                        result, until = await self._stop_after_level(stop), stop.level
                        return result
                    succeeded = succeeded and await self._complete(runner)
            await report_taken_over(
                self._cluster, self._release.journal.inventory, self._journal.current.inventory
            )
            if succeeded:
                await self._prune(policy)
                result = Result.COMPLETED
            return result
        except asyncio.CancelledError:
            result = policy.when_cancelled()
            raise
        finally:
            end = self._bus.progress.summarize(result, self._plan.version, time.monotonic() - policy.began)
            self._bus(replace(end, until=until))

    async def run_without_gates(self, apply_all: Callable[[int], Awaitable[None]]) -> None:
        """For a resident operator that finds its release complete. `apply_all` is told how many workers."""
        async with self._cluster.scoped() as cluster:
            await self._prepare(cluster)
        await apply_all(self._workers)
        await report_taken_over(
            self._cluster, self._release.journal.inventory, self._journal.current.inventory
        )
        await self._prune()
        self._journal.end_rollback()

    async def follow_jobs(self, cluster: ClusterContext, group: asyncio.TaskGroup) -> None:
        """For a resident operator at rest: `group` goes on waiting for each Job that has not succeeded.

        Returns once each has been judged.
        """
        jobs = [tasks[-1] for identity, tasks in self._plan.applying.items() if identity.type == JOB]
        jobs = [task for task in jobs if task.stays]
        runner = self._runner(cluster, Policy(Callbacks(), retry_forever=True))
        waits = {
            task: group.create_task(runner.jobs.run(task, WorkerSlot(), wait=not task.no_wait))
            for task in jobs
            if not ((entry := self._journal.entry(task.identity)) and entry.succeeded)
        }
        while not all(wait.done() or task in self._bus.progress.blocked for task, wait in waits.items()):
            await asyncio.sleep(0.02)

    async def retry_prune(self) -> None:
        """For a resident operator, if its last prune has failed."""
        if self._prune_failed:
            await self._prune()

    async def withdraw_other_request(self) -> None:
        """A request for another release, left in the spec, would make a resident operator go back to it."""
        cache = self._cluster.store.cluster_version
        version, image = (dig(cache.live, "spec", "desiredUpdate", key) for key in ("version", "image"))
        if request := spec.request(cache.live):
            image = request.image
        asked, actual = (image, self._plan.image) if image else (version, self._plan.version)
        if asked and asked != actual:
            await cache.patch_spec({"desiredUpdate": None})
            self._bus.warn(f"removed spec.desiredUpdate, which asked for {version or image}")

    async def _store_payload(self) -> None:
        await store_payload(self._cluster, self._release)
        self._stored.set()

    def _runner(self, cluster: ClusterContext, policy: Policy) -> TaskRunner:
        return TaskRunner(
            cluster, self._release, self._journal, policy.callbacks, retry_forever=policy.retry_forever
        )

    async def _complete(self, runner: TaskRunner) -> bool:
        """If the server is slow to take the status, what the gates saw is out of date, and is read again."""
        seconds = _COMPLETE_SECONDS
        try:
            while not await self._status.complete(seconds):
                seconds *= 2
                await runner.recheck(final=True)
            return True
        except* TaskFailedError:
            pass
        return False

    async def _stop_after_level(self, stop: Stop) -> Result:
        if self._plan.mode is Mode.RECONCILE:  # It was complete, and stays so.
            return Result.COMPLETED
        reached = pauses.reached_indexes(self._earlier)
        later = [task.level for task in stop.held if task.level and task.index in reached]
        if later:
            self._bus.warn(f"an earlier run reached level {later[-1]}, and --until undoes nothing")
        await self._status.stop_after(LevelStop(stop.level, *later[-1:]))
        return Result.PAUSED

    async def _prepare(self, cluster: ClusterContext) -> None:
        """Puts back what a killed process was replacing, and creates the placeholders."""

        async def create() -> None:
            for body in await needed_placeholders(cluster, self._release):
                identity = Identity.of(body)
                await cluster.client.apply(NAMESPACES if identity.type == NAMESPACE else CRDS, body)
                self._bus(events.PlaceholderCreated(f"Created a stand-in for {identity}", identity))

        for identity in await put_back_all(cluster.client, cluster.backups, self._bus.warn):
            self._bus.warn(f"put back {identity}, which an interrupted run had deleted to replace it")
        if self._options.placeholders:
            await retry_transient(create)
        await prune.prune_ahead(cluster, self._release.payload, self._journal.current)

    async def _prune(self, policy: Policy | None = None) -> None:
        seconds, earlier = prune.FINALIZER_SECONDS, len(self._bus.progress.pruned)
        if policy and not policy.retry_forever and self._options.timeout:
            # Half of what is left, so that the run can still say what is stuck.
            seconds = min(seconds, (policy.began + self._options.timeout - time.monotonic()) / 2)
        if self._options.prune:
            await prune.prune(self._cluster, self._release.payload, self._journal.current, seconds)
        results = [each.result for each in self._bus.progress.pruned[earlier:]]
        self._prune_failed = events.PruneResult.FAILED in results
