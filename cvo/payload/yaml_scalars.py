"""The type of an unquoted YAML scalar, as the API server and kubectl decide it.

They read YAML with Go's yaml.v2 and then convert to JSON. PyYAML disagrees with that on `=`, dates,
`1:30`, `1e3`, `y` and `0o644`, so its resolver is not used.
"""

import base64
import math
import re
import struct

Scalar = str | int | float | bool | None

_WORDS: dict[str, Scalar] = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL"), None),
}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,20})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_DOT_FLOAT = re.compile(r"\.[0-9]+(_[0-9]+)*([eE][-+]?[0-9]+(_[0-9]+)*)?")
_TAG = "tag:yaml.org,2002:"


def plain(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-.":
        return text
    if _NOT_FINITE.fullmatch(text):
        raise ValueError("the value is not a number that JSON can hold; quote it")
    if text[0] == ".":
        return _finite(text, text) if _DOT_FLOAT.fullmatch(text) else text
    digits = text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        value = int(digits, 8 if integer["octal"] else 0)
        if -(2**63) <= value < (2**63 if text[0] == "+" else 2**64):
            return value
    return _finite(digits, text) if _FLOAT.fullmatch(digits) else text


def _finite(digits: str, text: str) -> Scalar:
    value = float(digits)
    if math.isinf(value):
        return text
    # Go writes a whole float with no fraction, so the server sees an integer.
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def tagged(tag: str, text: str) -> Scalar:
    name = tag.removeprefix(_TAG)
    if name == "binary":
        return base64.b64decode(text).decode(errors="replace")
    accepted = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}.get(name)
    if accepted is None:
        return text
    value = plain(text)
    if type(value) not in accepted:
        raise ValueError(f"the value is not a !!{name}")
    return value


def key(value: object) -> str:
    """A mapping's key as JSON needs it."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float) and abs(value) < 1e38:
        # Go prints such a key with the fewest digits that identify a 32-bit float.
        texts = (f"{value:.{digits}g}" for digits in range(1, 18))
        return next(text for text in texts if struct.pack("f", float(text)) == struct.pack("f", value))
    hint = "; if this is a {{ template }}, render it first" if isinstance(value, dict) else ""
    raise ValueError(f"a mapping's key must be a string, a number or a boolean{hint}")
