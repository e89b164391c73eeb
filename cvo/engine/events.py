"""The events that the engine emits. They hold no live object and no manifest's body."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, Self

from cvo.apply.origin import Origin
from cvo.apply.result import Applied, ApplyResult, LastApplied
from cvo.health.check_types import Blocker
from cvo.objects import Identity, Json
from cvo.payload.task import Task
from cvo.plan.model import Plan
from cvo.status.failing_condition import BlockedSince
from cvo.status.next_status import Target
from cvo.times import now


@dataclass(frozen=True, slots=True)
class Event:
    time: datetime = field(default_factory=now, kw_only=True)


Emit = Callable[[Event], None]


@dataclass(frozen=True, slots=True)
class Announced(Event):
    """What is about to be done, and to which cluster. Nothing has been written yet."""

    context: str
    server: str
    step: str


@dataclass(frozen=True, slots=True)
class Info(Event):
    message: str


@dataclass(frozen=True, slots=True)
class PlaceholderCreated(Info):
    identity: Identity


@dataclass(frozen=True, slots=True)
class KubeEvent(Info):
    """The resident operator also records it as a Kubernetes Event."""

    reason: str
    warning: bool = False


@dataclass(frozen=True, slots=True)
class Warned(Event):
    message: str


@dataclass(frozen=True, slots=True)
class RolloutStarted(Event):
    plan: Plan
    target: Target
    generation: int
    """The ClusterVersion's."""
    waited: dict[int, float] = field(default_factory=dict)
    """By a task's index, the seconds that it had waited when the rollout was paused."""


@dataclass(frozen=True, slots=True)
class TaskEvent(Event):
    task: Task


class TaskStarted(TaskEvent):
    pass


@dataclass(frozen=True, slots=True)
class TaskApplied(TaskEvent):
    """The object is as the manifest says. Its gate, if it has one, is still to come."""

    outcome: ApplyResult
    last_applied: LastApplied | None
    taken_from: Origin | None = field(default=None, kw_only=True)
    created_earlier: bool = field(default=False, kw_only=True)

    @classmethod
    def of(cls, task: Task, applied: Applied, **more: Any) -> Self:
        return cls(
            task,
            applied.outcome,
            applied.last_applied,
            taken_from=applied.taken_from,
            created_earlier=applied.created_earlier,
            **more,
        )


@dataclass(frozen=True, slots=True)
class Repaired(TaskApplied):
    """The object had drifted from its manifest."""

    managers: tuple[str, ...]
    """Whose change was undone, where the server says."""


@dataclass(frozen=True, slots=True)
class DriftUnrepaired(TaskEvent):
    """The object cannot be repaired, or others keep changing it back."""

    blocker: Blocker
    managers: tuple[str, ...] = ()
    """In a conflict, the other field managers."""


class DriftCleared(TaskEvent):
    pass


@dataclass(frozen=True, slots=True)
class TaskBlocked(TaskEvent):
    """Also for a finished task, whose gate has closed again."""

    blocker: Blocker


class TaskCleared(TaskEvent):
    pass


@dataclass(frozen=True, slots=True)
class TaskNotVerified(TaskEvent):
    """The object was awaited, and has not said whether it is healthy."""

    why: str


class TaskVerified(TaskEvent):
    """It had not said so before, and now it has."""


class TaskFinished(TaskEvent):
    pass


@dataclass(frozen=True, slots=True)
class TaskSkipped(TaskEvent):
    why: str


@dataclass(frozen=True, slots=True)
class OperatorChanged(Event):
    name: str
    versions: dict[str, str]
    conditions: list[Json]
    deleted: bool


@dataclass(frozen=True, slots=True)
class PutBack(Event):
    """An object was created again from its backup."""

    identity: Identity
    old_uid: str
    uid: str


class PruneResult(StrEnum):
    DELETED = "deleted"
    GONE = "gone"
    KEPT = "kept"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Pruned(Event):
    """What `--prune` did about an object that the release no longer has."""

    identity: Identity
    result: PruneResult
    why: str = ""


class Result(StrEnum):
    COMPLETED = "completed"
    FAILED = "failed"
    TIMED_OUT = "timeout"
    INTERRUPTED = "interrupted"
    PAUSED = "paused"


@dataclass(frozen=True, slots=True)
class Ended(Event):
    result: Result
    version: str
    seconds: float
    blocked: tuple[tuple[Task, BlockedSince], ...] = ()
    in_flight: tuple[Task, ...] = ()
    """Started, and waiting for no more than the server's answer."""
    unreached: tuple[Task, ...] = ()
    outcomes: dict[ApplyResult, int] = field(default_factory=dict)
    pruned: tuple[Pruned, ...] = ()
    not_verified: tuple[TaskNotVerified, ...] = ()
    until: str = ""
    """The level after which it has stopped, as it was asked to."""

    @property
    def went_well(self) -> bool:
        """It has come as far as it was asked to."""
        return self.result is Result.COMPLETED or bool(self.until)
