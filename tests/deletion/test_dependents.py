"""What the delete guard finds, and keeps in memory, when it asks what would go with an object."""

import asyncio

from cvo.deletion.dependents import Dependents
from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.kube.discovery import Discovery
from tests.support.manifests import config_map, manifest, namespace, owned


def search(cluster, live, namespaces=()):
    """The names of its dependents, and those of all the objects that the search has kept."""

    async def work():
        async with connect(ConnectionOptions(kubeconfig=cluster.kubeconfig)) as client:
            dependents = Dependents(client, Discovery(client), namespaces=namespaces)
            found = await dependents.of(live, lambda _: True)
        kept = {item["metadata"]["name"] for _, items in dependents._lists.values() for item in items}
        return {each.identity.name for each in found}, kept

    return asyncio.run(work())


def test_it_keeps_only_what_has_an_owner_or_is_inside(cluster, ns):
    role = cluster.create(manifest("rbac.authorization.k8s.io/v1", "ClusterRole", ns))
    cluster.create(owned(config_map("owned", ns), role))
    cluster.create(config_map("plain", ns))

    found, kept = search(cluster, role)
    assert found == {"owned"}
    assert "plain" not in kept

    found, kept = search(cluster, cluster.get(namespace(ns)), [ns, *"abcd"])
    assert {"owned", "plain"} <= found
    assert "extension-apiserver-authentication" not in kept  # It is in kube-system.
    cluster.delete(role)
