"""Reads what in the cluster may object to a minor update."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from cvo.apply.delete import is_terminating, locate
from cvo.engine import events
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import ApiError, KubeError
from cvo.kube.informer import Informer, InformerFactory, named
from cvo.kube.resources import CLUSTER_OPERATORS, CONFIG_MAPS
from cvo.objects import Identity, dig
from cvo.state.inventory import Inventory
from cvo.status.upgradeable import UpgradeInputs

_ADMIN_MAPS = (("admin-gates", "openshift-config-managed"), ("admin-acks", "openshift-config"))


class UpgradeableSources:
    """It follows the event stream for new deletions."""

    def __init__(
        self, client: Client, discovery: Discovery, watches: InformerFactory, inventory: Inventory
    ) -> None:
        self._client, self._discovery, self._watches = client, discovery, watches
        self._operators = watches.of(CLUSTER_OPERATORS)
        self._deleted = {key: (e.api_version, e.uid) for key, e in inventory.items() if e.deleted and e.uid}
        self._deleting = asyncio.Event()
        self._last = UpgradeInputs()

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.TaskApplied) and event.task.manifest.deletes and event.receipt:
            self._deleted[event.task.manifest.identity] = event.task.manifest.api_version, event.receipt.uid
            self._deleting.set()

    async def read(self, afresh: bool) -> UpgradeInputs:
        if afresh:
            gates, acks = await asyncio.gather(
                *(self._client.get(CONFIG_MAPS, *place) for place in _ADMIN_MAPS)
            )
            await asyncio.gather(*(self._forget_if_gone(*item) for item in self._deleted.items()))
            self._last = UpgradeInputs(
                (), list(self._deleted), dig(gates, "data") or {}, dig(acks, "data") or {}
            )
        return replace(self._last, operators=list(self._operators.objects.values()))

    async def follow(self, changed: Callable[[], None]) -> None:
        """Calls `changed` whenever what `read` reads afresh may differ."""
        for name, namespace in _ADMIN_MAPS:
            watch = Informer(self._client, CONFIG_MAPS, namespace, named(name), metadata_only=True)
            self._watches.start(watch).listen(lambda _: changed())
        followed: set[str] = set()
        async with asyncio.TaskGroup() as group:
            while True:
                self._deleting.clear()
                for identity, (api_version, uid) in self._deleted.items():
                    if uid not in followed:
                        followed.add(uid)
                        group.create_task(self._see_off(identity, api_version, changed))
                await self._deleting.wait()

    async def _see_off(self, identity: Identity, api_version: str, changed: Callable[[], None]) -> None:
        with suppress(KubeError):  # The status is read afresh every few seconds in any case.
            if resource := await self._discovery.find(api_version, identity.kind):
                place = identity.namespace, named(identity.name)
                async with Informer(self._client, resource, *place, metadata_only=True).running() as watch:
                    await watch.settled()
                    if any(map(is_terminating, watch.objects.values())):
                        changed()
                    while any(map(is_terminating, watch.objects.values())):
                        await watch.next_change()
        changed()

    async def _forget_if_gone(self, identity: Identity, deleted: tuple[str, str]) -> None:
        api_version, uid = deleted
        with suppress(ApiError):  # An API that is down may still hold the object.
            found = await locate(self._client, self._discovery, identity, api_version)
            if not (found and found[1]["metadata"]["uid"] == uid and is_terminating(found[1])):
                self._deleted.pop(identity, None)
