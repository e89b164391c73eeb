"""A time axis that folds the long stretches in which nothing began or ended. Pure."""

import math
import operator
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

_MIN_FOLD_SECONDS = 30
_MAX_FOLDS = 8
_FOLD_WIDTH, _ALL_FOLDS_WIDTH = 16, 40
_TICK_ROOM = 11
_SEAMLESS = 0.3
_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)

Period = tuple[datetime, datetime]


@dataclass(frozen=True, slots=True)
class Stretch:
    start: datetime
    end: datetime
    left: float
    right: float
    folded: bool

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()


class Axis:
    """Places are percentages of its width. All stretches that are not folded have one scale."""

    def __init__(self, start: datetime, end: datetime, key_times: Iterable[datetime]) -> None:
        self.start, self.end = start, max(end, start + timedelta(milliseconds=10))
        points = sorted({start, self.end, *(time for time in key_times if start < time < self.end)})
        folds = _folds(list(pairwise(points)))
        pieces = list(pairwise(sorted({start, self.end, *(time for fold in folds for time in fold)})))
        busy = sum(_seconds(piece) for piece in pieces if piece not in folds)
        fold_width = min(_FOLD_WIDTH, _ALL_FOLDS_WIDTH / max(len(folds), 1))
        self._scale = (100 - fold_width * len(folds)) / busy
        self.stretches: list[Stretch] = []
        left = 0.0
        for piece in pieces:
            width = fold_width if piece in folds else _seconds(piece) * self._scale
            self.stretches.append(Stretch(*piece, left, left + width, piece in folds))
            left += width

    def place(self, time: datetime) -> float:
        time = min(max(time, self.start), self.end)
        stretch = self.stretches[bisect_right(self.stretches, time, key=lambda s: s.start) - 1]
        share = (time - stretch.start).total_seconds() / stretch.seconds
        return stretch.left + share * (stretch.right - stretch.left)

    def is_near(self, start: datetime, earlier_end: datetime) -> bool:
        """Whether two bars are so near that they are drawn as one."""
        return self.place(start) <= self.place(earlier_end) + _SEAMLESS

    def ticks(self) -> Iterator[tuple[float, float]]:
        """Places, and their seconds from the start: round numbers, with room for a label after each."""
        least = _TICK_ROOM / self._scale
        step = next((step for step in _STEPS if step >= least), math.ceil(least / 3600) * 3600)
        free = 0.0
        for stretch in (stretch for stretch in self.stretches if not stretch.folded):
            offset = (stretch.start - self.start).total_seconds()
            for count in range(math.ceil(offset / step), math.floor((offset + stretch.seconds) / step) + 1):
                place = stretch.left + (count * step - offset) * self._scale
                if free <= place <= 100 - _TICK_ROOM / 2:
                    yield place, count * step
                    free = place + _TICK_ROOM * 0.99


def merged(
    periods: Iterable[Period], touches: Callable[[datetime, datetime], bool] = operator.le
) -> list[Period]:
    """`touches` is given the start of one, and the end of the one before."""
    result: list[Period] = []
    for start, end in sorted(periods):
        if result and touches(start, result[-1][1]):
            result[-1] = result[-1][0], max(result[-1][1], end)
        else:
            result.append((start, end))
    return result


def _seconds(gap: Period) -> float:
    return (gap[1] - gap[0]).total_seconds()


def _folds(gaps: list[Period]) -> set[Period]:
    """The most gaps of which each is longer than all that is left to draw to scale."""
    gaps = sorted(gaps, key=_seconds, reverse=True)
    for count in range(min(_MAX_FOLDS, len(gaps) - 1), 0, -1):
        if _seconds(gaps[count - 1]) > max(_MIN_FOLD_SECONDS, sum(map(_seconds, gaps[count:]))):
            return set(gaps[:count])
    return set()
