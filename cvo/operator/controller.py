"""The control loop: whenever an input changes, it decides what the cluster should hold."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from cvo.engine import events
from cvo.engine.bus import EventBus
from cvo.engine.sinks.status import StatusWriter
from cvo.engine.upgradeable import UpgradeableSources
from cvo.errors import UsageError
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import KubeError
from cvo.kube.informer import Informer, InformerFactory, informer_factory, named
from cvo.kube.resources import CLUSTER_OPERATORS, CLUSTER_VERSIONS, FEATURE_GATES
from cvo.kube.retry import retry_transient
from cvo.objects import Json, condition, dig
from cvo.operator.active_release import ActiveRelease, Engine
from cvo.operator.fetcher import ReleaseFetcher
from cvo.operator.metrics.collector import Leading, Metrics, read_installer
from cvo.operator.retrieval import Retriever
from cvo.operator.settings import Settings
from cvo.operator.target import Decider, Decision
from cvo.operator.update_poller import UpdatePoller
from cvo.payload.selection import Payload
from cvo.state import install
from cvo.state.journal import read_journal
from cvo.status import spec
from cvo.status.clusterversion import Condition, ControllerStatus

_AFTER_A_FAULT = 5.0
_AFTER_A_REFUSAL = 30.0
"""For the inputs that nothing watches, such as a CRD's stored versions."""
_BETWEEN_DECISIONS = 0.1


class Controller:
    def __init__(
        self, client: Client, own: Payload, settings: Settings, stream: EventBus, metrics: Metrics
    ) -> None:
        self._client, self._own, self._settings = client, own, settings
        self._stream, self._metrics = stream, metrics
        self._reporter: StatusWriter | None = None
        self._tenure: ActiveRelease | None = None
        self._changed = asyncio.Event()
        self._spec_seen: object = None
        self._objection_seen: object = None

    async def run(self) -> None:
        client, discovery = self._client, Discovery(self._client)
        await install.ensure_crds(client)
        live = await retry_transient(lambda: install.ensure_cluster_version(client))
        # The flag is a first setting. A restart must not undo what has been asked for since.
        if (chosen := self._settings.choices.capabilities) and not dig(live, "spec", "capabilities"):
            live = await retry_transient(
                lambda: client.patch(CLUSTER_VERSIONS, live, {"spec": {"capabilities": chosen}})
            )
        async with informer_factory(client, {}) as watches, asyncio.TaskGroup() as group:
            operators = watches.of(CLUSTER_OPERATORS)
            await operators.settled()
            sources = UpgradeableSources(client, discovery, watches, (await read_journal(client)).inventory)
            self._reporter = reporter = StatusWriter(client, live, sources.read, self._stream)
            self._stream.consumers += [sources, reporter]
            engine = Engine(client, discovery, watches, reporter, self._stream, self._settings)
            advisor = UpdatePoller(engine)
            self._metrics.lead(
                Leading(
                    lambda: reporter.live,
                    operators,
                    await read_installer(client),
                    lambda: advisor.retrieved_at,
                )
            )
            group.create_task(reporter.run())
            group.create_task(advisor.run())
            group.create_task(sources.follow(self._follow(watches, reporter, advisor)))
            retriever = Retriever(client, self._own, allow_unsigned=self._settings.updates.allow_unsigned)
            shelf = ReleaseFetcher(engine, retriever, group, self._changed.set)
            await self._loop(engine, Decider(engine, self._own.release, sources, shelf), group)

    async def flush(self) -> None:
        """The last writes, once `run` has been cancelled."""
        await asyncio.gather(*(part.flush() for part in (self._reporter, self._tenure) if part))

    async def _loop(self, engine: Engine, decider: Decider, group: asyncio.TaskGroup) -> None:
        reporter = engine.reporter
        while True:
            self._changed.clear()
            patience = self._settings.resync
            try:
                if self._tenure and (fault := self._tenure.fault):
                    await self._end_tenure()
                    raise fault
                if engine.watches.of(CLUSTER_OPERATORS).error:
                    await install.ensure_crds(self._client)
                await self._act(engine, await decider.decide(self._tenure), group)
                if reporter.remarks.refusal:
                    patience = min(patience, _AFTER_A_REFUSAL)
            except (KubeError, UsageError) as error:
                self._stream(events.Warned(f"Error ensuring the cluster version is up to date: {error}"))
                reporter.remarks = replace(reporter.remarks, fault=Condition("", str(error)))
                patience = _AFTER_A_FAULT
            reporter.wake()
            await asyncio.sleep(_BETWEEN_DECISIONS)
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    await self._changed.wait()

    async def _act(self, engine: Engine, decision: Decision, group: asyncio.TaskGroup) -> None:
        if self._tenure and not self._tenure.serves(decision.survey):
            # What it has done meanwhile bears on the decision, which is therefore made again.
            await self._end_tenure()
            self._changed.set()
            return
        self._remark(engine.reporter, decision.remarks)
        if not (decision.survey and decision.target):
            engine.reporter.target = None
        elif not self._tenure:
            self._tenure = ActiveRelease(engine, decision.survey, decision.target)
            self._tenure.start(group, self._changed.set)

    async def _end_tenure(self) -> None:
        if self._tenure:
            await self._tenure.stop()
            self._tenure = None
            if self._reporter:  # So that the head of history is settled before it is read.
                await self._reporter.flush()

    def _remark(self, reporter: StatusWriter, remarks: ControllerStatus) -> None:
        for said, before in (
            (remarks.refusal, reporter.remarks.refusal),
            (remarks.fault, reporter.remarks.fault),
        ):
            if said and said != before and said.status == "False":
                reason = (
                    "PreconditionBlock" if said.reason == "PreconditionChecks" else f"{said.reason}Failed"
                )
                reason = said.reason if said is remarks.fault else reason
                self._stream(events.Milestone(said.message, reason, warning=True))
        reporter.remarks = remarks

    def _follow(
        self, watches: InformerFactory, reporter: StatusWriter, advisor: UpdatePoller
    ) -> Callable[[], None]:
        """Wires every input to the loop and the status. Returns what Upgradeable's sources should call."""
        versions = watches.start(Informer(self._client, CLUSTER_VERSIONS, "", named(install.NAME)))

        def version_changed(_: Json | None) -> None:
            if found := versions.objects.get(("", install.NAME)):
                reporter.see(found)
                advisor.wake()
                # The generation starts afresh in one that is made again.
                inputs = found["metadata"]["uid"], found["metadata"]["generation"], spec.request(found)
                if inputs != self._spec_seen:
                    self._spec_seen = inputs
                    self._changed.set()
                # Upgradeable sums up the sources that preconditions read.
                if (objection := condition(found, "Upgradeable").get("message")) != self._objection_seen:
                    self._objection_seen = objection
                    if reporter.remarks.refusal:
                        self._changed.set()
            reporter.wake(afresh=not found)

        def source_changed(afresh: bool = True) -> None:
            reporter.wake(afresh=afresh)
            if watches.of(CLUSTER_OPERATORS).error:
                self._changed.set()

        versions.listen(version_changed)
        watches.of(CLUSTER_OPERATORS).listen(lambda _: source_changed(afresh=False))
        gates = Informer(self._client, FEATURE_GATES, "", named("cluster"), optional=True, metadata_only=True)
        watches.start(gates).listen(lambda _: self._changed.set())
        return source_changed
