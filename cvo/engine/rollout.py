"""One run of `cvo apply`: survey, take the Lease, check, run the graph, and record how it ended."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from cvo.engine import events, gates, passes
from cvo.engine.bus import EventBus
from cvo.engine.events import Result
from cvo.engine.mapped_images import check_mapped_images
from cvo.engine.passes import Options
from cvo.engine.preflight import accept, judge
from cvo.engine.progress import Progress
from cvo.engine.prune import prune
from cvo.engine.sinks.journal import JournalWriter
from cvo.engine.sinks.status import StatusWriter
from cvo.engine.survey import Survey, survey
from cvo.engine.upgradeable import UpgradeableSources
from cvo.errors import UsageError
from cvo.kube.client import Client, connect
from cvo.kube.credentials import ConnectionOptions
from cvo.kube.discovery import Discovery
from cvo.kube.errors import KubeError, first_cause
from cvo.kube.informer import InformerFactory
from cvo.kube.lease import Lease
from cvo.kube.resources import CLUSTER_OPERATORS, CLUSTER_VERSIONS, CRDS
from cvo.kube.retry import retry_transient
from cvo.objects import dig
from cvo.payload.options import LoadOptions
from cvo.payload.release import LoadedRelease
from cvo.plan import graph
from cvo.state import install

_CLOSING_SECONDS = 4


async def apply_release(
    access: ConnectionOptions,
    choices: LoadOptions,
    release: LoadedRelease,
    options: Options,
    emit: events.Emit,
    stop: asyncio.Event,
) -> Result:
    """`release` is what `choices` loaded. Setting `stop` ends the run as a timeout does, in good order."""
    async with connect(access) as client:
        return await _Rollout(client, choices, release, options, emit).run(stop)


class _Rollout:
    def __init__(
        self,
        client: Client,
        choices: LoadOptions,
        release: LoadedRelease,
        options: Options,
        emit: events.Emit,
    ) -> None:
        self._choices, self._release, self._options = choices, release, options
        self._plain_client = client
        self._lease = Lease(client, install.HOME, install.NAME)
        self._client = Client(client.transport, self._lease.permit)
        self._discovery = Discovery(client)
        self._progress = Progress()
        self._emit = EventBus(self._progress, self._note_pruned, emit)
        self._pruned: list[events.Pruned] = []
        self._reporter: StatusWriter | None = None
        self._recorder: JournalWriter | None = None
        self._began = time.monotonic()

    async def run(self, stop: asyncio.Event) -> Result:
        work, stopping = asyncio.create_task(self._work()), asyncio.create_task(stop.wait())
        ending = Result.FAILED
        try:
            await asyncio.wait((work, stopping), timeout=self._options.timeout, return_when="FIRST_COMPLETED")
            if work.done():
                ending = work.result()
            else:
                ending = Result.INTERRUPTED if stop.is_set() else Result.TIMED_OUT
            return ending
        except BaseException:
            if self._progress.begun is None:
                self._emit.consumers.clear()  # The error is all that there is to say.
            raise
        finally:
            for task in (work, stopping):
                task.cancel()
            await asyncio.wait((work, stopping))
            await self._close(ending)

    def _note_pruned(self, event: events.Event) -> None:
        if isinstance(event, events.Pruned):
            self._pruned.append(event)

    async def _close(self, ending: Result) -> None:
        ended = self._progress.ended(ending, self._release.version, time.monotonic() - self._began)
        self._emit(replace(ended, pruned=tuple(self._pruned)))
        if self._lease.lost:
            return
        last_writes = [self._recorder.flush()] if self._recorder else []
        if self._reporter and self._progress.begun and ending is not Result.COMPLETED:
            last_writes.append(self._reporter.flush())
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                await asyncio.gather(*last_writes, return_exceptions=True)
        await self._lease.release()

    async def _work(self) -> Result:
        try:
            found = await self._survey(None)
            await check_mapped_images(self._client, self._release, self._emit, force=self._options.force)
            await retry_transient(lambda: install.ensure_namespace(self._plain_client))
            await self._lease.acquire(lambda text: self._emit(events.Noted(text)))
        except KubeError as error:
            raise UsageError(
                f"cannot work in this cluster: {error}", "cvo needs cluster-admin rights."
            ) from None
        try:
            async with asyncio.TaskGroup() as group:
                watches = InformerFactory(self._client, group, gates.TRANSFORMS)
                background = [group.create_task(self._lease.keep())]
                if found.payload.definitions:
                    watches.of(CRDS)  # The slowest list of all, and the preconditions wait for it.
                defining = group.create_task(install.ensure_crds(self._client))
                # The last holder may have changed anything until a moment ago.
                found = await self._survey(found)
                await defining
                ending = await self._lead(found, group, watches, background)
                watches.stop()
                for task in background:
                    task.cancel()
                return ending
        except BaseExceptionGroup as errors:
            raise first_cause(errors) from None

    async def _survey(self, earlier: Survey | None) -> Survey:
        found = await survey(
            self._client, self._discovery, self._choices, self._release, earlier.payload if earlier else None
        )
        if earlier is None or earlier.step != found.step:
            credentials = self._client.transport.credentials
            self._emit(events.Announced(credentials.context, credentials.server, found.step))
        for warning in found.warnings():
            self._emit(events.Warned(warning))
        return found

    async def _lead(
        self,
        found: Survey,
        group: asyncio.TaskGroup,
        watches: InformerFactory,
        background: list[asyncio.Task[None]],
    ) -> Result:
        client, options, payload, mode = self._client, self._options, found.payload, found.mode
        live = found.cluster_version or await retry_transient(lambda: install.ensure_cluster_version(client))
        operators = watches.of(CLUSTER_OPERATORS)
        await operators.settled()
        sources = UpgradeableSources(client, self._discovery, watches, found.journal.inventory)
        verdict = await judge(watches, found, sources, force=options.force)
        target = await accept(client, live, verdict, self._emit)
        if (chosen := self._choices.capabilities) and chosen != dig(live, "spec", "capabilities"):
            changes = {"spec": {"capabilities": chosen}}
            live = await retry_transient(lambda: client.patch(CLUSTER_VERSIONS, live, changes))

        self._reporter = reporter = StatusWriter(client, live, sources.read, self._emit)
        reporter.target = target
        self._recorder = recorder = JournalWriter(
            client, found.journal, self._emit, waits_for_jobs=options.wait_workloads
        )
        self._emit.consumers += [sources, reporter, recorder]
        ordered = graph.order(payload, mode, install_by_levels=options.install_by_levels)
        begun = events.PassStarted(mode, payload, ordered, live["metadata"]["generation"], found.attempt)
        self._emit(begun)
        with self._emit.following(operators):
            await reporter.flush()  # History must show the attempt before anything changes.
            background += [group.create_task(recorder.run()), reporting := group.create_task(reporter.run())]
            if options.stand_ins:
                await passes.create_stand_ins(client, self._discovery, watches, payload, self._emit)
            inventory = found.journal.inventory
            if not await passes.run_pass(
                client, self._discovery, watches, begun, inventory, options, self._emit
            ):
                return Result.FAILED
        reporting.cancel()
        reporter.completed = True
        await reporter.flush()
        if options.prune:
            await prune(client, self._discovery, payload, recorder.journal, self._emit)
        return Result.COMPLETED
