"""A release's values, and how they are filled in for `${name}`. A value is always text."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import yaml

from cvo.objects import FieldPath
from cvo.payload.components import toml_lines
from cvo.payload.errors import LineError
from cvo.payload.field_paths import strings
from cvo.payload.yaml_documents import Document, decode

_KEY = r"[A-Za-z_][-\w.]*"
_REFERENCE = re.compile(rf"\$(\$?)\{{({_KEY})\}}", re.ASCII)

Values = Mapping[str, str]


def flatten(
    table: Mapping[str, Any], line_of: Callable[[FieldPath], int]
) -> Iterator[tuple[str, str, FieldPath]]:
    """Each value's dotted name, its text and its path. Raises LineError."""

    def walk(value: Any, path: FieldPath) -> Iterator[tuple[str, str, FieldPath]]:
        name = ".".join(map(str, path))
        if isinstance(value, Mapping):
            for key, item in value.items():
                yield from walk(item, (*path, key))
        elif isinstance(value, list):
            raise LineError(line_of(path), f'the value "{name}" is a list; a value goes into a string')
        elif not re.fullmatch(_KEY, name, re.ASCII):
            raise LineError(line_of(path), f'"{name}" cannot name a value; use letters, digits and - _ .')
        else:
            yield name, str(value).lower() if isinstance(value, bool) else str(value), path

    return walk(table, ())


def mapping_documents(text: str) -> list[Document]:
    """Of a YAML file of values. Raises LineError."""
    documents = []
    for document in decode(text):
        if isinstance(document, LineError):
            raise document
        if not isinstance(document.value, dict):
            raise LineError(
                document.line, "a file of values must hold a mapping, with lines like `key: value`"
            )
        documents.append(document)
    return documents


def read_values(name: str, text: str) -> dict[str, tuple[str, int]]:
    """Each value of a `--values` file, and its line. Raises LineError."""
    if name.endswith(".toml"):
        flat = flatten(toml_lines.parse(text, str), lambda path: toml_lines.line_of(text, path))
        return {key: (value, toml_lines.line_of(text, path)) for key, value, path in flat}
    return {
        key: (value, document.line_of(path))
        for document in mapping_documents(text)
        for key, value, path in flatten(_as_written(document), document.line_of)
    }


def _as_written(document: Document) -> Any:
    """So that 1.10 does not become 1.1, nor `no` false."""

    def retyped(decoded: Any, written: Any) -> Any:
        if isinstance(decoded, dict):
            known = written if isinstance(written, dict) else {}
            return {key: retyped(item, known.get(key)) for key, item in decoded.items()}
        return written if isinstance(written, str) else "" if decoded is None else decoded

    return retyped(document.value, yaml.load(document.text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)))


def names_in(text: str) -> set[str]:
    return {name for escaped, name in _REFERENCE.findall(text) if not escaped}


def missing_values(document: Document, values: Values) -> Iterator[LineError]:
    for path, text in strings(document.value, keys=True):
        for name in sorted(names_in(text) - values.keys()):
            first = document.line_of(path)  # A string may run over many lines.
            rest = document.text.split("\n")[first - document.first_line :]
            line = first + next((n for n, each in enumerate(rest) if name in names_in(each)), 0)
            advice = f"Set it in [values] or with --set {name}=VALUE, or write $${{{name}}} to keep it"
            yield LineError(line, f"${{{name}}} has no value. {advice}")


def filled(value: Any, values: Values) -> Any:
    """A copy, with the values in its strings. What a value itself holds is left as it is."""
    if isinstance(value, str):
        return _REFERENCE.sub(lambda match: match[0][1:] if match[1] else values[match[2]], value)
    if isinstance(value, dict):
        return {filled(key, values): filled(item, values) for key, item in value.items()}
    return [filled(item, values) for item in value] if isinstance(value, list) else value
