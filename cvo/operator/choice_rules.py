"""Decides whether a request, or the operator's own release, should move the cluster. Pure."""

from collections.abc import Sequence

from semver import Version

from cvo.objects import Json, condition, mappings
from cvo.payload.metadata import is_version
from cvo.payload.release import CONTENT_IMAGE
from cvo.state import rollbacks
from cvo.state.pauses import pause_request
from cvo.status import history, spec


def why_not_own(entries: Sequence[Json], version: str, image: str, *, force: bool) -> str | None:
    """A restart must never roll a cluster back, even where the preconditions would let a person do so."""
    if not entries or history.describes(entries[0], version, image):
        return None
    if any(history.describes(entry, version, image) for entry in entries):
        return "the cluster has moved on from it"
    head = entries[0].get("version")
    # With no --release-image, history may know it by a name that it does not know itself.
    if (
        image.startswith(CONTENT_IMAGE)
        and head != version
        and any(e.get("version") == version for e in entries)
    ):
        return "the cluster has moved on from its version"
    if is_version(head) and Version.parse(version) < Version.parse(str(head)) and not force:
        return "it is older"
    return None


def pending_request(live: Json) -> spec.Request | None:
    """A request waits until there is a history. Once its update has completed, it blocks no other."""
    request, entries = spec.request(live), mappings(live, "status", "history")
    if not (request and entries):
        return None
    done = history.is_completed(entries[0]) and names(entries[0], request)
    return None if done else request


def names(entry: Json, request: spec.Request) -> bool:
    return history.describes(entry, request.version or entry.get("version", ""), request.image)


def reconcile_inputs(live: Json) -> Json:
    """All of a ClusterVersion but the parts that change with each step of a rollout, and decide nothing."""
    conditions = [
        c for c in mappings(live, "status", "conditions") if c.get("type") not in ("Progressing", "Failing")
    ]
    return {
        "generation": [
            live["metadata"]["uid"],
            live["metadata"]["generation"],
            rollbacks.annotation_of(live),
        ],
        "status": (live.get("status") or {}) | {"conditions": conditions},
        "pause": pause_request(live),
        "progressing": condition(live, "Progressing").get("status"),
    }
