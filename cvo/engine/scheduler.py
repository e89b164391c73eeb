"""Runs a graph's tasks in order and in parallel. It knows nothing of Kubernetes."""

import asyncio
from collections.abc import Awaitable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from cvo.payload.selection import Task
from cvo.plan.graph import Graph, Node

T = TypeVar("T")

PATIENCE = 10.0
"""After a task has failed for good, how long the others may stand still before the pass ends."""


class TaskFailedError(Exception):
    """The task has given up, and has said why in an event."""


class WorkerSlot:
    """The right to send requests. A task that waits gives it up meanwhile."""

    def __init__(self, pool: asyncio.Semaphore | None = None) -> None:
        self._pool = pool
        self._held = False

    async def __aenter__(self) -> "WorkerSlot":
        if self._pool:
            await self._pool.acquire()
            self._held = True
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._pool and self._held:
            self._held = False
            self._pool.release()

    async def idle(self, waiting: Awaitable[T]) -> T:
        await self.__aexit__()
        result = await waiting
        await self.__aenter__()
        return result


@dataclass(frozen=True, slots=True)
class BackgroundWait:
    """The part of a task that holds up no other manifest of its chain."""

    work: Coroutine[Any, Any, None]
    holds_chain: bool
    """Otherwise only the end of the pass waits for it."""


class Steps(Protocol):
    async def recheck(self, *, final: bool) -> None:
        """Returns when every gate that has passed is open."""

    async def begin(self, node: Node) -> None: ...

    async def run(
        self, task: Task, worker: WorkerSlot, rollouts: Sequence[asyncio.Task[None]]
    ) -> BackgroundWait | None:
        """`rollouts` are the remainders so far that hold the task's chain."""


class Hooks:
    """Where a test may hold a pass back. These hold nothing."""

    async def before_stage(self, stage: Sequence[Node]) -> None:
        return

    async def before_node(self, node: Node) -> None:
        return


async def run_graph(
    graph: Graph, steps: Steps, workers: int, patience: float = PATIENCE, pauses: Hooks | None = None
) -> bool:
    """Whether every task succeeded."""
    async with asyncio.TaskGroup() as group:
        run = _Run(group, steps, workers, patience, pauses or Hooks())
        try:
            return await run.all(graph)
        finally:
            for task in run.spawned:
                task.cancel()


class _Run:
    def __init__(
        self, group: asyncio.TaskGroup, steps: Steps, workers: int, patience: float, pauses: Hooks
    ) -> None:
        self._pauses = pauses
        self.spawned: list[asyncio.Task[None]] = []
        self._group, self._steps, self._patience = group, steps, patience
        self._pool = asyncio.Semaphore(workers)
        self._rollouts: dict[int, list[asyncio.Task[None]]] = {}
        self._failed = False
        self._moved = asyncio.Event()

    async def all(self, graph: Graph) -> bool:
        last_stage = {node.chain: node.stage for node in graph.nodes}
        for stage in graph.stages():
            await self._pauses.before_stage(stage)
            if not await self._wait([self._spawn(self._steps.recheck(final=False))]):
                return False
            await self._wait([self._spawn(self._node(node)) for node in stage])
            ending = {node.chain for node in stage if last_stage[node.chain] == node.stage}
            if not await self._wait([task for chain in ending for task in self._rollouts.pop(chain, ())]):
                return False
        return await self._wait(self.spawned) and await self._wait(
            [self._spawn(self._steps.recheck(final=True))]
        )

    async def _node(self, node: Node) -> None:
        rollouts = self._rollouts.setdefault(node.chain, [])
        await self._pauses.before_node(node)
        async with WorkerSlot(self._pool) as worker:
            await self._steps.begin(node)
            for task in node.tasks:
                if remainder := await self._steps.run(task, worker, rollouts):
                    spawned = self._spawn(remainder.work)
                    if remainder.holds_chain:
                        rollouts.append(spawned)
                if self._failed:
                    self._moved.set()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        async def guarded() -> None:
            try:
                await work
            except TaskFailedError:
                self._failed = True

        def done(_: object) -> None:
            work.close()  # It never began if it was cancelled at once.
            self._moved.set()

        try:
            task = self._group.create_task(outer := guarded())
        except RuntimeError:  # The group is shutting down.
            outer.close()
            work.close()
            raise asyncio.CancelledError from None
        task.add_done_callback(done)
        self.spawned.append(task)
        return task

    async def _wait(self, tasks: list[asyncio.Task[None]]) -> bool:
        """Until all have ended, or, after a failure, until nothing moves any more."""
        while not all(task.done() for task in tasks):
            self._moved.clear()
            try:
                async with asyncio.timeout(self._patience if self._failed else None):
                    await self._moved.wait()
            except TimeoutError:
                self._patience = 0
                break
        return not self._failed
