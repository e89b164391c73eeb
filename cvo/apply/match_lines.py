"""Matches the lines of two texts in about linear time, where difflib's is quadratic. Pure.

A long stretch is cut at lines that can be paired with confidence, and difflib matches the short pieces.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import Match, SequenceMatcher

Pair = tuple[int, int]
"""A line's index in the old text and in the new."""

_SHORT = 10_000
"""The product of the two lengths."""
_MOST_CUTS = 6
"""A piece that is still long after this many rounds of cutting shows as replaced."""


class LineMatcher(SequenceMatcher[Hashable]):
    def __init__(self, old: Sequence[Hashable], new: Sequence[Hashable]) -> None:
        super().__init__(None, (), ())
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for i, j in self._pairs(range(len(self._old)), range(len(self._new)), _MOST_CUTS):
            if blocks and ((last := blocks[-1]).a + last.size, last.b + last.size) == (i, j):
                blocks[-1] = last._replace(size=last.size + 1)
            else:
                blocks.append(Match(i, j, 1))
        return [*blocks, Match(len(self._old), len(self._new), 0)]

    def _pairs(self, old: range, new: range, cuts: int) -> Iterator[Pair]:
        if not (old and new):
            return
        if len(old) * len(new) <= _SHORT:
            matcher = SequenceMatcher(None, self._old[old.start : old.stop], self._new[new.start : new.stop])
            for i, j, size in matcher.get_matching_blocks():
                yield from zip(old[i : i + size], new[j : j + size], strict=True)
            return
        head = self._common_run(old, new)
        tail = self._common_run(old[head:][::-1], new[head:][::-1])
        yield from zip(old[:head], new[:head], strict=True)
        if cuts:
            yield from self._cut(old[head : len(old) - tail], new[head : len(new) - tail], cuts - 1)
        yield from zip(old[len(old) - tail :], new[len(new) - tail :], strict=True)

    def _common_run(self, old: range, new: range) -> int:
        differing = (
            n for n, (i, j) in enumerate(zip(old, new, strict=False)) if self._old[i] != self._new[j]
        )
        return next(differing, min(len(old), len(new)))

    def _cut(self, old: range, new: range, cuts: int) -> Iterator[Pair]:
        for i, j in _longest_in_order(self._anchors(old, new)):
            yield from self._pairs(range(old.start, i), range(new.start, j), cuts)
            yield i, j
            old, new = range(i + 1, old.stop), range(j + 1, new.stop)
        yield from self._pairs(old, new, cuts)

    def _anchors(self, old: range, new: range) -> list[Pair]:
        """The lines that each side has once. With none, each line's first with its first, and so on."""
        before, after = _numbered(self._old, old), _numbered(self._new, new)
        shared = [key for key in before if key in after]
        unique = [(line, n) for line, n in shared if (line, 2) not in before and (line, 2) not in after]
        return [(before[key], after[key]) for key in unique or shared]


def _numbered(lines: Sequence[Hashable], span: range) -> dict[tuple[Hashable, int], int]:
    """The index of each line, by its text and how many times that has come so far."""
    counts, found = Counter[Hashable](), {}
    for index in span:
        counts[lines[index]] += 1
        found[lines[index], counts[lines[index]]] = index
    return found


def _longest_in_order(pairs: list[Pair]) -> list[Pair]:
    """`pairs` are in the old text's order. These are the most that are in the new text's order too."""
    ends: list[Pair] = []
    earlier: dict[Pair, Pair | None] = {}
    for pair in pairs:
        length = bisect_left(ends, pair[1], key=lambda each: each[1])
        earlier[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    chain = ends[-1:]
    while chain and (pair_before := earlier[chain[-1]]):
        chain.append(pair_before)
    return chain[::-1]
