"""What the journal's parts must look like. Keys that are not listed may hold anything. Pure."""

from typing import Any

_IDENTITY = dict.fromkeys(("group", "kind", "namespace", "name"), str)
_MANIFEST = _IDENTITY | {
    "apiVersion": str,
    "file": str,
    "level": str | None,
    "component": str,
    "delete": bool,
}

PLAN = dict.fromkeys(("version", "image", "profile", "exclude", "featureSet", "mode"), str) | {
    "attempt": int,
    "featureGates": [str],
    "unmanaged": [str],
    "tasks": [_MANIFEST | {"index": int, "skip": str | None, "disabled": bool, "versions?": dict}],
    "excluded": [_MANIFEST | {"why": str}],
    "nodes": [{"stage": int, "chain?": int, "tasks": [int]}],
}
INVENTORY = {
    "objects": [
        _IDENTITY
        | dict.fromkeys(("api_version", "release", "uid", "resource_version", "digest", "dropped_by?"), str)
        | dict.fromkeys(("created", "deleted", "succeeded", "unmanaged?"), bool)
        | {"index?": int}
    ]
}
_TEXTS = (
    "time",
    "type",
    "name",
    "object",
    "version",
    "image",
    "mode",
    "outcome",
    "ending",
    "reason",
    "message",
)
TIMELINE = {
    "entries": [
        {f"{key}?": str for key in _TEXTS}
        | {"index?": int, "attempt?": int, "versions?": dict, "conditions?": [dict]}
    ]
}


def fits(value: Any, shape: Any) -> bool:
    """A shape is a type, a list of one shape, or a dict of shapes in which `?` marks an optional key."""
    if isinstance(shape, list):
        return isinstance(value, list) and all(fits(item, shape[0]) for item in value)
    if not isinstance(shape, dict):
        return isinstance(value, shape)
    return isinstance(value, dict) and all(
        fits(value[name], inner) if (name := key.rstrip("?")) in value else name != key
        for key, inner in shape.items()
    )
