"""Finds what would go with an object: what it contains, and what the garbage collector would take."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from typing import NamedTuple

from cvo.kube.by_name import key_of
from cvo.kube.client import METADATA_LIST, Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import ApiError
from cvo.kube.resources import CONFIG_MAPS, CRDS, NAMESPACES, SECRETS, Resource
from cvo.objects import CRD, NAMESPACE, POD, Identity, Json, is_terminating, mappings, owner_uids
from cvo.payload.kinds import Definition, is_built_in

_SNAPSHOTS = "snapshot.storage.k8s.io/v1"
_WITH_DATA = (
    Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims", True),
    Resource("v1", "PersistentVolume", "persistentvolumes", False),
    Resource(_SNAPSHOTS, "VolumeSnapshot", "volumesnapshots", True),
    Resource(_SNAPSHOTS, "VolumeSnapshotContent", "volumesnapshotcontents", False),
    NAMESPACES,
    CRDS,
)
HOLDS_DATA = frozenset(resource.type for resource in _WITH_DATA)
"""Deleting one of these deletes data."""

# Kubernetes makes these, and they only repeat what other objects say.
_DERIVED = ("Event", "Endpoints", "EndpointSlice", "ReplicaSet", "ControllerRevision", "Pod", "PodMetrics")
_IN_EVERY_NAMESPACE = {
    ("ServiceAccount", "default"),
    ("ConfigMap", "kube-root-ca.crt"),
    ("ConfigMap", "openshift-service-ca.crt"),
}
_FRESH_SECONDS = 2.0
_AT_ONCE = 8
_FEW_NAMESPACES = 4


class Dependent(NamedTuple):
    identity: Identity
    metadata: Json
    """The object, as far as its metadata."""
    is_inside: bool
    """It is in the Namespace, or of the CRD's kind."""


class Search(NamedTuple):
    resource: Resource
    namespace: str
    """Empty for all."""
    keeps: Callable[[Json], object] = lambda _: True
    """Any other object is dropped as it comes, since most are not the release's."""


def is_incidental(identity: Identity, live: Json) -> bool:
    """Nobody would miss it: Kubernetes made it, or it only says which pod leads."""
    if not is_built_in(identity.type):
        return False
    if identity.kind in ("Pod", "ReplicaSet"):
        return bool(mappings(live, "metadata", "ownerReferences"))
    return identity.kind in (*_DERIVED, "Lease") or (identity.kind, identity.name) in _IN_EVERY_NAMESPACE


