"""The gates that a rollout has passed. They are checked again before each stage, and at the end."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from cvo.engine.context import ClusterContext
from cvo.engine.events import TaskBlocked, TaskCleared
from cvo.engine.health_gate import Gate
from cvo.engine.scheduler import TaskFailedError
from cvo.health.checks_by_kind import Judge
from cvo.kube.resources import CLUSTER_OPERATORS
from cvo.kube.retry import retry_transient
from cvo.objects import CLUSTER_OPERATOR, Identity
from cvo.payload.task import Task


class _Passed(NamedTuple):
    gate: Gate
    between_stages: Judge
    at_the_end: Judge


class PassedGates(ExitStack):
    """As an exit stack, it also ends every gate's listening."""

    def __init__(self, cluster: ClusterContext) -> None:
        super().__init__()
        self._client, self._emit = cluster.client, cluster.bus
        self._passed: dict[Identity, _Passed] = {}

    async def wait(self, gate: Gate, judge: Judge, *, old_pods: bool = False) -> None:
        if blocker := await gate.wait(judge, old_pods=old_pods):
            self._emit(TaskBlocked(gate.task, blocker))
            raise TaskFailedError

    def add(self, gate: Gate, between_stages: Judge, at_the_end: Judge) -> None:
        self._passed[gate.task.identity] = _Passed(gate, between_stages, at_the_end)

    def discard(self, task: Task) -> None:
        self._passed.pop(task.identity, None)

    async def recheck(self, *, final: bool) -> None:
        """Returns when all are open."""
        if final:
            await self._read_operators()
        while closed := self._closed(final):
            await asyncio.gather(*(self.wait(gate, judge) for gate, judge in closed))
            # A gate that only its pods can excuse never looks open, and has just passed.
            if all(gate.check.has_pods for gate, _ in closed + self._closed(final)):
                return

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

    def _closed(self, final: bool) -> list[tuple[Gate, Judge]]:
        judged = ((gate, at_end if final else between) for gate, between, at_end in self._passed.values())
        return [(gate, judge) for gate, judge in judged if not gate.is_open(judge)]

    async def _read_operators(self) -> None:
        """A watch can be dead for most of a minute before that shows, and Completed must not rest on it."""
        gates = [passed.gate for key, passed in self._passed.items() if key.type == CLUSTER_OPERATOR]
        operators = await retry_transient(lambda: self._client.list(CLUSTER_OPERATORS)) if gates else []
        by_name = {live["metadata"]["name"]: live for live in operators}
        for gate in gates:
            gate.written(by_name.get(gate.task.name) or await gate.restore())
