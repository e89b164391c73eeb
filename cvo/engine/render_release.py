"""Renders a release of components for the cluster at hand. It writes nothing."""

import asyncio
from collections.abc import Mapping
from functools import partial

from cvo.engine.context import ClusterContext
from cvo.engine.hook_rules import has_run
from cvo.engine.keep_made_up import keep_made_up
from cvo.kube.client import METADATA_LIST, Client
from cvo.kube.connection_config import IN_CLUSTER
from cvo.kube.resources import SECRETS
from cvo.kube.retry import retry_transient
from cvo.payload.cluster_facts import ClusterFacts
from cvo.payload.release import Components, LoadedRelease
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
    installing = await _installing(cluster.client, components, release_id(release), journal, namespace)
    if not earlier or (earlier.installing, earlier.namespace) != (installing, namespace):
        facts = ClusterFacts(installing, namespace)
        if components.has_charts:
            facts = await retry_transient(partial(_with_apis, cluster, facts), seconds=_SECONDS)
        earlier = await asyncio.to_thread(components.release, facts)
    return await retry_transient(partial(keep_made_up, cluster, earlier), seconds=_SECONDS)


async def _installing(
    client: Client, components: Components, wanted: str, journal: Journal, namespace: str
) -> frozenset[str]:
    plan = journal.plan

    def is_done(task: Task) -> bool:
        entry = journal.inventory.get(task.identity)
        return bool(plan and entry and (not task.hook or not task.runs or has_run(plan, task, entry)))

    names = new_components(components.namespaces, wanted, plan, is_done)
    if plan and plan.release_id == wanted:
        return names
    places = {name: components.namespaces[name] or namespace for name in names}
    return names - await retry_transient(partial(_known_to_helm, client, places), seconds=_SECONDS)


async def _known_to_helm(client: Client, namespaces: Mapping[str, str]) -> set[str]:
    """A chart that Helm has installed must not run its install hooks again."""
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
