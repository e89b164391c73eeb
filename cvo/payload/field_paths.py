"""Paths to the fields of a manifest."""

from collections.abc import Iterator
from typing import Any

from cvo.objects import FieldPath


def strings(value: Any, at: FieldPath = (), *, keys: bool = False) -> Iterator[tuple[FieldPath, str]]:
    if isinstance(value, str):
        yield at, value
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            if keys and isinstance(step, str):
                yield (*at, step), step
            yield from strings(item, (*at, step), keys=keys)


def leaves(value: Any, at: FieldPath = ()) -> dict[FieldPath, Any]:
    """Each scalar, by its path."""
    if not isinstance(value, dict | list):
        return {at: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {path: leaf for step, item in items for path, leaf in leaves(item, (*at, step)).items()}


def spelled(path: FieldPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
