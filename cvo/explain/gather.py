"""Takes a snapshot: the release's state first, then whatever its diagnosis asks for. It writes nothing."""

import asyncio
from dataclasses import replace
from itertools import chain

from cvo.explain.detector_context import Analysis
from cvo.explain.needs import Need, PodLogs
from cvo.explain.object_reader import Reader
from cvo.explain.overview_text import overview
from cvo.explain.read_needs import NeedsReader
from cvo.explain.run_detectors import diagnose
from cvo.explain.single_object import ObjectQuery, explain_object
from cvo.explain.snapshot import Snapshot, verdict_key
from cvo.explain.strip_objects import trim
from cvo.health.check_types import Health
from cvo.kube import resources as known
from cvo.kube.client import Client, connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.kube.discovery import Discovery
from cvo.kube.resources import Resource
from cvo.objects import CLUSTER_OPERATOR, POD, Identity, Json, dig, mappings
from cvo.plan.model import Plan
from cvo.redact import Redactor
from cvo.state.journal_format import Journal
from cvo.state.live_objects import LiveObjects
from cvo.state.live_secrets import hide_live_secrets
from cvo.state.names import DEFAULT_REF, ReleaseRef
from cvo.state.own_operators import is_own_operator
from cvo.state.read_status import read_release
from cvo.state.store import StateStore
from cvo.state.timeline import JournalTimeline
from cvo.status.object_health import expected, must_stay_healthy
from cvo.times import now

_MAX_ROUNDS = 25


async def take_snapshot(
    connection: ConnectionOptions, query: ObjectQuery | None = None, ref: ReleaseRef = DEFAULT_REF
) -> Snapshot:
    async with connect(connection) as client:
        return await collect(client, query, ref=ref)


async def collect(
    client: Client,
    query: ObjectQuery | None = None,
    redactor: Redactor | None = None,
    ref: ReleaseRef = DEFAULT_REF,
) -> Snapshot:
    """`redactor` may know values that the cluster no longer has."""
    return await _Collector(client, redactor or Redactor(), ref).run(query)


class _Collector:
    def __init__(self, client: Client, redactor: Redactor, ref: ReleaseRef) -> None:
        self._client, self._reader, self._discovery = client, Reader(client, redactor), Discovery(client)
        self._store = StateStore(client, ref)
        self._needs = NeedsReader(self._reader, self._discovery)
        self._verdicts: dict[str, Health] = {}

    async def run(self, query: ObjectQuery | None) -> Snapshot:
        reader, context, ref = self._reader, self._client.transport.credentials.context, self._store.ref
        live, others = await read_release(self._client, ref)
        journal, writer = await asyncio.gather(self._journal(), self._store.read_lease_holder())
        reader.gaps += await hide_live_secrets(reader.redactor, self._client, journal, ref=ref)
        await asyncio.gather(reader.all(known.CLUSTER_OPERATORS), reader.all(known.NODES))
        if journal.plan:
            await self._read_release(live, journal.plan)
        live = live and trim(live, reader.redactor)
        base = Snapshot(now(), context, live, writer, journal.plan, journal.inventory, journal.timeline)
        base = replace(base, name=ref.name, other_releases=others)
        if query:
            await self._read_queried(base, query)
        snapshot, scrub = await self._read_what_is_asked(base, query), reader.redactor.scrub
        return replace(
            snapshot,
            cluster_version=scrub(snapshot.cluster_version),
            objects=reader.redactor.scrub_objects(snapshot.objects),
            timeline=JournalTimeline(scrub(snapshot.timeline.entries)),
            logs={name: reader.redactor.text(text) for name, text in sorted(reader.logs.items())},
            verdicts=scrub(snapshot.verdicts),
            gaps=list(map(reader.redactor.text, snapshot.gaps)),
        )

    async def _read_what_is_asked(self, base: Snapshot, query: ObjectQuery | None) -> Snapshot:
        """Each round lets the walk go one link further."""
        done: set[Need] = set()
        for _ in range(_MAX_ROUNDS):
            analysis = Analysis(snapshot := self._current(base))
            overview(analysis)
            diagnose(analysis)
            if query:
                explain_object(analysis, query)
            for pod in filter(_has_termination_message, snapshot.of(POD)):
                snapshot.ask_secrets_of(pod)
            if not (asked := snapshot.needs - done):
                break
            # A log is slow to read, and only the end of the walk shows whose is wanted.
            asked = {need for need in asked if not isinstance(need, PodLogs)} or asked
            done |= asked
            await asyncio.gather(*(self._needs.read(need, snapshot) for need in asked))
        else:
            self._reader.gaps.append(f"what lies more than {_MAX_ROUNDS} links from the release")
            snapshot = self._current(base)
        return snapshot

    def _current(self, base: Snapshot) -> Snapshot:
        reader = self._reader
        return replace(
            base,
            taken=now(),
            objects=[
                obj
                for identity, obj in sorted(reader.objects.items())
                if identity.type != CLUSTER_OPERATOR or is_own_operator(obj, base.ref, base.plan)
            ],
            related=dict(self._needs.related),
            absent=sorted(reader.absent),
            gaps=sorted(set(reader.gaps)),
            lists=sorted(self._needs.lists),
            verdicts=self._verdicts,
        )

    async def _journal(self) -> Journal:
        journal = Journal()
        async with self._reader.trying("the journal"):
            journal = await self._store.read_journal()
        self._reader.gaps += [f"the journal's {part}: {why}" for part, why in journal.unreadable.items()]
        return journal

    async def _read_release(self, cluster_version: Json | None, plan: Plan) -> None:
        """All of a completed release. Before that, a missing object may only be one that is still to come."""
        reader, completed = self._reader, expected(cluster_version, plan)
        # All operators have been read, planned or not.
        tasks = (task for task in plan.task_of.values() if task.type != CLUSTER_OPERATOR)
        gated = (task for task in tasks if task.rule or must_stay_healthy(task, everything=True))
        objects = await LiveObjects(self._client, self._discovery, plan.namespace).read(completed or gated)
        self._verdicts = {verdict_key(Identity.of(objects.whole[t])): v for t, v in objects.verdicts.items()}
        for obj in chain(objects.whole.values(), *objects.pods.values()):
            reader.add(obj)
        reader.absent.update(task.identity for task in objects.missing if completed)
        reader.gaps += objects.gaps

    async def _read_queried(self, base: Snapshot, query: ObjectQuery) -> None:
        reader, tasks = self._reader, Analysis(base).progress.tasks
        versions = {identity: entry.api_version for identity, entry in base.inventory.items()}
        versions |= {task.identity: task.api_version for task in tasks}
        for identity in filter(query.matches, versions):
            await self._needs.get(identity, versions[identity])
        if not tasks:
            kinds: list[Resource] = []
            async with reader.trying("the cluster's kinds"):
                kinds = await self._discovery.everything()
            for resource in [one for one in kinds if query.has_kind(*one.type)][:1]:
                namespace = query.namespace or self._client.transport.credentials.namespace
                await reader.get(resource, query.name, namespace)


def _has_termination_message(pod: Json) -> bool:
    """A container writes that itself, and it is often the end of its log."""
    return any(
        dig(status, state, "terminated", "message")
        for section in ("initContainerStatuses", "containerStatuses")
        for status in mappings(pod, "status", section)
        for state in ("state", "lastState")
    )
