"""Renders a release of components for the cluster at hand. It writes nothing."""

import asyncio
from collections.abc import Collection, Mapping
from functools import partial

from cvo.engine.context import ClusterContext
from cvo.engine.keep_made_up import keep_made_up
from cvo.kube.client import METADATA_LIST, Client
from cvo.kube.helm_flags import helm_flags
from cvo.kube.resources import SECRETS
from cvo.kube.retry import retry_transient
from cvo.objects import JOB, NAMESPACE, WORKLOADS
from cvo.payload.cluster_facts import ClusterFacts
from cvo.payload.hooks import HOOK
from cvo.payload.manifests import Manifest
from cvo.payload.release import LoadedRelease
from cvo.payload.selected_payload import release_id
from cvo.plan.graph import Mode
from cvo.state.journal_format import Journal
from cvo.state.timeline import PassRecord, TaskRecord
from cvo.status.installing import known_components, new_components
from cvo.status.observed_state import ClusterState
from cvo.status.release_health import current_plan, is_complete

_SECONDS = 30


async def render_release(
    cluster: ClusterContext,
    release: LoadedRelease,
    state: ClusterState,
    journal: Journal,
    namespace: str,
    earlier: LoadedRelease | None = None,
) -> LoadedRelease:
    """`earlier` is returned itself, if it is the same release and still fits the cluster."""
    if (components := release.components) is None:
        return release
    if release.is_stored:
        return await retry_transient(partial(keep_made_up, cluster, earlier or release), seconds=_SECONDS)
    retry, plan = partial(retry_transient, seconds=_SECONDS), journal.plan
    namespaces = {name: own or namespace for name, own in components.namespaces.items()}
    installing = new_components(namespaces, release_id(release), plan, _finished(state, journal))
    # Another tool, or cvo under another name, may have installed a component that the journal lacks.
    unknown = installing - known_components(namespaces, plan)
    places = {name: namespaces[name] for name in unknown}
    installing -= await retry(partial(_known_to_helm, cluster.client, places))

    async def rendered(known: LoadedRelease | None, installing: frozenset[str]) -> LoadedRelease:
        if known and (known.installing, known.namespace) == (installing, namespace):
            return known
        facts = ClusterFacts(installing, namespace)
        if not components.has_charts:
            return await asyncio.to_thread(components.release, facts)
        with helm_flags(cluster.client.transport) as flags:
            facts = await retry(partial(_with_apis, cluster, facts, flags))
            return await asyncio.to_thread(components.release, facts)

    result = await rendered(earlier, installing)
    running = await retry(partial(_already_there, cluster, result, unknown & installing))
    result = await rendered(earlier, installing - running) if running else result
    return await retry(partial(keep_made_up, cluster, result))


def _finished(state: ClusterState, journal: Journal) -> Collection[int]:
    """The indexes of the tasks that the journal's Plan has finished, in any of its runs."""
    if (plan := journal.plan) is None:
        return ()
    if plan.mode is Mode.RECONCILE or (
        current_plan(state.cluster_version, plan) and is_complete(state.effective)
    ):
        return range(len(plan.tasks) + 1)
    finished, is_own = set[int](), False
    for record in journal.timeline.records:
        if isinstance(record, PassRecord):
            is_own = record.image == plan.image
            finished = finished if is_own else set()
        elif is_own and isinstance(record, TaskRecord):
            finished.add(record.index)
    return finished


async def _already_there(cluster: ClusterContext, release: LoadedRelease, names: frozenset[str]) -> set[str]:
    """Those of the components that have a workload in the cluster, or, with none, all their objects."""

    async def exists(manifest: Manifest) -> bool:
        identity = manifest.identity
        namespace = identity.namespace or manifest.file.namespace or release.namespace
        resource = await cluster.discovery.find(manifest.api_version, identity.kind)
        return bool(resource and await cluster.client.get_metadata(resource, identity.name, namespace))

    found = set()
    # It matters only to charts and hooks.
    for name in names & {
        m.file.component for m in release.manifests if m.file.chart or HOOK in m.annotations
    }:
        own = [m for m in release.manifests if m.file.component == name and not m.left_out]
        own = [m for m in own if HOOK not in m.annotations and m.identity.type not in (NAMESPACE, JOB)]
        workloads = [m for m in own if m.identity.type in WORKLOADS]
        there = [await exists(each) for each in workloads or own]
        if any(there) and (workloads or all(there)):
            found.add(name)
    return found


async def _known_to_helm(client: Client, namespaces: Mapping[str, str]) -> set[str]:
    """Those of the components, given with their namespaces, that are a release of Helm's."""
    found: set[str] = set()
    selector = {"labelSelector": "owner=helm,status in (deployed,superseded)"}
    for namespace in set(namespaces.values()):
        async for page in client.pages(SECRETS, namespace, selector, METADATA_LIST):
            names = (item["metadata"]["labels"].get("name") for item in page["items"])
            found |= {name for name in names if namespaces.get(name) == namespace}
    return found


async def _with_apis(cluster: ClusterContext, facts: ClusterFacts, flags: tuple[str, ...]) -> ClusterFacts:
    transport = cluster.client.transport
    version, apis = await asyncio.gather(transport.request("GET", "/version"), cluster.discovery.served())
    return ClusterFacts(facts.installing, facts.namespace, version.body["gitVersion"], frozenset(apis), flags)
