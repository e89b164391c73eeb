"""Beside many objects of others, cvo reads little more than its own, and archives none of theirs."""

import asyncio

import pytest

from cvo.explain import object_reader
from cvo.explain.gather import take_snapshot
from cvo.kube import client as kube_client
from cvo.kube.by_name import read_metadata
from cvo.kube.client import Client, connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.kube.informer import Informer
from cvo.kube.resources import CONFIG_MAPS
from cvo.kube.transport import Transport
from tests.support.manifests import config_map, deployment, manifest, operator, secret, webhook_for_secrets
from tests.support.waiting import LIMIT, eventually

PAGE, OTHERS = 3, 25


@pytest.fixture
def theirs(monkeypatch):
    """The names of others' objects that the server has sent. Pages are small, so that few make a crowd."""
    sent, page, stream = set(), Client.page, Transport.stream

    def note(*objects):
        sent.update(
            name for each in objects if (name := each["metadata"].get("name", "")).startswith("an-other")
        )

    async def noted_page(*arguments):
        found = await page(*arguments)
        note(*found["items"] or ())
        return found

    async def noted_stream(*arguments):
        async for event in stream(*arguments):
            note(event["object"])
            yield event

    monkeypatch.setattr(kube_client, "_PAGE", str(PAGE))
    monkeypatch.setattr(object_reader, "_FEW", PAGE)
    monkeypatch.setattr(Client, "page", noted_page)
    monkeypatch.setattr(Transport, "stream", noted_stream)
    return sent


def crowd(cluster, ns):
    """They come first in a list."""
    for number in range(OTHERS):
        cluster.create(deployment(f"an-other-{number}", ns, spec={"paused": True, "replicas": 0}))


def archived(cluster):
    snapshot = asyncio.run(take_snapshot(ConnectionOptions(cluster.kubeconfig)))
    return {each["metadata"]["name"] for each in snapshot.objects if each["kind"] == "Deployment"}


async def test_known_objects_are_found_and_watched_behind_a_long_list(cluster, ns, theirs):
    for name in (*(f"an-other-{number}" for number in range(OTHERS)), "one", "two", "three"):
        cluster.create(config_map(name, ns))
    keys = {(ns, name) for name in ("one", "two", "three", "later")}
    async with (
        connect(ConnectionOptions(cluster.kubeconfig)) as client,
        Informer(client, CONFIG_MAPS, only=keys).running() as watch,
        asyncio.timeout(LIMIT),
    ):
        found = await read_metadata(client, CONFIG_MAPS, keys)
        assert found.keys() == (await watch.synced()).objects.keys() == keys - {(ns, "later")}
        assert 0 < len(theirs) <= 3 * PAGE
        cluster.create(config_map("an-other-late", ns))
        cluster.delete(config_map("two", ns))
        cluster.create(config_map("later", ns))
        while (ns, "later") not in watch.objects:
            await watch.next_change()
        assert watch.objects.keys() == keys - {(ns, "two")}


@pytest.mark.parametrize(("names", "most"), [(["web"], 0), (["web", "worker"], 2 * PAGE)])
def test_a_rollout_and_a_resident_read_few_of_them(cluster, ns, theirs, names, most):
    crowd(cluster, ns)
    cluster.roll("1.0.0", {"10_app": [deployment(name, ns) for name in names]})
    files = {"10_app": [deployment(name, ns, "app.invalid/app:2") for name in names]}
    resident = cluster.reside("1.0.1", files)
    resident.at_rest()
    cluster.delete(deployment("web", ns))
    eventually(lambda: cluster.get(deployment("web", ns)))
    assert len(theirs) <= most
    assert archived(cluster) == set(names)


def test_the_walk_to_a_services_workload_archives_no_other(cluster, ns, theirs):
    crowd(cluster, ns)
    cluster.apply(deployment("backend", ns, simulate="crash"))
    spec = {"ports": [{"port": 443}], "selector": {"app": "backend"}}
    cluster.apply(manifest("v1", "Service", "checker", ns, spec=spec))
    cluster.apply(configuration := webhook_for_secrets(ns))
    try:
        eventually(lambda: not cluster.try_apply(secret("probe", ns)).ok)
        cluster.start("1.0.0", {"10_app": secret("s", ns)})
        assert eventually(lambda: archived(cluster)) == {"backend"}
    finally:
        cluster.delete(configuration)


def test_an_operator_in_a_crowded_namespace_brings_only_its_own_workload(cluster, ns, name, theirs):
    crowd(cluster, ns)
    cluster.start("1.0.0", {"10_app": [deployment("own", ns), operator(name, "1.0.0")]}).blocked(name)
    related = [{"group": "apps", "resource": "deployments", "name": each} for each in ("", "own")]
    cluster.patch(operator(name, ""), {"status": {"relatedObjects": related}}, "status")
    assert not any(each.startswith("an-other") for each in archived(cluster))
    assert "own" in archived(cluster)
