"""Finds and drops the fields that apply refuses because the schema lacks them. Pure."""

import re
from typing import Any

from cvo.objects import Json

_UNDECLARED = re.compile(r"(?:\): |^\s+)(\..*): field not declared in schema$", re.MULTILINE)
_INDEX = re.compile(r"\[(\d+)\]")
_PAIR = r'(\w+)=("(?:[^"\\]|\\.)*"|[^,\]]*)'
_KEYS = re.compile(rf"\[(?:{_PAIR},?)+\]")


def drop_unknown(body: Json, message: str) -> list[str]:
    """Removes the fields that the server's message names, and returns their paths."""
    return [path.lstrip(".") for path in _UNDECLARED.findall(message) if _drop(body, path)]


def drop_field(body: Json, path: str) -> None:
    """`path` is one that `drop_unknown` has returned."""
    _drop(body, f".{path}")


def without_indexes(path: str) -> str:
    return _INDEX.sub("", _KEYS.sub("", path))


def _drop(value: Any, path: str) -> bool:
    """`path` is like `.spec.containers[name="a"].x`. Keys may hold dots, so the object guides the way."""
    if isinstance(value, dict):
        if path[:1] == "." and path[1:] in value:
            del value[path[1:]]
            return True
        return any(
            _drop(item, path[len(key) + 1 :]) for key, item in value.items() if path.startswith(f".{key}")
        )
    if not isinstance(value, list):
        return False
    if index := _INDEX.match(path):
        return any(_drop(item, path[index.end() :]) for item in value[int(index[1]) :][:1])
    if keys := _KEYS.match(path):
        pairs = [(key, text.strip('"')) for key, text in re.findall(_PAIR, keys[0])]
        # The server fills in a key that has a default, such as a port's protocol.
        items = (
            i for i in value if isinstance(i, dict) and all(str(i.get(k, text)) == text for k, text in pairs)
        )
        return any(_drop(item, path[keys.end() :]) for item in items)
    return False
