"""Moves fields between the managers in an object's managedFields, to decide what an apply removes. Pure.

Server-side apply removes a field that a manifest omits only if cvo alone owns it.
"""

from collections.abc import Collection

from cvo.apply.deploy_tools import KEEP_MARKERS, deploy_tool
from cvo.apply.field_sets import ABSENT, Steps, field_set, is_under, paths_in, value_at
from cvo.objects import CONFIG_MAP, POD_SPECS, SECRET, SERVICE, VOLUME, Identity, Json, Kind, mappings

KEEPER = "cvo-kept"
"""The manager of the fields that must stay although no manifest sets them."""
IGNORER = "cvo-ignored"
"""The manager of the fields that cvo would own, for as long as they are ignored."""
UNTRACKED = "before-first-apply"
"""The server's name for whoever wrote to an object that had no managedFields."""
DATA = (("f:data",), ("f:binaryData",))

# Flux and Argo CD write these as the controllers of their own kinds.
_NEVER_TAKEN = {
    ("f:status",),
    ("f:operation",),
    ("f:metadata", "f:finalizers"),
    ("f:metadata", "f:ownerReferences"),
}
_KUBECTL_APPLY = {
    ("kubectl", "Apply"),
    ("kubectl-client-side-apply", "Update"),
    ("kubectl-last-applied", "Apply"),
}

# A volume that loses these is no longer its claim's.
_BINDING = {("f:spec", "f:claimRef"), ("f:spec", "f:storageClassName")}
_KEEP_MARKERS = {
    ("f:metadata", section, f"f:{key}") for section in ("f:annotations", "f:labels") for key in KEEP_MARKERS
}


def entries_of(live: Json) -> list[Json]:
    return mappings(live, "metadata", "managedFields")


def held_by(live: Json, manager: str) -> set[Steps]:
    ours = (entry for entry in entries_of(live) if _is_of(entry, manager))
    return {path for entry in ours for path in _paths(entry)}


def has_deploy_tool(live: Json, kind: Kind) -> bool:
    """Whether an apply may take fields from one. The object's metadata is enough."""
    return any(_inherited(entry, kind, is_adopted=False) for entry in entries_of(live))


def is_remnant(entry: Json) -> bool:
    """Whether a deploy tool's entry has only what cvo never takes, such as a finalizer."""
    return bool(paths := _paths(entry)) and all(is_under(path, _NEVER_TAKEN) for path in paths)


def was_applied(live: Json, manager: str) -> bool:
    return _applied_by(entries_of(live), manager) is not None


def leftovers(live: Json, body: Json, *, is_adopted: bool) -> list[Steps]:
    """The outermost fields that `body` omits, and in which a deploy tool has set something."""
    kind, found = Identity.of(body).type, set()
    for entry in entries_of(live):
        for path in _inherited(entry, kind, is_adopted):
            starts = (path[:length] for length in range(1, len(path) + 1))
            found.add(next((start for start in starts if value_at(body, start) is ABSENT), ()))
    return sorted(found - {()})


def has_typed_keys(live: Json, body: Json) -> bool:
    """Whether a Secret or ConfigMap has a deploy tool's values that will stay, though `body` lacks them."""
    kind = Identity.of(body).type
    lacking = (ABSENT, "") if kind == SECRET else (ABSENT,)
    return any(
        value_at(live, path) not in (ABSENT, "") and _survives_adoption(path, entry["manager"], body, kind)
        for entry in (entries_of(live) if kind in (SECRET, CONFIG_MAP) else ())
        for path in _inherited(entry, kind, is_adopted=False)
        if path[:-1] in DATA and value_at(body, path) in lacking
    )


