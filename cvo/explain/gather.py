"""Takes a snapshot: the release's state first, then what is near each blocked object. It writes nothing."""

import asyncio
from dataclasses import replace
from itertools import chain
from urllib.parse import quote

from cvo.errors import UsageError
from cvo.explain.blocked_objects import BlockedObject
from cvo.explain.detector_context import Analysis
from cvo.explain.detectors.api_errors import backend_of
from cvo.explain.object_reader import Reader
from cvo.explain.single_object import ObjectQuery
from cvo.explain.snapshot import POD, WEBHOOKS, Snapshot
from cvo.explain.strip_objects import trim
from cvo.health.checks_by_kind import CHECKS
from cvo.health.pods import is_finished, pod_problem
from cvo.kube import resources as known
from cvo.kube.client import Client, connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.kube.discovery import Discovery
from cvo.kube.errors import KubeError
from cvo.kube.resources import Resource
from cvo.objects import CLUSTER_OPERATOR, SECRET, Identity, Json, holds, mappings
from cvo.payload.pod_references import mounted
from cvo.plan.model import Plan
from cvo.redact import Redactor
from cvo.state.journal_format import Journal
from cvo.state.live_objects import LiveObjects
from cvo.state.live_secrets import hide_live_secrets
from cvo.state.names import DEFAULT_REF
from cvo.state.store import StateStore
from cvo.state.timeline import JournalTimeline
from cvo.status.object_health import expected, must_stay_healthy
from cvo.times import now

_API_SERVICES = Resource("apiregistration.k8s.io/v1", "APIService", "apiservices", False)
_ENDPOINT_SLICES = Resource("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", True)
_WEBHOOKS = [Resource(f"{kind.group}/v1", kind.name, f"{kind.name.lower()}s", False) for kind in WEBHOOKS]
_IN_A_NAMESPACE = (*known.WORKLOAD_RESOURCES.values(), known.PODS, known.SERVICES)
# The second are the last trace of pods that have gone.
_EVENTS = ("type=Warning", "reason=SuccessfulDelete")
_BY_KIND = {r.type: r for r in (*_IN_A_NAMESPACE, known.JOBS, known.CONFIG_MAPS, known.SECRETS)}
# These have no conditions, and an operator may list hundreds.
_NOT_FOLLOWED = (
    "configmaps",
    "secrets",
    "serviceaccounts",
    "services",
    "events",
    "customresourcedefinitions",
)
_GROUPS_NOT_FOLLOWED = ("rbac.authorization.k8s.io", "networking.k8s.io")
_MAX_BLOCKED, _MAX_RELATED, _MAX_LOGS = 40, 60, 3


async def take_snapshot(connection: ConnectionOptions, query: ObjectQuery | None = None) -> Snapshot:
    async with connect(connection) as client:
        return await collect(client, query)


async def collect(
    client: Client, query: ObjectQuery | None = None, redactor: Redactor | None = None
) -> Snapshot:
    """`redactor` may know values that the cluster no longer has."""
    return await _Collector(client, redactor or Redactor()).run(query)


