"""Decides what follows a task's error: wait for what it lacks, try again, or give up."""

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn, TypeVar

import tenacity

from cvo.apply.errors import ManifestError, failure
from cvo.engine.events import Emit, TaskBlocked, TaskCleared
from cvo.engine.scheduler import TaskFailedError, WorkerSlot
from cvo.kube.errors import ApiError, KubeError, NotServedError
from cvo.kube.retry import BACKOFF, retried
from cvo.payload.kinds import is_built_in
from cvo.payload.selection import Payload, Task
from cvo.plan.graph import Graph
from cvo.status.blockers import Blocker, Severity

T = TypeVar("T")

SCHEMA_LAG = 2.0
"""How long the server may go on using a CRD's old schema."""

_MAY_HEAL = tenacity.retry_if_exception_type((KubeError, ManifestError))
_QUIET_TRIES = 2
# Something other than the payload may supply what a task lacks.
_LOOK_AGAIN = 5.0
_LONGEST_REST = 60.0
_STAND_INS = "Add it to the payload, create it in the cluster, or pass --stand-ins."


class RetryPolicy:
    def __init__(self, payload: Payload, graph: Graph, emit: Emit, *, tireless: bool = False) -> None:
        """If `tireless`, a task that has failed tries again, ever more slowly: the cluster may change."""
        self._tireless = tireless
        self._failures: Counter[Task] = Counter()
        self._payload, self._graph, self._emit = payload, graph, emit
        self._blockers: dict[Task, Blocker] = {}
        suppliers = (*payload.namespaces.values(), *(task for task, _ in payload.definitions.values()))
        self._arrived = {task: asyncio.Event() for task in suppliers}
        self._changed_at: dict[Task, float] = {}

    def block(self, task: Task, blocker: Blocker) -> None:
        if self._blockers.get(task) != blocker:
            self._blockers[task] = blocker
            self._emit(TaskBlocked(task, blocker))

    def clear(self, task: Task) -> None:
        if self._blockers.pop(task, None):
            self._emit(TaskCleared(task))

    def give_up(self, task: Task, blocker: Blocker) -> NoReturn:
        if self._blockers.get(task) != blocker:
            self._blockers[task] = blocker
            self._emit(TaskBlocked(task, blocker, final=True))
        raise TaskFailedError

    async def after_failure(
        self, task: Task, worker: WorkerSlot, until: Callable[[], Awaitable[object]] | None = None
    ) -> None:
        """Returns when a task that has given up may try again."""
        if not self._tireless:
            raise TaskFailedError
        self._failures[task] += 1
        rest = asyncio.sleep(min(2.0 ** min(self._failures[task] - 1, 10), _LONGEST_REST))
        await worker.idle(asyncio.gather(rest, *([until()] if until else [])))

    def arrive(self, supplier: Task, *, changed: bool) -> None:
        """A namespace exists, or a CRD is established."""
        if supplier in self._arrived:
            self._arrived[supplier].set()
            if changed:
                self._changed_at[supplier] = time.monotonic()

    def definer(self, task: Task) -> Task | None:
        """The task that applies the CRD of this task's kind."""
        return self._payload.definitions.get(task.manifest.identity.type, (None,))[0]

    async def arrival(self, supplier: Task) -> None:
        await self._arrived[supplier].wait()

    def changed_since(self, supplier: Task, moment: float) -> bool:
        return self._changed_at.get(supplier, float("-inf")) > moment

    async def persist(self, task: Task, worker: WorkerSlot, action: Callable[[], Awaitable[T]]) -> T:
        """Repeats `action` until it succeeds. Raises TaskFailedError once it never can."""
        while True:
            try:
                return await self._persist(task, worker, action)
            except TaskFailedError:
                await self.after_failure(task, worker)

    async def _persist(self, task: Task, worker: WorkerSlot, action: Callable[[], Awaitable[T]]) -> T:
        awaited: Task | None = None
        failures = itertools.count(1)

        async def pause(seconds: float) -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_AGAIN):
                    await (self.arrival(awaited) if awaited else asyncio.sleep(seconds))

        async def attempt() -> T:
            nonlocal awaited
            try:
                return await action()
            except (KubeError, ManifestError) as error:
                awaited = self._consider(task, error, next(failures))
                raise

        result = await retried(attempt, retry=_MAY_HEAL, wait=BACKOFF, sleep=lambda s: worker.idle(pause(s)))
        self.clear(task)
        return result

    def _consider(self, task: Task, error: KubeError | ManifestError, tries: int) -> Task | None:
        """The task to wait for, or None to try again after a pause."""
        identity, advice = task.manifest.identity, ""
        supplier = self.definer(task)
        if isinstance(error, ManifestError):
            if (
                supplier
                and not self._arrived[supplier].is_set()
                and not self._graph.waits_for(supplier, task)
            ):
                return self._await(task, supplier)
            if supplier and self.changed_since(supplier, time.monotonic() - SCHEMA_LAG):
                return None
            where = f"Correct {task.manifest.source}."
            self.give_up(task, failure(task, error, f"{where} {error.advice}".strip()))
        if isinstance(error, ApiError) and error.missing_namespace:
            supplier = self._payload.namespaces.get(error.missing_namespace)
            advice = (
                "" if supplier else f"Nothing creates the namespace {error.missing_namespace}. {_STAND_INS}"
            )
        elif isinstance(error, NotServedError):
            self._check_could_be_served(task, error)
            advice = "" if supplier else f"No CRD defines {identity.kind}.{identity.group}. {_STAND_INS}"
        else:
            supplier = None

        if supplier and self._graph.waits_for(supplier, task):
            text = f"it needs {supplier}, which is ordered after it"
            advice = f"Move {supplier.manifest.source} ahead of {task.manifest.source}."
            self.give_up(task, failure(task, error, advice, text))
        if supplier and not self._arrived[supplier].is_set():
            return self._await(task, supplier)
        if advice or tries > _QUIET_TRIES:
            self.block(task, failure(task, error, advice))
        return None

    def _check_could_be_served(self, task: Task, error: NotServedError) -> None:
        manifest = task.manifest
        supplier, definition = self._payload.definitions.get(manifest.identity.type, (None, None))
        advice = f"Check apiVersion and kind in {manifest.source}."
        if is_built_in(manifest.identity.type):
            self.give_up(task, failure(task, error, advice))
        if supplier and definition and manifest.api_version.rpartition("/")[2] not in definition.versions:
            served = ", ".join(definition.versions) or "no version"
            self.give_up(task, failure(task, error, f"{advice} {supplier.manifest.source} serves {served}."))

    def _await(self, task: Task, supplier: Task) -> Task:
        ref = supplier.manifest.identity.ref
        advice = f"It comes from {supplier.manifest.source}, which has not been applied yet."
        self.block(
            task, Blocker("DependencyPending", Severity.WAIT, ref, f"{task} needs {ref}", advice=advice)
        )
        return supplier
