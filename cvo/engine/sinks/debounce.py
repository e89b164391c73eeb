"""Spaces the writes of the status and the journal, so that each change is written within a second."""

import asyncio

_CALM, _BUSY = 0.3, 0.8
_MANY = 30


class Debouncer:
    """While events pour in, a write is soon out of date, and takes the server from the rollout."""

    def __init__(self) -> None:
        self._events = 0

    def count_event(self) -> None:
        self._events += 1

    async def pause(self) -> None:
        self._events = 0
        await asyncio.sleep(_CALM)
        if self._events > _MANY:
            await asyncio.sleep(_BUSY - _CALM)
