"""The values of a Secret, and the passwords and keys that lie inside them. Pure."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from cvo.objects import Json

_NOT_VALUES = ("apiVersion", "kind", "metadata")
_VALID_KEY = re.compile(r"[-.\w]*")
_SHORTEST_LINE = 16

_PASSWORD_WORDS = r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|key|auth|sig)"
_PASSWORD_NAME = re.compile(rf"{_PASSWORD_WORDS}$", re.IGNORECASE)
# As JSON, YAML, XML, an .ini or .env file, a query and a connection string write it.
_SETTING = re.compile(
    rf"""{_PASSWORD_WORDS}["']?[ \t]*[:=>][ \t]*"""
    r"""(?:"(?P<double>(?:[^"\\\n]|\\.){0,4096})"|'(?P<single>[^'\n]{0,4096})'|(?P<bare>\S+))""",
    re.IGNORECASE,
)
_LOGINS = (
    re.compile(r"""(?:^|//)[^\s:/@"']*:(?!//)([^\s"']{1,500})@""", re.MULTILINE),
    re.compile(r"^[-.\w@$+|]+:(?!//)(\S+)$", re.MULTILINE),
)
_ADDRESS = re.compile(r"[\w+:]+://.*|(/[-.a-z0-9_]+)+/?|([-.\w]+@)?[-a-z0-9]+(\.[-a-z0-9]+)+([:/].*)?")
_STRUCTURED = re.compile(r'\n|^[{\[]\s*["{]|^<\w+>|^<\?|\w=[^=]{1,500}[;& ]\w+=|@tcp\(')
_WRAPPED = re.compile(r"\r?\n(?:(?<=[A-Za-z0-9+/]{60}\n)|(?<=[A-Za-z0-9+/]{60}\r\n))(?!-)")
_PEM_LINE = re.compile(r"-----.*|[A-Za-z0-9+/=]{64,}")
"""The first is no secret, and the second is part of a random word."""
_BASE64_WORD = re.compile(r"[-\w+/]{16,}=*", re.ASCII)
_MIXED = ("[a-z]", "[A-Z]", "[0-9]")
_PLAIN_WORD = re.compile(r"[A-Za-z0-9]{16,}")


class Part(NamedTuple):
    text: str
    opaque: bool = False
    """It shares nothing with ordinary text, as an address or a settings file does, so any piece is secret."""
    password: bool = False
    """Its name or its place says that it is one."""


def values_of(secret: Json) -> Iterator[tuple[str, bytes]]:
    """Each with its key. Under a mistyped field, such as `stringdata`, values are no less secret."""
    for field, section in secret.items():
        for key, value in section.items() if isinstance(section, dict) and field not in _NOT_VALUES else ():
            if not _VALID_KEY.fullmatch(key):  # As in `{password:hunter2}`, which lacks a space.
                yield "", key.encode()
            if value and isinstance(value, str):
                try:
                    encoded = field == "data" and base64.b64decode("".join(value.split()), validate=True)
                except ValueError:
                    encoded = False
                yield key, encoded or value.encode()


def parts_of(key: str, value: str) -> Iterator[Part]:
    """The value itself comes first."""
    value, named = value.strip(), bool(_PASSWORD_NAME.search(key))
    is_one_word = not _STRUCTURED.search(value) and (named or len(value.split()) == 1)
    opaque = is_one_word and not _ADDRESS.fullmatch(value)
    yield Part(value, opaque, password=opaque and named)
    for line in map(str.strip, value.splitlines()):
        if len(line) >= _SHORTEST_LINE and not _PEM_LINE.fullmatch(line):
            yield Part(line)
    yield from (Part(word, opaque=True) for word in _random_words(_WRAPPED.sub("", value)))
    for password in _passwords(value):
        if "://" not in password:
            yield Part(password, opaque=not _ADDRESS.fullmatch(password), password=True)


def _random_words(text: str) -> Iterator[str]:
    for word in _BASE64_WORD.findall(text):
        if len(word) >= 64 or (len(word) >= 20 and all(re.search(kind, word) for kind in _MIXED)):
            yield word
        else:
            yield from (piece for piece in _PLAIN_WORD.findall(word) if not piece.isalpha())


def _passwords(text: str) -> Iterator[str]:
    yield from _logins(text)
    for setting in _SETTING.finditer(text):
        found = setting["double"] or setting["single"] or setting["bare"] or ""
        yield found
        if setting["bare"]:  # The next setting may follow at once.
            first, *rest = re.split(r"[;&,<]", found, maxsplit=1)
            yield from (first, unquote(first))
            yield from _passwords(rest[0][:500]) if rest else ()
        with suppress(ValueError):
            yield json.loads(f'"{found}"').encode().decode()
        with suppress(ValueError):  # A registry's `auth` is USER:PASSWORD, in base64.
            yield from _logins(base64.b64decode(found, validate=True).decode())


def _logins(text: str) -> Iterator[str]:
    for pattern in _LOGINS:
        for password in pattern.findall(text):
            if not password.isdecimal() or len(password) > 5:  # Or it is the port of HOST:PORT.
                yield from (password, unquote(password))
