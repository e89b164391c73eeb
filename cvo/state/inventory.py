"""The journal's record of each object that cvo has applied or deleted."""

from collections.abc import Mapping

import msgspec

from cvo.objects import Identity, Json


class InventoryEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    api_version: str
    release: str
    """The image of the last release that named the object."""
    uid: str
    resource_version: str
    digest: str
    created: bool
    """cvo made this very object, rather than finding it there."""
    deleted: bool
    succeeded: bool
    """A Job that has run for `release`."""
    dropped_by: str = ""
    """The image of the latest release, if it lacks the object and descends from one that had it."""
    index: int = 0
    """Once dropped, its place in the last release that had it."""
    never_pruned: str = ""
    """Once dropped, why it stays for good: a selection left it out, or the namespace changed."""
    unmanaged: bool = False
    """Once dropped, whether it was unmanaged in that release."""

    def has_run_for(self, release: str) -> bool:
        return self.succeeded and self.release == release


Inventory = Mapping[Identity, InventoryEntry]


def to_json(inventory: Inventory) -> Json:
    objects = [identity._asdict() | msgspec.to_builtins(entry) for identity, entry in inventory.items()]
    return {"objects": objects}


def from_json(stored: Json) -> Inventory:
    return {
        msgspec.convert([item[key] for key in Identity._fields], Identity): msgspec.convert(
            item, InventoryEntry
        )
        for item in stored["objects"]
    }
