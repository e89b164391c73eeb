"""Runs one task: applies or deletes its object, then waits for its gate."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from cvo.apply.result import Applied, ApplyResult
from cvo.engine.callbacks import Hooks
from cvo.engine.context import ClusterContext
from cvo.engine.events import TaskApplied, TaskFinished, TaskSkipped, TaskStarted
from cvo.engine.gate_recheck import PassedGates
from cvo.engine.health_gate import Gate
from cvo.engine.manifest_applier import Applier
from cvo.engine.preflight import CheckedRelease
from cvo.engine.retry import RetryPolicy
from cvo.engine.scheduler import BackgroundWait, WorkerSlot
from cvo.health import operators
from cvo.health.check_types import Blocker, Observed
from cvo.health.checks_by_kind import CHECKS, Judge
from cvo.kube.errors import KubeError
from cvo.kube.resources import CLUSTER_OPERATORS
from cvo.objects import CLUSTER_OPERATOR, CRD, JOB, NAMESPACE, Json, dig, holds
from cvo.payload.task import Task
from cvo.plan.graph import Mode, Node


class TaskRunner:
    def __init__(
        self, cluster: ClusterContext, release: CheckedRelease, hooks: Hooks, *, retry_forever: bool
    ) -> None:
        self.gates = PassedGates(cluster)
        self._cluster, self._bus, self._hooks = cluster, cluster.bus, hooks
        self._plan, self._wait_workloads = release.plan, release.options.wait_workloads
        self._applier = Applier(cluster, release)
        self._retry = RetryPolicy(release.plan, cluster.bus, forever=retry_forever)
        self._precreated: set[Task] = set()

    async def recheck(self, *, final: bool) -> None:
        await self.gates.recheck(final=final)

    async def begin(self, node: Node) -> None:
        """Creates the chain's ClusterOperators, so that their related objects can be found from the start."""
        for task in node.tasks:
            if task.type == CLUSTER_OPERATOR and not task.skip:
                informer = self._cluster.informers.of(CLUSTER_OPERATORS)
                if informer.live and ("", task.name) not in informer.objects:
                    with suppress(KubeError):  # The task itself tries again, and reports.
                        applied = await self._applier.precreate_operator(task)
                        self._precreated.add(task)
                        self._bus(TaskApplied(task, applied.outcome, applied.last_applied))

    async def run(
        self, task: Task, slot: WorkerSlot, rollouts: Sequence[asyncio.Task[None]]
    ) -> BackgroundWait | None:
        if why := self._plan.why_skipped(task):
            self._bus(TaskSkipped(task, why))
            return None
        self._hooks.before_task(task)
        self._bus(TaskStarted(task))
        self.gates.discard(task)
        if task.delete:
            deleted = await self._retry.retry(task, slot, partial(self._applier.delete, task))
            outcome = ApplyResult.DELETED if deleted else ApplyResult.UNCHANGED
            self._bus(TaskApplied(task, outcome, deleted.last_applied if deleted else None))
        elif task.type == JOB:
            await self._job(task, slot)
        elif task.type == CLUSTER_OPERATOR:
            return await self._operator(task, slot, rollouts)
        else:
            return await self._object(task, slot)
        self._bus(TaskFinished(task))
        return None

    async def _object(self, task: Task, slot: WorkerSlot) -> BackgroundWait | None:
        gate = await self._gate(task, slot) if task.type in CHECKS else None
        applied = await self._apply(task, slot)
        if applied.pending and (crd := self._plan.schema_of(task)):
            if crd not in self._retry.dependencies:
                self._bus(TaskFinished(task))
                return BackgroundWait(self._apply_after(crd, task, gate), blocks_level=False)
            applied = await self._apply(task, slot, self._applier.apply_in_full)
        if gate and not _is_left_alone(gate, applied):
            gate.written(applied.live)
            if not self._wait_workloads and gate.check.without_waiting:
                if self._plan.mode is not Mode.INSTALL:
                    await slot.idle(self.gates.wait(gate, gate.check.without_waiting))
            elif not gate.check.blocks_chain:
                old_pods = applied.outcome is not ApplyResult.CREATED
                return BackgroundWait(self._finish_when_healthy(gate, old_pods=old_pods), blocks_level=True)
            elif not gate.is_open(gate.check.judge):
                await slot.idle(self.gates.wait(gate, gate.check.judge))
        if task.type == CRD:
            self._cluster.discovery.learn(applied.live)
        if task.type in (CRD, NAMESPACE):
            self._retry.dependencies.add(task, changed=applied.outcome is not ApplyResult.UNCHANGED)
        self._bus(TaskFinished(task))
        return None

    async def _apply_after(self, crd: Task, task: Task, gate: Gate | None) -> None:
        """The object has a field that only this CRD, which comes later, makes known."""
        await self._retry.dependencies.wait(crd)
        applied = await self._apply(task, WorkerSlot(), self._applier.apply_in_full)
        if gate:
            gate.written(applied.live)
            await self.gates.wait(gate, gate.check.judge)

    async def _finish_when_healthy(self, gate: Gate, *, old_pods: bool) -> None:
        await self.gates.wait(gate, gate.check.judge, old_pods=old_pods)
        self.gates.add(gate, gate.check.judge, gate.check.judge)
        self._bus(TaskFinished(gate.task))

    async def _job(self, task: Task, slot: WorkerSlot) -> None:
        if last_applied := self._applier.earlier_run(task):
            self._bus(TaskApplied(task, ApplyResult.UNCHANGED, last_applied))
            return
        gate = await self._gate(task, slot)
        applied = await self._apply(task, slot)
        if _is_left_alone(gate, applied):
            return
        gate.written(applied.live)
        judge = (None if self._wait_workloads else gate.check.without_waiting) or gate.check.judge
        # Deleting it is how a person asks for another run, but a time to live deletes it too.
        expires = dig(applied.live, "spec", "ttlSecondsAfterFinished") is not None
        while blocker := await slot.idle(gate.wait(judge)):
            await self._retry.fail(task, slot, blocker, asyncio.Event().wait if expires else gate.deleted)
            gate.written((await self._apply(task, slot)).live)

    async def _operator(
        self, task: Task, slot: WorkerSlot, rollouts: Sequence[asyncio.Task[None]]
    ) -> BackgroundWait | None:
        while not task.versions:
            await self._retry.fail(task, slot, operators.no_versions(task))
        gate = await self._gate(task, slot)
        gate.written((await self._apply(task, slot)).live)
        healthy = self._operator_judge(gate)

        def available(operator: Observed) -> Blocker | None:
            return None if holds(operator.live, "Available") else healthy(operator)

        # In a parallel install, an operator that is available blocks only the completion.
        parallel = self._plan.mode is Mode.INSTALL and not self._plan.graph.by_levels
        enough = available if parallel else healthy

        async def wait_available() -> None:
            if rollouts:  # Until its workloads have rolled out, it is the old operator that reports.
                await asyncio.wait(rollouts)
            with self.gates.watching_pods_of(self._plan.graph.chain_of(task)):
                await self.gates.wait(gate, enough)

        def finish() -> None:
            self.gates.add(gate, enough, healthy)
            self._bus(TaskFinished(task))

        async def wait_healthy() -> None:
            await self.gates.wait(gate, healthy)
            finish()

        await slot.idle(wait_available())
        if parallel and not gate.is_open(healthy):
            return BackgroundWait(wait_healthy(), blocks_level=False)
        finish()
        return None

    def _operator_judge(self, gate: Gate) -> Judge:
        plan, task, advice = self._plan, gate.task, ""
        late = [other for other in plan.workloads_of(task) if other in plan.graph.chain_of(task)]
        if late and not plan.workloads_before(task):
            advice = f"If {late[0].identity} is its operator, move {late[0].source} ahead of {task.source}."

        def judge(operator: Observed) -> Blocker | None:
            blocker = gate.check.judge(replace(operator, installing=plan.mode is Mode.INSTALL))
            return replace(blocker, advice=advice) if blocker and advice else blocker

        return judge

    async def _apply(
        self, task: Task, slot: WorkerSlot, apply: Callable[[Task], Awaitable[Applied]] | None = None
    ) -> Applied:
        applied = await self._retry.retry(task, slot, partial(apply or self._applier.apply, task))
        already_reported = task in self._precreated and applied.outcome is not ApplyResult.CREATED
        outcome = ApplyResult.UNCHANGED if already_reported else applied.outcome
        self._hooks.after_apply(task, applied.live)
        self._bus(TaskApplied(task, outcome, applied.last_applied))
        for field in () if applied.pending else applied.dropped:
            self._bus.warn(f"{task.source}: {task.identity}: dropped {field}, which its schema lacks")
        return applied

    async def _gate(self, task: Task, slot: WorkerSlot) -> Gate:
        async def restore() -> Json:
            self._bus.warn(f"{task.identity} was deleted while it was awaited; creating it again")
            return (await self._apply(task, WorkerSlot())).live

        resource = await self._retry.retry(task, slot, partial(self._applier.resource_of, task))
        gate = Gate(self._cluster, resource, self._applier.key_of(task, resource), task, restore)
        self.gates.enter_context(gate.listening())
        return gate


def _is_left_alone(gate: Gate, applied: Applied) -> bool:
    """The pods of a create-only object that was already there are not the release's to wait for."""
    return gate.task.create_only and gate.check.has_pods and applied.outcome is not ApplyResult.CREATED
