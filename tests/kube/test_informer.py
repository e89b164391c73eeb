"""A watch stays true through what a long life brings."""

import asyncio

import pytest

from cvo.kube import informer
from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.kube.informer import Informer
from cvo.kube.resources import CONFIG_MAPS, Resource
from tests.support.manifests import config_map, crd, manifest, widget
from tests.support.relay import Relay
from tests.support.waiting import LIMIT


async def until(watch, names):
    async with asyncio.timeout(LIMIT):
        while not watch.live or {name for _, name in watch.objects} - {"kube-root-ca.crt"} != names:
            await watch.next_change()


async def test_an_expired_watch_lists_again_and_tells_what_it_missed(cluster, ns, group):
    """A kind's events go back only as far as its CRD."""
    cluster.apply(crd(group))
    old, new = (manifest(f"{group}/v1", "Widget", name, ns) for name in ("old", "new"))
    widgets = Resource(f"{group}/v1", "Widget", "widgets", True)
    told, states = [], []

    def hear(obj):
        told.append(obj["metadata"]["name"]) if obj else states.append(watch.live)
        if states == [True] and not obj:  # Between its first list and its first watch.
            cluster.delete(old)
            cluster.apply(new)
            watch.version = 1

    cluster.apply(old)
    async with (
        connect(ConnectionOptions(cluster.kubeconfig)) as client,
        Informer(client, widgets, ns).running() as watch,
    ):
        watch.listen(hear)
        await until(watch, {"new"})
        expired = client.transport.stream(widgets.path(ns), {"watch": "true", "resourceVersion": "1"}, LIMIT)
        assert [event["object"]["code"] async for event in expired] == [410]
    assert (states[0], states[-2:]) == (True, [False, True])
    assert (told.count("old"), told.count("new")) == (2, 1)


async def test_a_watch_that_goes_silent_is_given_up(cluster, ns, tmp_path, monkeypatch):
    monkeypatch.setattr(informer, "_SILENCE_SECONDS", 1)
    with Relay(cluster, tmp_path) as relay:
        async with (
            connect(ConnectionOptions(relay.kubeconfig)) as client,
            Informer(client, CONFIG_MAPS, ns).running() as watch,
        ):
            await watch.synced()
            cluster.apply(config_map("heard", ns))
            await until(watch, {"heard"})
            states = []
            watch.listen(lambda obj: obj or states.append(watch.live))
            relay.silence()
            cluster.apply(config_map("unheard", ns))
            await until(watch, {"heard", "unheard"})
    assert states[:2] == [False, True]


@pytest.mark.parametrize("metadata_only", [False, True])
async def test_an_optional_kind_is_empty_until_it_is_served(cluster, ns, group, monkeypatch, metadata_only):
    monkeypatch.setattr(informer, "_LOOK_FOR_KIND_SECONDS", 0.1)
    widgets = Resource(f"{group}/v1", "Widget", "widgets", True)
    async with connect(ConnectionOptions(cluster.kubeconfig)) as client:
        watch = Informer(client, widgets, optional=True, metadata_only=metadata_only)
        async with watch.running():
            await watch.synced()
            cluster.apply(crd(group))
            cluster.apply(widget(group, ns, {"size": 1}))
            await until(watch, {"one"})
    assert ("spec" in watch.objects[ns, "one"]) != metadata_only
