"""Runs a graph's tasks in order and in parallel. It knows nothing of Kubernetes."""

import asyncio
from collections.abc import Awaitable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from cvo.concurrency import wait_for_event
from cvo.engine.callbacks import Callbacks
from cvo.payload.task import Task
from cvo.plan.graph import Graph, Node

T = TypeVar("T")

GRACE_SECONDS = 10.0
"""After a task has failed for good, how long the others may stand still before the rollout ends."""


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
    """The part of a task that its chain's next manifest does not wait for."""

    work: Coroutine[Any, Any, None]
    blocks_level: bool
    """The next run level waits for it. Otherwise only the end of the rollout does."""


class Runner(Protocol):
    async def recheck(self, *, final: bool) -> None:
        """Returns when every gate that has passed is open."""

    async def begin(self, node: Node) -> None: ...

    async def run(
        self, task: Task, slot: WorkerSlot, rollouts: Sequence[asyncio.Task[None]]
    ) -> BackgroundWait | None:
        """`rollouts` are the background waits so far of the task's chain that block the level."""


async def run_graph(
    graph: Graph,
    runner: Runner,
    workers: int,
    grace: float = GRACE_SECONDS,
    callbacks: Callbacks | None = None,
    *,
    partial: bool = False,
) -> bool:
    """Whether every task succeeded. A `partial` graph ends as a run level does."""
    async with asyncio.TaskGroup() as group:
        run = _Run(group, runner, workers, grace, callbacks or Callbacks())
        try:
            return await run.all(graph, partial)
        finally:
            for task in run.spawned:
                task.cancel()


class _Run:
    def __init__(
        self, group: asyncio.TaskGroup, runner: Runner, workers: int, grace: float, callbacks: Callbacks
    ) -> None:
        self._callbacks = callbacks
        self.spawned: list[asyncio.Task[None]] = []
        self._group, self._runner, self._grace = group, runner, grace
        self._pool = asyncio.Semaphore(workers)
        self._rollouts: dict[int, list[asyncio.Task[None]]] = {}
        self._failed = False
        self._progressed = asyncio.Event()

    async def all(self, graph: Graph, partial: bool) -> bool:
        last_stage = {node.chain: node.stage for node in graph.nodes}
        for stage in graph.stages():
            await self._callbacks.before_stage(stage)
            if not await self._wait([self._spawn(self._runner.recheck(final=False))]):
                return False
            await self._wait([self._spawn(self._node(node)) for node in stage])
            ending = {node.chain for node in stage if last_stage[node.chain] == node.stage}
            if not await self._wait([task for chain in ending for task in self._rollouts.pop(chain, ())]):
                return False
        if partial and (pending := [task for task in self.spawned if not task.done()]):
            # They block no level, and may wait for a manifest that this run does not apply.
            await asyncio.wait(pending, timeout=self._grace)
            for task in pending:
                task.cancel()
        return await self._wait(self.spawned) and await self._wait(
            [self._spawn(self._runner.recheck(final=True))]
        )

    async def _node(self, node: Node) -> None:
        rollouts = self._rollouts.setdefault(node.chain, [])
        await self._callbacks.before_node(node)
        async with WorkerSlot(self._pool) as slot:
            await self._runner.begin(node)
            for task in node.tasks:
                if background := await self._runner.run(task, slot, rollouts):
                    spawned = self._spawn(background.work)
                    if background.blocks_level:
                        rollouts.append(spawned)
                if self._failed:
                    self._progressed.set()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        async def guarded() -> None:
            try:
                await work
            except* TaskFailedError:
                self._failed = True

        def done(_: object) -> None:
            work.close()  # It never began if it was cancelled at once.
            self._progressed.set()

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
            self._progressed.clear()
            if not await wait_for_event(self._progressed, self._grace if self._failed else None):
                self._grace = 0
                break
        return not self._failed
