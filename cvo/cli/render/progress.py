"""Chooses how a rollout is shown: live on a terminal, as log lines elsewhere, and as JSON on request."""

import json
import os
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TextIO

from cvo.cli.render.event_json import error_json, event_json
from cvo.engine import events
from cvo.engine.bus import EventBus
from cvo.engine.sinks.log import log_lines
from cvo.engine.sinks.summary import summary
from cvo.errors import CvoError


@contextmanager
def error_as_event(*, as_json: bool) -> Iterator[None]:
    try:
        yield
    except CvoError as error:
        if as_json:
            _write(sys.stdout, [json.dumps(error_json(error))])
        raise


@asynccontextmanager
async def show_progress(bus: EventBus, *, as_json: bool) -> AsyncIterator[None]:
    with error_as_event(as_json=as_json):
        if not as_json and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            from cvo.cli.render.live_board import live_display  # rich is slow to import.

            async with live_display(bus):
                yield
        else:
            with bus.subscribed(line_writer(as_json=as_json)):
                yield
    if end := bus.progress.end:
        is_result = end.went_well and not as_json
        plan = bus.progress.rollout.plan if bus.progress.rollout else None
        _write(sys.stdout if is_result else sys.stderr, summary(end, plan))


def line_writer(*, as_json: bool) -> events.Emit:
    if as_json:
        return lambda event: _write(sys.stdout, [json.dumps(event_json(event))])
    return lambda event: _write(sys.stderr, log_lines(event))


def _write(stream: TextIO, lines: list[str]) -> None:
    try:
        stream.write("".join(f"{line}\n" for line in lines))
        stream.flush()
    except OSError:
        # A reader that has gone, as `| head` does, is no reason to abandon an update halfway.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
