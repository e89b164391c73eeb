"""Reads a chart's templates for the values that may decide a field. Pure."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from cvo.objects import FieldPath, dig
from cvo.payload.yaml_documents import Document, decode

_VALUE = re.compile(r"\.Values((?:\)?\.\w+)+)")
_QUOTED = re.compile(r'"(\w+(?:\.\w+)*)"')
_VARIABLE = re.compile(r"\$\w+")
_INCLUDE = re.compile(r'\b(?:include|template)\s+"([^"]+)"')
_DEFINE = re.compile(r'\{\{-?\s*define\s+"([^"]+)"')
_SUBCHART = re.compile(r"charts/([^/]+)/")


class Value(NamedTuple):
    name: str
    default: Any
    is_near: bool
    """The field is made from it, as far as the text shows."""


def nearby_values(texts: Mapping[str, str], template: str, field: FieldPath) -> list[Value]:
    """The likeliest first. `template` is the path that Helm gives, in which a subchart has its alias."""
    scope = _SUBCHART.findall(template)
    tail = "templates/" + template.partition("templates/")[2]
    alike = [path for path in texts if path.endswith(tail) and ("charts/" in path) == bool(scope)]
    if not (path := max(alike, key=lambda each: sum(name in each for name in scope), default="")):
        return []
    document = next(decode(texts.get(posixpath.join(path.removesuffix(tail), "values.yaml"), "")), None)
    defaults = document.value if isinstance(document, Document) else {}
    lines = texts[path].split("\n")
    key = next((step for step in reversed(field) if isinstance(step, str)), "")
    pattern = re.compile(rf"""(?<![\w./-]){re.escape(key)}["']?\s*:(?!=)""" if key else r"\blookup\b")
    at = [number for number, line in enumerate(lines) if pattern.search(line)]
    defines = {
        name: body
        for text in texts.values()
        for parts in [_DEFINE.split(text)]
        for name, body in zip(parts[1::2], parts[2::2], strict=True)
    }
    order = sorted(range(len(lines)), key=lambda number: min((abs(number - n) for n in at), default=0))
    far = list(_sources([(lines[number], texts[path]) for number in order], defines))
    # The field may be written in a helper.
    contexts = dict.fromkeys((texts[path], *(each for each in far if "\n" in each)))
    own = [(line, text) for text in contexts for line in text.split("\n") if pattern.search(line)]
    near = list(_sources(own, defines))
    found: dict[str, Value] = {}
    for is_near, snippets in ((True, near), (False, far)):
        for keys in (keys for text in snippets for keys in _values_in(text, defaults, "\n".join(snippets))):
            name = ".".join(keys if keys[0] == "global" else (*scope, *keys))
            found.setdefault(name, Value(name, dig(defaults, *keys), is_near))
    return list(found.values())


def _sources(lines: list[tuple[str, str]], defines: Mapping[str, str]) -> Iterator[str]:
    """Each line comes with its template. They lead on to their variables and the helpers they include."""
    waiting, seen = list(lines), {line for line, _ in lines}
    for text, context in waiting:
        yield text
        more = [(defines[name], defines[name]) for name in _INCLUDE.findall(text) if name in defines]
        for variable in dict.fromkeys(_VARIABLE.findall(text)):
            setting = re.findall(rf"^.*{re.escape(variable)}\s*:?=.*$", context, re.MULTILINE)
            more += [(line, context) for line in setting]
        waiting += [each for each in more if each[0] not in seen]
        seen.update(each for each, _ in more)


def _values_in(text: str, defaults: Any, around: str) -> Iterator[tuple[str, ...]]:
    # Some helpers take the name of a value as a string.
    quoted = [name for name in _QUOTED.findall(text) if isinstance(dig(defaults, *name.split(".")), str)]
    for name in (*quoted, *_VALUE.findall(text)):
        keys = tuple(re.findall(r"\w+", name))
        if isinstance(default := dig(defaults, *keys), dict):  # As in `with .Values.auth`.
            plain = (key for key, item in default.items() if not isinstance(item, dict | list))
            yield from ((*keys, key) for key in plain if re.search(rf"\.{re.escape(key)}\b", around))
        elif not isinstance(default, list):
            yield keys