class Dependents:
    """A run of deletes shares each list for a moment."""

    def __init__(self, client: Client, discovery: Discovery, *, namespaces: Collection[str] = ()) -> None:
        """If the run will look in many `namespaces`, a kind is listed once for all of them."""
        self.deleted: set[str] = set()
        """The UIDs that this run has deleted, or in a dry run would have."""
        self._client, self._discovery = client, discovery
        self._lists: dict[object, tuple[float, list[Json]]] = {}
        self._namespaces = frozenset(namespaces) - {""}
        self._kinds: tuple[float, list[Resource]] = (float("-inf"), [])
        self._reading: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def of(self, live: Json, matters: Callable[[Dependent], bool]) -> list[Dependent]:
        """Only for those that matter are the owners looked up."""
        target = Identity.of(live)
        defined = Definition.of(live).kind if target.type == CRD else None

        def is_inside(identity: Identity) -> bool:
            in_namespace = target.type == NAMESPACE and identity.namespace == target.name
            return in_namespace or identity.type == defined

        walk = _OwnerWalk(self._client, self._discovery, live["metadata"]["uid"], is_inside, self.deleted)
        found = []
        for identity, item in await self.listed(await self._searches(live)):
            dependent = Dependent(identity, item, is_inside(identity))
            if is_terminating(item) or item["metadata"]["uid"] == live["metadata"]["uid"]:
                continue
            if matters(dependent) and (dependent.is_inside or await walk.is_collected(item)):
                found.append(dependent)
        return found

    async def listed(self, searches: Iterable[Search]) -> list[tuple[Identity, Json]]:
        """The metadata of what each finds, less what this run has deleted."""
        pool, by_kind = asyncio.Semaphore(_AT_ONCE), {each.resource.type: each for each in searches}

        async def read(search: Search) -> list[tuple[Identity, Json]]:
            async with pool:
                items = await self._list(search)
            return [
                (Identity(*search.resource.type, *key_of(item)), item)
                for item in items
                if item["metadata"].get("uid") not in self.deleted
                if search.namespace in ("", key_of(item)[0])
            ]

        return [pair for part in await asyncio.gather(*map(read, by_kind.values())) for pair in part]

    async def _searches(self, live: Json) -> list[Search]:
        """What is not inside the object can go with it only if it has an owner."""
        target = Identity.of(live)
        kinds = [*_WITH_DATA, SECRETS, CONFIG_MAPS]
        if target.type == NAMESPACE or (target.namespace and not is_built_in(target.type)):
            kinds += [r for r in await self._every_kind() if r.namespaced and r.kind not in _DERIVED]
        if target.type == NAMESPACE:
            return [Search(r, target.name) if r.namespaced else Search(r, "", owner_uids) for r in kinds]
        if target.namespace:  # It can own only objects in that namespace.
            return [Search(r, target.namespace, owner_uids) for r in kinds if r.namespaced]
        searches = [Search(r, "", owner_uids) for r in kinds]
        if target.type == CRD and Definition.of(live).versions:
            searches.append(Search(resource_of(live), ""))
        return searches

    async def _every_kind(self) -> list[Resource]:
        async with self._reading["kinds"]:
            if time.monotonic() - self._kinds[0] > _FRESH_SECONDS:
                kinds = await every_kind(self._discovery)
                self._kinds = time.monotonic(), kinds
        return self._kinds[1]

    async def _list(self, search: Search) -> list[Json]:
        """It may have the objects of the run's other namespaces too."""
        is_joint = len(self._namespaces) > _FEW_NAMESPACES and search.namespace in self._namespaces
        where = self._namespaces if is_joint else search.namespace
        key = search.resource, search.keeps, where
        async with self._reading[key]:
            read_at, items = self._lists.get(key, (float("-inf"), []))
            if (now := time.monotonic()) - read_at > _FRESH_SECONDS:
                found = stored_objects(self._client, search.resource, "" if is_joint else search.namespace)
                if is_joint:
                    found = (item async for item in found if key_of(item)[0] in self._namespaces)
                items = [item async for item in found if search.keeps(item)]
                self._lists[key] = now, items
        return items


async def every_kind(discovery: Discovery) -> list[Resource]:
    """Only an API that is down is left out. Any other failure is raised, since a kind could be missed."""
    await discovery.served()
    return await discovery.everything()


async def stored_objects(
    client: Client, resource: Resource, namespace: str = "", accept: str = METADATA_LIST
) -> AsyncIterator[Json]:
    try:
        async for page in client.pages(resource, namespace, accept=accept):
            for item in page["items"]:
                yield item
    except ApiError as error:
        if error.code not in (404, 405):  # The kind is not served, or is not stored.
            raise


class _OwnerWalk:
    def __init__(
        self,
        client: Client,
        discovery: Discovery,
        uid: str,
        is_inside: Callable[[Identity], bool],
        deleted: set[str],
    ) -> None:
        self._client, self._discovery, self._is_inside = client, discovery, is_inside
        self._fates: dict[str, bool | None] = dict.fromkeys(deleted) | {uid: True}
        """By UID, whether an owner goes with the target. None if it is gone in any case."""

    async def is_collected(self, obj: Json) -> bool:
        """The garbage collector takes an object when its last owner has gone."""
        namespace = obj["metadata"].get("namespace", "")
        fates = [await self._fate(owner, namespace) for owner in mappings(obj, "metadata", "ownerReferences")]
        return True in fates and False not in fates

    async def _fate(self, owner: Json, namespace: str) -> bool | None:
        if owner["uid"] not in self._fates:
            self._fates[owner["uid"]] = False  # Owners may form a circle.
            self._fates[owner["uid"]] = await self._read_fate(owner, namespace)
        return self._fates[owner["uid"]]

    async def _read_fate(self, owner: Json, namespace: str) -> bool | None:
        resource = await self._discovery.find(owner["apiVersion"], owner["kind"])
        if resource is None or resource.type == POD:  # A pod's own claim is an ephemeral volume.
            return False
        live = await self._client.get_metadata(resource, owner["name"], namespace)
        if not live or live["metadata"]["uid"] != owner["uid"] or is_terminating(live):
            return None
        identity = Identity(*resource.type, live["metadata"].get("namespace", ""), owner["name"])
        return self._is_inside(identity) or await self.is_collected(live)


def resource_of(crd: Json) -> Resource:
    kind, plural, namespaced, versions = Definition.of(crd)
    return Resource(f"{kind.group}/{versions[0]}", kind.name, plural, namespaced)
