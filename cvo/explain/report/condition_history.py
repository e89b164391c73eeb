"""What each operator has reported, over time. Pure."""

from datetime import datetime
from enum import StrEnum

from cvo.explain.detector_context import Analysis
from cvo.explain.snapshot import parse_time
from cvo.objects import CLUSTER_OPERATOR, Json, mappings, versions_of
from cvo.state.timeline import OperatorRecord


class Health(StrEnum):
    """From the worst to the best."""

    UNAVAILABLE = "unavailable"
    DEGRADED = "degraded"
    DELETED = "deleted"
    SILENT = "silent"
    PROGRESSING = "progressing"
    AVAILABLE = "available"


def statuses(record: OperatorRecord) -> dict[str, str]:
    return {str(found.get("type")): str(found.get("status")) for found in record.conditions}


def health_of(record: OperatorRecord) -> Health:
    status = statuses(record)
    if record.deleted:
        return Health.DELETED
    if status.get("Available") == "False":
        return Health.UNAVAILABLE
    if "True" in (status.get("Degraded"), status.get("Failing")):
        return Health.DEGRADED
    if status.get("Progressing") == "True":
        return Health.PROGRESSING
    return Health.AVAILABLE if status.get("Available") == "True" else Health.SILENT


def operator_history(analysis: Analysis, since: datetime | None) -> dict[str, list[OperatorRecord]]:
    """By operator, oldest first, from the one that held at `since`. The live object comes last."""
    found: dict[str, list[OperatorRecord]] = {}
    for record in analysis.snapshot.timeline.records:
        if isinstance(record, OperatorRecord):
            own = found.setdefault(record.name, [])
            if since and record.time <= since:
                own.clear()
            own.append(record)
    for live in analysis.snapshot.of(CLUSTER_OPERATOR):
        own = found.setdefault(str(live["metadata"]["name"]), [])
        record = _live(live, own[-1].time if own else None, analysis.snapshot.taken)
        if not own or _comparable(own[-1]) != _comparable(record):
            own.append(record)
    return found


def _live(operator: Json, after: datetime | None, taken: datetime) -> OperatorRecord:
    """It has held since its last transition, or else is known only as of the snapshot."""
    conditions = mappings(operator, "status", "conditions")
    changed = max(filter(None, (parse_time(c.get("lastTransitionTime")) for c in conditions)), default=taken)
    time = min(changed, taken) if not after or changed > after else taken
    return OperatorRecord(
        max(time, after or time), operator["metadata"]["name"], dict(versions_of(operator)), conditions
    )


def _comparable(record: OperatorRecord) -> tuple[object, ...]:
    # The journal keeps only the start of a long message.
    messages = [str(found.get("message") or "")[:200] for found in record.conditions]
    return record.versions, statuses(record), sorted(messages), record.deleted
