"""Detects drift from an object's metadata alone, and a conflict from a run of repairs. Pure.

Whoever changes or removes a field takes it out of cvo's entry in managedFields. So that entry changes when
the object leaves its manifest, and not when others write the status or fields of their own. The
exception is a field that a deploy tool adds, since an apply would remove it. A tool's labels and annotations
are not drift: they are its claim on the object, which must still be there when a release drops the object.
"""

from dataclasses import dataclass
from typing import NamedTuple

import orjson

from cvo.apply.field_sets import Steps
from cvo.apply.managed_fields import IGNORER, has_deploy_tool, leftovers, was_applied
from cvo.apply.server_side import content
from cvo.objects import Json, mappings
from cvo.payload.manifests import Manifest

CALM_SECONDS = 60.0
"""An object that is left alone for this long is no longer in a conflict."""
FREE_REPAIRS = 4
LONGEST_PAUSE = 300.0


class Fingerprint(NamedTuple):
    version: int
    ours: int
    """Equal for as long as the object is as cvo left it."""
    others: tuple[tuple[str, int], ...]
    """Each other field manager, with a digest of what it owns."""


def fingerprint(live: Json, manifest: Manifest, manager: str) -> Fingerprint:
    metadata = live["metadata"]
    entries = [entry for entry in mappings(metadata, "managedFields") if entry.get("subresource") != "status"]
    others = [entry for entry in entries if entry.get("manager") != manager]
    parts: list[object] = [metadata["uid"]]
    if not manifest.create_only:
        parts += [metadata.get("deletionTimestamp"), [entry for entry in entries if entry not in others]]
        parts.append([path for path in added_by_tools(live, manifest, manager) if path[0] != "f:metadata"])
    owners = tuple((str(entry.get("manager")), _digest(entry.get("fieldsV1"))) for entry in others)
    return Fingerprint(int(metadata["resourceVersion"]), _digest([part for part in parts if part]), owners)


def added_by_tools(live: Json, manifest: Manifest, manager: str) -> list[Steps]:
    if not has_deploy_tool(live, manifest.identity.type):
        return []
    return leftovers(live, manifest.body(), is_adopted=was_applied(live, manager))


def content_digest(live: Json) -> int:
    return _digest(content(live))


def conflicting_managers(
    applied: Fingerprint, drifted: Fingerprint, repaired: Fingerprint
) -> tuple[str, ...]:
    """Those from whom the repair took fields, or else those who have written since all was well."""
    found = set(drifted.others) - set(repaired.others) or set(drifted.others) - set(applied.others)
    return tuple(sorted({name for name, _ in found} - {IGNORER}))


@dataclass(frozen=True, slots=True)
class Backoff:
    """Repairs of one object, each undone before it had been calm."""

    repairs: int = 0
    last: float = float("-inf")
    managers: tuple[str, ...] = ()

    def at(self, now: float) -> "Backoff":
        return self if now < self.last + CALM_SECONDS else Backoff()

    def extended(self, now: float, managers: tuple[str, ...]) -> "Backoff":
        return Backoff(self.repairs + 1, now, managers or self.managers)

    @property
    def pause(self) -> float:
        """How long the next repair must wait. With any pause, it is a conflict."""
        excess = self.repairs - FREE_REPAIRS
        return 0 if excess < 0 else min(2.0 ** min(excess, 20), LONGEST_PAUSE)


def _digest(value: object) -> int:
    return hash(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))
