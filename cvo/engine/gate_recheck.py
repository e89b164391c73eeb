"""The gates that a rollout has passed. They are checked again before each stage, and at the end."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import NamedTuple

from cvo.engine.applied_objects import AppliedObjects
from cvo.engine.context import ClusterContext
from cvo.engine.events import TaskBlocked, TaskCleared
from cvo.engine.health_gate import Gate
from cvo.engine.owned_workloads import updating_workloads
from cvo.engine.retry import RetryPolicy
from cvo.engine.scheduler import TaskFailedError, WorkerSlot
from cvo.health.checks_by_kind import Judge
from cvo.objects import Identity
from cvo.payload.task import Task


class _Passed(NamedTuple):
    gate: Gate
    between_stages: Judge
    at_the_end: Judge
    has_workloads: bool


class PassedGates(ExitStack):
    """As an exit stack, it also ends every gate's listening."""

    def __init__(self, cluster: ClusterContext, objects: AppliedObjects, retry: RetryPolicy) -> None:
        super().__init__()
        self._client, self._emit, self._objects, self._retry = cluster.client, cluster.bus, objects, retry
        self._passed: dict[Identity, _Passed] = {}

    async def wait(self, gate: Gate, judge: Judge) -> None:
        if blocker := await gate.wait(judge):
            self._emit(TaskBlocked(gate.task, blocker))
            raise TaskFailedError

    def add(
        self, gate: Gate, between_stages: Judge, at_the_end: Judge, *, has_workloads: bool = False
    ) -> None:
        """With `has_workloads`, an operator may have made workloads for the object."""
        self._passed[gate.task.identity] = _Passed(gate, between_stages, at_the_end, has_workloads)

    def discard(self, task: Task) -> None:
        self._passed.pop(task.identity, None)

    async def recheck(self, *, final: bool) -> None:
        """Returns when one fresh reading shows all open. The final one covers objects with no gate too."""
        while True:
            if final:
                watched = {key for key, passed in self._passed.items() if passed.gate.sees_edits}
                await self._objects.confirm_all([key for key in self._objects if key not in watched])
            async with asyncio.TaskGroup() as group:
                group.create_task(self._follow_workloads())
                for identity, metadata in (await self._objects.read(self._passed)).items():
                    group.create_task(self._passed[identity].gate.catch_up(metadata))
            if not (closed := self._closed(final)):
                return
            async with asyncio.TaskGroup() as group:
                for gate, judge in closed:
                    group.create_task(self.wait(gate, judge))

    @contextmanager
    def watching_pods_of(self, tasks: Iterable[Task]) -> Iterator[None]:
        """A pod with no readiness probe is ready until it crashes, and then its operator is silent."""

        async def watch(passed: _Passed) -> None:
            with suppress(TaskFailedError):  # The check before the next stage meets it again.
                while True:
                    await self.wait(passed.gate, passed.between_stages)
                    await passed.gate.next_change()

        found = filter(None, (self._passed.get(task.identity) for task in tasks))
        watching = {p.gate.task: asyncio.create_task(watch(p)) for p in set(found) if p.gate.check.has_pods}
        try:
            yield
        finally:
            for work in watching.values():
                work.cancel()
        for task in watching:
            self._emit(TaskCleared(task))

    async def _follow_workloads(self) -> None:
        owners = {p.gate: p.gate.live for p in self._passed.values() if p.has_workloads and p.gate.live}
        if owners:
            read = partial(updating_workloads, self._client, owners.values())
            workloads = await self._retry.retry(next(iter(owners)).task, WorkerSlot(), read)
            for gate in owners:
                gate.follow(workloads)

    def _closed(self, final: bool) -> list[tuple[Gate, Judge]]:
        judged = ((p.gate, p.at_the_end if final else p.between_stages) for p in self._passed.values())
        return [(gate, judge) for gate, judge in judged if not gate.is_open(judge)]
