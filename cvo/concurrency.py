"""The few ways of waiting that asyncio lacks."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
Work = Coroutine[Any, Any, None]


async def wait_for_event(event: asyncio.Event, seconds: float | None) -> bool:
    """Whether the event was set in time."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


async def run_until(stop: asyncio.Event, work: Coroutine[Any, Any, T]) -> T | None:
    """Cancels `work` when `stop` is set, waits for it to clean up, and then returns None."""
    task, stopping = asyncio.create_task(work), asyncio.create_task(stop.wait())
    try:
        await asyncio.wait((task, stopping), return_when=asyncio.FIRST_COMPLETED)
    finally:
        stopping.cancel()
        task.cancel()
        await asyncio.wait([task])
    return None if task.cancelled() else task.result()


async def run_to_end(seconds: float, *work: Work) -> None:
    """For last writes: they get `seconds`, even if the caller is cancelled, and their errors are ignored."""
    tasks = asyncio.gather(*(asyncio.wait_for(each, seconds) for each in work), return_exceptions=True)
    try:
        await asyncio.shield(tasks)
    finally:
        await tasks
