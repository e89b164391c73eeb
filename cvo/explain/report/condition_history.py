"""What each operator has said of itself, over time. Pure."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from cvo.explain.analysis import Analysis
from cvo.explain.snapshot import moment
from cvo.objects import CLUSTER_OPERATOR, Json, mappings, versions_of


class Health(StrEnum):
    """From the worst to the best."""

    UNAVAILABLE = "unavailable"
    DEGRADED = "degraded"
    DELETED = "deleted"
    SILENT = "silent"
    PROGRESSING = "progressing"
    AVAILABLE = "available"


@dataclass(frozen=True, slots=True)
class Reading:
    time: datetime
    versions: dict[str, str]
    conditions: list[Json]
    deleted: bool = False

    @property
    def version(self) -> str:
        return str(self.versions.get("operator") or next(iter(self.versions.values()), ""))

    @property
    def statuses(self) -> dict[str, str]:
        return {str(found.get("type")): str(found.get("status")) for found in self.conditions}

    @property
    def health(self) -> Health:
        said = self.statuses
        if self.deleted:
            return Health.DELETED
        if said.get("Available") == "False":
            return Health.UNAVAILABLE
        if "True" in (said.get("Degraded"), said.get("Failing")):
            return Health.DEGRADED
        if said.get("Progressing") == "True":
            return Health.PROGRESSING
        return Health.AVAILABLE if said.get("Available") == "True" else Health.SILENT


def readings(case: Analysis, since: datetime | None) -> dict[str, list[Reading]]:
    """By operator, oldest first, from the one that held at `since`. The live object has the last word."""
    found: dict[str, list[Reading]] = {}
    for time, entry in case.story.entries:
        if entry.get("type") == "operator":
            versions = entry["versions"] if isinstance(entry.get("versions"), dict) else {}
            reading = Reading(time, versions, mappings(entry, "conditions"), bool(entry.get("deleted")))
            own = found.setdefault(str(entry.get("name")), [])
            if since and time <= since:
                own.clear()
            own.append(reading)
    for live in case.snapshot.of(CLUSTER_OPERATOR):
        own = found.setdefault(str(live["metadata"]["name"]), [])
        reading = _live(live, own[-1].time if own else None, case.snapshot.taken)
        if not own or _gist(own[-1]) != _gist(reading):
            own.append(reading)
    return found


def _live(operator: Json, after: datetime | None, taken: datetime) -> Reading:
    """It has held since its last transition, or else is known only as of the snapshot."""
    conditions = mappings(operator, "status", "conditions")
    changed = max(filter(None, (moment(c.get("lastTransitionTime")) for c in conditions)), default=taken)
    time = min(changed, taken) if not after or changed > after else taken
    return Reading(max(time, after or time), dict(versions_of(operator)), conditions)


def _gist(reading: Reading) -> tuple[object, ...]:
    # The journal keeps only the start of a long message.
    messages = [str(found.get("message") or "")[:200] for found in reading.conditions]
    return reading.versions, reading.statuses, sorted(messages), reading.deleted
