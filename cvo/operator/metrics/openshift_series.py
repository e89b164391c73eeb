"""Upstream's metrics, from a ClusterVersion and the ClusterOperators. Pure."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cvo.objects import Json, condition, dig, holds, mappings, versions_of
from cvo.payload.release import LoadedRelease
from cvo.status import spec
from cvo.status.history import is_completed
from cvo.text import public_url
from cvo.times import parse_timestamp

_VERSION = "version"
"""The `name` of the series about the ClusterVersion, of a named release too."""


class Sample(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


def samples(live: Json, operators: Sequence[Json], own: LoadedRelease) -> Iterator[Sample]:
    yield from _versions(live, own)
    updates, upstream = mappings(live, "status", "availableUpdates"), dig(live, "spec", "upstream")
    if upstream or updates or holds(live, "RetrievedUpdates"):
        labels = {
            "upstream": public_url(str(upstream or "<default>")),
            "channel": str(dig(live, "spec", "channel") or ""),
        }
        yield Sample("cluster_version_available_updates", labels, len(updates))
    for entry in mappings(live, "status", "conditionalUpdates"):
        for found in mappings(entry, "conditions"):
            labels = {"version": dig(entry, "release", "version"), "condition": found["type"]}
            labels |= {key: found.get(key, "") for key in ("status", "reason")}
            since = seconds(found.get("lastTransitionTime"))
            yield Sample("cluster_version_conditional_update_condition_seconds", labels, since)
    for risk in mappings(live, "status", "conditionalUpdateRisks"):
        for found in mappings(risk, "conditions"):
            labels = {"condition": found["type"], "risk": risk["name"], "reason": found.get("reason", "")}
            yield Sample(
                "cluster_version_risk_conditions", labels, {"True": 1, "False": 0}.get(found["status"], -1)
            )
    enabled = dig(live, "status", "capabilities", "enabledCapabilities") or ()
    for name in dig(live, "status", "capabilities", "knownCapabilities") or ():
        yield Sample("cluster_version_capability", {"name": name}, name in enabled)
    completed = next(filter(is_completed, mappings(live, "status", "history")), {})
    yield from _operator(live, _VERSION, completed.get("version") or "")
    for operator in operators:
        if (name := operator["metadata"]["name"]) != _VERSION:
            yield from _operator(operator, name, dict(versions_of(operator)).get("operator", ""))


def _operator(obj: Json, name: str, version: str) -> Iterator[Sample]:
    available = condition(obj, "Available")
    reason = available.get("reason", "") if available else "NoAvailableCondition"
    yield Sample(
        "cluster_operator_up", {"name": name, "version": version, "reason": reason}, holds(obj, "Available")
    )
    for kind, found in {c.get("type", ""): c for c in mappings(obj, "status", "conditions")}.items():
        if found.get("status") in ("True", "False"):
            labels = {"name": name, "condition": kind, "reason": found.get("reason", "")}
            yield Sample("cluster_operator_conditions", labels, found["status"] == "True")


def _versions(live: Json, own: LoadedRelease) -> Iterator[Sample]:
    entries = mappings(live, "status", "history")
    completed = [entry for entry in entries if is_completed(entry)]
    since = completed[0].get("version", "") if completed else ""
    ours, created = (
        {"version": own.version, "image": own.image},
        seconds(live["metadata"]["creationTimestamp"]),
    )

    def sample(kind: str, release: Json, value: float, before: str = since) -> Sample:
        labels = {key: release.get(key) or "" for key in ("version", "image")}
        return Sample("cluster_version", labels | {"type": kind, "from_version": before}, value)

    yield sample("current", ours, own.date)
    yield sample("cluster", ours, created, entries[-1].get("version", "") if completed else "")
    if entries:
        yield sample("initial", entries[-1], created, "")
        if not is_completed(entries[0]):
            yield sample("updating", entries[0], seconds(entries[0].get("startedTime")))
    if completed:
        before = completed[1].get("version", "") if completed[1:] else ""
        yield sample("completed", completed[0], seconds(completed[0].get("completionTime")), before)
    wanted = ours
    if (request := spec.request(live)) and request.image != own.image:
        wanted = request._asdict()
        times = (seconds(c.get("lastTransitionTime")) for c in mappings(live, "status", "conditions"))
        yield sample("desired", wanted, max(times, default=0))
    if holds(live, "Failing"):
        yield sample("failure", wanted, seconds(condition(live, "Failing").get("lastTransitionTime")))


def seconds(text: str | None) -> float:
    return parse_timestamp(text).timestamp() if text else 0
