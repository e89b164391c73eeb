"""When each manifest of the last rollout was applied, awaited or blocked. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from cvo.explain.blocked_objects import ORDINARY_WAITS
from cvo.explain.detector_context import Analysis
from cvo.explain.run_detectors import explain_blocked
from cvo.objects import CLUSTER_OPERATOR
from cvo.payload.task import Task
from cvo.plan.graph import Mode
from cvo.plan.model import Plan
from cvo.state.journal_replay import RolloutProgress
from cvo.state.timeline import BlockedRecord, ClearedRecord, EndRecord, PassRecord, Record

_FEW_RUNS = 6


class State(StrEnum):
    """From the least pressing to the most."""

    SKIPPED = "skipped"
    DONE = "done"
    QUEUED = "queued"
    APPLYING = "applying"
    WAITING = "waiting"
    BLOCKED = "blocked"
    UNHEALTHY = "unhealthy"
    """It was done, and has gone wrong since."""


@dataclass(frozen=True, slots=True)
class Interval:
    start: datetime
    end: datetime
    state: State
    reason: str = ""
    message: str = ""

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()


@dataclass(frozen=True, slots=True, eq=False)
class TaskSpan:
    """An unbroken time for which the rollout was occupied with one manifest."""

    task: Task
    intervals: tuple[Interval, ...]
    is_open: bool = False
    again: bool = False
    """The manifest was done, and then held the rollout once more."""

    @property
    def start(self) -> datetime:
        return self.intervals[0].start

    @property
    def end(self) -> datetime:
        return self.intervals[-1].end

    @property
    def waits(self) -> list[Interval]:
        return [interval for interval in self.intervals if interval.reason]


@dataclass(frozen=True, slots=True)
class Schedule:
    start: datetime
    end: datetime
    """When it completed, or else the time of the snapshot."""
    plan: Plan
    records: list[Record]
    spans: dict[Task, list[TaskSpan]]
    states: dict[Task, State]
    key_times: list[datetime]
    """A stall's changing messages and endless retries are left out, so that it is one quiet stretch."""

    @property
    def all_spans(self) -> list[TaskSpan]:
        return [span for spans in self.spans.values() for span in spans]


def read_schedule(analysis: Analysis) -> Schedule | None:
    """None where the journal has no plan, or no times."""
    progress, plan = analysis.progress, analysis.progress.plan
    times = [time for state in progress.tasks.values() for time in (state.started, state.finished) if time]
    start = progress.began or min(times, default=None)
    if not (plan and start):
        return None
    records = [record for record in analysis.snapshot.timeline.records if record.time >= start]
    if analysis.complete:
        records = list(_until_completed(records))
    # The writer's clock may be ahead.
    end = max([start if analysis.complete else analysis.snapshot.taken, *(record.time for record in records)])
    faulty = {one.task for one in analysis.causes if explain_blocked(analysis, one)}
    spans, states = {}, {}
    for task, state in progress.tasks.items():
        own = spans[task] = list(_spans(progress, task, start, end))
        if own and own[-1].is_open and not analysis.complete:
            *earlier, last = own[-1].intervals
            states[task] = State.BLOCKED if task in faulty else last.state
            own[-1] = replace(own[-1], intervals=(*earlier, replace(last, state=states[task])))
        elif task in faulty:
            states[task] = State.UNHEALTHY
        elif plan.why_skipped(task) and not state.finished:
            states[task] = State.SKIPPED
        else:
            states[task] = State.QUEUED if task in analysis.queued else State.DONE
    runs = [record.time for record in records if isinstance(record, PassRecord | EndRecord)]
    times += runs if len(runs) <= _FEW_RUNS else []
    return Schedule(start, end, plan, records, spans, states, [t for t in times if start <= t <= end])


def _until_completed(records: list[Record]) -> Iterator[Record]:
    """What follows is reconciling, which may go on for months."""
    for number, record in enumerate(records):
        if number and isinstance(record, PassRecord) and record.mode is Mode.RECONCILE:
            return
        yield record
        if isinstance(record, EndRecord) and record.ending == "completed":
            return


def _spans(progress: RolloutProgress, task: Task, start: datetime, end: datetime) -> Iterator[TaskSpan]:
    # Nothing is applied for an operator: all of its time is a wait.
    busy = State.WAITING if task.type == CLUSTER_OPERATOR else State.APPLYING
    ordinary = {*ORDINARY_WAITS, "DependencyPending"}
    if progress.installing:
        ordinary.add("ClusterOperatorNotAvailable")
    intervals: list[Interval] = []
    done = False
    for record in progress.tasks[task].records:
        if not start <= (time := record.time) <= end:
            continue
        if not intervals and not done:
            intervals.append(Interval(min(progress.tasks[task].started or time, time), time, busy))
        if intervals:
            time = max(time, intervals[-1].start)
            intervals[-1] = replace(intervals[-1], end=time)
        if isinstance(record, BlockedRecord):
            state = State.WAITING if record.reason in ordinary else State.BLOCKED
            intervals.append(Interval(time, time, state, record.reason, record.description))
        elif isinstance(record, ClearedRecord) and not done:
            intervals.append(Interval(time, time, busy))
        elif intervals:
            yield TaskSpan(task, tuple(intervals), again=done)
            intervals, done = [], True
    if intervals:
        last = replace(intervals[-1], end=max(end, intervals[-1].start))
        yield TaskSpan(task, (*intervals[:-1], last), is_open=True, again=done)
