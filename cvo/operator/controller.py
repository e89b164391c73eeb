"""The reconcile loop: whenever an input changes, it works out which release the cluster should have."""

import asyncio
from dataclasses import replace

from cvo.engine.context import ClusterContext
from cvo.engine.events import Result
from cvo.engine.sinks.status import StatusWriter
from cvo.engine.upgradeable_reader import UpgradeInputsReader
from cvo.errors import UsageError
from cvo.kube.by_name import named
from cvo.kube.errors import KubeError, first_error
from cvo.kube.informer import Informer
from cvo.kube.resources import CLUSTER_OPERATORS, CLUSTER_VERSIONS, FEATURE_GATES
from cvo.kube.retry import retry_transient
from cvo.kube.workqueue import WorkQueue
from cvo.objects import Json, dig
from cvo.operator.active_release import ActiveRelease
from cvo.operator.background_fetch import ReleaseFetcher
from cvo.operator.choice_rules import reconcile_inputs
from cvo.operator.choose_release import Choice, TargetChooser
from cvo.operator.context import OperatorContext
from cvo.operator.metrics.collector import LeaderState, Metrics, read_installer
from cvo.operator.paused_release import PausedRelease, note_in_timeline
from cvo.operator.settings import Settings
from cvo.operator.update_poller import UpdatePoller
from cvo.operator.verify_and_pull import Retriever
from cvo.payload.selected_payload import Payload
from cvo.state import own_crds, pauses
from cvo.status.conditions import Condition
from cvo.status.next_status import ControllerStatus

_AFTER_AN_ERROR = 5.0
_AFTER_A_REFUSAL = 30.0
"""For the inputs that nothing watches, such as a CRD's stored versions."""
_BETWEEN_RECONCILES = 0.1


async def run_controller(cluster: ClusterContext, own: Payload, settings: Settings, metrics: Metrics) -> None:
    """For the holder of the Lease. `own` is the release that the operator was started with."""
    cache, bus = cluster.store.cluster_version, cluster.bus
    await own_crds.ensure_crds(cluster.client, bus.warn)
    await retry_transient(cache.refresh)
    # The flag is a first setting. A restart must not undo what has been asked for since.
    if (chosen := settings.load_options.capabilities) and not dig(cache.live, "spec", "capabilities"):
        await cache.patch_spec({"capabilities": chosen})
    operators = await cluster.informers.of(CLUSTER_OPERATORS).synced()
    journal = await cluster.store.read_journal()
    inputs = UpgradeInputsReader(cluster, journal.inventory)
    if pauses.ends_in_pause(journal.timeline.records) and not pauses.is_paused(cache.live):
        await note_in_timeline(cluster, paused=False)  # It was lifted while no operator ran.
    status = StatusWriter(cluster, inputs)
    context = OperatorContext(cluster, status, settings)
    poller = UpdatePoller(context)
    metrics.lead(
        LeaderState(
            cache,
            operators,
            await read_installer(cluster.client),
            lambda: poller.retrieved_at,
            journal.inventory,
        )
    )
    cache.listen(status.wake)
    operators.listen(lambda _: status.wake())
    with bus.subscribed(status):
        async with asyncio.TaskGroup() as group:
            group.create_task(status.run())
            group.create_task(poller.run())
            inputs.watch(group, lambda: status.wake(refresh=True))
            Controller(context, own, group).start()


