"""Finds the empty values of a manifest that someone has filled in, so that an apply leaves them. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from cvo.apply.deploy_tools import is_controller
from cvo.apply.field_sets import Steps, step_of, value_at, without
from cvo.apply.managed_fields import IGNORER, KEEPER, entries_of, held_by
from cvo.apply.merge import owned_by
from cvo.objects import SECRET, Identity, Json, dig

BLANK_LINE = "Cg=="
"""In base64. It is the usual placeholder where a schema once required a value."""

_EMPTY: tuple[Any, ...] = (None, "", BLANK_LINE, [], {})


@dataclass(slots=True)
class Filled:
    body: Json
    """What to send in place of the manifest."""
    omitted: list[Steps] = field(default_factory=list)
    """Placeholders that are left out of it."""
    copied: list[Steps] = field(default_factory=list)
    """Atomic lists and maps, which can only be sent whole, and so hold values of the live object."""


def leave_filled(live: Json, body: Json, manager: str) -> Filled:
    """`body` is not changed."""
    result = Filled(body)
    entries = [entry for entry in entries_of(live) if entry.get("subresource") != "status"]
    if Identity.of(body).type == SECRET:
        result.omitted += _filled_keys(live, body, entries, manager)
        result.body = body = without(body, result.omitted)
    if all(entry.get("manager") == manager for entry in entries):
        return result
    for path, wanted, found in _whole_values(body, live, owned_by(entries)):
        if wanted == found:
            continue
        owners = {e.get("manager", "") for e in entries if dig(e, "fieldsV1", *path) is not None}
        if owners & {manager, IGNORER} and (wanted in _EMPTY or KEEPER not in owners):
            continue  # The value is that of an earlier manifest.
        by_anyone = path[-1] == "f:caBundle"  # Scripts and people fill it too.
        value = _fill(wanted, found, by_anyone or any(map(is_controller, owners)))
        if value == wanted:
            continue
        if wanted in _EMPTY:
            result.omitted.append(path)
        else:
            result.copied.append(path)
            result.body = _with(result.body, path, value)
    result.body = without(result.body, result.omitted)
    return result


def _filled_keys(live: Json, body: Json, entries: list[Json], manager: str) -> Iterator[Steps]:
    """Whoever filled a Secret's key, the value may exist nowhere else."""
    ours, fields = held_by(live, manager), owned_by(entries)
    for key, wanted in (body.get("data") or {}).items():
        path = ("f:data", f"f:{key}")
        # An apply of stringData changes the value, and leaves the key in `data` with its old owner, or none.
        is_earlier_release = path in ours and dig(fields, "f:stringData", path[1]) is None
        if wanted in _EMPTY and dig(live, "data", key) not in _EMPTY and not is_earlier_release:
            yield path


def _whole_values(wanted: Any, found: Any, fields: Json, at: Steps = ()) -> Iterator[tuple[Steps, Any, Any]]:
    """Each scalar, atomic list or atomic map of the manifest that is among `fields`, with its live value."""
    if fields.keys() == {"."}:
        if at[-1].startswith("f:"):
            yield at, wanted, found
    elif isinstance(wanted, dict) and isinstance(found, dict):
        for key, item in wanted.items():
            if (step := f"f:{key}") in fields and key in found:
                yield from _whole_values(item, found[key], fields[step], (*at, step))
    elif isinstance(wanted, list):
        for item in wanted:
            if step := step_of(item, fields):
                yield from _whole_values(item, value_at(found, (step,)), fields[step], (*at, step))


def _fill(wanted: Any, found: Any, may_fill: bool) -> Any:
    if wanted in _EMPTY:
        return found if may_fill and found not in _EMPTY else wanted
    if isinstance(wanted, dict) and isinstance(found, dict):
        return {k: _fill(item, found.get(k), may_fill or k == "caBundle") for k, item in wanted.items()}
    if isinstance(wanted, list) and isinstance(found, list):
        return [_fill(item, _counterpart(item, wanted, found), may_fill) for item in wanted]
    return wanted


def _counterpart(item: Any, wanted: list[Any], found: list[Any]) -> Any:
    """An atomic list has no keys. An item is known by its name, or else by all that is not empty in it."""
    if not isinstance(item, dict) or not item:
        return None
    known_by = {"name": item["name"]} if item.get("name") else item
    twins, matches = ([other for other in items if _agrees(known_by, other)] for items in (wanted, found))
    position = next(index for index, twin in enumerate(twins) if twin is item)
    return matches[position] if position < len(matches) else None


def _agrees(wanted: Any, found: Any) -> bool:
    if isinstance(wanted, dict):
        return all(_agrees(item, dig(found, key)) for key, item in wanted.items())
    if wanted and isinstance(wanted, list):
        return isinstance(found, list) and len(wanted) == len(found) and all(map(_agrees, wanted, found))
    return wanted in _EMPTY or bool(wanted == found)


def _with(value: Any, path: Steps, new: Any) -> Any:
    if not path:
        return new
    old = value_at(value, path[:1])
    if isinstance(value, dict):
        return value | {path[0][2:]: _with(old, path[1:], new)}
    return [_with(item, path[1:], new) if item is old else item for item in value]
