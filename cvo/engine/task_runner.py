"""Runs one task: applies or deletes its object, then waits for its gate."""

import asyncio
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

from cvo.apply.result import Applied, ApplyResult
from cvo.engine.applied_objects import AppliedObjects
from cvo.engine.callbacks import Callbacks
from cvo.engine.component_order import ComponentOrder
from cvo.engine.context import ClusterContext
from cvo.engine.delete_runner import DeleteRunner
from cvo.engine.events import TaskApplied, TaskFinished, TaskSkipped, TaskStarted
from cvo.engine.gate_recheck import PassedGates
from cvo.engine.health_gate import Gate
from cvo.engine.hook_runner import HookRunner
from cvo.engine.job_runner import JobRunner
from cvo.engine.manifest_applier import Applier
from cvo.engine.not_awaited import warn_if_not_ready
from cvo.engine.object_gates import ObjectGates
from cvo.engine.ownership.owner import OwnedError
from cvo.engine.preflight import CheckedRelease
from cvo.engine.retry import RetryPolicy
from cvo.engine.scheduler import BackgroundWait, WorkerSlot
from cvo.engine.sinks.journal import JournalWriter
from cvo.health import operators
from cvo.health.check_types import Blocker, Observed
from cvo.health.checks_by_kind import CHECKS, HealthCheck, Judge
from cvo.kube.errors import KubeError
from cvo.kube.resources import CLUSTER_OPERATORS, Resource
from cvo.objects import CLUSTER_OPERATOR, CRD, JOB, NAMESPACE, holds, mappings
from cvo.payload.task import Task
from cvo.plan.graph import Mode, Node
from cvo.state.status_schemas import StatusSchemas


