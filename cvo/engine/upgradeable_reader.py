"""Reads what in the cluster may block a minor update."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from cvo.deletion.claims import releases_of
from cvo.engine import events
from cvo.engine.context import ClusterContext
from cvo.kube.by_name import named
from cvo.kube.errors import ApiError, KubeError
from cvo.kube.informer import Informer
from cvo.kube.resources import CLUSTER_OPERATORS, CONFIG_MAPS
from cvo.kube.workqueue import WorkQueue
from cvo.objects import CLUSTER_OPERATOR, Identity, Json, condition, dig, is_terminating
from cvo.state.inventory import Inventory
from cvo.status.upgradeable import UpgradeInputs

_ADMIN_MAPS = (("admin-gates", "openshift-config-managed"), ("admin-acks", "openshift-config"))


class UpgradeInputsReader:
    """As a sink, it learns of new deletions."""

    def __init__(self, cluster: ClusterContext, inventory: Inventory) -> None:
        self._cluster, self._operators = cluster, cluster.informers.of(CLUSTER_OPERATORS)
        self._deleted = {key: (e.api_version, e.uid) for key, e in inventory.items() if e.deleted and e.uid}
        self._queue: WorkQueue[Identity] | None = None
        self._last = UpgradeInputs()
        self._applied = set(inventory)
        self._is_own: dict[str, tuple[str, bool]] = {}
        """For each operator that has said Upgradeable=False, at which resourceVersion, and if it counts."""

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.TaskApplied) and event.task.type == CLUSTER_OPERATOR:
            self._applied.add(event.task.identity)
        if isinstance(event, events.TaskApplied) and event.task.delete and event.last_applied:
            self._deleted[event.task.identity] = event.task.api_version, event.last_applied.uid
            if self._queue:
                self._queue.add(event.task.identity)

    @property
    def cached(self) -> UpgradeInputs:
        return replace(self._last, operators=list(filter(self._counts, self._operators.objects.values())))

    def _counts(self, operator: Json) -> bool:
        """Until its field managers have been read, the journals decide."""
        name = operator["metadata"]["name"]
        if name in self._is_own:
            return self._is_own[name][1]
        identity, others = Identity(*CLUSTER_OPERATOR, "", name), self._cluster.others.known.values()
        is_default = self._cluster.store.ref.is_default
        return identity in self._applied or (is_default and not any(other.has(identity) for other in others))

    async def _read_owner(self, operator: Json) -> None:
        name, version = (operator["metadata"][key] for key in ("name", "resourceVersion"))
        if condition(operator, "Upgradeable").get("status") != "False":
            self._is_own.pop(name, None)
        elif self._is_own.get(name, ("",))[0] != version:
            writers = releases_of(await self._cluster.client.get_metadata(CLUSTER_OPERATORS, name))
            ref = self._cluster.store.ref
            self._is_own[name] = version, (ref in writers if writers else ref.is_default)

    async def read(self) -> UpgradeInputs:
        client = self._cluster.client
        gates = acks = None
        if self._cluster.store.ref.is_default:  # The gates name the versions of OpenShift's own release.
            gates, acks = await asyncio.gather(*(client.get(CONFIG_MAPS, *place) for place in _ADMIN_MAPS))
        await asyncio.gather(*(self._forget_if_gone(key, *deleted) for key, deleted in self._deleted.items()))
        await asyncio.gather(*map(self._read_owner, list(self._operators.objects.values())))
        self._last = UpgradeInputs((), list(self._deleted), dig(gates, "data") or {}, dig(acks, "data") or {})
        return self.cached

    def watch(self, group: asyncio.TaskGroup, changed: Callable[[], None]) -> None:
        """Calls `changed` whenever `read` may give another result."""
        for name, namespace in _ADMIN_MAPS:
            informer = Informer(self._cluster.client, CONFIG_MAPS, namespace, named(name), metadata_only=True)
            self._cluster.informers.start(informer).listen(lambda _: changed())
        self._queue = WorkQueue(group, partial(self._watch_deletion, changed))
        for identity in self._deleted:
            self._queue.add(identity)

    async def _watch_deletion(self, changed: Callable[[], None], identity: Identity) -> None:
        api_version, _ = self._deleted.get(identity, ("", ""))
        with suppress(KubeError):  # The status is read again every few seconds in any case.
            if api_version and (resource := await self._cluster.discovery.find(api_version, identity.kind)):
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
