"""Keeps ClusterVersion's status from the event stream."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from cvo.engine import events
from cvo.engine.progress import Progress
from cvo.engine.sinks.debounce import Debouncer
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.informer import version_of
from cvo.kube.resources import CLUSTER_VERSIONS
from cvo.kube.retry import retry_transient
from cvo.objects import Json
from cvo.plan.graph import Mode
from cvo.state.install import ensure_cluster_version
from cvo.status.blockers import BlockedSince, Severity
from cvo.status.clusterversion import (
    AvailableUpdates,
    ControllerStatus,
    StatusInputs,
    Target,
    idle_status,
    next_status,
)
from cvo.status.upgradeable import UpgradeInputs
from cvo.times import now

# The 30 and 40 minute rules change the status with no event.
_CLOCK_TICK = 10.0


class StatusWriter:
    def __init__(
        self,
        client: Client,
        live: Json,
        read_sources: Callable[[bool], Awaitable[UpgradeInputs]],
        warn: events.Emit,
    ) -> None:
        """`read_sources` is told whether it must read afresh what no watch keeps."""
        self.live = live
        """The ClusterVersion as last seen. One that is deleted, or loses its status, lives on here."""
        self.target: Target | None = None
        self.completed = False
        self.remarks = ControllerStatus()
        self.advice: AvailableUpdates | None = None
        self._client, self._read_sources, self._warn = client, read_sources, warn
        self._stored: Json | None = live.get("status")
        self._sent: tuple[Json, Json | None] | None = None
        """The last status written, and what the server kept of it: its CRD may lack some fields."""
        self._progress = Progress()
        self._wake, self._pace = asyncio.Event(), Debouncer()
        self._stale = self._gave_up = False

    def __call__(self, event: events.Event) -> None:
        self._progress(event)
        self._pace.note()
        if isinstance(event, events.PassStarted):
            self.completed = False
        elif isinstance(event, events.Ended):
            self._gave_up = event.ending is events.Result.TIMED_OUT
        self._wake.set()

    def wake(self, *, afresh: bool = False) -> None:
        self._stale |= afresh
        self._wake.set()

    def see(self, found: Json) -> None:
        if (
            version_of(found) >= version_of(self.live)
            or found["metadata"]["uid"] != self.live["metadata"]["uid"]
        ):
            self._adopt(found)

    def _adopt(self, found: Json) -> None:
        self.live, self._stored = {"status": self.live.get("status")} | found, found.get("status")

    async def run(self) -> None:
        while True:
            await self._pace.pause()
            with suppress(TimeoutError):
                async with asyncio.timeout(_CLOCK_TICK):
                    await self._wake.wait()
            afresh, self._stale = self._stale or not self._wake.is_set(), False
            self._wake.clear()
            try:
                await self.flush(afresh=afresh)
            except ApiError as error:
                self._warn(events.Warned(f"cannot write the ClusterVersion's status: {error}"))

    async def flush(self, *, afresh: bool = True) -> None:
        async def write() -> None:
            nonlocal afresh
            reading, afresh = afresh, True  # Whatever makes this try fail, the next one reads first.
            if reading:
                found = await ensure_cluster_version(self._client, self.live["spec"])
                if found["metadata"]["uid"] != self.live["metadata"]["uid"]:
                    self._warn(events.Warned("the ClusterVersion was deleted; it is back, with its history"))
                self._adopt(found)  # Even at a lower version, as after a restore of etcd.
            status = self._status(await self._read_sources(reading))
            if status and status != self._stored and (status, self._stored) != self._sent:
                try:
                    reply = await self._client.replace(
                        CLUSTER_VERSIONS, self.live | {"status": status}, "status"
                    )
                    self._sent = status, reply.get("status")
                    self.see(reply)
                except ApiError as error:
                    raise (ApiError(409, error.status) if error.code == 404 else error) from None

        await retry_transient(write)

    def _status(self, sources: UpgradeInputs) -> Json | None:
        progress, begun = self._progress, self._progress.begun
        if not (self.target and begun):
            idle = self.remarks.fault or (self.remarks.refusal and self._stored)
            return (
                idle_status(self.live, self.remarks, sources, self.advice, now())
                if idle
                else self.live.get("status")
            )
        reconciling = begun.mode is Mode.RECONCILE or self.completed
        held = [*progress.held.values(), *progress.drifting.values()]
        if reconciling and self._gave_up:
            # No later pass will come, so a wait that is tolerated at rest would pass for health.
            held = [BlockedSince(replace(h.blocker, effect=Severity.FAIL), h.since) for h in held]
        done, total = len(progress.finished), len(progress.tasks)
        generation = self.remarks.generation or begun.generation
        facts = StatusInputs(
            self.target,
            generation,
            reconciling,
            self.completed,
            done,
            total,
            held,
            sources,
            self.remarks,
            self.advice,
        )
        return next_status(self.live, facts, now())
