"""ClusterVersion's history, newest first: recording a release in it, and pruning it."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from itertools import takewhile

from cvo.objects import Json
from cvo.payload.release import DEFAULT_VERSION
from cvo.times import timestamp

LIMIT = 100
ROLLED_BACK = "Rolled back from"
"""Begins the acceptedRisks of a rollback, since OpenShift's format has no other field for it."""

_ALWAYS_KEPT = 5


def is_completed(entry: Json) -> bool:
    return entry.get("state") == "Completed"


def last_completed(history: Sequence[Json]) -> Json | None:
    return next(filter(is_completed, history), None)


def describes(entry: Json, version: str, image: str) -> bool:
    if not entry.get("image"):
        return entry.get("version") == version
    return entry["image"] == image and (entry.get("version") or version) == version


def is_same_release(entry: Json, other: Json) -> bool:
    return describes(entry, other.get("version") or "", other.get("image") or "")


def is_rollback(entry: Json) -> bool:
    return str(entry.get("acceptedRisks") or "").startswith(ROLLED_BACK)


def abandoned(history: Sequence[Json]) -> list[Json]:
    """The releases that a rollback has undone, and whose version the cluster has not had since."""
    undone: list[Json] = []
    for index in reversed(range(len(history))):
        entry = history[index]
        if is_rollback(entry):
            undone += takewhile(partial(_differs, entry), history[index + 1 :])
        undone = [each for each in undone if not is_same_version(each, entry)]
    return undone


def is_same_version(entry: Json, other: Json) -> bool:
    """Releases that state no version have only their images."""
    version = entry.get("version")
    return is_same_release(entry, other) if version == DEFAULT_VERSION else version == other.get("version")


def _differs(entry: Json, other: Json) -> bool:
    return not is_same_release(entry, other)


def record(
    history: Sequence[Json],
    version: str,
    image: str,
    *,
    completed: bool,
    risks: str,
    now: datetime,
    verified: bool = False,
) -> list[Json]:
    entries = [dict(entry) for entry in history]
    if not entries or not describes(entries[0], version, image):
        if entries and not entries[0].get("completionTime"):
            entries[0]["completionTime"] = timestamp(now)
        entries.insert(
            0, {"state": "Partial", "startedTime": timestamp(now), "completionTime": None, "verified": False}
        )
    head = entries[0]
    head.update(version=version, image=image)
    if verified:
        head["verified"] = True
    if risks:
        head["acceptedRisks"] = risks
    if completed:
        head.update(state="Completed", completionTime=head.get("completionTime") or timestamp(now))
    return prune(entries)


def prune(history: Sequence[Json]) -> list[Json]:
    """Drops the entries that say least about how the cluster came to be, older ones first."""
    entries = list(history)
    while len(entries) > LIMIT:
        del entries[min(range(len(entries)), key=lambda index: _worth(entries, index) - 1.01 * index)]
    return entries


def _worth(entries: list[Json], index: int) -> int:
    entry = entries[index]
    newer, older = last_completed(entries[:index][::-1]), last_completed(entries[index + 1 :])
    if index < _ALWAYS_KEPT or index == len(entries) - 1 or (is_completed(entry) and newer is None):
        return 1000
    if is_completed(entry):
        edge_of_minor = any(other is None or _minor(other) != _minor(entry) for other in (newer, older))
        return 30 if edge_of_minor else 0
    if newer is None or older is None or newer.get("version") == older.get("version"):
        return 0
    return 20 if _minor(newer) != _minor(older) else -20


def _minor(entry: Json) -> list[str]:
    return str(entry.get("version") or "").split(".")[:2]
