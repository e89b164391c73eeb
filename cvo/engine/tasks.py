"""What each kind of task does: apply, then pass its gate."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from cvo.apply.server_side import Applied, ApplyResult
from cvo.engine.applier import Applier
from cvo.engine.census import Census
from cvo.engine.events import Emit, PassStarted, TaskApplied, TaskFinished, TaskSkipped, TaskStarted, Warned
from cvo.engine.gates import Gate, Rule, TerminalError
from cvo.engine.retry import SCHEMA_LAG, RetryPolicy
from cvo.engine.scheduler import BackgroundWait, TaskFailedError, WorkerSlot
from cvo.health import registry
from cvo.health.workloads import judge_failure, judge_rollout
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import KubeError
from cvo.kube.informer import InformerFactory
from cvo.kube.resources import CLUSTER_OPERATORS, CRDS, JOBS, WORKLOAD_RESOURCES, Resource
from cvo.kube.retry import retry_transient
from cvo.objects import (
    CLUSTER_OPERATOR,
    CRD,
    JOB,
    NAMESPACE,
    WORKLOADS,
    Identity,
    Json,
    dig,
    holds,
    versions_of,
)
from cvo.payload.selection import Task
from cvo.plan.graph import Mode, Node
from cvo.state.inventory import InventoryEntry

_BUSY_SCHEMA_LAG = 15.0


def _lag(applied: Applied, definer: Task) -> float:
    """A busy server can keep an old schema for longer, and a field that the CRD names is worth the wait."""
    names = (f'"{field.rpartition(".")[2]}":'.encode() for field in applied.dropped)
    return _BUSY_SCHEMA_LAG if any(name in definer.manifest.encoded for name in names) else SCHEMA_LAG


class TaskRunner:
    def __init__(
        self,
        client: Client,
        discovery: Discovery,
        watches: InformerFactory,
        begun: PassStarted,
        inventory: Mapping[Identity, InventoryEntry],
        emit: Emit,
        *,
        wait_workloads: bool,
        tireless: bool,
    ) -> None:
        payload, graph, mode = begun.payload, begun.graph, begun.mode
        self._client, self._discovery, self._watches, self._emit = client, discovery, watches, emit
        self._payload, self._inventory, self._mode = payload, inventory, mode
        self._wait_workloads = wait_workloads
        self._at_once = mode is Mode.INSTALL and not graph.by_levels
        # The resident needs each object whole, to tell later drift from it.
        census = None if tireless else Census(client, graph)
        self._writer = Applier(client, discovery, watches, payload, graph, inventory, emit, census)
        self._attempts = RetryPolicy(payload, graph, emit, tireless=tireless)
        self._passed: dict[Identity, tuple[Gate, Rule, Rule]] = {}
        """Each gate that has passed, with its rule between stages and its rule at the end."""
        self._announced: set[Task] = set()
        """ClusterOperators that were created ahead of their turn."""
        self._chain = graph.chains()

    async def recheck(self, *, final: bool) -> None:
        if final:
            await self._read_operators()
        while closed := [
            (gate, rule)
            for gate, between, at_end in self._passed.values()
            if not gate.is_open(rule := at_end if final else between)
        ]:
            await asyncio.gather(*(self._pass(gate, rule) for gate, rule in closed))
            # A gate that only its pods can excuse never looks open, and has just passed.
            if all(rule.reads_pods for _, rule in closed) and self._operators_open(final):
                return

    async def _read_operators(self) -> None:
        """A watch can be dead for most of a minute before that shows, and Completed must not rest on it."""
        gates = {key.name: gate for key, (gate, *_) in self._passed.items() if key.type == CLUSTER_OPERATOR}
        operators = await retry_transient(lambda: self._client.list(CLUSTER_OPERATORS)) if gates else []
        by_name = {live["metadata"]["name"]: live for live in operators}
        for name, gate in gates.items():
            gate.written(by_name.get(name) or await gate.restore())

    def _operators_open(self, final: bool) -> bool:
        rules = ((gate, at_end if final else between) for gate, between, at_end in self._passed.values())
        return all(gate.is_open(rule) for gate, rule in rules if not rule.reads_pods)

    async def begin(self, node: Node) -> None:
        """Creates the chain's ClusterOperators, so that their related objects can be found from the start."""
        for task in node.tasks:
            identity = task.manifest.identity
            if identity.type == CLUSTER_OPERATOR and not task.skip:
                operators = self._watches.of(CLUSTER_OPERATORS)
                if operators.live and ("", identity.name) not in operators.objects:
                    with suppress(KubeError):  # The task itself tries again, and reports.
                        applied = await self._writer.announce_operator(task, None)
                        self._announced.add(task)
                        self._emit(TaskApplied(task, applied.outcome, applied.receipt))

    async def run(
        self, task: Task, worker: WorkerSlot, rollouts: Sequence[asyncio.Task[None]]
    ) -> BackgroundWait | None:
        manifest, kind = task.manifest, task.manifest.identity.type
        if task.skip or (manifest.deletes and self._mode is not Mode.UPDATE):
            self._emit(TaskSkipped(task, task.skip or "it is marked for deletion, which only an update does"))
            return None
        self._emit(TaskStarted(task))
        self._passed.pop(manifest.identity, None)
        remainder = None
        if manifest.deletes:
            await self._delete(task, worker)
        elif kind == CLUSTER_OPERATOR:
            return await self._operator(task, worker, rollouts)
        elif kind in WORKLOADS:
            return await self._workload(task, worker)
        elif kind == JOB:
            await self._job(task, worker)
        elif kind == CRD:
            await self._crd(task, worker)
        else:
            remainder = await self._object(task, worker)
        self._emit(TaskFinished(task))
        return remainder

    async def _delete(self, task: Task, worker: WorkerSlot) -> None:
        deleted = await self._attempts.persist(task, worker, partial(self._writer.delete, task))
        outcome = ApplyResult.DELETED if deleted else ApplyResult.UNCHANGED
        self._emit(TaskApplied(task, outcome, deleted.receipt if deleted else None))

    async def _object(self, task: Task, worker: WorkerSlot) -> BackgroundWait | None:
        sent_at = time.monotonic()
        applied = await self._apply(task, worker, warn=False)
        if task.manifest.identity.type == NAMESPACE:
            self._attempts.arrive(task, changed=False)
        if applied.dropped and (definer := self._attempts.definer(task)):
            return BackgroundWait(self._apply_in_full(task, applied, definer, sent_at), holds_chain=False)
        self._warn_of_dropped(task, applied)
        return None

    async def _apply_in_full(self, task: Task, applied: Applied, definer: Task, sent_at: float) -> None:
        """A field that the schema lacked may come with this release's CRD."""
        await self._attempts.arrival(definer)
        while applied.dropped and self._attempts.changed_since(definer, sent_at - _lag(applied, definer)):
            await asyncio.sleep(SCHEMA_LAG / 8)
            sent_at = time.monotonic()
            applied = await self._apply(task, WorkerSlot(), warn=False)
        self._warn_of_dropped(task, applied)

    async def _crd(self, task: Task, worker: WorkerSlot) -> None:
        gate = self._gate(CRDS, task, self._apply)
        applied = await self._apply(task, worker)
        gate.written(applied.live)
        rule = Rule(lambda live, *_: registry.judge_crd(task, live))
        if not gate.is_open(rule):
            await worker.idle(self._pass(gate, rule))
        self._discovery.learn(applied.live)
        self._attempts.arrive(task, changed=applied.outcome is not ApplyResult.UNCHANGED)

    async def _job(self, task: Task, worker: WorkerSlot) -> None:
        entry = self._inventory.get(task.manifest.identity)
        if entry and entry.has_run_for(self._payload.release.image):
            self._emit(TaskApplied(task, ApplyResult.UNCHANGED, entry.receipt))
            return None
        gate = self._gate(JOBS, task, self._apply)
        applied = await self._apply(task, worker)
        if self._is_left_alone(task, applied):
            return None
        gate.written(applied.live)
        judge = registry.judge_job if self._wait_workloads else registry.job_failure
        rule = Rule(lambda live, pods, _: judge(task, live, pods), True, lambda live: holds(live, "Failed"))
        while True:
            try:
                return await worker.idle(self._pass(gate, rule))
            except TaskFailedError:
                # Deleting it is how a person asks for another run, but a time to live deletes it too.
                expires = dig(applied.live, "spec", "ttlSecondsAfterFinished") is not None
                await self._attempts.after_failure(
                    task, worker, asyncio.Event().wait if expires else gate.gone
                )
                gate.written((await self._apply(task, worker)).live)

    async def _workload(self, task: Task, worker: WorkerSlot) -> BackgroundWait | None:
        gate = self._gate(WORKLOAD_RESOURCES[task.manifest.identity.type], task, self._apply)
        applied = await self._apply(task, worker)
        gate.written(applied.live)
        if self._is_left_alone(task, applied) or (not self._wait_workloads and self._mode is Mode.INSTALL):
            self._emit(TaskFinished(task))
            return None
        if not self._wait_workloads:
            await worker.idle(self._pass(gate, Rule(lambda live, *_: judge_failure(live))))
            self._emit(TaskFinished(task))
            return None

        async def roll_out() -> None:
            rule = Rule(judge_rollout, reads_pods=True)
            await self._pass(gate, rule, old_pods=applied.outcome is not ApplyResult.CREATED)
            self._passed[task.manifest.identity] = gate, rule, rule
            self._emit(TaskFinished(task))

        return BackgroundWait(roll_out(), holds_chain=True)

    async def _operator(
        self, task: Task, worker: WorkerSlot, rollouts: Sequence[asyncio.Task[None]]
    ) -> BackgroundWait | None:
        expected = versions_of(task.manifest.body())
        while not expected:
            with suppress(TaskFailedError):
                self._attempts.give_up(task, registry.no_versions(task))
            await self._attempts.after_failure(task, worker)
        gate = self._gate(CLUSTER_OPERATORS, task, self._announce)
        gate.written((await self._announce(task, worker)).live)
        installing = self._mode is Mode.INSTALL
        advice = registry.ahead_of_its_operator(task, self._chain[task])
        healthy = Rule(
            lambda live, *_: registry.judge_operator(live, expected, installing=installing, advice=advice)
        )
        available = Rule(lambda live, *rest: None if holds(live, "Available") else healthy.judge(live, *rest))
        between = available if self._at_once else healthy

        async def believe() -> None:
            # Until its workloads have rolled out, it is the old operator that speaks.
            if rollouts:
                await asyncio.wait(rollouts)
            with self._minding_workloads(task):
                await self._pass(gate, between)

        async def settle() -> None:
            await self._pass(gate, healthy)
            self._passed[task.manifest.identity] = gate, between, healthy
            self._emit(TaskFinished(task))

        await worker.idle(believe())
        if self._at_once and not gate.is_open(healthy):
            return BackgroundWait(settle(), holds_chain=False)
        self._passed[task.manifest.identity] = gate, between, healthy
        self._emit(TaskFinished(task))
        return None

    @contextmanager
    def _minding_workloads(self, operator: Task) -> Iterator[None]:
        """A pod with no readiness probe is ready until it crashes, and that is why its operator is silent."""

        async def mind(gate: Gate, rule: Rule) -> None:
            with suppress(TaskFailedError):  # The check before the next stage meets it again.
                while True:
                    await self._pass(gate, rule)
                    await gate.next_change()

        passed = filter(None, (self._passed.get(task.manifest.identity) for task in self._chain[operator]))
        minding = {gate: asyncio.create_task(mind(gate, rule)) for gate, rule, _ in passed if rule.reads_pods}
        try:
            yield
        finally:
            for work in minding.values():
                work.cancel()
        for gate in minding:
            self._attempts.clear(gate.task)

    async def _announce(self, task: Task, worker: WorkerSlot) -> Applied:
        action = partial(self._writer.announce_operator, task, self._chain[task])
        applied = await self._attempts.persist(task, worker, action)
        foretold = task in self._announced and applied.outcome is not ApplyResult.CREATED
        outcome = ApplyResult.UNCHANGED if foretold else applied.outcome
        self._emit(TaskApplied(task, outcome, applied.receipt, live=applied.live))
        return applied

    async def _apply(self, task: Task, worker: WorkerSlot, warn: bool = True) -> Applied:
        applied = await self._attempts.persist(task, worker, partial(self._writer.apply, task))
        self._emit(TaskApplied(task, applied.outcome, applied.receipt, live=applied.live))
        if warn:
            self._warn_of_dropped(task, applied)
        return applied

    def _warn_of_dropped(self, task: Task, applied: Applied) -> None:
        for field in applied.dropped:
            manifest = task.manifest
            self._emit(
                Warned(f"{manifest.source}: {manifest.identity}: dropped {field}, which its schema lacks")
            )

    def _gate(
        self, resource: Resource, task: Task, write: Callable[[Task, WorkerSlot], Awaitable[Applied]]
    ) -> Gate:
        async def restore() -> Json:
            self._emit(
                Warned(f"{task.manifest.identity} was deleted while it was awaited; creating it again")
            )
            return (await write(task, WorkerSlot())).live

        return Gate(self._client, self._watches, resource, task, restore)

    async def _pass(self, gate: Gate, rule: Rule, *, old_pods: bool = False) -> None:
        try:
            await gate.wait(rule, partial(self._attempts.block, gate.task), old_pods=old_pods)
        except TerminalError as error:
            self._attempts.give_up(gate.task, error.blocker)
        self._attempts.clear(gate.task)

    @staticmethod
    def _is_left_alone(task: Task, applied: Applied) -> bool:
        return task.manifest.create_only and applied.outcome is not ApplyResult.CREATED
