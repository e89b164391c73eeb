"""Folds the event stream into where each task stands. Pure."""

from collections import Counter
from datetime import datetime

from cvo.apply.server_side import ApplyResult
from cvo.engine import events
from cvo.payload.selection import Task
from cvo.status.blockers import BlockedSince


class Progress:
    def __init__(self) -> None:
        self.begun: events.PassStarted | None = None
        self.started: dict[Task, datetime] = {}
        self.finished: dict[Task, datetime] = {}
        self.skipped: dict[Task, datetime] = {}
        self.outcomes: dict[Task, ApplyResult] = {}
        self.held: dict[Task, BlockedSince] = {}
        self.failed: set[Task] = set()
        self.drifting: dict[Task, BlockedSince] = {}

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.PassStarted():
                vars(self).update(vars(Progress()), begun=event)
            case events.DriftHeld(task=task):
                self.drifting[task] = BlockedSince(event.blocker, event.time)
            case events.DriftCleared():
                self.drifting.pop(event.task, None)
            case events.TaskStarted():
                self.started[event.task] = event.time
            case events.TaskApplied() if self.outcomes.get(event.task) in (None, ApplyResult.UNCHANGED):
                self.outcomes[event.task] = event.outcome
            case events.TaskBlocked(task=task):
                # One clock for a task, so that an operator cannot restart it by flapping.
                if task in self.finished:
                    since = self.held[task].since if task in self.held else event.time
                else:
                    since = self.started.get(task, event.time)
                self.held[task] = BlockedSince(event.blocker, since)
                if event.final:
                    self.failed.add(task)
            case events.TaskCleared():
                self.held.pop(event.task, None)
            case events.TaskFinished():
                self.finished[event.task] = event.time
            case events.TaskSkipped():
                self.skipped[event.task] = event.time

    @property
    def tasks(self) -> tuple[Task, ...]:
        return self.begun.payload.tasks if self.begun else ()

    def ended(self, ending: events.Result, version: str, seconds: float) -> events.Ended:
        open_tasks = [t for t in self.tasks if t not in self.finished and t not in self.skipped]
        return events.Ended(
            ending,
            version,
            seconds,
            held=tuple(sorted(self.held.items(), key=lambda pair: pair[0].index)),
            busy=tuple(task for task in open_tasks if task in self.started and task not in self.held),
            unreached=tuple(task for task in open_tasks if task not in self.started),
            outcomes=dict(Counter(self.outcomes.values())),
        )
