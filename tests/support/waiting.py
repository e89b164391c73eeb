"""Waits on a condition. The limit only turns a hang into a failure."""

import time

LIMIT = 90


def eventually(check, describe=lambda: "", seconds=LIMIT, pause=0.05):
    """The first true value that `check` returns."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {seconds}s. {describe()}"
        time.sleep(pause)
    return result
