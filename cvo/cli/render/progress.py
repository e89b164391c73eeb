"""Chooses how a rollout is shown: live on a terminal, as log lines elsewhere, and as JSON on request."""

import json
import os
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TextIO

from cvo.cli.render.event_json import error_json, event_json
from cvo.engine import events
from cvo.engine.sinks.log import log_lines
from cvo.engine.sinks.summary import summary
from cvo.errors import CvoError


@asynccontextmanager
async def view(*, as_json: bool) -> AsyncIterator[events.Emit]:
    consumers: list[events.Emit] = []
    ended: list[events.Ended] = []

    def emit(event: events.Event) -> None:
        if isinstance(event, events.Ended):
            ended.append(event)
        for consumer in consumers:
            consumer(event)

    try:
        async with AsyncExitStack() as stack:
            if not as_json and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
                from cvo.cli.render.tty import live_display

                consumers.append(await stack.enter_async_context(live_display()))
            else:
                consumers.append(lines(as_json=as_json))
            yield emit
    except CvoError as error:
        if as_json:
            _write(sys.stdout, [json.dumps(error_json(error))])
        raise
    for event in ended:
        is_result = event.ending is events.Result.COMPLETED and not as_json
        _write(sys.stdout if is_result else sys.stderr, summary(event))


def lines(*, as_json: bool) -> events.Emit:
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
