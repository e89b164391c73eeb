"""Reads what in the cluster may block a minor update."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from cvo.engine import events
from cvo.engine.context import ClusterContext
from cvo.kube.errors import ApiError, KubeError
from cvo.kube.informer import Informer, named
from cvo.kube.resources import CLUSTER_OPERATORS, CONFIG_MAPS
from cvo.objects import Identity, dig, is_terminating
from cvo.state.inventory import Inventory
from cvo.status.upgradeable import UpgradeInputs

_ADMIN_MAPS = (("admin-gates", "openshift-config-managed"), ("admin-acks", "openshift-config"))


class UpgradeInputsReader:
    """As a sink, it learns of new deletions."""

    def __init__(self, cluster: ClusterContext, inventory: Inventory) -> None:
        self._cluster, self._operators = cluster, cluster.informers.of(CLUSTER_OPERATORS)
        self._deleted = {key: (e.api_version, e.uid) for key, e in inventory.items() if e.deleted and e.uid}
        self._deleting = asyncio.Event()
        self._last = UpgradeInputs()

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.TaskApplied) and event.task.delete and event.last_applied:
            self._deleted[event.task.identity] = event.task.api_version, event.last_applied.uid
            self._deleting.set()

    @property
    def cached(self) -> UpgradeInputs:
        return replace(self._last, operators=list(self._operators.objects.values()))

    async def read(self) -> UpgradeInputs:
        client = self._cluster.client
        gates, acks = await asyncio.gather(*(client.get(CONFIG_MAPS, *place) for place in _ADMIN_MAPS))
        await asyncio.gather(*(self._forget_if_gone(key, *deleted) for key, deleted in self._deleted.items()))
        self._last = UpgradeInputs((), list(self._deleted), dig(gates, "data") or {}, dig(acks, "data") or {})
        return self.cached

    async def watch(self, changed: Callable[[], None]) -> None:
        """Calls `changed` whenever `read` may give another result."""
        for name, namespace in _ADMIN_MAPS:
            informer = Informer(self._cluster.client, CONFIG_MAPS, namespace, named(name), metadata_only=True)
            self._cluster.informers.start(informer).listen(lambda _: changed())
        watched: set[str] = set()
        async with asyncio.TaskGroup() as group:
            while True:
                self._deleting.clear()
                for identity, (api_version, uid) in self._deleted.items():
                    if uid not in watched:
                        watched.add(uid)
                        group.create_task(self._watch_deletion(identity, api_version, changed))
                await self._deleting.wait()

    async def _watch_deletion(
        self, identity: Identity, api_version: str, changed: Callable[[], None]
    ) -> None:
        with suppress(KubeError):  # The status is read again every few seconds in any case.
            if resource := await self._cluster.discovery.find(api_version, identity.kind):
                place = identity.namespace, named(identity.name)
                async with Informer(
                    self._cluster.client, resource, *place, metadata_only=True
                ).running() as informer:
                    await informer.synced()
                    if any(map(is_terminating, informer.objects.values())):
                        changed()
                    while any(map(is_terminating, informer.objects.values())):
                        await informer.next_change()
        changed()

    async def _forget_if_gone(self, identity: Identity, api_version: str, uid: str) -> None:
        with suppress(ApiError):  # An API that is down may still hold the object.
            found = await self._cluster.discovery.locate(identity, api_version)
            if not (found and found[1]["metadata"]["uid"] == uid and is_terminating(found[1])):
                self._deleted.pop(identity, None)