def claim(
    live: Json,
    body: Json,
    manager: str,
    keep: Collection[Steps] = (),
    *,
    is_adopted: bool = True,
    ignored: Collection[Steps] = (),
) -> list[Json] | None:
    """The managedFields that `live` should have before `body` is applied, or None if it has them.

    cvo gets the fields of deploy tools, and those of its own updates. KEEPER gets the ones under `keep`.
    IGNORER gets the ones under `ignored`, and gives back any others.
    """

    def is_ignored(path: Steps) -> bool:
        return is_under(path, ignored) and value_at(body, path) is ABSENT

    kind, entries = Identity.of(body).type, entries_of(live)
    ours: set[Steps] = set()
    kept: set[Steps] = set()
    result, versions = [], []
    applied = _applied_by(entries, manager)
    for entry in entries:
        if entry is applied:
            continue
        if _is_of(entry, manager):  # Left by a create-only manifest, or by a resolved conflict.
            taken = _paths(entry)
        elif _is_of(entry, IGNORER):
            taken = {path for path in _paths(entry) if not is_ignored(path)}
        elif _is_of(entry, UNTRACKED):
            taken = {path for path in _paths(entry) if value_at(body, path) is not ABSENT}
        else:
            taken = _inherited(entry, kind, is_adopted)
            omitted = (path for path in taken if value_at(body, path) is ABSENT)
            kept |= {path for path in omitted if _survives_adoption(path, entry["manager"], body, kind)}
        if not taken:
            result.append(entry)
            continue
        ours |= taken
        versions.append(entry["apiVersion"])
        if rest := {path for path in _paths(entry) if _as_stored(path, kind) not in taken}:
            result.append(entry | {"fieldsV1": field_set(rest)})
    if not ours and not keep and not ignored:
        return None
    ours |= _paths(applied or {})
    kept |= {path for path in ours if is_under(path, keep)}
    left = set(filter(is_ignored, ours - kept)) if ignored else set()
    if not versions and not kept and not left:
        return None
    kept |= _shared_maps(ours - left, kept.union(left, *map(_paths, result)), body)
    applied = applied or _entry(manager, "Apply", versions[0])
    result.append(applied | {"fieldsV1": field_set(ours - kept - left)})
    return with_kept(with_kept(result, left, body["apiVersion"], IGNORER), kept, body["apiVersion"])


def with_kept(
    entries: list[Json], paths: Collection[Steps], api_version: str, keeper: str = KEEPER
) -> list[Json]:
    """The managedFields, with `keeper` as an owner of `paths`."""
    if not paths:
        return entries
    earlier = {path for entry in entries if _is_of(entry, keeper) for path in _paths(entry)}
    added = _entry(keeper, "Update", api_version) | {"fieldsV1": field_set({*earlier, *paths})}
    return [*(entry for entry in entries if not _is_of(entry, keeper)), added]


def at_version(live: Json, api_version: str) -> list[Json]:
    """The managedFields, with every entry relabelled. For entries whose version is no longer served."""
    return [entry | {"apiVersion": api_version} for entry in entries_of(live)]


def _inherited(entry: Json, kind: Kind, is_adopted: bool) -> set[Steps]:
    """The fields that the entry's manager has set as a deploy tool."""
    writer = entry.get("manager", ""), entry.get("operation")
    if entry.get("subresource") or not deploy_tool(writer[0]):
        return set()
    # On a workload this is `rollout undo`. Elsewhere it is a hand edit, such as `cordon`.
    if writer == ("kubectl", "Update") and kind not in POD_SPECS:
        return set()
    # cvo's first apply took what `kubectl apply` had deployed, so this is a person's later edit.
    if writer in _KUBECTL_APPLY and is_adopted:
        return set()
    return {_as_stored(path, kind) for path in _paths(entry) if not is_under(path, _NEVER_TAKEN)}


def _survives_adoption(path: Steps, manager: str, body: Json, kind: Kind) -> bool:
    """For a field that a deploy tool has set and `body` omits."""
    if kind in (SECRET, CONFIG_MAP) and is_under(path, DATA):
        # People pipe `kubectl create secret` into any kubectl command, and keep no copy of the values.
        is_typed = manager in ("kubectl-create", "kubectl-replace") or (
            kind == SECRET and deploy_tool(manager) == "kubectl"
        )
        # A manifest with no keys is there to be filled.
        return is_typed or not (body.get("data") or body.get("binaryData"))
    if kind == SERVICE and path[-1] == "f:nodePort":  # The server keeps it only if the port keeps its name.
        return value_at(body, path[:-1]) is not ABSENT
    return path in _KEEP_MARKERS or (kind == VOLUME and is_under(path, _BINDING))


def _shared_maps(ours: set[Steps], theirs: set[Steps], body: Json) -> set[Steps]:
    """Where a schema does not name a map, the server removes it with the keys that others have in it."""
    parents = {path[:length] for path in theirs for length in range(1, len(path))}
    return {path for path in ours & parents if path[-1].startswith("f:") and value_at(body, path) is ABSENT}


def _as_stored(path: Steps, kind: Kind) -> Steps:
    return ("f:data", *path[1:]) if kind == SECRET and path[:1] == ("f:stringData",) else path


def _applied_by(entries: list[Json], manager: str) -> Json | None:
    return next((e for e in entries if _is_of(e, manager) and e.get("operation") == "Apply"), None)


def _is_of(entry: Json, manager: str) -> bool:
    return entry.get("manager") == manager and not entry.get("subresource")


def _paths(entry: Json) -> set[Steps]:
    return set(paths_in(entry.get("fieldsV1") or {}))


def _entry(manager: str, operation: str, api_version: str) -> Json:
    return {"manager": manager, "operation": operation, "apiVersion": api_version, "fieldsType": "FieldsV1"}
