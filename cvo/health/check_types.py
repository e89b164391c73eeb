"""What a health check is given, and what it returns: a Blocker, which says why a task cannot finish."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, StrEnum
from typing import NamedTuple

from cvo.objects import Identity, Json
from cvo.payload.task import Task

_MAX_QUOTED = 600


@dataclass(frozen=True, slots=True)
class Observed:
    live: Json
    task: Task | None = None
    """The manifest that it comes from, where that is known."""
    pods: Sequence[Json] = ()
    """With none, only the object's own status is judged."""
    down_nodes: Collection[str] = ()
    storage_classes: Mapping[str, Json] | None = None
    """By name. None where they are not known."""
    workloads: Sequence[Json] = ()
    """Those that a custom resource owns."""
    verdict: "Health | None" = None
    """Of its rule or of `require-health`, where that was judged before. Even Unknown then blocks."""
    installing: bool = False
    release_version: str = ""
    """For a cluster with no journal, where by custom an operator reports the release's version."""

    @property
    def identity(self) -> Identity:
        return Identity.of(self.live)

    @property
    def name(self) -> str:
        """As messages have it."""
        return str(self.task or self.identity)


class State(StrEnum):
    CURRENT = "Current"
    IN_PROGRESS = "InProgress"
    FAILED = "Failed"
    UNKNOWN = "Unknown"


class Health(NamedTuple):
    state: State
    why: str = ""


class Severity(Enum):
    WAIT = "wait"
    """Expected in a healthy rollout."""
    GRACE = "grace"
    """A failure once it has lasted 40 minutes."""
    REPORT = "report"
    """A failure that blocks no manifest."""
    FAIL = "fail"


@dataclass(frozen=True, slots=True)
class Blocker:
    reason: str
    severity: Severity
    subject: str
    """What follows `waiting on`: an operator's name, or `deployment/NS/NAME`."""
    message: str
    """What the Failing condition would say."""
    summary: str = ""
    """What the Progressing condition would say of it as a failure."""
    detail: str = ""
    """How far it has come, or what the object says of itself."""
    advice: str = ""
    stuck: bool = False
    """`detail` names a problem, so it belongs in the status too."""
    terminal: bool = False
    """Waiting will not help."""

    @property
    def description(self) -> str:
        return self.message if self.detail in self.message else f"{self.message}: {self.detail}"

    def with_detail(self, detail: str) -> "Blocker":
        """Where the message ends with the detail, it changes too, and a long one loses its middle."""
        if not (self.detail and self.message.endswith(self.detail)):
            return replace(self, detail=detail)
        if len(detail) > _MAX_QUOTED:
            detail = f"{detail[: _MAX_QUOTED // 2]} ... {detail[-_MAX_QUOTED // 2 :]}"
        return replace(self, message=self.message.removesuffix(self.detail) + detail, detail=detail)


def update_failed(name: str, subject: str, detail: str, advice: str = "") -> Blocker:
    """In upstream's words, which clients parse."""
    message, summary = f"Could not update {name}: {detail}", "the update could not be applied"
    return Blocker("UpdatePayloadFailed", Severity.FAIL, subject, message, summary, detail, advice)
