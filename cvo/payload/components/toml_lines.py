"""Reads TOML, and finds the line of a key, which tomllib does not keep."""

import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cvo.objects import FieldPath, Json
from cvo.payload.errors import LineError

_PLACE = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")


def parse(text: str, parse_float: Callable[[str], Any] = float) -> Json:
    try:
        return tomllib.loads(text, parse_float=parse_float)
    except tomllib.TOMLDecodeError as error:
        place = _PLACE.search(str(error))
        line = int(place[1]) if place and place[1] else text.count("\n")
        raise LineError(line, f"invalid TOML: {_PLACE.sub('', str(error))}") from None
    except RecursionError:
        raise LineError(1, "invalid TOML: values are nested too deeply") from None


def line_of(text: str, path: FieldPath) -> int:
    """Of the key, or else of the nearest table or array round it. Slow: it parses each start of the text."""
    lines, best, depth, begins = text.split("\n"), 1, 0, 1
    for number in range(1, len(lines) + 1):
        for ending in ("", "\n]", "\n]}]"):  # An array may go on in later lines.
            with suppress(tomllib.TOMLDecodeError):
                found = _depth(tomllib.loads("\n".join(lines[:number]) + ending), path)
                best, depth = (begins, found) if found > depth else (best, depth)
                begins = number + 1
                break
        if depth == len(path):
            break
    return best


def _depth(value: Any, path: FieldPath) -> int:
    """How many steps of the path exist."""
    for count, step in enumerate(path):
        try:
            value = value[step]
        except (LookupError, TypeError):
            return count
    return len(path)
