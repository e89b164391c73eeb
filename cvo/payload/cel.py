"""Compiles and evaluates a CEL expression about one object, and puts the library's errors in plain words."""

import difflib
import re
from functools import cache, lru_cache
from typing import Any, NamedTuple

from cvo.errors import UsageError
from cvo.objects import Json

SELF = "self"
"""The whole object, for a top-level field that has no variable."""

_USUAL_FIELDS = ("metadata", "spec", "status", "data")
_FIELDS = (
    *_USUAL_FIELDS,
    *("apiVersion", "kind", "binaryData", "immutable", "secrets", "imagePullSecrets", "webhooks", "rules"),
    *("subjects", "roleRef", "subsets", "endpoints", "ports", "provisioner", "parameters"),
)
_COMPILER_ERROR = re.compile(r"<input>:(\d+):(\d+): (.*)")
_STATUS_CODE = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")
_MISSING = re.compile(
    r'Key not found in map : "?(.*?)"?$|No value with name "(\w+)"|Index error: index=(\d+)'
)


class ExpressionError(Exception):
    """It does not compile, or cannot be evaluated for this object."""


class Missing(NamedTuple):
    key: str
    """The last step of the field that the expression reads, and the object lacks."""


def check(expression: str) -> None:
    """Raises ExpressionError."""
    _compiled(expression)


def evaluate(expression: str, obj: Json) -> bool | Missing:
    """Raises ExpressionError."""
    try:
        return _evaluated(expression, obj)
    except ExpressionError:  # To Kubernetes, a field that is null is missing.
        if isinstance(again := _evaluated(expression, _without_nulls(obj)), Missing):
            return again
        raise


def _evaluated(expression: str, obj: Json) -> bool | Missing:
    try:
        result = _compiled(expression).eval(data={**obj, SELF: obj})
        kind = result.type().name()
        value = result.value() if kind in ("BOOL", "ERROR") else None
    except RuntimeError as error:
        kind, value = "ERROR", str(error)
    if kind == "BOOL":
        return bool(value)
    if kind != "ERROR":
        raise ExpressionError(_not_boolean(kind))
    if missing := _MISSING.search(str(value)):
        return Missing(missing[missing.lastindex or 0])
    raise ExpressionError(_in_plain_words(str(value)))


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> Any:
    try:
        compiled = _environment().compile(expression)
    except RuntimeError as error:
        raise ExpressionError(_why_not_compiled(expression, str(error))) from None
    if (kind := compiled.return_type().name()) not in ("BOOL", "DYN"):
        raise ExpressionError(_not_boolean(kind))
    return compiled


@cache
def _environment() -> Any:
    try:  # It takes 20 MiB, and most releases have no rule.
        from cel_expr_python import cel
        from cel_expr_python.ext import ext_encoders, ext_optional, ext_strings
    except ImportError as error:
        advice = "It needs Python 3.14 or older, the package cel-expr-python, and the system's libstdc++."
        raise UsageError(f"the release has health rules, and CEL cannot be loaded: {error}", advice) from None
    return cel.NewEnv(
        variables=dict.fromkeys((*_FIELDS, SELF), cel.Type.DYN),
        extensions=[ext_encoders.ExtEncoders(), ext_optional.ExtOptional(), ext_strings.ExtStrings()],
    )


def _why_not_compiled(expression: str, error: str) -> str:
    if not (first := _COMPILER_ERROR.search(error)):
        return _in_plain_words(error)
    line, column, text = int(first[1]), int(first[2]), _in_plain_words(first[3])
    rest = "".join(expression.split("\n")[line - 1 : line])[column - 1 :]
    if unknown := re.match(r"undeclared reference to '\.?(\w+)", text):
        name = unknown[1]
        if re.match(rf"\.?({name})?\s*\(", rest):
            return f'there is no function "{name}"'
        if near := difflib.get_close_matches(name, (*_FIELDS, SELF), 1, 0.75):
            return f'there is no variable "{name}"; did you mean "{near[0]}"?'
        return (
            f'there is no variable "{name}". Put a string in quotes, and begin a field with '
            f"{', '.join(_USUAL_FIELDS)} or {SELF}"
        )
    if "has()" in text:
        return f"has() takes a field, such as has(status.phase) or has({SELF}.status)"
    if text.startswith("Syntax error"):
        return f'syntax error at "{rest.strip()[:30]}"' if rest.strip() else "it ends too soon"
    return text


def _in_plain_words(error: str) -> str:
    text = _STATUS_CODE.sub("", error.partition("\n")[0])
    if call := re.search(
        r"no matching overloads? (?:found : |for ')([^'(]*)(?:' applied to ')?([^']*)", text, re.I
    ):
        if call[1] == "<iter_range>":
            return "all, exists, filter and map need a list or a map"
        name, types = call[1].strip("_@"), call[2].replace("int64", "int").replace("null_type", "null")
        return f"{name} does not take {types or 'values of these types'}"
    return "it reads a field of a value that has no fields" if "Applying SELECT" in text else text


def _not_boolean(kind: str) -> str:
    return (
        f"its result is of the type {kind.partition('<')[0].removesuffix('_type').lower()}, not true or false"
    )


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
