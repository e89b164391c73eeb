"""The journal's record of each object that cvo has applied or deleted. Pure."""

from dataclasses import dataclass, fields
from operator import attrgetter

from cvo.apply.server_side import ApplyResult, LastApplied
from cvo.engine.events import TaskApplied
from cvo.objects import Identity, Json


@dataclass(frozen=True, slots=True)
class InventoryEntry:
    api_version: str
    release: str
    """The image of the last release that named the object."""
    uid: str = ""
    resource_version: str = ""
    digest: str = ""
    created: bool = False
    """cvo made this very object, rather than finding it there."""
    deleted: bool = False
    succeeded: bool = False
    """A Job that has run for `release`."""
    dropped_by: str = ""
    """The image of the latest release, if it lacks the object and descends from one that had it."""
    index: int = 0
    """Once dropped, its place in the last release that had it."""
    unmanaged: bool = False
    """Once dropped, whether it was unmanaged in that release."""

    def has_run_for(self, release: str) -> bool:
        return self.succeeded and self.release == release

    @property
    def receipt(self) -> LastApplied:
        return LastApplied(self.uid, self.resource_version, self.digest)


Inventory = dict[Identity, InventoryEntry]

_OPTIONAL = ("dropped_by", "index", "unmanaged")
_FIELDS = [field.name for field in fields(InventoryEntry) if field.name not in _OPTIONAL]
_KEYS, _values = (*Identity._fields, *_FIELDS), attrgetter(*_FIELDS)


def updated(before: InventoryEntry | None, event: TaskApplied, release: str) -> InventoryEntry:
    manifest = event.task.manifest
    if before and event.outcome is ApplyResult.UNCHANGED and before.release == release:
        # A status write moves the version too. Noting that would make every idle pass write the journal.
        same = event.receipt is None or (before.uid, before.digest) == (
            event.receipt.uid,
            event.receipt.digest,
        )
        if same and before.deleted == manifest.deletes:
            return before
    receipt = event.receipt or LastApplied("", "", "")
    made_now = event.outcome in (ApplyResult.CREATED, ApplyResult.RECREATED)
    created = made_now or bool(before and before.created and before.uid == receipt.uid)
    return InventoryEntry(manifest.api_version, release, *receipt, created=created, deleted=manifest.deletes)


def to_json(inventory: Inventory) -> Json:
    return {"objects": [_item(identity, entry) for identity, entry in inventory.items()]}


def _item(identity: Identity, entry: InventoryEntry) -> Json:
    item = dict(zip(_KEYS, identity + _values(entry), strict=True))
    return item | {key: value for key in _OPTIONAL if (value := getattr(entry, key))}


def from_json(stored: Json) -> Inventory:
    return {
        Identity(*(item[key] for key in Identity._fields)): InventoryEntry(
            *(item[key] for key in _FIELDS), **{key: item[key] for key in _OPTIONAL if key in item}
        )
        for item in stored["objects"]
    }
