"""Renders the forms of Go template that releases use in `manifests/`."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from cvo.payload.errors import LineError

_STRING = r'"(?:[^"\\\n]|\\.)*"|`[^`]*`'
_ACTION = re.compile(rf"\{{\{{(-\s)?(/\*(?s:.*?)\*/|(?:{_STRING}|[^\"`}}])*?)(\s-)?\}}\}}")
_IMAGE = re.compile(rf"index\s+\.Images\s+({_STRING})|\.Images\.(\w+)")
_FORMS = '.ReleaseImage, .ClusterProfile, index .Images "NAME", or a quoted string'
_UNQUOTED = 'cannot evaluate what follows {{ in this Secret; write {{ "{{" }} to keep it'
_SECRET = re.compile(r"""\bkind["']?:\s*["']?Secret(List)?\b""")


@dataclass(frozen=True, slots=True)
class Values:
    release_image: str
    profile: str
    images: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Rendered:
    text: str
    errors: list[LineError]


def render(text: str, values: Values) -> Rendered:
    parts: list[str] = []
    errors: list[LineError] = []
    position, line = 0, 1
    while (start := text.find("{{", position)) >= 0:
        line += text.count("\n", position, start)
        action = _ACTION.match(text, start)
        if action is None:
            errors.append(LineError(line, 'template: {{ is never closed; write {{ "{{" }} to keep it'))
            break
        before = text[position:start]
        parts.append(before.rstrip() if action[1] else before)
        try:
            parts.append(_evaluate(action[2].strip(), values))
        except ValueError as error:
            errors.append(LineError(line, f"template: {_UNQUOTED if _in_secret(text, start) else error}"))
        position = action.end()
        while action[3] and text[position : position + 1].isspace():
            position += 1
        line += text.count("\n", start, position)
    return Rendered("".join([*parts, text[position:]]), errors)


def _in_secret(text: str, position: int) -> bool:
    start, end = text.rfind("\n---", 0, position) + 1, text.find("\n---", position)
    return bool(_SECRET.search(text, start, len(text) if end < 0 else end))


def _evaluate(expression: str, values: Values) -> str:
    if expression == ".ReleaseImage":
        return values.release_image
    if expression == ".ClusterProfile":
        return values.profile
    if expression.startswith("/*") and expression.endswith("*/"):
        return ""
    if re.fullmatch(_STRING, expression):
        return _unquote(expression)
    if image := _IMAGE.fullmatch(expression):
        name = image[2] or _unquote(image[1])
        if name not in values.images:
            raise ValueError(f'image-references has no image named "{name}"')
        return values.images[name]
    raise ValueError(f"cannot evaluate {{{{ {expression} }}}}; the forms that work are {_FORMS}")


def _unquote(literal: str) -> str:
    if literal.startswith("`"):
        return literal[1:-1]
    try:
        return str(json.loads(literal, strict=False))
    except ValueError:
        raise ValueError(f"{literal} has an escape that is not supported") from None
