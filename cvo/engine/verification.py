"""Gives an object a short time to report on its new spec, and lists it as not verified if it does not."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from cvo.concurrency import wait_for_event
from cvo.engine.events import Emit, TaskNotVerified, TaskVerified
from cvo.health.check_types import Blocker, Health, Observed, Severity, State
from cvo.health.checks_by_kind import SILENT, Judge, health_of
from cvo.health.conventions import reports_generation
from cvo.objects import Json, dig
from cvo.payload.kinds import is_built_in
from cvo.payload.task import Task

SECONDS_TO_REPORT = 10


class Verification:
    """Of one object that is expected to report."""

    def __init__(self, task: Task, live: Json, emit: Emit, *, status_is_old: bool, listed: bool) -> None:
        """`status_is_old` says that `live` has a new spec. `listed` says that it was not verified before."""
        self._task, self._emit = task, emit
        self._spec = _spec_of(live)
        self._old_status = [live.get("status")] if status_is_old else []
        """The status from before the new spec, which may be None. Empty once the status has moved."""
        self._doubt = ""
        self._reported = None if listed else ""
        self.has_time = True

    def around(self, judge: Judge, *, required: bool = False) -> Judge:
        """While it has time, a doubt blocks too. If its health is `required`, a doubt always does."""

        def patient(observed: Observed) -> Blocker | None:
            blocker, identity = judge(observed), observed.identity
            doubt = self._doubt_about(observed)
            self._doubt = "" if self._task.rule else doubt  # Once the time is up, its rule has the last word.
            if required:  # At once, so that the run after an interruption shares the doubt.
                self.report()
            if blocker or not doubt:
                return blocker
            if not self.has_time:
                is_held = required and self._doubt
                return judge(replace(observed, verdict=Health(State.UNKNOWN, doubt))) if is_held else None
            message = f"{identity.kind.lower()} {identity.place} has not reported yet"
            advice = "Check that its operator runs."
            return Blocker(SILENT, Severity.WAIT, identity.ref, message, detail=doubt, advice=advice)

        return patient

    def report(self) -> None:
        """Emits what the last judgement left in doubt, if that has changed."""
        if self._doubt != self._reported:
            self._reported = self._doubt
            self._emit(TaskNotVerified(self._task, self._doubt) if self._doubt else TaskVerified(self._task))

    def _doubt_about(self, observed: Observed) -> str:
        live, health = observed.live, health_of(observed)
        if (spec := _spec_of(live)) != self._spec:  # It has been applied again.
            self._spec, self._old_status = spec, [live.get("status")]
        if live.get("status") not in self._old_status or is_built_in(self._task.type):
            self._old_status = []
        if health.state is State.UNKNOWN:
            return health.why
        if health.state is State.CURRENT and self._old_status and not reports_generation(live):
            return "its status has not changed since its spec did, and names no generation"
        return ""


class ReportingClock:
    """An operator cannot report before it runs, so the time counts only while no workload rolls out."""

    def __init__(self) -> None:
        self._rollouts = 0
        self._busy, self._quiet = asyncio.Event(), asyncio.Event()
        self._quiet.set()

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    async def run_out(self) -> None:
        while True:
            await self._quiet.wait()
            if not await wait_for_event(self._busy, SECONDS_TO_REPORT):
                return

    def _count(self, change: int) -> None:
        self._rollouts += change
        on, off = (self._busy, self._quiet) if self._rollouts else (self._quiet, self._busy)
        off.clear()
        on.set()


def _spec_of(live: Json) -> tuple[object, Json]:
    """Not the generation: with no status subresource, that moves with the status too."""
    return dig(live, "metadata", "uid"), {k: v for k, v in live.items() if k not in ("metadata", "status")}
