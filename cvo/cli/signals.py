"""Turns Ctrl-C and SIGTERM into a request for a graceful shutdown."""

import asyncio
import signal
import sys


def stop_on_signal() -> asyncio.Event:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    numbers = (signal.SIGINT, signal.SIGTERM) if sys.platform != "win32" else ()

    def interrupt() -> None:
        stop.set()
        for number in numbers:  # A second signal does not wait for the last writes.
            loop.remove_signal_handler(number)

    for number in numbers:
        loop.add_signal_handler(number, interrupt)
    return stop
