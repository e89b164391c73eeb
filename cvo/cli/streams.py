"""Standard streams that may be closed, full or without a reader."""

import io
import os
import select
import sys
from typing import Any, TextIO


class OutputError(OSError):
    """Standard output does not take what is written."""


class _Output(io.FileIO):
    """After a failure it discards all that follows, so that the command can still end in order."""

    failed = False

    def write(self, data: Any) -> int:
        try:
            while not self.failed:
                if (count := super().write(data)) is not None:
                    return count
                select.select([], [self], [])  # Another program has made the pipe non-blocking.
        except OSError as error:
            self.failed = True
            if self.fileno() == 1:  # Of standard error's failure there is nowhere to tell.
                raise OutputError(error.errno, error.strerror) from None
        return len(data)


def guard_streams() -> None:
    """A closed stream becomes the null device, or the next file or socket would take its number."""
    while (number := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(number, True)
    os.close(number)
    sys.stdin = sys.stdin or io.TextIOWrapper(io.FileIO(0, closefd=False))
    sys.stdout, sys.stderr = _guarded(1, sys.stdout), _guarded(2, sys.stderr)


def _guarded(number: int, stream: TextIO | None) -> TextIO:
    by_line = any(getattr(stream, setting, False) for setting in ("line_buffering", "write_through"))
    buffer = io.BufferedWriter(_Output(number, "w", closefd=False))
    return io.TextIOWrapper(buffer, stream.encoding if stream else None, "backslashreplace", None, by_line)