class _Collector:
    def __init__(self, client: Client, redactor: Redactor) -> None:
        self._client, self._reader, self._discovery = client, Reader(client, redactor), Discovery(client)
        self._related: dict[str, list[Identity]] = {}
        self._resources: dict[tuple[str, str], asyncio.Task[Resource | None]] = {}

    async def run(self, query: ObjectQuery | None) -> Snapshot:
        reader, context = self._reader, self._client.transport.credentials.context
        try:
            live = await self._client.get(known.CLUSTER_VERSIONS, DEFAULT_REF.name)
        except KubeError as error:
            raise UsageError(f'cannot read the cluster of the context "{context}": {error}') from None
        journal, writer = await asyncio.gather(self._journal(), StateStore(self._client).read_lease_holder())
        reader.gaps += await hide_live_secrets(reader.redactor, self._client, journal)
        await asyncio.gather(reader.all(known.CLUSTER_OPERATORS), reader.all(known.NODES))
        if journal.plan:
            await self._read_release(live, journal.plan)
        live = live and trim(live, reader.redactor)
        base = Snapshot(now(), context, live, writer, journal.plan, journal.inventory, journal.timeline)
        # Each round may show where the next should look.
        for read in (self._read_nearby, self._read_details):
            analysis = Analysis(self._current(base))
            present = [blocked for blocked in analysis.blocked if not blocked.is_deleted]
            await asyncio.gather(*(read(analysis, blocked) for blocked in present[:_MAX_BLOCKED]))
        if query:
            await self._read_queried(analysis, query)
        snapshot, scrub = self._current(base), reader.redactor.scrub
        return replace(
            snapshot,
            cluster_version=scrub(snapshot.cluster_version),
            objects=reader.redactor.scrub_objects(snapshot.objects),
            timeline=JournalTimeline(scrub(snapshot.timeline.entries)),
            logs={name: reader.redactor.text(text) for name, text in sorted(reader.logs.items())},
            gaps=list(map(reader.redactor.text, snapshot.gaps)),
        )

    def _current(self, base: Snapshot) -> Snapshot:
        reader = self._reader
        return replace(
            base,
            taken=now(),
            objects=[obj for _, obj in sorted(reader.objects.items())],
            related=self._related,
            absent=sorted(reader.absent),
            gaps=sorted(reader.gaps),
        )

    async def _journal(self) -> Journal:
        journal = Journal()
        async with self._reader.trying("the journal"):
            journal = await StateStore(self._client).read_journal()
        self._reader.gaps += [f"the journal's {part}: {why}" for part, why in journal.unreadable.items()]
        return journal

    async def _read_release(self, cluster_version: Json | None, plan: Plan) -> None:
        """All of a completed release. Before that, a missing object may only be one that is still to come."""
        reader, completed = self._reader, expected(cluster_version, plan)
        # All operators have been read, planned or not.
        gated = (t for t in plan.task_of.values() if must_stay_healthy(t.type) and t.type != CLUSTER_OPERATOR)
        objects = await LiveObjects(self._client, self._discovery, plan.namespace).read(completed or gated)
        for obj in chain(objects.whole.values(), *objects.pods.values()):
            reader.add(obj)
        reader.absent.update(task.identity for task in objects.missing if completed)
        reader.gaps += objects.gaps

    async def _read_nearby(self, analysis: Analysis, blocked: BlockedObject) -> None:
        reader, identity = self._reader, blocked.identity
        api_version = blocked.task.api_version if blocked.task and identity.type in CHECKS else ""
        # Its own pods have been read with the release, and its namespace may hold thousands of others'.
        alone = analysis.complete and blocked.task and not blocked.is_operator
        pods = sorted(analysis.own_pods(blocked), key=lambda pod: holds(pod, "Ready"))[:_MAX_LOGS]
        own = [*analysis.live_workloads(blocked), *pods]
        await asyncio.gather(
            # Only the object itself shows whether an error is a refusal or a failed health check.
            *([self._get(identity, api_version)] if identity.type in CHECKS or not blocked.is_error else ()),
            *(self._get(one) for one in analysis.own_workloads(blocked) if one != identity),
            *(
                map(self._warnings_about, own)
                if alone
                else map(self._namespace, analysis.namespaces(blocked))
            ),
            *(reader.all(resource) for resource in _WEBHOOKS),
            *([self._follow(blocked)] if blocked.is_operator else ()),
            *([reader.all(_API_SERVICES)] if blocked.is_error else ()),
            *([reader.get(known.NAMESPACES, identity.namespace)] if identity.namespace else ()),
        )

    async def _read_details(self, analysis: Analysis, blocked: BlockedObject) -> None:
        snapshot, reader = analysis.snapshot, self._reader
        near = (pod for name in analysis.namespaces(blocked) for pod in snapshot.of(POD, namespace=name))
        unhealthy = [
            pod for pod in near if pod_problem([pod]) or not (holds(pod, "Ready") or is_finished(pod))
        ]
        pods = [
            *analysis.own_pods(blocked)[:2],
            *sorted(unhealthy, key=lambda pod: not pod_problem([pod]))[:_MAX_LOGS],
        ]
        needs = {need for obj in analysis.live_workloads(blocked) for need, _ in mounted(obj)}
        # A pod's Secrets are read so that their values can be masked in its log.
        needs |= {need for pod in pods for need, _ in mounted(pod) if need.type == SECRET}
        hooks = (
            hook for configuration in snapshot.of(*WEBHOOKS) for hook in mappings(configuration, "webhooks")
        )
        backends = set(filter(None, map(backend_of, hooks)))
        await asyncio.gather(
            *map(self._get, needs | backends),
            *(reader.all(_ENDPOINT_SLICES, backend.namespace) for backend in backends),
            *(
                reader.log(pod, status)
                for pod in {Identity.of(pod): pod for pod in pods}.values()
                for section in ("initContainerStatuses", "containerStatuses")
                for status in mappings(pod, "status", section)[:4]
                if not (section.startswith("init") and status.get("ready"))
            ),
        )

    async def _get(self, identity: Identity, api_version: str = "") -> None:
        if resource := await self._find(identity, api_version):
            await self._reader.get(resource, identity.name, identity.namespace)

    async def _find(self, identity: Identity, api_version: str) -> Resource | None:
        """With no `api_version`, only a built-in kind is found."""
        resource = _BY_KIND.get(identity.type)
        if api_version and not resource:
            async with self._reader.trying(str(identity)):
                if not (resource := await self._discovery.find(api_version, identity.kind)):
                    self._reader.absent.add(identity)
        return resource

    async def _namespace(self, name: str) -> None:
        events = [self._reader.all(known.EVENTS, name, {"fieldSelector": which}) for which in _EVENTS]
        await asyncio.gather(*events, *(self._reader.all(resource, name) for resource in _IN_A_NAMESPACE))

    async def _warnings_about(self, obj: Json) -> None:
        selector = f"type=Warning,involvedObject.uid={obj['metadata']['uid']}"
        await self._reader.all(known.EVENTS, obj["metadata"]["namespace"], {"fieldSelector": selector})

    async def _follow(self, operator: BlockedObject) -> None:
        async def follow(group: str, plural: str, namespace: str, name: str) -> list[Json]:
            if not (resource := await self._resource(group, plural)):
                return []
            if not name or (resource.namespaced and not namespace):
                found = await self._reader.all(resource, namespace)
                return [obj for obj in found if name in ("", obj["metadata"]["name"])]
            if resource in _IN_A_NAMESPACE:
                await self._namespace(namespace)
            return list(filter(None, [await self._reader.get(resource, name, namespace)]))

        listed = mappings(operator.live, "status", "relatedObjects")
        places = [
            [str(item.get(key) or "") for key in ("group", "resource", "namespace", "name")]
            for item in listed
        ]
        places = [p for p in places if p[1] not in _NOT_FOLLOWED and p[0] not in _GROUPS_NOT_FOLLOWED]
        found = await asyncio.gather(*(follow(*place) for place in places[:_MAX_RELATED]))
        identities = (Identity.of(obj) for objects in found for obj in objects)
        self._related[operator.identity.name] = list(dict.fromkeys(identities))

    async def _resource(self, group: str, plural: str) -> Resource | None:
        async def find() -> Resource | None:
            async with self._reader.trying(f"{plural}.{group}".rstrip(".")):
                return await self._discovery.by_plural(quote(group, safe=""), plural)
            return None

        if (group, plural) not in self._resources:
            self._resources[group, plural] = asyncio.create_task(find())
        return await self._resources[group, plural]

    async def _read_queried(self, analysis: Analysis, query: ObjectQuery) -> None:
        reader = self._reader
        versions = {identity: entry.api_version for identity, entry in analysis.snapshot.inventory.items()}
        versions |= {task.identity: task.api_version for task in analysis.progress.tasks}
        for identity in filter(query.matches, versions):
            await self._get(identity, versions[identity])
        if not analysis.progress.tasks:
            kinds: list[Resource] = []
            async with reader.trying("the cluster's kinds"):
                kinds = await self._discovery.everything()
            for resource in [one for one in kinds if query.has_kind(*one.type)][:1]:
                namespace = query.namespace or self._client.transport.credentials.namespace
                await reader.get(resource, query.name, namespace)
