"""Reads the values of flags: durations and NAME=VALUE pairs."""

from collections.abc import Sequence

from cvo.errors import UsageError
from cvo.times import parse_duration


def pairs(flag: str, texts: Sequence[str]) -> dict[str, str]:
    split = [text.partition("=") for text in texts]
    for key, _, value in split:
        if not key or not value:
            raise UsageError(f'{flag} "{key}" must read NAME=VALUE')
    return {key: value for key, _, value in split}


def seconds(flag: str, text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from None
