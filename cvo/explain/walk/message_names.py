"""Finds the objects that a condition's message, an event or an error names."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cvo.explain.walk.spec_references import KINDS_BY_WORD
from cvo.objects import NAMESPACE, Identity

_NAME = r"[a-z0-9](?:[-.a-z0-9]{0,251}[a-z0-9])?"
_NAMED = re.compile(
    rf"\b(?P<kind>[A-Za-z]{{3,40}})(?:\.[.a-z0-9]{{1,60}})?(?:/| (?P<quote>\\?[\"'])?/?)"
    rf"(?=(?:(?P<namespace>{_NAME})/)?(?P<name>{_NAME})(?P<rest>.{{0,200}}))"
)
_ABSENT = re.compile(r"\\?[\"']? (?:is |was )?(?:not found|does not exist|doesn't exist|missing)")
_TERMINATING = re.compile(rf"namespace ({_NAME}) because it is being terminated")
_WEBHOOK = re.compile(r'calling webhook \\?"([^"\\]+)')
_MAX_TEXT = 20_000


class Mention(NamedTuple):
    target: Identity
    says_absent: bool
    sentence: str
    """From the name on."""


def mentions(text: str, namespace: str) -> Iterator[Mention]:
    """`namespace` is for a name that comes with none."""
    for name in _TERMINATING.findall(text):
        yield Mention(Identity(*NAMESPACE, "", name), False, "")
    for match in _NAMED.finditer(text[:_MAX_TEXT]):
        word, name = match["kind"].lower(), match["name"]
        spellings = (word, word.removesuffix("s"), word.removesuffix("es"))
        kind = next(filter(None, map(KINDS_BY_WORD.get, spellings)), None)
        # In `Secret does not exist`, `does` is no name.
        if kind and (match["quote"] or match["namespace"] or match[0].endswith("/") or not name.isalpha()):
            target = Identity(*kind, match["namespace"] or namespace, name)
            yield Mention(target, bool(_ABSENT.match(match["rest"])), name + match["rest"])


def words_in(text: str) -> set[str]:
    return set(re.findall(r"\w[-.\w]*\w", text[:_MAX_TEXT]))


def webhooks_in(text: str) -> list[str]:
    return _WEBHOOK.findall(text)
