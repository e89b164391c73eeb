"""The cache of the ClusterVersion never goes back to an answer that a watch has overtaken."""

import asyncio

from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.state.clusterversion_cache import ClusterVersionCache
from cvo.state.names import DEFAULT_REF
from tests.support.api import CLUSTER_VERSION


async def test_a_read_does_not_undo_a_later_watch_event(cluster):
    async with connect(ConnectionOptions(cluster.kubeconfig)) as client:
        cache, heard = ClusterVersionCache(client, DEFAULT_REF, print), []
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

        await cache.refresh()  # A read that begins afterwards is believed, as after a restore of etcd.
        assert heard == [None, "new", None]
