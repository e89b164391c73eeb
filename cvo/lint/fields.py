"""Paths to the fields of a manifest, and the parts of a pod template."""

from collections.abc import Iterator
from typing import Any

from cvo.objects import JOB, WORKLOADS, Json, Kind, dig

FieldPath = tuple[str | int, ...]

_POD_SPECS: dict[Kind, tuple[str, ...]] = {
    **dict.fromkeys(
        (*WORKLOADS, JOB, Kind("apps", "ReplicaSet"), Kind("", "ReplicationController")),
        ("spec", "template", "spec"),
    ),
    Kind("batch", "CronJob"): ("spec", "jobTemplate", "spec", "template", "spec"),
    Kind("", "Pod"): ("spec",),
}
POD_KINDS = frozenset(_POD_SPECS)


def pod_spec(kind: Kind, body: Json) -> tuple[FieldPath, Json]:
    """One of the wrong shape counts as empty."""
    spec = dig(body, *_POD_SPECS[kind])
    return _POD_SPECS[kind], spec if isinstance(spec, dict) else {}


def entries(at: FieldPath, holder: Any, *keys: str) -> Iterator[tuple[FieldPath, Json]]:
    """The mappings in a list under `holder`, which is at `at`, each with its own path."""
    items = dig(holder, *keys)
    for index, item in enumerate(items if isinstance(items, list) else ()):
        if isinstance(item, dict):
            yield (*at, *keys, index), item


def containers(at: FieldPath, spec: Json) -> Iterator[tuple[FieldPath, Json]]:
    for key in ("initContainers", "containers"):
        yield from entries(at, spec, key)


def strings(value: Any, at: FieldPath = ()) -> Iterator[tuple[FieldPath, str]]:
    if isinstance(value, str):
        yield at, value
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings(item, (*at, step))


def spelled(path: FieldPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
