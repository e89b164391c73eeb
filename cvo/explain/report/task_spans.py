"""When each manifest of the last rollout was applied, awaited or blocked. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from cvo.explain.analysis import Analysis
from cvo.explain.diagnosis import ORDINARY_WAITS, Causes
from cvo.explain.progress import Step
from cvo.explain.snapshot import moment
from cvo.objects import CLUSTER_OPERATOR, Json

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

    step: Step
    spells: tuple[Interval, ...]
    is_open: bool = False
    again: bool = False
    """The manifest was done, and then held the rollout once more."""

    @property
    def start(self) -> datetime:
        return self.spells[0].start

    @property
    def end(self) -> datetime:
        return self.spells[-1].end


@dataclass(frozen=True, slots=True)
class Schedule:
    start: datetime
    end: datetime
    """When it completed, or else the time of the snapshot."""
    entries: list[tuple[datetime, Json]]
    turns: dict[Step, list[TaskSpan]]
    states: dict[Step, State]

    @property
    def all_turns(self) -> list[TaskSpan]:
        return [turn for turns in self.turns.values() for turn in turns]

    @property
    def moments(self) -> list[datetime]:
        """A stall's changing messages and endless retries are left out, so that it is one quiet stretch."""
        times = [time for step in self.turns for time in (step.started, step.finished)]
        runs = [time for time, entry in self.entries if entry.get("type") in ("pass", "end")]
        times += runs if len(runs) <= _FEW_RUNS else []
        return [time for time in times if time and self.start <= time <= self.end]


def read_schedule(case: Analysis, causes: Causes) -> Schedule | None:
    """None where the journal has no plan, or no times."""
    story = case.story
    start = story.began or min((step.started for step in story.steps if step.started), default=None)
    if not start:
        return None
    entries = [(time, entry) for time, entry in story.entries if time >= start]
    end = max([case.snapshot.taken, *(time for time, _ in entries)])  # The writer's clock may be ahead.
    if case.complete:
        entries = list(_until_completed(entries))
        end = max([start, *(time for time, _ in entries)])
    about: dict[tuple[object, object], list[tuple[datetime, Json]]] = {}
    for time, entry in entries:
        if entry.get("type") in ("blocked", "cleared", "task"):
            about.setdefault((entry.get("index"), str(entry.get("object"))), []).append((time, entry))
    faulty = {obstacle.step for obstacle, findings in causes if findings}
    turns, states = {}, {}
    for step in story.steps:
        said = about.get((step.index, step.identity.ref), [])
        own = turns[step] = list(_turns(step, said, end, installing=story.mode == "install"))
        if own and own[-1].is_open and not case.complete:
            *earlier, last = own[-1].spells
            states[step] = State.BLOCKED if step in faulty else last.state
            own[-1] = replace(own[-1], spells=(*earlier, replace(last, state=states[step])))
        else:
            states[step] = State.UNHEALTHY if step in faulty else _idle_state(case, step)
    return Schedule(start, end, entries, turns, states)


def _until_completed(entries: list[tuple[datetime, Json]]) -> Iterator[tuple[datetime, Json]]:
    """What follows is upkeep, which may go on for months."""
    for number, (time, entry) in enumerate(entries):
        if number and entry.get("type") == "pass" and entry.get("mode") == "reconcile":
            return
        yield time, entry
        if entry.get("ending") == "completed":
            return


def _idle_state(case: Analysis, step: Step) -> State:
    if step.finished:
        return State.DONE
    if step.skip or (step.stored.get("delete") and case.story.mode != "update"):
        return State.SKIPPED
    return State.DONE if step.applied or case.complete else State.QUEUED


def _turns(
    step: Step, entries: list[tuple[datetime, Json]], end: datetime, *, installing: bool
) -> Iterator[TaskSpan]:
    # Nothing is applied for an operator: all of its time is a wait.
    busy = State.WAITING if step.identity.type == CLUSTER_OPERATOR else State.APPLYING
    ordinary = (*ORDINARY_WAITS, "DependencyPending", *["ClusterOperatorNotAvailable"] * installing)
    spells: list[Interval] = []
    done = False
    for time, entry in entries:
        kind = entry["type"]
        if not spells and not done:
            began = min(moment(entry.get("started") or entry.get("since")) or time, time)
            spells.append(Interval(began, time, busy))
        if spells:
            time = max(time, spells[-1].start)
            spells[-1] = replace(spells[-1], end=time)
        if kind == "blocked":
            reason, message, detail = (str(entry.get(key) or "") for key in ("reason", "message", "detail"))
            state = State.WAITING if reason in ordinary else State.BLOCKED
            message += "" if detail in message else f": {detail}"
            spells.append(Interval(time, time, state, reason, message))
        elif kind == "cleared" and not done:
            spells.append(Interval(time, time, busy))
        elif spells:
            yield TaskSpan(step, tuple(spells), again=done)
            spells, done = [], True
    if spells:
        last = replace(spells[-1], end=max(end, spells[-1].start))
        yield TaskSpan(step, (*spells[:-1], last), is_open=True, again=done)
