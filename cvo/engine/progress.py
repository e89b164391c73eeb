"""Where each task of a rollout stands, by the events so far."""

from collections import Counter
from datetime import datetime, timedelta

from cvo.apply.result import ApplyResult
from cvo.engine import events
from cvo.payload.task import Task
from cvo.status.failing_condition import BlockedSince


class Progress:
    """The event bus keeps one, and the sinks read it."""

    def __init__(self) -> None:
        self._reset(None)

    def _reset(self, rollout: events.RolloutStarted | None) -> None:
        self.rollout = rollout
        self.end: events.Ended | None = None
        self.started: dict[Task, datetime] = {}
        self.finished: dict[Task, datetime] = {}
        self.skipped: dict[Task, datetime] = {}
        self.outcomes: dict[Task, ApplyResult] = {}
        self.blocked: dict[Task, BlockedSince] = {}
        self.drifting: dict[Task, events.DriftUnrepaired] = {}
        self.not_verified: dict[Task, events.TaskNotVerified] = {}
        self.pruned: list[events.Pruned] = []

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.RolloutStarted():
                self._reset(event)
            case events.DriftUnrepaired():
                self.drifting[event.task] = event
            case events.DriftCleared():
                self.drifting.pop(event.task, None)
            case events.TaskStarted():
                self.started[event.task] = event.time
            case events.TaskApplied() if self.outcomes.get(event.task) in (None, ApplyResult.UNCHANGED):
                self.outcomes[event.task] = event.outcome
            case events.TaskBlocked(task=task):
                # One clock for a task, so that an operator cannot restart it by flapping.
                if task in self.finished:
                    since = self.blocked[task].since if task in self.blocked else event.time
                else:
                    waited = self.rollout.waited.get(task.index, 0) if self.rollout else 0
                    since = self.started.get(task, event.time) - timedelta(seconds=waited)
                self.blocked[task] = BlockedSince(event.blocker, since)
            case events.TaskCleared():
                self.blocked.pop(event.task, None)
            case events.TaskNotVerified():
                self.not_verified[event.task] = event
            case events.TaskVerified():
                self.not_verified.pop(event.task, None)
            case events.TaskFinished():
                self.finished[event.task] = event.time
            case events.TaskSkipped():
                self.skipped[event.task] = event.time
            case events.Pruned():
                self.pruned.append(event)
            case events.Ended():
                self.end = event

    @property
    def tasks(self) -> tuple[Task, ...]:
        return self.rollout.plan.tasks if self.rollout else ()

    def already_shows(self, event: events.Event) -> bool:
        """Whether a report of a blocker, or of its end, says nothing new."""
        match event:
            case events.TaskBlocked(task=task):
                return task in self.blocked and self.blocked[task].blocker == event.blocker
            case events.DriftUnrepaired(task=task):
                return task in self.drifting and self.drifting[task].blocker == event.blocker
            case events.TaskCleared():
                return event.task not in self.blocked
            case events.DriftCleared():
                return event.task not in self.drifting
        return False

    def summarize(self, result: events.Result, version: str, seconds: float) -> events.Ended:
        open_tasks = [t for t in self.tasks if t not in self.finished and t not in self.skipped]
        return events.Ended(
            result,
            version,
            seconds,
            blocked=tuple(sorted(self.blocked.items(), key=lambda pair: pair[0].index)),
            in_flight=tuple(t for t in open_tasks if t in self.started and t not in self.blocked),
            unreached=tuple(t for t in open_tasks if t not in self.started),
            outcomes=dict(Counter(self.outcomes.values())),
            pruned=tuple(self.pruned),
            not_verified=tuple(sorted(self.not_verified.values(), key=lambda each: each.task.index)),
        )
