"""Which release has an object, and how it changes hands. Pure."""

from collections.abc import Collection, Mapping

from cvo.apply.errors import RefusedWriteError
from cvo.apply.field_sets import field_set, paths_in
from cvo.apply.managed_fields import entries_of
from cvo.deletion.claims import release_of, releases_of
from cvo.objects import CRD, NAMESPACE, Identity, Json, dig
from cvo.state.names import OWNER_ANNOTATION, ReleaseRef
from cvo.state.other_releases import ReleaseContents

SHARED = (NAMESPACE, CRD)

Others = Mapping[ReleaseRef, ReleaseContents]


class OwnedError(RefusedWriteError):
    """The write would take, or spoil, what another release has."""

    def __init__(self, message: str, advice: str, owners: Collection[ReleaseRef]) -> None:
        super().__init__(message, advice)
        self.owners = sorted(owners)


def owned_by(owner: ReleaseRef) -> OwnedError:
    return OwnedError(
        f"it belongs to {owner}",
        f"Remove the manifest from this release, or pass --take-from {owner.name} to hand the object over. "
        "To install a second copy, give that another name or namespace.",
        [owner],
    )


def owner_of(
    identity: Identity, live: Json | None, own: ReleaseContents, others: Others, *, expected: bool
) -> ReleaseRef | None:
    """The other release that has it, for a kind that is not shared.

    With `expected`, a release also has an object that it has yet to create, or to create again.
    """
    uid = dig(live, "metadata", "uid")
    if writers := releases_of(live):
        present = (others[ref] for ref in writers if ref in others)
        return next((other.ref for other in present if not other.has_dropped(identity, uid)), None)
    ours = own.entry(identity)
    for other in (other for other in others.values() if other.has(identity)):
        theirs = other.entry(identity)
        if theirs and theirs.taken_from == str(own.ref) and not (ours and ours.taken_from == str(other.ref)):
            return other.ref
        if not own.has(identity) and (expected or (theirs and theirs.uid == uid)):
            return other.ref
    return None


def sharers_of(identity: Identity, live: Json | None, others: Others) -> list[ReleaseContents]:
    """The other releases that have this Namespace or CRD."""
    writers, uid = releases_of(live), dig(live, "metadata", "uid")
    return [
        other
        for other in others.values()
        if other.has(identity) or (other.ref in writers and not other.has_dropped(identity, uid))
    ]


def handed_over(live: Json, givers: Collection[ReleaseRef], manager: str) -> list[Json] | None:
    """The managedFields with which `manager` has the fields of `givers`. None if they have none."""
    entries = entries_of(live)
    if not any(release_of(entry) in givers for entry in entries):
        return None
    given = [e for e in entries if release_of(e) in givers or (e.get("manager") == manager and release_of(e))]
    paths = {path for entry in given for path in paths_in(entry.get("fieldsV1") or {})}
    # Two entries of one manager and operation would be one to the server, and the other's fields lost.
    taken = given[0] | {"manager": manager, "operation": "Update", "fieldsV1": field_set(paths)}
    return [*(entry for entry in entries if entry not in given), taken]


def mark_if_empty(body: Json, live: Json | None, ref: ReleaseRef) -> None:
    """An object that is only a name has no field manager to show whose it is, so it gets an annotation.

    The default release's stay as they are, unless they have changed hands.
    """
    metadata = body["metadata"]
    has_fields = any(value for key, value in body.items() if key not in ("apiVersion", "kind", "metadata"))
    has_fields |= any(value for key, value in metadata.items() if key not in ("name", "namespace"))
    if not has_fields and (not ref.is_default or dig(live, "metadata", "annotations", OWNER_ANNOTATION)):
        metadata["annotations"] = {OWNER_ANNOTATION: ref.name}
