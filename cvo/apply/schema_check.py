"""Finds the fields that a schema lacks, and says whether dropping each would change the meaning. Pure."""

import re
from collections import deque
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple

from cvo.apply import schemas
from cvo.lint.spelling import meant
from cvo.objects import FieldPath, Json, dig
from cvo.payload.field_paths import spelled
from cvo.payload.ignored_fields import Pattern

_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}
_ALIKE = 0.77  # As `capability` is to `capabilities`, and `readOnlyRootFs` to `readOnlyRootFilesystem`.
_WORD = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])")
_ENVELOPE = {"apiVersion", "kind", "metadata", "status"}
# Nearly every schema has these somewhere, so finding one far away says nothing.
_COMMON = {
    *_ENVELOPE,
    "name",
    "namespace",
    "type",
    "key",
    "value",
    "path",
    "version",
    "description",
    "enabled",
}
# A lost entry of these selects more pods, or frees one of a limit.
_NARROWING_MAPS = {"matchLabels", "limits", "requests"}
_LABEL_MAPS = {"labels", "selector", "nodeSelector"}
_LABEL_KEY = re.compile(r"app|component|tier|role|release|instance|(?!x-)\w+-[-\w]+")
_ENTRY_KEY = re.compile(r".*[./].*|[A-Z][A-Z0-9_]+")
# OpenShift 4.20 has these one level too deep. Without them the probe still runs, at its default pace.
_TOLERATED = {("livenessProbe", "exec", "periodSeconds"), ("livenessProbe", "exec", "failureThreshold")}


class UnknownField(NamedTuple):
    path: FieldPath
    harm: str
    """Why the object would mean something else without it. Empty if it is harmless."""

    def __str__(self) -> str:
        return f"unknown field {spelled(self.path)}" + (f": {self.harm}" if self.harm else "")


class _Mapping(NamedTuple):
    path: FieldPath
    value: Json
    schema: Any
    parent: "_Mapping | None"


def unknown_fields(obj: Json, schema: Json) -> list[UnknownField]:
    return [UnknownField((*at.path, key), _harm(at, key)) for at, key in _unknown(obj, schema, (), None)]


def has_path(schema: Any, path: Pattern) -> bool:
    """Whether an object of that schema can have such a field."""
    for step in path:
        if not isinstance(schema, dict) or schema is schemas.ANYTHING:
            return True
        if not _fits({} if isinstance(step, str) else [], schema):
            return False
        named, others = schemas.fields(schema)
        if (schema := named.get(step, others) if isinstance(step, str) else schemas.of_items(schema)) is None:
            return False
    return True


def _unknown(
    value: Any, schema: Any, path: FieldPath, parent: _Mapping | None
) -> Iterator[tuple[_Mapping, str]]:
    if schema is schemas.ANYTHING or not _fits(value, schema):  # The server names a wrong type.
        return
    if isinstance(value, list):
        items = schemas.of_items(schema)
        for index, item in enumerate(value):
            if isinstance(item, dict | list):
                yield from _unknown(item, items, (*path, index), parent)
        return
    here, named, others = _Mapping(path, value, schema, parent), *schemas.fields(schema)
    for key, item in value.items():
        if (field := named.get(key, others)) is None:
            yield here, key
        elif isinstance(item, dict | list):
            yield from _unknown(item, field, (*path, key), here)


def _harm(at: _Mapping, key: str) -> str:
    path = (*at.path, key)
    if at.value[key] is None or path[0] == "status" or path[-3:] in _TOLERATED:
        return ""
    if key.startswith(("$patch", "$retainKeys", "$setElementOrder", "$deleteFromPrimitiveList")):
        return "this is a patch, not a whole object"
    if likely := _misspelled(at, key):
        return f'did you mean "{likely}"?'
    if place := next(_other_places(at, key), None):
        return f"did you mean {spelled(place)}? Check the indentation"
    if inner := _wrapped(at, key):
        return f"did you mean {spelled((*at.path, inner))}, with no {key} around it?"
    if likely := _of_same_shape(at, key):
        return f'did you mean "{likely}"?'
    if lists := _unset_lists(at, key):
        return "did you mean " + " or ".join(f'"{name}"' for name in lists) + "?"
    if _leaves_empty(at, key):
        known = sorted(schemas.fields(at.schema)[0].keys() - (set() if at.path else _ENVELOPE))
        choice = f". Its fields are {', '.join(known)}" if 0 < len(known) <= 8 else ""
        return f"without it, {spelled(at.path) or 'the object'} would be empty{choice}"
    return ""


