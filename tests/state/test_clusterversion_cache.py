"""The cache of the ClusterVersion never goes back to an answer that a watch has overtaken."""

import asyncio

import pytest

from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.state.restore import RestoredError
from cvo.state.store import StateStore
from tests.support.api import CLUSTER_VERSION


async def test_a_read_does_not_undo_a_later_watch_event(cluster):
    async with connect(ConnectionOptions(cluster.kubeconfig)) as client:
        cache, heard = StateStore(client).cluster_version, []
        cache.listen(lambda: heard.append(cache.live["spec"].get("channel")))
        await cache.refresh()
        stored = cluster.get(CLUSTER_VERSION)
        version = str(int(stored["metadata"]["resourceVersion"]) + 1)
        later = {"metadata": stored["metadata"] | {"resourceVersion": version}, "spec": {"channel": "new"}}

        reading = asyncio.create_task(cache.refresh())
        await asyncio.sleep(0)
        cache.observe(later)
        await reading
        cache.observe(stored)
        assert heard == [None, "new"]

        for check in (cache.refresh, cache.confirm):  # This read begins afterwards, so etcd has gone back.
            with pytest.raises(RestoredError):
                await check()
