"""What applying one object did."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from cvo.apply.origin import Origin
from cvo.objects import Json


class ApplyResult(StrEnum):
    CREATED = "created"
    CONFIGURED = "configured"
    RECREATED = "recreated"
    UNCHANGED = "unchanged"
    DELETED = "deleted"


class LastApplied(NamedTuple):
    """Proof that a live object still is what a body made it, so that the body need not be sent."""

    uid: str
    resource_version: str
    digest: str


class WritePermit(NamedTuple):
    """How an object may be written, given the cluster's other releases."""

    live: Json | None
    """Once it has been handed over."""
    is_left: bool = False
    """It stays as another release has written it."""
    is_shared: bool = False


@dataclass(frozen=True, slots=True)
class Applied:
    outcome: ApplyResult
    live: Json
    digest: str = ""
    """Empty where the body must be sent again next time."""
    dropped: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    immutable: str = ""
    """The change for which the object was recreated."""
    pending: tuple[str, ...] = ()
    """Fields that the release's CRD names, and that the server does not keep yet."""
    new_spec: bool = False
    """It was there before, and its generation has moved."""
    taken_from: Origin | None = None
    """Another tool installed it, and from now on it is the release's own."""
    created_earlier: bool = False
    """cvo had created this very object, and was stopped before the journal had its UID."""

    @property
    def last_applied(self) -> LastApplied:
        return LastApplied(
            self.live["metadata"]["uid"], self.live["metadata"]["resourceVersion"], self.digest
        )
