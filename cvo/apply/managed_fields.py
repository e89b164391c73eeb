"""Moves fields to cvo in an object's managedFields, so that the next apply can remove them. Pure.

Server-side apply removes a field that a manifest omits only if cvo alone owns it.
"""

import copy
import json
from collections.abc import Iterator

from cvo.objects import JOB, POD_SPECS, Identity, Json, dig, mappings

_PREDECESSORS = {
    ("kubectl-client-side-apply", "Update"),
    ("kubectl-last-applied", "Apply"),
    ("kubectl", "Apply"),
    ("cluster-version-operator", "Update"),
    ("before-first-apply", "Update"),
}


def claim(live: Json, body: Json, manager: str) -> list[Json] | None:
    """The managedFields that `live` should have before `body` is applied, or None if it has them."""
    before = mappings(live, "metadata", "managedFields")
    entries = copy.deepcopy(before)
    ours = next((entry for entry in entries if _who(entry) == (manager, "Apply")), None)
    # Our own updates are left by a create-only manifest, or by a fix-up.
    absorbed = {(manager, "Update"), *(() if ours else _PREDECESSORS)}
    if ours is None:
        ours = {"manager": manager, "operation": "Apply", "fieldsType": "FieldsV1", "fieldsV1": {}}
        entries.append(ours)
    for entry in entries:
        if _who(entry) in absorbed:
            ours.setdefault("apiVersion", entry["apiVersion"])
            _merge(ours["fieldsV1"], entry.pop("fieldsV1", {}))
        elif entry is not ours and not entry.get("subresource"):
            for path in list(pod_additions(entry.get("fieldsV1") or {}, body)):
                _move(entry["fieldsV1"], ours["fieldsV1"], path)
    ours.setdefault("apiVersion", body["apiVersion"])
    entries = [entry for entry in entries if entry.get("fieldsV1")]
    return None if entries == [entry for entry in before if entry.get("fieldsV1")] else entries


def at_version(live: Json, api_version: str) -> list[Json]:
    """The managedFields, with every entry relabelled. For entries whose version is no longer served."""
    return [entry | {"apiVersion": api_version} for entry in mappings(live, "metadata", "managedFields")]


def _who(entry: Json) -> tuple[str, str] | None:
    return None if entry.get("subresource") else (entry.get("manager", ""), entry.get("operation", ""))


def pod_additions(fields: Json, body: Json) -> Iterator[tuple[str, ...]]:
    """The volumes, containers and environment that another manager has put in the pod template."""
    kind = Identity.of(body).type
    if kind not in POD_SPECS or kind == JOB:
        return
    root = tuple(f"f:{step}" for step in POD_SPECS[kind])
    if dig(fields, *root, "f:volumes") is not None:
        yield *root, "f:volumes"
    for section in ("containers", "initContainers"):
        wanted = [container.get("name") for container in mappings(body, *POD_SPECS[kind], section)]
        for key, owned in (dig(fields, *root, f"f:{section}") or {}).items():
            path = (*root, f"f:{section}", key)
            if key.startswith("k:") and json.loads(key[2:]).get("name") not in wanted:
                yield path
            else:
                yield from (
                    (*path, part) for part in ("f:env", "f:envFrom", "f:volumeMounts") if part in owned
                )


def _move(source: Json, target: Json, path: tuple[str, ...]) -> None:
    step, *rest = path
    if rest:
        _move(source[step], target.setdefault(step, {}), tuple(rest))
    else:
        _merge(target.setdefault(step, {}), source[step])
    # An empty set would mean ownership of the field itself.
    if not rest or not source[step]:
        del source[step]


def _merge(target: Json, source: Json) -> None:
    for key, fields in source.items():
        _merge(target.setdefault(key, {}), fields)
