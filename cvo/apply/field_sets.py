"""Names a field as managedFields does, and finds it in an object. Pure.

A step is `f:NAME` for a field, `k:KEYS` for an item of a keyed list, and `v:VALUE` for an item of a set.
"""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from cvo.objects import Json

Steps = tuple[str, ...]

ABSENT: Any = object()
_KEY_DEFAULTS = {"protocol": "TCP"}


def paths_in(fields: Json, at: Steps = ()) -> Iterator[Steps]:
    """The members of a `fieldsV1` set."""
    for step, below in fields.items():
        if step == ".":
            yield at
        elif below:
            yield from paths_in(below, (*at, step))
        else:
            yield *at, step


def field_set(paths: Iterable[Steps]) -> Json:
    """The `fieldsV1` set with these members."""
    fields: Json = {}
    for path in sorted(paths, key=len, reverse=True):
        node = fields
        for step in path:
            node = node.setdefault(step, {})
        if node:
            node["."] = {}
    return fields


def is_under(path: Steps, roots: Collection[Steps]) -> bool:
    return any(path[:length] in roots for length in range(1, len(path) + 1))


def is_item(item: Any, step: str) -> bool:
    if step.startswith("v:"):
        return bool(item == json.loads(step[2:]))
    if not step.startswith("k:") or not isinstance(item, dict):
        return False
    keys = json.loads(step[2:])
    # The server fills in a key that has a default, and an unknown default may be anything.
    filled = keys | _KEY_DEFAULTS | item
    return any(key in item for key in keys) and all(filled[key] == v for key, v in keys.items())


def step_of(item: Any, fields: Json) -> str:
    """Empty where `fields` has no step for this list item."""
    return next((step for step in fields if is_item(item, step)), "")


def value_at(value: Any, path: Steps) -> Any:
    for step in path:
        if isinstance(value, dict) and step.startswith("f:"):
            value = value.get(step[2:], ABSENT)
        elif isinstance(value, list):
            value = next((item for item in value if is_item(item, step)), ABSENT)
        else:
            return ABSENT
    return value


def without(value: Any, paths: Iterable[Steps]) -> Any:
    """`value` is not changed."""
    for path in paths:
        value = _without(value, path)
    return value


def _without(value: Any, path: Steps) -> Any:
    step, rest = path[0], path[1:]
    if isinstance(value, dict) and (key := step[2:]) in value:
        if rest:
            return value | {key: _without(value[key], rest)}
        return {name: item for name, item in value.items() if name != key}
    if isinstance(value, list):
        if rest:
            return [_without(item, rest) if is_item(item, step) else item for item in value]
        return [item for item in value if not is_item(item, step)]
    return value


def names(path: Steps) -> list[str]:
    """The names of the fields on the way, without the list items."""
    return [step[2:] for step in path if step.startswith("f:")]
