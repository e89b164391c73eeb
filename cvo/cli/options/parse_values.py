"""Reads the values of flags: durations and NAME=VALUE pairs."""

from collections.abc import Sequence

from cvo.errors import UsageError
from cvo.times import parse_duration


def pairs(flag: str, texts: Sequence[str]) -> dict[str, str]:
    split = [text.partition("=") for text in texts]
    found: dict[str, str] = {}
    for key, _, value in split:
        if not key or not value:
            raise UsageError(f'{flag} "{key}" must read NAME=VALUE')
        if found.setdefault(key, value) != value:
            raise UsageError(f'{flag} gives "{key}" two values', "Give it once.")
    return found


def seconds(flag: str, text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from None
