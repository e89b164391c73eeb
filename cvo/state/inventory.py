"""The journal's record of each object that cvo has applied or deleted."""

from collections.abc import Mapping

import msgspec

from cvo.objects import JOB, Identity, Json
from cvo.plan.model import Plan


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
    """A Job that has run for `release_id`."""
    dropped_by: str = ""
    """The image of the latest release, if it lacks the object and descends from one that had it."""
    index: int = 0
    """Once dropped, its place in the last release that had it."""
    never_pruned: str = ""
    """Once dropped, why it stays for good: a selection left it out, or the namespace changed."""
    unmanaged: bool = False
    """Once dropped, whether it was unmanaged in that release."""
    release_id: str = ""
    """For a Job or a deletion, which happen once for each release. An image may name several releases."""
    may_expire: bool = False
    """A Job that has a time to live, and that has not been seen to fail."""
    not_verified: str = ""
    """Why its health is not known, if it was awaited and did not report."""
    hook: bool = False
    """It was there for a chart's hook. Its delete policy says when it goes, and pruning does not."""
    taken_from: str = ""
    """The tool that installed this very object, if a release of components has taken it over."""
    helm_release: str = ""
    """If that was Helm, its release as `NAMESPACE/NAME`."""
    added_in: int = 0
    """The Plan's visit when cvo created an object of this name, where there was none."""
    ran_in: int = 0
    """For a Job or a hook's pod, the Plan's visit when this very one was created."""
    abandoned: bool = False
    """The Plan is a rollback, and it was added by a release that is abandoned."""

    @property
    def is_ours(self) -> bool:
        return self.created or bool(self.taken_from)


Inventory = Mapping[Identity, InventoryEntry]


def with_release_ids(inventory: Inventory, earlier: Plan | None, plan: Plan) -> Inventory:
    """An early journal knows a release by its image alone. `earlier` is that journal's plan."""

    def named(each: Plan) -> tuple[str, str, str]:
        return each.version, each.image, each.version_hash

    if not earlier or earlier.release_id or named(earlier) != named(plan):
        return inventory
    return dict(inventory) | {
        key: msgspec.structs.replace(
            entry, release_id=plan.release_id, may_expire=not (entry.succeeded or entry.deleted)
        )
        for key, entry in inventory.items()
        if (entry.deleted or key.type == JOB) and entry.release == plan.image and not entry.release_id
    }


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
