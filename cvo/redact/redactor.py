"""Masks the values that it has learned, in text and in whole objects."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import is_dataclass, replace
from typing import Any, TypeVar

from cvo.errors import CvoError
from cvo.objects import SECRET, Identity, Json
from cvo.redact.encodings import as_numbers, in_base64, in_strings, on_the_web
from cvo.redact.parts import Part, parts_of, values_of
from cvo.redact.search import Span, ValueIndex

T = TypeVar("T")

MASK = "***"

_SHORTEST = 9
"""A shorter value is more likely a word, such as `postgres`, than a secret."""
_SHORTEST_PASSWORD = 6
_END_LENGTH = 64
_TOKEN = re.compile(r"eyJ[-\w]{8,}\.[-\w]{8,}\.[-\w]{8,}|(?<=[Bb]earer )[-\w.~+/=]{16,}|sha256~[-\w]{20,}")
_WORD = re.compile(r"(?<![A-Za-z0-9])[A-Za-z][a-z]{9,15}(?![A-Za-z0-9])")
_SECRET_VARIABLE = re.compile("passw|secret|token|credential|private|_key$|apikey", re.IGNORECASE)
_FREE_TEXT = {
    *("message", "reason", "acceptedRisks", "note", "value", "args", "command"),  # In Kubernetes objects.
    *("detail", "advice", "why", "accepted_risks", "unverified", "immutable", "awaits", "diff", "warnings"),
}
# By these, objects refer to each other and say what state they are in.
_STRUCTURE = re.compile(
    r"apiVersion|kind|group|resource|name|namespace|uid|type|status|state|phase|version|image|key|operator"
    r"|values|manager|finalizers|.*(?:Name|Time|Timestamp|At|Version|Revision|Policy|[lL]abels|[sS]elector)"
)


class Redactor:
    """Masks tokens, and the values that it has been given, wherever another program has repeated them."""

    def __init__(self) -> None:
        self._opaque, self._readable = ValueIndex(piece=12), ValueIndex(piece=_END_LENGTH)
        self._by_secret: dict[Identity, set[bytes]] = {}
        self._words: set[str] = set()
        self._learned: set[tuple[Identity, str, bytes, int]] = set()
        self._names: set[str] = set()
        self._public = ""

    def add(self, values: Iterable[str]) -> None:
        """These are masked whatever their length."""
        self._opaque.add(filter(None, values))

    def add_public(self, names: Iterable[str]) -> None:
        """What is part of one of these, such as an object's name, is no secret. Clients parse it."""
        self._names.update(names)
        self._public = "\0".join(self._names)

    def add_secret(self, identity: Identity, secret: Json, shortest: int = _SHORTEST) -> None:
        for key, value in values_of(secret):
            if (identity, key, value, shortest) in self._learned:
                continue
            self._learned.add((identity, key, value, shortest))
            self._by_secret.setdefault(identity, set()).add(value)
            if len(value) >= _SHORTEST_PASSWORD:
                self._add_encoded(in_base64(value), shortest)
            with suppress(UnicodeDecodeError):
                for part in set(parts_of(key, value.decode())):
                    self._add_part(part, shortest)

    def _add_part(self, part: Part, shortest: int) -> None:
        if part.password and not part.text.isalpha():
            shortest = min(shortest, _SHORTEST_PASSWORD)
        if len(part.text) < shortest:
            return
        if not part.opaque:
            self._readable.add(in_strings(part.text))
            return
        self._opaque.add(in_strings(part.text))
        self._add_encoded(on_the_web(part.text) | in_base64(part.text.encode()), shortest)
        self._readable.add(as_numbers(part.text.encode()))
        self._words.update(_WORD.findall(part.text))

    def _add_encoded(self, forms: set[str], shortest: int) -> None:
        """From the middle of a long one only long pieces are found, which takes far less memory."""
        forms = {form for form in forms if len(form) >= shortest and form not in self._opaque}
        self._opaque.add(end for form in forms for end in (form[:_END_LENGTH], form[-_END_LENGTH:]))
        self._readable.add(form for form in forms if len(form) > _END_LENGTH)

    def text(self, text: str, about: Identity | None = None) -> str:
        """In text `about` a Secret, even the shortest of its values is masked."""
        found = (*self._opaque.find(text), *self._opaque.find_cut(text), *self._readable.find(text))
        spans = [(start, end) for start, end in found if not self._is_public(text[start:end])]
        spans += (match.span() for match in _TOKEN.finditer(text))
        for value in _whole_forms(self._by_secret.get(about, ())) if about else ():
            if value in text:
                # A value of a few characters is masked only as a word, or it would shred the message.
                pattern = re.escape(value) if len(value) > 5 else rf"(?<!\w){re.escape(value)}(?!\w)"
                spans += (match.span() for match in re.finditer(pattern, text))
        return _masked(text, spans) if spans else text

    def _is_public(self, text: str) -> bool:
        """Also one word of a longer value, such as `authentication` of `basic-authentication`."""
        bare = text.strip("-./_ ") or text
        return bare in self._public or (bare in self._words and bare not in self._opaque)

    def scrub(self, value: T) -> T:
        """A copy of JSON, a dataclass or a tuple. Only free text is masked: a Secret may hold any word."""
        scrubbed: T = self._scrub(value, "", _FREE_TEXT.__contains__)
        return scrubbed

    def scrub_objects(self, objects: list[Json]) -> list[Json]:
        """For objects that are passed on whole. Any field may quote a Secret, so few are spared."""
        scrubbed: list[Json] = self._scrub(objects, "", lambda key: not _STRUCTURE.fullmatch(key))
        return scrubbed

    @contextmanager
    def masking_errors(self) -> Iterator[None]:
        """For an error that ends a command, and so is no event."""
        try:
            yield
        except CvoError as error:
            error.args, error.advice = (self.text(str(error)),), self.text(error.advice)
            raise

    def _scrub(self, value: Any, key: str, is_text: Callable[[str], bool]) -> Any:
        if isinstance(value, str):
            return self.text(value) if is_text(key) else value
        if isinstance(value, list):
            return [self._scrub(item, key, is_text) for item in value]
        if isinstance(value, dict):
            if key in ("labels", "matchLabels"):
                return value
            if isinstance(value.get("value"), str) and _SECRET_VARIABLE.search(str(value.get("name"))):
                value = value | {"value": MASK}
            return {name: self._scrub(item, name, is_text) for name, item in value.items()}
        if type(value) is tuple:
            return tuple(self._scrub(item, key, is_text) for item in value)
        is_record = is_dataclass(value) and not isinstance(value, type)
        names = value.__dataclass_fields__ if is_record else getattr(value, "_fields", ())
        parts = ((name, getattr(value, name)) for name in names)
        changed = {name: new for name, old in parts if (new := self._scrub(old, name, is_text)) is not old}
        if not changed:
            return value
        return replace(value, **changed) if is_record else value._replace(**changed)


def without_values_of(text: str, *objects: Json | None) -> str:
    """For text that is about these objects, of which some may be Secrets."""
    redactor, about = Redactor(), Identity(*SECRET, "", "")
    for obj in objects:
        if obj and Identity.of(obj).type == SECRET:
            redactor.add_secret(about, obj)
    return redactor.text(text, about)


def _whole_forms(values: Iterable[bytes]) -> set[str]:
    forms: set[str] = set()
    for value in values:
        text = value.decode(errors="replace")
        forms |= {base64.b64encode(value).decode(), *in_strings(text), *in_strings(text.strip())}
    return {form for form in forms if form.strip()}


def _masked(text: str, spans: list[Span]) -> str:
    """Spans that overlap or touch get one mask."""
    pieces: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not pieces:
            pieces += text[position:start], MASK
        position = max(position, end)
    return "".join(pieces) + text[position:]
