"""One payload's time as the target: the pass that brings it, and then the watch over it."""

import asyncio
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from cvo.engine import events, gates, passes
from cvo.engine.applier import Applier
from cvo.engine.bus import EventBus
from cvo.engine.preflight import withdraw_request
from cvo.engine.progress import Progress
from cvo.engine.prune import prune
from cvo.engine.sinks.journal import JournalWriter
from cvo.engine.sinks.status import StatusWriter
from cvo.engine.survey import Survey
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import KubeError, first_cause
from cvo.kube.informer import InformerFactory, informer_factory
from cvo.kube.resources import CLUSTER_OPERATORS
from cvo.objects import JOB, Identity
from cvo.operator.drift.repair import DriftReconciler
from cvo.operator.health_monitor import deployments_of, keeping_vigil
from cvo.operator.settings import Settings
from cvo.payload.selection import Payload
from cvo.plan import graph
from cvo.plan.graph import Mode
from cvo.status.clusterversion import Target, loaded, named

_FLUSH_SECONDS = 5


class _PassError(Exception):
    """A task has given up, and has said why itself."""


@dataclass(frozen=True, slots=True)
class Engine:
    """What lasts for as long as the operator leads."""

    client: Client
    discovery: Discovery
    watches: InformerFactory
    reporter: StatusWriter
    emit: EventBus
    settings: Settings


class ActiveRelease:
    def __init__(self, engine: Engine, found: Survey, target: Target) -> None:
        self.payload = found.payload
        self.fault: KubeError | None = None
        """What ended it, if it has ended by itself."""
        self._engine, self._found, self._target = engine, found, target
        waits = engine.settings.engine.wait_workloads
        self._recorder = JournalWriter(engine.client, found.journal, engine.emit, waits_for_jobs=waits)
        self._progress = Progress()

    def serves(self, found: Survey | None) -> bool:
        return found is not None and _contents(found.payload) == _contents(self.payload)

    def start(self, group: asyncio.TaskGroup, ended: Callable[[], None]) -> None:
        async def run() -> None:
            try:
                await self._run()
            except* (KubeError, _PassError) as errors:
                self.fault = KubeError(str(first_cause(errors)))
                ended()

        self._task = group.create_task(run())

    async def stop(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        with suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH_SECONDS):
                await self.flush()

    async def flush(self) -> None:
        await self._recorder.flush()

    async def _run(self) -> None:
        engine, found, emit = self._engine, self._found, self._engine.emit
        client, reporter = engine.client, engine.reporter
        begun = self._beginning()
        inventory, operators = found.journal.inventory, engine.watches.of(CLUSTER_OPERATORS)
        self._announce()
        if found.cluster_version and found.history and not found.is_head:
            await withdraw_request(client, found.cluster_version, self._target, emit)
        async with asyncio.TaskGroup() as group:
            watches = InformerFactory(client, group, {})
            writer = Applier(
                client, engine.discovery, engine.watches, self.payload, begun.graph, inventory, emit
            )
            keeper = DriftReconciler(client, engine.discovery, watches, group, writer, begun, emit)
            deployments = deployments_of(client, self.payload)
            if begun.mode is Mode.RECONCILE:  # First, so that no status is written with nothing judged.
                await watches.start(deployments).settled()
            with ExitStack() as stack:
                stack.enter_context(emit.feeding(self._progress, self._recorder, keeper))
                reporter.target = self._target
                emit(begun)
                stack.enter_context(emit.following(operators))
                group.create_task(self._recorder.run())
                if begun.mode is not Mode.RECONCILE:
                    await self._roll_out(begun)
                    await watches.start(deployments).settled()
                stack.enter_context(keeping_vigil(self.payload, operators, deployments, emit))
                reporter.completed = True
                await reporter.flush()
                await self._keep(begun.mode, keeper)

    async def _keep(self, mode: Mode, keeper: DriftReconciler) -> None:
        engine, emit, options = self._engine, self._engine.emit, self._engine.settings.engine
        if mode is not Mode.RECONCILE:
            emit(events.Noted(f"Sync succeeded, transitioning from {mode.state} to Reconciling"))
        else:
            if options.stand_ins:
                async with informer_factory(engine.client, gates.TRANSFORMS) as watches:
                    await passes.create_stand_ins(
                        engine.client, engine.discovery, watches, self.payload, emit
                    )
            await keeper.sweep(options.workers or passes.WORKERS[mode])
        if options.prune:
            await prune(engine.client, engine.discovery, self.payload, self._recorder.journal, emit)
        kept = f"Keeping {keeper.count} objects of {self._target.version} in place"
        emit(events.Milestone(kept, "Reconciling"))
        while True:
            await asyncio.sleep(engine.settings.resync)
            await keeper.resync()

    async def _roll_out(self, begun: events.PassStarted) -> None:
        engine, emit, options = self._engine, self._engine.emit, self._engine.settings.engine
        ending, began = events.Result.INTERRUPTED, time.monotonic()
        try:
            await engine.reporter.flush()  # History must show the attempt before anything changes.
            async with informer_factory(engine.client, gates.TRANSFORMS) as watches:
                tools = engine.client, engine.discovery, watches
                if options.stand_ins:
                    await passes.create_stand_ins(*tools, self.payload, emit)
                if not await passes.run_pass(
                    *tools, begun, self._found.journal.inventory, options, emit, tireless=True
                ):
                    raise _PassError(f"the rollout of {self._target.version} has failed, and begins again")
            ending = events.Result.COMPLETED
        finally:
            emit(self._progress.ended(ending, self._target.version, time.monotonic() - began))

    def _beginning(self) -> events.PassStarted:
        found, plan = self._found, self._found.journal.plan
        mode = Mode.UPDATE if found.mode is Mode.RECONCILE and _has_new_steps(found) else found.mode
        # History is gone, but the journal shows that this is no empty cluster.
        in_use = not found.history and plan is not None and plan.stored.get("mode") != Mode.INSTALL.value
        by_levels = self._engine.settings.engine.install_by_levels or in_use
        ordered = graph.order(self.payload, mode, install_by_levels=by_levels)
        return events.PassStarted(
            mode, self.payload, ordered, self._engine.reporter.remarks.generation, found.attempt
        )

    def _announce(self) -> None:
        found, target, emit = self._found, self._target, self._engine.emit
        release = named(target.version, target.image)
        emit(events.Milestone(f"Loading payload {release}", "LoadPayload"))
        for warning in found.warnings():
            emit(events.Warned(warning))
        if target.accepted_risks:
            text = f"precondition warning for payload loaded {release}: {target.accepted_risks}"
            emit(events.Milestone(text, "PreconditionWarn", warning=True))
        if found.history and not found.is_head:
            emit(
                events.Milestone(f"preconditions passed for payload loaded {release}", "PreconditionsPassed")
            )
        emit(events.Milestone(loaded(target), "PayloadLoaded"))


def _contents(payload: Payload) -> object:
    skipped = [task.index for task in payload.tasks if task.skip]
    return payload.release.image, payload.version_hash, payload.capabilities, skipped


def _has_new_steps(found: Survey) -> bool:
    """A Job or a deletion that an override held back needs the order of an update."""
    before = found.journal.plan.stored["tasks"] if found.journal.plan else ()
    skipped = {Identity(*(task[key] for key in Identity._fields)) for task in before if task.get("skip")}
    return any(
        not task.skip and (task.manifest.deletes or task.manifest.identity.type == JOB)
        for task in found.payload.tasks
        if task.manifest.identity in skipped
    )
