"""The one stream of events that the engine emits, and that status, journal, log and display all read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from cvo.apply.server_side import ApplyResult, LastApplied
from cvo.objects import Identity, Json
from cvo.payload.selection import Payload, Task
from cvo.plan.graph import Graph, Mode
from cvo.status.blockers import BlockedSince, Blocker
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
class Noted(Event):
    message: str


@dataclass(frozen=True, slots=True)
class StoodIn(Noted):
    """A stand-in was created."""

    identity: Identity


@dataclass(frozen=True, slots=True)
class Milestone(Noted):
    """A step in the resident operator's life, which also becomes a Kubernetes Event."""

    reason: str
    warning: bool = False


@dataclass(frozen=True, slots=True)
class Warned(Event):
    message: str


@dataclass(frozen=True, slots=True)
class PassStarted(Event):
    mode: Mode
    payload: Payload
    graph: Graph
    generation: int
    attempt: int
    """How many earlier runs left this release unfinished."""


@dataclass(frozen=True, slots=True)
class TaskEvent(Event):
    task: Task


@dataclass(frozen=True, slots=True)
class TaskStarted(TaskEvent):
    pass


@dataclass(frozen=True, slots=True)
class TaskApplied(TaskEvent):
    """The object is as the manifest says. Its gate, if it has one, is still to come."""

    outcome: ApplyResult
    receipt: LastApplied | None
    live: Json | None = field(default=None, kw_only=True, repr=False)
    """The server's answer. It is not to be kept."""


@dataclass(frozen=True, slots=True)
class Repaired(TaskApplied):
    """The object had drifted from its manifest."""

    managers: tuple[str, ...]
    """Whose change was undone, where the server says."""


@dataclass(frozen=True, slots=True)
class DriftHeld(TaskEvent):
    """The object cannot be repaired, or others keep changing it back."""

    blocker: Blocker
    rivals: tuple[str, ...] = ()
    """In a fight, the other field managers."""


@dataclass(frozen=True, slots=True)
class DriftCleared(TaskEvent):
    pass


@dataclass(frozen=True, slots=True)
class TaskBlocked(TaskEvent):
    """Also for a finished task, whose gate has closed again."""

    blocker: Blocker
    final: bool = False
    """It cannot heal, and the task has given up."""


@dataclass(frozen=True, slots=True)
class TaskCleared(TaskEvent):
    pass


@dataclass(frozen=True, slots=True)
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


class PruneResult(StrEnum):
    DELETED = "deleted"
    GONE = "gone"
    KEPT = "kept"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Pruned(Event):
    """What `--prune` did about an object that the release no longer has."""

    identity: Identity
    fate: PruneResult
    why: str = ""


class Result(StrEnum):
    COMPLETED = "completed"
    FAILED = "failed"
    TIMED_OUT = "timeout"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True, slots=True)
class Ended(Event):
    ending: Result
    version: str
    seconds: float
    held: tuple[tuple[Task, BlockedSince], ...] = ()
    busy: tuple[Task, ...] = ()
    """Started, and waiting for no more than the server's answer."""
    unreached: tuple[Task, ...] = ()
    outcomes: dict[ApplyResult, int] = field(default_factory=dict)
    pruned: tuple[Pruned, ...] = ()