class TaskRunner:
    def __init__(
        self,
        cluster: ClusterContext,
        release: CheckedRelease,
        journal: JournalWriter,
        callbacks: Callbacks,
        *,
        retry_forever: bool,
    ) -> None:
        self._cluster, self._bus, self._callbacks = cluster, cluster.bus, callbacks
        self._resumed_from, self._journal = release.resumed_from, journal
        self._plan, self._wait_workloads = release.plan, release.options.wait_workloads
        self._applier = Applier(cluster, release, read_ahead=not callbacks.needs_content)
        self._retry = RetryPolicy(release.plan, cluster.bus, forever=retry_forever)
        self._objects = AppliedObjects(cluster, self._applier, self._retry, callbacks)
        self._precreated: set[Task] = set()
        self.jobs = JobRunner(cluster, release, self._applier, self._retry, journal, callbacks)
        self.gates = PassedGates(cluster, self._objects, self._retry)
        self._object_gates = ObjectGates(cluster, release, self.gates)
        self._schemas = StatusSchemas(cluster.client, release.payload, release.plan)
        self._deletes = DeleteRunner(cluster, release, self._applier, self._retry)
        self._chart_hooks = HookRunner(cluster, release, self._applier, self._retry, journal, self.jobs)
        self._order = ComponentOrder(cluster, release, self._applier, self._retry)

    async def recheck(self, *, final: bool) -> None:
        await self.gates.recheck(final=final)
        self._object_gates.report()
        if final and self._plan.mode is not Mode.RECONCILE:  # An idle run writes no journal.
            self._journal.note_untouched(self._objects.untouched_at)
        if final and not self._plan.wait_for_all:
            await warn_if_not_ready(self._cluster, self._plan, self._objects.with_status)

    async def begin(self, node: Node) -> None:
        """Creates the chain's ClusterOperators, so that their related objects can be found from the start."""
        for task in node.tasks:
            if task.type == CLUSTER_OPERATOR and not task.skip:
                informer = self._cluster.informers.of(CLUSTER_OPERATORS)
                if informer.live and ("", task.name) not in informer.objects:
                    with suppress(KubeError, OwnedError):  # The task itself tries again, and reports.
                        applied = await self._applier.precreate_operator(task)
                        self._precreated.add(task)
                        self._bus(TaskApplied(task, applied.outcome, applied.last_applied))

    async def run(
        self, task: Task, slot: WorkerSlot, rollouts: Sequence[asyncio.Task[None]]
    ) -> BackgroundWait | None:
        if why := self._plan.why_skipped(task):
            self._bus(TaskSkipped(task, why))
            return None
        await self._order.before_hook(task, slot)
        self._callbacks.before_task(task)
        self._bus(TaskStarted(task))
        if not task.hook:
            self.gates.discard(task)
        if task.delete:
            await self._objects.forget(task.identity)
            if later := await self._deletes.run(task, slot):
                return later
        elif task.hook:
            await self._order.before_object(task, slot)
            await self._chart_hooks.run(task, slot)
        elif task.type == JOB and self._plan.has_components:
            return BackgroundWait(self._job(task, WorkerSlot()), blocks_level=True)
        elif task.type == JOB:
            await self._job(task, slot)
            return None
        elif task.type == CLUSTER_OPERATOR and not task.no_wait:
            return await self._operator(task, slot, rollouts)
        else:
            return await self._object(task, slot)
        self._bus(TaskFinished(task))
        return None

    async def _job(self, task: Task, slot: WorkerSlot) -> None:
        await self.jobs.run(task, slot, wait=self._wait_workloads and not task.no_wait)
        self._bus(TaskFinished(task))

    async def _object(self, task: Task, slot: WorkerSlot) -> BackgroundWait | None:
        await self._order.before_object(task, slot)
        gate = await self._gate_if_any(task, slot)
        applied = await self._objects.apply(task, slot)
        if applied.pending and (crd := self._plan.schema_of(task)):
            if crd not in self._retry.dependencies:
                self._bus(TaskFinished(task))
                return BackgroundWait(self._apply_after(crd, task, gate), blocks_level=False)
            applied = await self._objects.apply(task, slot, self._applier.apply_in_full)
        if gate and not self._is_left_alone(gate, applied):
            unawaited = None if self._wait_workloads else gate.check.without_waiting
            gate.written(applied.live, old_pods=not unawaited and applied.outcome is not ApplyResult.CREATED)
            if unawaited:
                if self._plan.mode is not Mode.INSTALL:
                    await slot.idle(self.gates.wait(gate, unawaited))
                elif caveat := gate.check.caveat(Observed(applied.live, task)):
                    self._bus.warn(caveat)
            elif not gate.check.blocks_chain:
                return BackgroundWait(self._finish_when_healthy(gate, applied), blocks_level=True)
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
        applied = await self._objects.apply(task, WorkerSlot(), self._applier.apply_in_full)
        if gate:
            gate.written(applied.live)
            await self._wait_healthy(gate, applied)

    async def _finish_when_healthy(self, gate: Gate, applied: Applied) -> None:
        await self._wait_healthy(gate, applied)
        self._bus(TaskFinished(gate.task))

    async def _wait_healthy(self, gate: Gate, applied: Applied) -> None:
        if gate.check.is_optional and (await self._schemas.of(gate.resource)).reports(gate.task):
            await self._object_gates.wait(gate, applied)
            return
        with self._object_gates.clock.stopped() if gate.check.has_pods else nullcontext():
            await self.gates.wait(gate, gate.check.judge)
        self.gates.add(gate, gate.check.judge, gate.check.judge)

    def _is_left_alone(self, gate: Gate, applied: Applied) -> bool:
        """The pods of a create-only object that was there before the release are not its to wait for."""
        task, metadata = gate.task, applied.live["metadata"]
        if not (task.create_only and gate.check.has_pods) or applied.outcome is ApplyResult.CREATED:
            return False
        is_ours = any(
            e.get("manager") == self._cluster.client.manager for e in mappings(metadata, "managedFields")
        )
        if self._resumed_from and is_ours and metadata["creationTimestamp"] >= self._resumed_from:
            return False
        if blocker := gate.check.judge(Observed(applied.live, task)):
            self._bus.warn(f"not waiting for {task.identity}, which is create-only: {blocker.description}")
        return True

    async def _operator(
        self, task: Task, slot: WorkerSlot, rollouts: Sequence[asyncio.Task[None]]
    ) -> BackgroundWait | None:
        while not task.versions:
            await self._retry.fail(task, slot, operators.no_versions(task))
        gate = self._gate(task, CLUSTER_OPERATORS, self._plan.check_of(task) or CHECKS[CLUSTER_OPERATOR])
        gate.written((await self._objects.apply(task, slot, self._apply_operator)).live)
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

    async def _apply_operator(self, task: Task) -> Applied:
        applied = await self._applier.apply(task)
        already_reported = task in self._precreated and applied.outcome is not ApplyResult.CREATED
        return replace(applied, outcome=ApplyResult.UNCHANGED) if already_reported else applied

    async def _gate_if_any(self, task: Task, slot: WorkerSlot) -> Gate | None:
        if (check := self._plan.check_of(task)) is None:
            return None
        resource = await self._retry.retry(task, slot, partial(self._applier.resource_of, task))
        if check.is_optional:
            schema = await self._retry.retry(task, slot, partial(self._schemas.of, resource))
            if not schema.has_health(task):
                return None
        return self._gate(task, resource, check)

    def _gate(self, task: Task, resource: Resource, check: HealthCheck) -> Gate:
        confirm = partial(self._objects.confirm, task.identity)
        gate = Gate(self._cluster, resource, self._applier, task, check, confirm)
        self.gates.enter_context(gate.listening())
        return gate
