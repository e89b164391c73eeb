"""Finds known values in a text, whole or in pieces. Pure."""

import re
from collections.abc import Container, Iterable, Iterator

Span = tuple[int, int]

_END = "\0"
_ELLIPSIS = re.compile(r"\s?(?:\.{3,}|…)\s?")
_SHORTEST_CUT = 6
_PREFIX = 6


class ValueIndex:
    """Finds each value, and any `piece` characters in a row of one.

    A piece always covers a whole tile of half its length, so a text costs one look-up for each character,
    however long the values are.
    """

    def __init__(self, piece: int) -> None:
        self._piece, self._tile = piece, piece // 2
        self._values: set[str] = set()
        self._tiny: list[str] = []
        self._short_by_prefix: dict[str, list[str]] = {}
        self._tiles: set[str] = set()
        self._unjoined: list[str] = []
        self._joined = _END

    def __contains__(self, value: str) -> bool:
        return value in self._values

    def add(self, values: Iterable[str]) -> None:
        for value in set(values) - self._values:
            self._values.add(value)
            self._unjoined.append(value + _END)
            if len(value) < _PREFIX:
                self._tiny.append(value)
            elif len(value) < self._piece:
                self._short_by_prefix.setdefault(value[:_PREFIX], []).append(value)
            else:
                self._tiles.update(value[at : at + self._tile] for at in range(0, len(value), self._tile))

    def find(self, text: str) -> Iterator[Span]:
        for value in self._tiny:
            yield from (match.span() for match in re.finditer(re.escape(value), text))
        for at in _places(text, self._short_by_prefix, _PREFIX):
            values = self._short_by_prefix[text[at : at + _PREFIX]]
            yield from ((at, at + len(value)) for value in values if text.startswith(value, at))
        end = 0
        for at in _places(text, self._tiles, self._tile) if len(text) >= self._piece else ():
            for start in range(max(at - self._tile, end - self._piece + 1, 0), at + 1):
                if length := self._longest_piece(text, start):
                    yield start, (end := start + length)
                    break

    def find_cut(self, text: str) -> Iterator[Span]:
        """Beside an ellipsis, even a short beginning or end of a value, unless it is a plain word."""
        for cut in _ELLIPSIS.finditer(text) if self._values else ():
            before, after = cut.span()
            for length in range(_SHORTEST_CUT, self._piece):
                head, tail = text[max(before - length, 0) : before], text[after : after + length]
                if len(head) == length and not _is_word(head) and _END + head in self._all():
                    yield before - length, before
                if len(tail) == length and not _is_word(tail) and tail + _END in self._all():
                    yield after, after + length

    def _longest_piece(self, text: str, start: int) -> int:
        """How many characters from `start` on are in one value, or 0 if they are too few."""
        values, length, step = self._all(), self._piece, self._piece
        if start + length > len(text) or (place := values.find(text[start : start + length])) < 0:
            return 0
        while step:
            longer = text[start : start + length + step]
            if len(longer) == length + step and (found := values.find(longer, place)) >= 0:
                place, length, step = found, length + step, step * 2
            else:
                step //= 2
        return length

    def _all(self) -> str:
        if self._unjoined:
            self._joined, self._unjoined = "".join([self._joined, *self._unjoined]), []
        return self._joined


def _places(text: str, wanted: Container[str], length: int) -> list[int]:
    return [at for at in range(len(text) - length + 1) if text[at : at + length] in wanted] if wanted else []


def _is_word(text: str) -> bool:
    return text.isalpha() and text[1:].islower()
