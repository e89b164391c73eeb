"""Paths to the fields of a manifest, and the parts of a pod template."""

from collections.abc import Iterator
from typing import Any

from cvo.objects import DEPLOYMENT, POD_SPECS, FieldPath, Json, Kind, dig

_POD_SPECS = POD_SPECS | {
    Kind("apps", "ReplicaSet"): POD_SPECS[DEPLOYMENT],
    Kind("", "ReplicationController"): POD_SPECS[DEPLOYMENT],
    Kind("", "Pod"): ("spec",),
}
POD_KINDS = frozenset(_POD_SPECS)


def pod_spec(kind: Kind, body: Json) -> tuple[FieldPath, Json]:
    """One of the wrong shape counts as empty."""
    spec = dig(body, *_POD_SPECS[kind])
    return _POD_SPECS[kind], spec if isinstance(spec, dict) else {}


def strings(value: Any, at: FieldPath = ()) -> Iterator[tuple[FieldPath, str]]:
    if isinstance(value, str):
        yield at, value
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings(item, (*at, step))


def spelled(path: FieldPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
