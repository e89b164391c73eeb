"""A level-triggered work queue, as controller-runtime has."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from cvo.concurrency import wait_for_event

K = TypeVar("K", bound=Hashable)


class WorkQueue(Generic[K]):
    """Every `add` of a key is followed by a call of `reconcile` that begins after it.

    Calls for one key never overlap. `reconcile` reads the present state, and returns None, or the seconds
    after which to be called again.
    """

    def __init__(self, group: asyncio.TaskGroup, reconcile: Callable[[K], Awaitable[float | None]]) -> None:
        self._group, self._reconcile = group, reconcile
        self._active: dict[K, tuple[asyncio.Task[None], asyncio.Event]] = {}

    def __contains__(self, key: K) -> bool:
        return key in self._active

    def add(self, key: K) -> None:
        if key in self._active:
            self._active[key][1].set()
            return
        added = asyncio.Event()
        work = self._work(key, added)
        try:
            self._active[key] = self._group.create_task(work), added
        except RuntimeError:  # The group is shutting down.
            work.close()

    def cancel(self, key: K) -> None:
        if key in self._active:
            self._active.pop(key)[0].cancel()

    async def _work(self, key: K, added: asyncio.Event) -> None:
        while True:
            added.clear()
            requeue_after = await self._reconcile(key)
            if requeue_after is not None:
                await wait_for_event(added, requeue_after)
            elif not added.is_set():
                break
        del self._active[key]
