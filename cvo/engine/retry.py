"""Repeats a task's request until it succeeds, or never can."""

import asyncio
import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from cvo.apply.errors import ManifestError
from cvo.concurrency import wait_for_event
from cvo.engine.error_triage import triage
from cvo.engine.events import Emit, TaskBlocked, TaskCleared
from cvo.engine.scheduler import TaskFailedError, WorkerSlot
from cvo.health.check_types import Blocker
from cvo.kube.errors import KubeError
from cvo.kube.retry import backoff
from cvo.payload.task import Task
from cvo.plan.model import Plan

T = TypeVar("T")

_SCHEMA_LAG = 2.0
"""For this long after a CRD has changed, an object that the server calls invalid is sent again."""
_LOOK_AGAIN = 5.0
"""Something other than the release may create what a task waits for."""
_LONGEST_PAUSE = 60.0


class Dependencies:
    """The namespaces and CRDs of a rollout that are ready, for the tasks that wait for them."""

    def __init__(self) -> None:
        self._ready: dict[Task, asyncio.Event] = defaultdict(asyncio.Event)
        self._changed_at: dict[Task, float] = {}

    def __contains__(self, task: object) -> bool:
        return isinstance(task, Task) and self._ready[task].is_set()

    def add(self, task: Task, *, changed: bool) -> None:
        self._ready[task].set()
        if changed:
            self._changed_at[task] = time.monotonic()

    async def wait(self, task: Task, seconds: float | None = None) -> None:
        await wait_for_event(self._ready[task], seconds)

    def just_changed(self) -> list[Task]:
        return [task for task, at in self._changed_at.items() if time.monotonic() - at < _SCHEMA_LAG]


class RetryPolicy:
    def __init__(self, plan: Plan, emit: Emit, *, forever: bool) -> None:
        self.dependencies = Dependencies()
        self._plan, self._emit, self.forever = plan, emit, forever
        self._failures: Counter[Task] = Counter()

    async def retry(self, task: Task, slot: WorkerSlot, action: Callable[[], Awaitable[T]]) -> T:
        """Raises TaskFailedError once `action` can never succeed."""
        ready, tries = self.dependencies, itertools.count(1)
        while True:
            try:
                result = await action()
            except (KubeError, ManifestError) as error:
                count = next(tries)
                blocker, dependency = triage(self._plan, task, error, count, ready, ready.just_changed())
            else:
                self._emit(TaskCleared(task))
                return result
            if blocker and blocker.terminal:
                await self.fail(task, slot, blocker)
                tries = itertools.count(1)
                continue
            if blocker:
                self._emit(TaskBlocked(task, blocker))
            await slot.idle(
                ready.wait(dependency, _LOOK_AGAIN) if dependency else asyncio.sleep(backoff(count))
            )

    async def fail(
        self,
        task: Task,
        slot: WorkerSlot,
        blocker: Blocker,
        until: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        """Raises TaskFailedError, unless it retries for ever. Then it returns when it is time to retry."""
        self._emit(TaskBlocked(task, replace(blocker, terminal=True)))
        if not self.forever:
            raise TaskFailedError
        pause = min(2.0 ** min(self._failures[task], 10), _LONGEST_PAUSE)
        self._failures[task] += 1
        await slot.idle(asyncio.gather(asyncio.sleep(pause), *([until()] if until else [])))