def _misspelled(at: _Mapping, key: str) -> str | None:
    value, known = at.value[key], schemas.fields(at.schema)[0]
    # A manifest may say one thing under an old name and a new one.
    names = [name for name in known if at.value.get(name) != value]
    # Any two very short names are one slip apart.
    names = [n for n in names if max(len(n), len(key)) > 2 or sorted(n.lower()) == sorted(key.lower())]
    # Two slips also turn `comment` into `command`, so then the value must fit too.
    fitting = [name for name in names if _fits(value, known[name])]
    unset = [name for name in fitting if name not in at.value]
    alike = (*(name for name in unset if _shortens(key, name)), *get_close_matches(key, unset, 1, _ALIKE))
    return meant(key, names, slips=1) or meant(key, fitting, 2 + len(key) // 16) or next(iter(alike), None)


def _shortens(key: str, name: str) -> bool:
    """As `selector` does `podSelector`, and `readiness` does `readinessProbe`."""
    words = [word.lower() for word in _WORD.findall(name)]
    return len(key) > 4 and key.lower() in ("".join(words[1:]), "".join(words[:-1]))


def _other_places(at: _Mapping, key: str) -> Iterator[FieldPath]:
    """Where else in the object such a field is known, and does not say the same already. Nearest first."""
    value = at.value[key]
    for distance, place in _by_distance(at, key):
        field, there = schemas.fields(place.schema)[0].get(key), place.value.get(key)
        lacks_it = (distance == 1 and there is None) if key in _COMMON else there != value
        if field is not None and _fits(value, field) and lacks_it:
            yield (*place.path, key)
    for name, item in at.value.items():
        # An entry that stands beside its map, such as `labels:`, and not in it.
        entry = dig(schemas.fields(at.schema)[0].get(name), "additionalProperties")
        is_label = name in _LABEL_MAPS and _LABEL_KEY.fullmatch(key)
        likely = item is None or name in _NARROWING_MAPS or is_label or _ENTRY_KEY.fullmatch(key)
        if likely and entry and _fits(value, entry) and not isinstance(value, dict | list):
            yield (*at.path, name, key)


def _by_distance(start: _Mapping, key: str) -> Iterator[tuple[int, _Mapping]]:
    """The mappings that the object has, and those that it could have directly inside them."""
    queue, seen = deque([(0, start)]), {start.path}
    while queue:
        distance, at = queue.popleft()
        yield distance, at
        for near in (*(_children(at, key) if at.value else ()), *filter(None, [at.parent])):
            # Another item of the same list is about something else.
            if (shape := tuple(step for step in near.path if isinstance(step, str))) not in seen:
                seen.add(shape)
                queue.append((distance + 1, near))


def _children(at: _Mapping, key: str) -> Iterator[_Mapping]:
    """Those that the manifest has come first. For a list, it is the last item that lacks `key`."""
    known = schemas.fields(at.schema)[0]
    for name in sorted(known.keys() - {"status", "managedFields"}, key=lambda n: (n not in at.value, n)):
        value, schema, path = at.value.get(name), known[name], (*at.path, name)
        if dig(schema, "type") == "array":
            items = value if isinstance(value, list) and value else [{}]
            index = max(range(len(items)), key=lambda i: (dig(items[i], key) is None, i))
            value, schema, path = items[index], schemas.of_items(schema), (*path, index)
        yield _Mapping(path, value if isinstance(value, dict) else {}, schema, at)


def _wrapped(at: _Mapping, key: str) -> str | None:
    """A field of this level that is inside the unknown one, as in a Role with `spec.rules`."""
    value, known = at.value[key], schemas.fields(at.schema)[0]
    inner = (name for name in value if name not in _COMMON) if isinstance(value, dict) else ()
    return next((name for name in inner if name in known and name not in at.value), None)


def _of_same_shape(at: _Mapping, key: str) -> str | None:
    """An unset field that would take the whole value, as `env` would that of `environment`."""
    value = at.value[key]
    first = value[0] if isinstance(value, list) and value else value
    if not isinstance(first, dict) or (len(first) < 2 and first.keys() <= _COMMON):
        return None
    for name, field in schemas.fields(at.schema)[0].items():
        named = schemas.fields(schemas.of_items(field) if first is not value else field)[0]
        if at.value.get(name) is None and name != "status" and first.keys() <= named.keys():
            return name
    return None


def _unset_lists(at: _Mapping, key: str) -> list[str]:
    """Those that would take a list of strings, as `except` would that of `exclude`."""
    value = at.value[key]
    if not (isinstance(value, list) and value and all(isinstance(item, str) for item in value)):
        return []
    known = schemas.fields(at.schema)[0]
    lists = (name for name, field in known.items() if dig(field, "items", "type") == "string")
    return sorted(name for name in lists if name not in at.value and name != "finalizers")


def _leaves_empty(at: _Mapping, key: str) -> bool:
    known = schemas.fields(at.schema)[0].keys()
    kept = {name for name, item in at.value.items() if item is not None} & known
    if at.path:
        return not kept
    # Many objects are only a name, so a stray scalar beside that is no sign of lost content.
    return kept <= _ENVELOPE and isinstance(at.value[key], dict | list) and bool(at.value[key])


def _fits(value: Any, schema: Any) -> bool:
    wanted, actual = dig(schema, "type"), _TYPES.get(type(value))
    return wanted in (None, actual) or (wanted, actual) == ("number", "integer")
