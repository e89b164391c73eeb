"""Changes a manifest so that an apply leaves its ignored fields as the live object has them. Pure.

A field with an owner of its own is left out. One inside an atomic list or map is sent with its live value.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from cvo.apply.field_sets import ABSENT, Steps, step_of
from cvo.apply.managed_fields import entries_of
from cvo.apply.merge import owned_by
from cvo.objects import Identity, Json, dig
from cvo.payload.ignored_fields import IgnoredField, Pattern, Where

# To send one of these empty would be a claim on what others put there.
_SHARED_MAPS = ("f:annotations", "f:labels", "f:data", "f:binaryData")
_OWN_ANNOTATIONS = "cvo/"


@dataclass(slots=True)
class Ignored:
    body: Json
    """What to send in place of the manifest."""
    omitted: list[Steps] = field(default_factory=list)
    """cvo must not own these when it is sent, or the server would remove them."""
    has_live_values: bool = False


def leave_ignored(live: Json, body: Json, fields: Sequence[IgnoredField]) -> Ignored:
    """`body` is not changed."""
    return _leave(live, body, fields, owned_by(entries_of(live)) if fields else {})


def with_live_values(live: Json, body: Json, fields: Sequence[IgnoredField]) -> Json:
    """The manifest as if it said what the cluster has."""
    return _leave(live, body, fields, {}).body


def _leave(live: Json, body: Json, fields: Sequence[IgnoredField], owned: Json) -> Ignored:
    result = Ignored(body)
    for each in fields:
        path = each.stored_path(Identity.of(body).type)
        result.body = _Walk(result, fill=each.fill).value(result.body, live, path, owned, ())
    annotations = dig(body, "metadata", "annotations") or {}
    if fields and (own := {k: v for k, v in annotations.items() if k.startswith(_OWN_ANNOTATIONS)}):
        metadata = result.body["metadata"]
        annotations = (metadata.get("annotations") or {}) | own
        result.body = result.body | {"metadata": metadata | {"annotations": annotations}}
    return result


class _Walk:
    """Follows one path through the manifest, the live object and its managedFields together.

    `at` is the place as managedFields name it, or None inside a value that can only be sent whole.
    """

    def __init__(self, result: Ignored, *, fill: bool) -> None:
        self._result, self._fill = result, fill

    def value(self, wanted: Any, found: Any, path: Pattern, owned: Json, at: Steps | None) -> Any:
        """What to send for `wanted`. That, `found` and the result may each be ABSENT."""
        if self._fill and found in (ABSENT, None, ""):
            return wanted
        is_whole = not path or not owned.keys() - {"."}
        if at is not None and (not path or (is_whole and wanted is ABSENT)):
            self._result.omitted.append(at)
            return ABSENT
        if not path:
            self._result.has_live_values = True
            return found
        shape = dict if isinstance(path[0], str) else list
        if wanted not in (ABSENT, None) and not isinstance(wanted, shape):
            return wanted
        pair = [each if isinstance(each, shape) else shape() for each in (wanted, found)]
        walk = self._map if shape is dict else self._list
        result = walk(pair[0], pair[1], path, owned, None if is_whole else at)
        if result or not pair[0]:
            return result or wanted
        is_shared = at and (at[-1] in _SHARED_MAPS or (shape is list and not is_whole))
        return ABSENT if is_shared else result

    def _map(self, wanted: Any, found: Any, path: Pattern, owned: Json, at: Steps | None) -> Any:
        key, step = path[0], f"f:{path[0]}"
        below = None if at is None or (at and key in _keys_of(at[-1])) else (*at, step)
        new = self.value(
            wanted.get(key, ABSENT), found.get(key, ABSENT), path[1:], owned.get(step, {}), below
        )
        return {k: item for k, item in (wanted | {key: new}).items() if item is not ABSENT}

    def _list(self, wanted: Any, found: Any, path: Pattern, owned: Json, at: Steps | None) -> Any:
        choice, rest, result = path[0], path[1:], list(wanted)
        places = _places(wanted, found, path, owned)

        def below(item: Any) -> tuple[Json, Steps | None]:
            step = step_of(item, owned)
            return owned.get(step, {}), (*at, step) if step and at is not None else None

        for index in _chosen(wanted, choice):
            if (place := places.get(index)) is not None:
                same_key = step_of(wanted[index], owned) == step_of(found[place], owned)
                owners = below(found[place]) if same_key or not rest else ({}, None)
                result[index] = self.value(wanted[index], found[place], rest, *owners)
            elif not rest and not self._fill:  # With `rest`, the item is new, and is created as written.
                result[index] = ABSENT
        result = [item for item in result if item is not ABSENT]
        is_taken = isinstance(choice, int) and choice < len(wanted)
        for place in () if rest or is_taken else _chosen(found, choice):
            if place not in places.values():
                item = self.value(ABSENT, found[place], (), *below(found[place]))
                result[place:place] = [] if item is ABSENT else [item]
        return result


def _chosen(items: list[Any], choice: object) -> list[int]:
    return [
        index
        for index, item in enumerate(items)
        if (choice.matches(item) if isinstance(choice, Where) else choice == index)
    ]


def _places(wanted: list[Any], found: list[Any], path: Pattern, owned: Json) -> dict[int, int]:
    """For each item of the manifest, its index in the live list, which may have another order."""
    choice, keys = path[0], {key for step in owned for key in _keys_of(step)}
    by_choice = choice.value_in if isinstance(choice, Where) else lambda _: None
    places: dict[int, int] = {}
    for key_of in (lambda item: step_of(item, owned), by_choice, lambda item: dig(item, "name")):
        for index, item in enumerate(wanted):
            if index not in places and (key := key_of(item)):
                free = (n for n, each in enumerate(found) if key_of(each) == key and n not in places.values())
                if (place := next(free, None)) is not None:
                    places[index] = place
    # What tells the items apart is missing, or is the very field that is ignored.
    for index, item in enumerate(wanted[: len(found)]):
        names = keys or {key for key in ("name", getattr(choice, "key", "")) if dig(item, key)}
        if (not names or names & set(path[1:2])) and index not in places and index not in places.values():
            places[index] = index
    return places


def _keys_of(step: str) -> list[str]:
    return list(json.loads(step[2:])) if step.startswith("k:") else []
