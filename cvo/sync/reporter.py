"""Keeps ClusterVersion's status from the event stream."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from cvo.graph import Mode
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import CLUSTER_VERSIONS
from cvo.kube.retrying import persist
from cvo.objects import Json
from cvo.status.blockers import Effect, Held
from cvo.status.clusterversion import Facts, Target, next_status
from cvo.status.upgradeable import Sources
from cvo.sync import events
from cvo.sync.bootstrap import ensure_cluster_version
from cvo.sync.progress import Progress
from cvo.times import now

_INTERVAL = 0.3
# The 30 and 40 minute rules change the status with no event.
_CLOCK_TICK = 10.0


class Reporter:
    def __init__(
        self,
        client: Client,
        live: Json,
        target: Target,
        read_sources: Callable[[bool], Awaitable[Sources]],
        warn: events.Emit,
    ) -> None:
        """`read_sources` is told whether it must read afresh what no watch keeps."""
        self.completed = False
        self._client, self._live, self._target = client, live, target
        self._read_sources, self._warn = read_sources, warn
        self._progress = Progress()
        self._wake = asyncio.Event()
        self._gave_up = False

    def __call__(self, event: events.Event) -> None:
        self._progress(event)
        if isinstance(event, events.Ended):
            self._gave_up = event.ending is events.Ending.TIMED_OUT
        self._wake.set()

    async def run(self) -> None:
        complaint = ""
        while True:
            await asyncio.sleep(_INTERVAL)
            with suppress(TimeoutError):
                async with asyncio.timeout(_CLOCK_TICK):
                    await self._wake.wait()
            quiet = not self._wake.is_set()
            self._wake.clear()
            try:
                await self.flush(afresh=quiet)
            except ApiError as error:
                if str(error) != complaint:
                    complaint = str(error)
                    self._warn(events.Warned(f"cannot write the ClusterVersion's status: {error}"))

    async def flush(self, *, afresh: bool = True) -> None:
        async def write() -> None:
            nonlocal afresh
            if afresh:
                found = await ensure_cluster_version(self._client, self._live["spec"])
                # One that was deleted and made again gets its history back.
                self._live, written = {"status": self._live.get("status")} | found, found.get("status")
            else:
                written = self._live.get("status")
            status = next_status(self._live, self._facts(await self._read_sources(afresh)), now())
            afresh = True  # Whatever makes this try fail, the next one reads first.
            if status != written:
                try:
                    self._live = await self._client.replace(
                        CLUSTER_VERSIONS, self._live | {"status": status}, "status"
                    )
                except ApiError as error:
                    raise (ApiError(409, error.status) if error.code == 404 else error) from None

        await persist(write)

    def _facts(self, sources: Sources) -> Facts:
        progress, begun = self._progress, self._progress.begun
        assert begun, "the status is written only during a pass"
        reconciling = begun.mode is Mode.RECONCILE
        held = list(progress.held.values())
        if reconciling and self._gave_up:
            # No later pass will come, so a wait that is tolerated at rest would pass for health.
            held = [Held(replace(h.blocker, effect=Effect.FAIL), h.since) for h in held]
        done, total = len(progress.finished), len(progress.tasks)
        return Facts(self._target, begun.generation, reconciling, self.completed, done, total, held, sources)
