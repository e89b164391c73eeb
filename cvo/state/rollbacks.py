"""What a cluster's state says about a rollback: whether one is asked for, and whether it has ended. Pure."""

from itertools import takewhile

import msgspec

from cvo.objects import Json, dig
from cvo.plan.graph import Mode
from cvo.plan.model import Rollback
from cvo.state.names import ROLLBACK_ANNOTATION
from cvo.state.timeline import EndRecord, JournalTimeline, PassRecord, PruneRecord, Record
from cvo.status import spec


class _Request(msgspec.Struct):
    image: str
    rollback: Rollback


def as_annotation(image: str, rollback: Rollback) -> str:
    return msgspec.json.encode(_Request(image, rollback)).decode()


def annotation_of(cluster_version: Json) -> str:
    return dig(cluster_version, "metadata", "annotations", ROLLBACK_ANNOTATION) or ""


def requested(cluster_version: Json) -> Rollback | None:
    """The annotation counts only while spec.desiredUpdate asks for the same image."""
    try:
        found = msgspec.json.decode(annotation_of(cluster_version), type=_Request)
    except ValueError:
        return None
    request = spec.request(cluster_version)
    return found.rollback if request and request.image == found.image else None


def unpruned(timeline: JournalTimeline) -> list[PruneRecord] | None:
    """What the last rollout failed to prune. None if it has not completed, pruning included."""
    since = list(takewhile(lambda record: not _begins_rollout(record), reversed(timeline.records)))
    if not any(isinstance(record, EndRecord) and record.ending == "completed" for record in since):
        return None
    latest = {record.object: record for record in reversed(since) if isinstance(record, PruneRecord)}
    return [record for record in latest.values() if record.outcome == "failed"]


def has_ended(timeline: JournalTimeline) -> bool:
    return unpruned(timeline) == []


def _begins_rollout(record: Record) -> bool:
    return isinstance(record, PassRecord) and record.mode is not Mode.RECONCILE
