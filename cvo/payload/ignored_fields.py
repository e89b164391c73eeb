"""The paths in `ignore`'s `fields`: reading one, and telling whether it looks mistyped. Pure."""

import json
import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, NamedTuple

from cvo.objects import SECRET, Kind


class Where(NamedTuple):
    """The items of a list that have this value. With no key, all of them."""

    key: str = ""
    value: str = ""

    def matches(self, item: Any) -> bool:
        return not self.key or self.value_in(item) == self.value

    def value_in(self, item: Any) -> str | None:
        if not isinstance(item, dict) or self.key not in item:
            return None
        return item[self.key] if isinstance(item[self.key], str) else json.dumps(item[self.key])


Pattern = tuple[str | int | Where, ...]
"""A FieldPath is one too."""


class IgnoredField(NamedTuple):
    """A field that is left as the cluster has it, once its object exists."""

    path: Pattern
    fill: bool = False
    """If the cluster has no value for it, the manifest's is used."""

    def stored_path(self, kind: Kind) -> Pattern:
        return ("data", *self.path[1:]) if kind == SECRET and self.path[0] == "stringData" else self.path

    def __str__(self) -> str:
        return "".join(map(_spelled, self.path)).removeprefix(".")


_KEY = r"""[^\s.\[\]"'*=]+"""
_WORD = r"""[^\s\[\]"'=]+"""
_QUOTED = r""""[^"]+"|'[^']+'"""
_STEP = re.compile(
    rf"""\.(?P<key>{_KEY}) | \.?\[(?P<quoted>{_QUOTED})\] | \[(?P<index>[0-9]{{1,9}})\] | \[\*\]
    | \[(?P<by>{_KEY})=(?P<value>{_QUOTED}|{_WORD})\]""",
    re.VERBOSE,
)
_EXAMPLES = """spec.replicas, metadata.annotations["a.b/c"] or spec.ports[name=web].port, with [0] or [*]"""
_IN_METADATA = ("annotations", "labels", "finalizers", "ownerReferences")
_STRING_MAPS = ("annotations", "labels")


def parse_field(text: str) -> IgnoredField:
    """Raises ValueError, whose text follows the path in a sentence."""
    path: list[str | int | Where] = []
    dotted, at = text if text.startswith(".") else f".{text}", 0
    while at < len(dotted):
        if not (step := _STEP.match(dotted, at)):
            raise ValueError(
                f"is not a path, from `{dotted[at:] if at else text}` on. Write it like {_EXAMPLES}"
            )
        path.append(_step(step))
        at = step.end()
    while path[-1] == Where():  # All the items are the list.
        path.pop()
    _check(tuple(path))
    return IgnoredField(tuple(path))


def _step(match: re.Match[str]) -> str | int | Where:
    if match["index"]:
        return int(match["index"])
    if match["by"]:
        return Where(match["by"], match["value"][1:-1] if match["value"][0] in "\"'" else match["value"])
    return match["key"] or (match["quoted"][1:-1] if match["quoted"] else Where())


def _check(path: Pattern) -> None:
    if str(path[0]).startswith(("/", "$")):
        raise ValueError(f"is not a path. Write it like {_EXAMPLES}")
    if path[0] in ("apiVersion", "kind") or (path[0] == "metadata" and not set(path[1:2]) & {*_IN_METADATA}):
        raise ValueError(
            f"says which object this is. Of metadata, only {', '.join(_IN_METADATA)} can be ignored"
        )
    for index, step in enumerate(path[:-3]):
        if step == "metadata" and path[index + 1] in _STRING_MAPS:
            whole = (*path[: index + 2], ".".join(map(str, path[index + 2 :])))
            raise ValueError(f"has a key with dots, which needs brackets: {IgnoredField(whole)}")


def _spelled(step: str | int | Where) -> str:
    if isinstance(step, Where):
        value = step.value if re.fullmatch(_WORD, step.value) else f'"{step.value}"'
        return f"[{step.key}={value}]" if step.key else "[*]"
    if isinstance(step, int):
        return f"[{step}]"
    return f".{step}" if re.fullmatch(_KEY, step) else f'["{step}"]'


def doubt(field: IgnoredField, kind: Kind, bodies: Iterable[Any]) -> str:
    """Why the path is probably wrong for these manifests. A field that they merely lack may well be meant."""
    values = [
        body | {"data": (body.get("data") or {}) | (body.get("stringData") or {})} if kind == SECRET else body
        for body in bodies
    ]
    path = field.stored_path(kind)
    for index, step in enumerate(path):
        below = [each for value in values for each in _below(value, step) if each is not None]
        if values and not below:
            return _why_not_found(values, path[:index], path[index:])
        values = below
    return ""


def _below(value: Any, step: str | int | Where) -> list[Any]:
    if isinstance(step, str):
        return [value.get(step)] if isinstance(value, dict) else []
    if not isinstance(value, list):
        return []
    return value[step : step + 1] if isinstance(step, int) else list(filter(step.matches, value))


def _why_not_found(values: list[Any], at: Pattern, rest: Pattern) -> str:
    step, place = rest[0], IgnoredField(at)
    holders: list[Any] = [
        value for value in values if isinstance(value, dict if isinstance(step, str) else list)
    ]
    if not holders:
        if isinstance(values[0], list):
            return f"{place} is a list; choose its items with [*], [0] or [name=NAME]"
        return f"{place} is not a list" if isinstance(values[0], dict) else f"{place} has nothing inside it"
    if isinstance(step, int):
        return f"{place} has no item {step}"
    if isinstance(step, Where):
        names = {step.value_in(item) or "" for items in holders for item in items} - {step.value}
        near = [step._replace(value=name) for name in get_close_matches(step.value, names, 1, 0.8)]
        return f"did you mean {IgnoredField((*at, near[0], *rest[1:]))}?" if near and step.key else ""
    keys = {key for holder in holders for key, value in holder.items() if value is not None}
    if (dotted := ".".join(map(str, rest))) in keys:
        return f"did you mean {IgnoredField((*at, dotted))}?"
    # Kubernetes has many pairs such as minReplicas and maxReplicas, so only a slip of the finger counts.
    alike = get_close_matches(step, keys, 1, 0.87)
    return f"did you mean {IgnoredField((*at, alike[0], *rest[1:]))}?" if alike else ""
