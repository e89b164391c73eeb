"""What is wrong with a payload, by file and line."""

from collections.abc import Iterable
from typing import NamedTuple

from cvo.errors import UsageError
from cvo.text import counted


class Problem(NamedTuple):
    path: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.text}" if self.line else f"{self.path}: {self.text}"


class LineError(Exception):
    """A problem at a line of some text, raised by code that does not know the file's name."""

    def __init__(self, line: int, text: str) -> None:
        super().__init__(text)
        self.line = line


class PayloadError(UsageError):
    def __init__(self, source: str, problems: Iterable[Problem], advice: str = "") -> None:
        self.problems = sorted(set(problems))
        lines = "".join(f"\n  {problem}" for problem in self.problems)
        count = counted(len(self.problems), "problem")
        super().__init__(f"the payload {source} has {count}, so it was not used:{lines}", advice)
