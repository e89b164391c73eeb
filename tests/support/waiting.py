"""Waits on a condition. The limit only turns a hang into a failure."""

import os
import time

LIMIT = int(os.environ.get("CVO_TEST_PATIENCE", 90))


def eventually(check, describe=lambda: "", seconds=LIMIT, pause=0.05):
    """The first true value that `check` returns."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {seconds}s. {describe()}"
        time.sleep(pause)
    return result