class Controller:
    def __init__(self, context: OperatorContext, own: Payload, group: asyncio.TaskGroup) -> None:
        self._context, self._cluster, self._group = context, context.cluster, group
        retriever = Retriever(
            context.cluster.client, own, allow_unsigned=context.settings.updates.allow_unsigned
        )
        fetcher = ReleaseFetcher(context, retriever, group, self._enqueue)
        self._chooser = TargetChooser(context, own.release, fetcher)
        self._queue = WorkQueue(group, self._reconcile)
        self._active: ActiveRelease | None = None
        self._paused: PausedRelease | None = None
        self._status = ControllerStatus()
        self._failed = False
        self._inputs: Json = {}
        """What the last reconcile saw of the ClusterVersion."""

    def start(self) -> None:
        client, informers, store = self._cluster.client, self._cluster.informers, self._cluster.store
        versions = informers.start(Informer(client, CLUSTER_VERSIONS, "", named(store.ref.name)))
        operators = informers.of(CLUSTER_OPERATORS)

        def version_event(_: Json | None) -> None:
            if found := versions.objects.get(("", store.ref.name)):
                store.cluster_version.observe(found)
            else:
                self._context.status.wake(refresh=True)

        def version_changed() -> None:
            inputs = reconcile_inputs(store.cluster_version.live)
            # After an error a retry is due soon. The status that reports it must not bring that forward.
            keys = ["generation"] if self._failed else inputs
            if any(inputs[key] != self._inputs.get(key) for key in (*keys, "pause")):
                self._enqueue()

        versions.listen(version_event)
        store.cluster_version.listen(version_changed)
        operators.listen(lambda _: self._enqueue() if operators.error else None)
        gates = Informer(client, FEATURE_GATES, "", named("cluster"), optional=True, metadata_only=True)
        informers.start(gates).listen(lambda _: self._enqueue())
        self._enqueue()

    def _enqueue(self) -> None:
        self._queue.add(self._cluster.store.ref.name)

    async def _reconcile(self, _name: str) -> float:
        context, requeue_after = self._context, self._context.settings.resync
        self._inputs, self._failed = reconcile_inputs(context.cluster_version), False
        try:
            if pauses.is_paused(context.cluster_version):
                await self._pause()
                return requeue_after
            await self._resume()
            if self._active and (error := self._active.error):
                self._failed = True
                await self._stop_active()
                raise error
            if self._cluster.informers.of(CLUSTER_OPERATORS).error:
                await own_crds.ensure_crds(self._cluster.client, context.cluster.bus.warn)
            await self._act(await self._chooser.choose(self._active.payload if self._active else None))
            if self._status.refusal:
                requeue_after = min(requeue_after, _AFTER_A_REFUSAL)
        except* (KubeError, UsageError) as errors:
            cause = first_error(errors)
            context.cluster.bus.warn(f"Error ensuring the cluster version is up to date: {cause}")
            self._status = replace(self._status, failure=Condition("", str(cause)))
            context.status.set_controller_status(self._status)
            self._failed, requeue_after = True, _AFTER_AN_ERROR
        await asyncio.sleep(_BETWEEN_RECONCILES)
        return requeue_after

    async def _pause(self) -> None:
        """The status confirms the pause only once nothing writes any more."""
        await self._stop_active(Result.PAUSED)
        self._paused = self._paused or await PausedRelease.begin(self._context, self._group)
        self._paused.report()

    async def _resume(self) -> None:
        if self._paused:
            self._paused.stop()
            self._paused = None
            await note_in_timeline(self._cluster, paused=False)
            self._cluster.bus.record("Resumed", "Resumed")
            self._status = ControllerStatus()
            self._context.status.set_controller_status(self._status, idle=True)

    async def _act(self, choice: Choice) -> None:
        if pauses.is_paused(self._context.cluster_version):  # Since the choice began. A reconcile is due.
            return
        if self._active and not (choice.release and self._active.applies(choice.release.payload)):
            # What it has done meanwhile bears on the choice, which is therefore made again.
            await self._stop_active()
            self._enqueue()
            return
        self._record_events(choice.status)
        self._status = choice.status
        self._context.status.set_controller_status(choice.status, idle=not choice.release)
        if choice.release and not self._active:
            self._active = ActiveRelease(self._context, choice.release, self._group, self._enqueue)

    async def _stop_active(self, why: Result = Result.INTERRUPTED) -> None:
        if self._active:
            await self._active.stop(why)
            self._active = None
            await self._context.status.flush()  # So that the head of history is settled before it is read.

    def _record_events(self, status: ControllerStatus) -> None:
        refusal, failure, bus = status.refusal, status.failure, self._context.cluster.bus
        if refusal and refusal != self._status.refusal and refusal.status == "False":
            blocked = refusal.reason == "PreconditionChecks"
            reason = "PreconditionBlock" if blocked else f"{refusal.reason}Failed"
            bus.record(reason, refusal.message, warning=True)
        if failure and failure != self._status.failure:
            bus.record(failure.reason, failure.message, warning=True)
