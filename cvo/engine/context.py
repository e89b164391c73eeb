"""All that the engine needs of one cluster."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from cvo.engine.bus import EventBus
from cvo.engine.events import PutBack
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.informer import InformerFactory, informer_factory
from cvo.kube.lease import Lease
from cvo.objects import Identity, Json
from cvo.state.backups import Backups
from cvo.state.names import ReleaseRef
from cvo.state.other_releases import OtherReleases
from cvo.state.store import StateStore


@dataclass(frozen=True, slots=True)
class ClusterContext:
    client: Client
    discovery: Discovery
    informers: InformerFactory
    store: StateStore
    bus: EventBus
    others: OtherReleases

    @property
    def backups(self) -> Backups:
        def announce(old: Json, new: Json) -> None:
            self.bus(PutBack(Identity.of(new), old["metadata"].get("uid", ""), new["metadata"]["uid"]))

        return Backups(self.client, self.store.ref, announce)

    @asynccontextmanager
    async def scoped(self) -> AsyncIterator["ClusterContext"]:
        """Informers that start inside stop at its end, so that a resident does not keep their caches."""
        async with informer_factory(self.client, self.informers) as informers:
            yield replace(self, informers=informers)


@asynccontextmanager
async def open_cluster(
    client: Client, ref: ReleaseRef, bus: EventBus, lease: Lease | None = None
) -> AsyncIterator[ClusterContext]:
    """With a Lease, each write waits until that is held, and none reaches a cluster that was restored."""
    if lease:

        async def guard_write() -> None:
            await lease.guard_write()
            await store.cluster_version.confirm()

        client = Client(client.transport, guard_write, ref.field_manager)
    store = StateStore(client, ref, bus.warn)
    async with informer_factory(client) as informers:
        yield ClusterContext(client, Discovery(client), informers, store, bus, OtherReleases(client, ref))
