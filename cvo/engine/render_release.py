"""Renders a release of components for the cluster at hand. It writes nothing."""

import asyncio
from collections.abc import Mapping
from functools import partial

from cvo.engine.context import ClusterContext
from cvo.engine.hook_rules import has_run
from cvo.engine.keep_made_up import keep_made_up
from cvo.kube.client import METADATA_LIST, Client
from cvo.kube.connection_config import IN_CLUSTER
from cvo.kube.resources import SECRETS, WORKLOAD_RESOURCES
from cvo.kube.retry import retry_transient
from cvo.objects import WORKLOADS
from cvo.payload.cluster_facts import ClusterFacts
from cvo.payload.hooks import HOOK
from cvo.payload.manifests import Manifest
from cvo.payload.release import LoadedRelease
from cvo.payload.selected_payload import release_id
from cvo.payload.task import Task
from cvo.state.journal_format import Journal
from cvo.status.installing import new_components

_SECONDS = 30


async def render_release(
    cluster: ClusterContext,
    release: LoadedRelease,
    journal: Journal,
    namespace: str,
    earlier: LoadedRelease | None = None,
) -> LoadedRelease:
    """`earlier` is returned itself, if it is the same release and still fits the cluster."""
    if (components := release.components) is None:
        return release
    retry, plan = partial(retry_transient, seconds=_SECONDS), journal.plan
    installing = new_components(components.namespaces, release_id(release), plan, partial(_is_done, journal))
    # Another tool, or cvo under another name, may have installed a component that the journal lacks.
    unknown = installing - {task.component for task in (plan.tasks if plan else ())}
    places = {name: components.namespaces[name] or namespace for name in unknown}
    installing -= await retry(partial(_known_to_helm, cluster.client, places))

    async def rendered(known: LoadedRelease | None, installing: frozenset[str]) -> LoadedRelease:
        if known and (known.installing, known.namespace) == (installing, namespace):
            return known
        facts = ClusterFacts(installing, namespace)
        if components.has_charts:
            facts = await retry(partial(_with_apis, cluster, facts))
        return await asyncio.to_thread(components.release, facts)

    result = await rendered(earlier, installing)
    running = await retry(partial(_already_running, cluster.client, result, unknown & installing))
    result = await rendered(earlier, installing - running) if running else result
    return await retry(partial(keep_made_up, cluster, result))


def _is_done(journal: Journal, task: Task) -> bool:
    plan, entry = journal.plan, journal.inventory.get(task.identity)
    return bool(plan and entry and (not task.hook or not task.runs or has_run(plan, task, entry)))


async def _already_running(client: Client, release: LoadedRelease, names: frozenset[str]) -> set[str]:
    """Those of the components that have a workload in the cluster. It matters only to charts and hooks."""
    files = (m.file for m in release.manifests if m.file.chart or HOOK in m.annotations)
    names &= {file.component for file in files}

    async def exists(manifest: Manifest) -> bool:
        identity = manifest.identity
        namespace = identity.namespace or manifest.file.namespace or release.namespace
        return bool(await client.get_metadata(WORKLOAD_RESOURCES[identity.type], identity.name, namespace))

    workloads = [m for m in release.manifests if m.identity.type in WORKLOADS and not (m.hook or m.left_out)]
    return {m.file.component for m in workloads if m.file.component in names and await exists(m)}


async def _known_to_helm(client: Client, namespaces: Mapping[str, str]) -> set[str]:
    """Those of the components, given with their namespaces, that are a release of Helm's."""
    found: set[str] = set()
    selector = {"labelSelector": "owner=helm,status in (deployed,superseded)"}
    for namespace in set(namespaces.values()):
        async for page in client.pages(SECRETS, namespace, selector, METADATA_LIST):
            names = (item["metadata"]["labels"].get("name") for item in page["items"] or ())
            found |= {name for name in names if namespaces.get(name) == namespace}
    return found


async def _with_apis(cluster: ClusterContext, facts: ClusterFacts) -> ClusterFacts:
    transport = cluster.client.transport
    version, apis = await asyncio.gather(transport.request("GET", "/version"), cluster.discovery.served())
    context, kubeconfig = transport.credentials.context, transport.options.kubeconfig
    flags = [f"--kube-context={context}"] * (context != IN_CLUSTER) + [f"--kubeconfig={kubeconfig}"] * bool(
        kubeconfig
    )
    return ClusterFacts(
        facts.installing, facts.namespace, version.body["gitVersion"], frozenset(apis), tuple(flags)
    )
