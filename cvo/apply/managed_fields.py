"""Moves fields between the managers in an object's managedFields, to decide what an apply removes. Pure.

Server-side apply removes a field that a manifest omits only if cvo alone owns it.
"""

from collections.abc import Collection

from cvo.apply.deploy_tools import deploy_tool
from cvo.apply.field_sets import ABSENT, Steps, field_set, is_under, paths_in, value_at
from cvo.objects import CONFIG_MAP, POD_SPECS, SECRET, Identity, Json, Kind, mappings

KEEPER = "cvo-kept"
"""The manager of the fields that must stay although no manifest sets them."""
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
_KEEP_MARKERS = {
    ("f:metadata", section, f"f:{key}")
    for section in ("f:annotations", "f:labels")
    for key in (
        "helm.sh/resource-policy",
        "argocd.argoproj.io/sync-options",
        "kustomize.toolkit.fluxcd.io/prune",
        "kapp.k14s.io/delete-strategy",
    )
}


def entries_of(live: Json) -> list[Json]:
    return mappings(live, "metadata", "managedFields")


def held_by(live: Json, manager: str) -> set[Steps]:
    ours = (entry for entry in entries_of(live) if _is_of(entry, manager))
    return {path for entry in ours for path in _paths(entry)}


def has_deploy_tool(live: Json, kind: Kind) -> bool:
    """Whether an apply would take fields from one. The object's metadata is enough."""
    return any(_inherited(entry, kind) for entry in entries_of(live))


def leftovers(live: Json, body: Json) -> list[Steps]:
    """The outermost fields that `body` omits, and in which a deploy tool has set something."""
    kind, found = Identity.of(body).type, set()
    for entry in entries_of(live):
        for path in _inherited(entry, kind):
            starts = (path[:length] for length in range(1, len(path) + 1))
            found.add(next((start for start in starts if value_at(body, start) is ABSENT), ()))
    return sorted(found - {()})


def claim(live: Json, body: Json, manager: str, keep: Collection[Steps] = ()) -> list[Json] | None:
    """The managedFields that `live` should have before `body` is applied, or None if it has them.

    cvo gets the fields of deploy tools, and those of its own updates. KEEPER gets the ones under `keep`.
    """
    kind, entries = Identity.of(body).type, entries_of(live)
    ours: set[Steps] = set()
    kept: set[Steps] = set()
    result, versions = [], []
    applied = next((e for e in entries if _is_of(e, manager) and e.get("operation") == "Apply"), None)
    for entry in entries:
        if entry is applied:
            continue
        if _is_of(entry, manager):  # Left by a create-only manifest, or by a resolved conflict.
            taken = _paths(entry)
        elif _is_of(entry, UNTRACKED):
            taken = {path for path in _paths(entry) if value_at(body, path) is not ABSENT}
        else:
            taken = _inherited(entry, kind)
            protected = _protected(entry, body) if taken else ()
            kept |= {path for path in taken if is_under(path, protected) and value_at(body, path) is ABSENT}
        if not taken:
            result.append(entry)
            continue
        ours |= taken
        versions.append(entry["apiVersion"])
        if rest := {path for path in _paths(entry) if _as_stored(path, kind) not in taken}:
            result.append(entry | {"fieldsV1": field_set(rest)})
    if not ours and not keep:
        return None
    ours |= _paths(applied or {})
    kept |= {path for path in ours if is_under(path, keep)}
    if not versions and not kept:
        return None
    kept |= _shared_maps(ours, kept.union(*map(_paths, result)), body)
    applied = applied or _entry(manager, "Apply", versions[0])
    result.append(applied | {"fieldsV1": field_set(ours - kept)})
    return with_kept(result, kept, body["apiVersion"])


def with_kept(entries: list[Json], paths: Collection[Steps], api_version: str) -> list[Json]:
    """The managedFields, with KEEPER as an owner of `paths`."""
    if not paths:
        return entries
    earlier = {path for entry in entries if _is_of(entry, KEEPER) for path in _paths(entry)}
    keeper = _entry(KEEPER, "Update", api_version) | {"fieldsV1": field_set({*earlier, *paths})}
    return [*(entry for entry in entries if not _is_of(entry, KEEPER)), keeper]


def at_version(live: Json, api_version: str) -> list[Json]:
    """The managedFields, with every entry relabelled. For entries whose version is no longer served."""
    return [entry | {"apiVersion": api_version} for entry in entries_of(live)]


def _inherited(entry: Json, kind: Kind) -> set[Steps]:
    """The fields that the entry's manager has set as a deploy tool."""
    manager = entry.get("manager", "")
    if entry.get("subresource") or not deploy_tool(manager):
        return set()
    # On a workload this is `rollout undo`. Elsewhere it is a hand edit, such as `cordon`.
    if (manager, entry.get("operation")) == ("kubectl", "Update") and kind not in POD_SPECS:
        return set()
    return {_as_stored(path, kind) for path in _paths(entry) if not is_under(path, _NEVER_TAKEN)}


def _protected(entry: Json, body: Json) -> set[Steps]:
    """What adoption leaves in place."""
    # No manifest has the values of `kubectl create secret`. A manifest with no keys is there to be filled.
    is_only_copy = entry["manager"] == "kubectl-create" or not (body.get("data") or body.get("binaryData"))
    if is_only_copy and Identity.of(body).type in (SECRET, CONFIG_MAP):
        return {*_KEEP_MARKERS, *DATA}
    return _KEEP_MARKERS


def _shared_maps(ours: set[Steps], theirs: set[Steps], body: Json) -> set[Steps]:
    """Where a schema does not name a map, the server removes it with the keys that others have in it."""
    parents = {path[:length] for path in theirs for length in range(1, len(path))}
    return {path for path in ours & parents if path[-1].startswith("f:") and value_at(body, path) is ABSENT}


def _as_stored(path: Steps, kind: Kind) -> Steps:
    return ("f:data", *path[1:]) if kind == SECRET and path[:1] == ("f:stringData",) else path


def _is_of(entry: Json, manager: str) -> bool:
    return entry.get("manager") == manager and not entry.get("subresource")


def _paths(entry: Json) -> set[Steps]:
    return set(paths_in(entry.get("fieldsV1") or {}))


def _entry(manager: str, operation: str, api_version: str) -> Json:
    return {"manager": manager, "operation": operation, "apiVersion": api_version, "fieldsType": "FieldsV1"}
