"""Keeps secrets out of all that cvo prints, stores or archives."""

import base64
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import is_dataclass, replace
from typing import Any, TypeVar

from cvo.objects import SECRET, Identity, Json, dig

T = TypeVar("T")

MASK = "***"

_TOKEN = re.compile(r"eyJ[-\w]{8,}\.[-\w]{8,}\.[-\w]{8,}|(?<=[Bb]earer )[-\w.~+/=]{16,}|sha256~[-\w]{20,}")
_SECRET_VARIABLE = re.compile("passw|secret|token|credential|private|_key$|apikey", re.IGNORECASE)
_GO_ESCAPES = {ord(char): f"\\u{ord(char):04x}" for char in "<>&"}
_SHORTEST_LINE = 16
_QUOTED_PREFIX = 1000
"""A program may quote only the beginning of a long value."""
_FREE_TEXT = {
    *("message", "detail", "note", "value", "args", "command"),  # In Kubernetes objects and in events.
    *("why", "accepted_risks", "unverified", "immutable", "awaits"),  # In cvo's results.
}


class Redactor:
    """Masks tokens, and the values that it has been given, wherever another program has repeated them."""

    def __init__(self, shortest: int = 9) -> None:
        """A value below `shortest` is more likely a word, such as `postgres`, than a secret."""
        self._shortest = shortest
        self._values: list[str] = []
        self._by_secret: dict[Identity, set[str]] = {}

    def add(self, values: Iterable[str]) -> None:
        """These are masked whatever their length."""
        self._values = _longest_first({*self._values, *values} - {""})

    def add_secret(self, identity: Identity, secret: Json, public: str = "") -> None:
        """A value that is part of the text `public`, such as an object's name, is no secret."""
        values = _forms_of_values(secret)
        self._by_secret.setdefault(identity, set()).update(values)
        values |= {line for value in values for line in value.splitlines() if len(line) >= _SHORTEST_LINE}
        values |= {value[:_QUOTED_PREFIX] for value in values}
        stripped = map(str.strip, values)
        self.add(value for value in stripped if len(value) >= self._shortest and value not in public)

    def text(self, text: str, about: Identity | None = None) -> str:
        """In text `about` a Secret, even the shortest of its values is masked."""
        for value in _longest_first(self._by_secret.get(about, ())) if about else ():
            # A value of a few characters is masked only as a word, or it would shred the message.
            pattern = re.escape(value) if len(value) > 5 else rf"(?<!\w){re.escape(value)}(?!\w)"
            text = re.sub(pattern, MASK, text)
        for value in self._values:
            text = text.replace(value, MASK)
        return _TOKEN.sub(MASK, text)

    def scrub(self, value: T) -> T:
        """A copy of JSON or a dataclass. Only free text is masked: a Secret may hold a namespace's name."""
        scrubbed: T = self._scrub(value, "")
        return scrubbed

    def _scrub(self, value: Any, key: str) -> Any:
        if isinstance(value, str):
            return self.text(value) if key in _FREE_TEXT else value
        if isinstance(value, list):
            return [self._scrub(item, key) for item in value]
        if isinstance(value, dict):
            if isinstance(value.get("value"), str) and _SECRET_VARIABLE.search(str(value.get("name"))):
                value = value | {"value": MASK}
            return {name: self._scrub(item, name) for name, item in value.items()}
        if is_dataclass(value) and not isinstance(value, type):
            parts = ((name, getattr(value, name)) for name in value.__dataclass_fields__)
            changed = {name: new for name, old in parts if (new := self._scrub(old, name)) is not old}
            return replace(value, **changed) if changed else value
        return value


def without_values_of(text: str, *objects: Json | None) -> str:
    """For text that is about these objects, of which some may be Secrets."""
    redactor, about = Redactor(), Identity(*SECRET, "", "")
    for obj in objects:
        if obj and Identity.of(obj).type == SECRET:
            redactor.add_secret(about, obj)
    return redactor.text(text, about)


def _forms_of_values(secret: Json) -> set[str]:
    """Each in base64 and plain: as it is, without the blanks around it, and as JSON escapes it."""
    plain = set(filter(None, (dig(secret, "stringData") or {}).values()))
    encoded = {base64.b64encode(value.encode()).decode() for value in plain}
    for value in filter(None, (dig(secret, "data") or {}).values()):
        encoded.add(value)
        with suppress(ValueError):
            plain.add(base64.b64decode(value).decode())
    plain |= {value.strip() for value in plain}
    escaped = {json.dumps(value, ensure_ascii=only)[1:-1] for value in plain for only in (True, False)}
    return (encoded | plain | escaped | {value.translate(_GO_ESCAPES) for value in escaped}) - {""}


def _longest_first(values: Iterable[str]) -> list[str]:
    return sorted(values, key=len, reverse=True)
