"""Writes the ClusterVersion's status."""

import asyncio
from dataclasses import replace

from cvo.concurrency import wait_for_event
from cvo.engine import events
from cvo.engine.context import ClusterContext
from cvo.engine.upgradeable_reader import UpgradeInputsReader
from cvo.health.check_types import Severity
from cvo.kube.errors import ApiError
from cvo.kube.retry import retry_transient
from cvo.objects import Json
from cvo.plan.graph import Mode
from cvo.state.pauses import is_paused
from cvo.status.failing_condition import BlockedSince
from cvo.status.next_status import AvailableUpdates, ControllerStatus, StatusInputs, idle_status, next_status
from cvo.status.paused_condition import LevelStop, without_pause
from cvo.times import now

# The 30 and 40 minute rules change the status with no event.
_CLOCK_TICK = 10.0
_BETWEEN_WRITES = 0.5


class StatusWriter:
    def __init__(self, cluster: ClusterContext, upgrade_inputs: UpgradeInputsReader) -> None:
        self._cache, self._upgrade_inputs = cluster.store.cluster_version, upgrade_inputs
        self._progress, self._warn = cluster.bus.progress, cluster.bus.warn
        self._redactor = cluster.bus.redactor
        self._controller = ControllerStatus()
        self._updates: AvailableUpdates | None = None
        self._rollout: events.RolloutStarted | None = None
        self._completed = self._stale = False
        self._stop: LevelStop | None = None
        self._sent: tuple[Json, Json | None] | None = None
        """The last status written, and what the server kept of it: its CRD may lack some fields."""
        self._wake = asyncio.Event()
        self.pause = asyncio.Lock()
        """While this is held, only `flush` writes."""

    def __call__(self, event: events.Event) -> None:
        self._upgrade_inputs(event)
        if isinstance(event, events.RolloutStarted):
            self._rollout, self._completed, self._stop = event, False, None
        self._wake.set()

    def set_controller_status(self, status: ControllerStatus, *, idle: bool = False) -> None:
        """`idle` says that there is no release to apply."""
        self._controller, self._rollout = status, None if idle else self._rollout
        self._wake.set()

    def set_available_updates(self, updates: AvailableUpdates) -> None:
        self._updates = updates
        self._wake.set()

    def wake(self, *, refresh: bool = False) -> None:
        """With `refresh`, the next write first reads what is cached."""
        self._stale |= refresh
        self._wake.set()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_BETWEEN_WRITES)
            woken = await wait_for_event(self._wake, _CLOCK_TICK)
            refresh, self._stale = self._stale or not woken, False
            self._wake.clear()
            try:
                async with self.pause:
                    await self.flush(refresh=refresh)
            except ApiError as error:
                self._warn(f"cannot write the ClusterVersion's status: {error}")

    async def complete(self, seconds: float) -> bool:
        """Whether history says Completed within that time. If not, no later write will say so by itself."""
        self._completed = True
        try:
            await asyncio.wait_for(self.flush(), seconds)
        except TimeoutError:
            self._completed = False
        return self._completed

    async def stop_after(self, stop: LevelStop) -> None:
        self._stop = stop
        await self.flush()

    async def flush(self, *, refresh: bool = True) -> None:
        async def write() -> None:
            nonlocal refresh
            refreshing, refresh = refresh, True  # Whatever makes this try fail, the next one reads first.
            if refreshing:
                await self._cache.refresh()
                await self._upgrade_inputs.read()
            status, stored = self._redactor.scrub(self._status()), self._cache.stored_status
            if status and status != stored and (status, stored) != self._sent:
                self._sent = status, await self._cache.write_status(status)

        await retry_transient(write)

    def _status(self) -> Json | None:
        live, controller, upgrade = self._cache.live, self._controller, self._upgrade_inputs.cached
        if not (rollout := self._rollout):
            if live.get("status") and not (controller.pause or is_paused(live)):
                live = live | {"status": without_pause(live["status"], now())}
            if controller.failure or controller.pause or (controller.refusal and self._cache.stored_status):
                return idle_status(live, controller, upgrade, self._updates, now())
            return live.get("status")
        progress = self._progress
        reconciling = rollout.plan.mode is Mode.RECONCILE or self._completed
        blocked = [
            *progress.blocked.values(),
            *(BlockedSince(d.blocker, d.time) for d in progress.drifting.values()),
        ]
        if reconciling and progress.end and progress.end.result is events.Result.TIMED_OUT:
            # No later rollout will come, so a wait that is tolerated at rest would pass for health.
            blocked = [replace(b, blocker=replace(b.blocker, severity=Severity.FAIL)) for b in blocked]
        inputs = StatusInputs(
            rollout.target,
            controller.generation or rollout.generation,
            reconciling,
            self._completed,
            len(progress.finished),
            len(progress.tasks),
            blocked,
            upgrade,
            controller,
            self._updates,
            sorted(task.identity.ref for task in progress.not_verified),
            self._stop,
        )
        return next_status(live, inputs, now())
