"""Decides whether the operator's own release should become the cluster's. Pure."""

from collections.abc import Sequence

from semver import Version

from cvo.objects import Json
from cvo.payload.metadata import is_version
from cvo.status import history


def why_not_own(entries: Sequence[Json], version: str, image: str, *, force: bool) -> str | None:
    """A restart must never roll a cluster back, even where the preconditions would let a person do so."""
    if not entries or history.describes(entries[0], version, image):
        return None
    if any(history.describes(entry, version, image) for entry in entries):
        return "the cluster has moved on from it"
    head = entries[0].get("version")
    if is_version(head) and Version.parse(version) < Version.parse(str(head)) and not force:
        return "it is older"
    return None
