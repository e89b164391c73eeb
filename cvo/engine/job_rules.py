"""Decides whether a Job runs, from the live Job and the journal. Pure."""

from enum import Enum, auto

from cvo.health.jobs import has_ended
from cvo.objects import Json, dig, holds, is_terminating
from cvo.state.inventory import InventoryEntry
from cvo.state.names import RELEASE_ANNOTATION, TTL_ANNOTATION


class JobStep(Enum):
    DONE = auto()
    """It has succeeded for this release."""
    CREATE = auto()
    APPLY = auto()
    """The live Job is the one that counts."""
    INHERIT = auto()
    """The live Job is an earlier release's, and its result counts for this one too."""
    REPLACE = auto()
    """The live Job is an earlier release's, and this release needs a run of its own."""
    RUN_AGAIN = auto()
    """It is gone, and did not succeed as far as anyone saw. Deleting a Job asks for another run."""
    EXPIRED = auto()
    """It is gone, perhaps by its time to live, and nobody knows its result."""
    RAN_BEFORE = auto()
    """A rollback goes to a release for which it has run."""
    DISCARD = auto()
    """The same, but the live Job is an abandoned release's."""


def next_step(
    live: Json | None, entry: InventoryEntry | None, release_id: str, *, recreate: bool, completed: bool
) -> JobStep:
    """`completed` says that the release has completed before."""
    ours = entry if entry and entry.release_id == release_id else None
    if live is None:
        if ours is None:
            return JobStep.DONE if completed else JobStep.CREATE
        if ours.succeeded:
            return JobStep.DONE
        return JobStep.EXPIRED if ours.may_expire else JobStep.RUN_AGAIN
    if ours and ours.succeeded and holds(live, "Complete"):
        return JobStep.DONE
    if ours or completed or is_terminating(live) or _annotation(live, RELEASE_ANNOTATION) == release_id:
        return JobStep.APPLY
    # By now its time to live would have deleted it.
    is_overdue = withheld_ttl(live) is not None and has_ended(live)
    return JobStep.REPLACE if recreate or is_overdue else JobStep.INHERIT


def step_back(live: Json | None, entry: InventoryEntry | None, visit: int, *, recreate: bool) -> JobStep:
    """For a rollback to a release that completed in that visit. No step of these runs a Job."""
    if live is None or is_terminating(live):
        return JobStep.RAN_BEFORE
    if not entry or entry.uid != live["metadata"]["uid"] or entry.ran_in > visit:
        return JobStep.DISCARD
    # Only its labels and annotations can have changed.
    return JobStep.INHERIT if holds(live, "Complete") and not recreate else JobStep.RAN_BEFORE


def ttl_of(job: Json | None) -> int | None:
    seconds: int | None = dig(job, "spec", "ttlSecondsAfterFinished")
    return seconds


def withheld_ttl(job: Json | None) -> int | None:
    text = _annotation(job, TTL_ANNOTATION)
    return int(text) if text.isdecimal() else None


def stamp(body: Json, release_id: str, *, recreate: bool, withhold_ttl: bool) -> None:
    """Notes the release in the body. A Job whose time to live is withheld stays until its result is read."""
    annotations = {}
    if withhold_ttl and type(seconds := ttl_of(body)) is int and seconds >= 0:
        annotations[TTL_ANNOTATION] = str(body["spec"].pop("ttlSecondsAfterFinished"))
    if annotations or recreate:
        annotations[RELEASE_ANNOTATION] = release_id
        body["metadata"]["annotations"] = (body["metadata"].get("annotations") or {}) | annotations


def _annotation(job: Json | None, key: str) -> str:
    return str(dig(job, "metadata", "annotations", key) or "")
