"""Reads from the cluster what a diagnosis has asked for."""

import asyncio

from cvo.explain.needs import ANY_KIND, Need, ObjectList, OneObject, PodLogs, RelatedObjects
from cvo.explain.object_reader import Reader
from cvo.explain.snapshot import Snapshot, related_key
from cvo.kube.by_name import named
from cvo.kube.discovery import Discovery
from cvo.kube.resources import SECRETS, Resource
from cvo.objects import SECRET, Identity, Json, Kind, mappings
from cvo.payload.pod_references import mounted

# These have no conditions, and an operator may list hundreds.
_NOT_FOLLOWED = (
    "configmaps",
    "secrets",
    "serviceaccounts",
    "services",
    "events",
    "customresourcedefinitions",
)
_GROUPS_NOT_FOLLOWED = ("rbac.authorization.k8s.io", "networking.k8s.io")
_MAX_RELATED = 60


class NeedsReader:
    def __init__(self, reader: Reader, discovery: Discovery) -> None:
        self._reader, self._discovery = reader, discovery
        self._groups: dict[str, asyncio.Task[list[Resource] | None]] = {}
        self.related: dict[str, list[Identity]] = {}
        self.lists: set[str] = set()
        """The keys of those that were read whole."""

    async def read(self, need: Need, snapshot: Snapshot) -> None:
        match need:
            case OneObject(identity):
                task = snapshot.plan.task_of.get(identity) if snapshot.plan else None
                await self.get(identity, task.api_version if task else "")
            case ObjectList():
                await self._list(need)
            case RelatedObjects(identity):
                await self._related(identity, snapshot.get(identity))
            case PodLogs(identity) if pod := snapshot.get(identity):
                await self._logs(pod)

    async def get(self, identity: Identity, api_version: str = "") -> None:
        """`api_version` is known for an object of the release, which is absent if its kind is."""
        resources = await self._resources(identity.type)
        if api_version and resources is not None:
            async with self._reader.trying(str(identity)):
                if not (found := await self._discovery.find(api_version, identity.kind)):
                    self._reader.absent.add(identity)
                resources = [found] if found else []
        for resource in resources or ():
            if identity.namespace or not resource.namespaced:
                await self._reader.get(resource, identity.name, identity.namespace)

    async def _list(self, wanted: ObjectList) -> None:
        resources = await self._resources(wanted.kind)
        # What has no namespace cannot be owned by what has one.
        placed = [each for each in resources or () if each.namespaced or not wanted.namespace]
        results = await asyncio.gather(*(self._reader.some(resource, wanted) for resource in placed))
        if resources is not None and all(results):
            self.lists.add(wanted.key)

    async def _related(self, identity: Identity, live: Json | None) -> None:
        async def follow(group: str, plural: str, namespace: str, name: str) -> list[Json]:
            for resource in await self._resources(Kind(group, plural)) or ():
                if name and (namespace or not resource.namespaced):
                    return list(filter(None, [await self._reader.get(resource, name, namespace)]))
                fields = named(name)["fieldSelector"] if name else ""
                wanted = ObjectList(resource.type, namespace, fields=fields, if_few=True)
                found = await self._reader.all(resource, wanted)
                return [obj for obj in found if name in ("", obj["metadata"]["name"])]
            return []

        listed = mappings(live, "status", "relatedObjects")
        places = [
            [str(item.get(key) or "") for key in ("group", "resource", "namespace", "name")]
            for item in listed
        ]
        places = [p for p in places if p[1] not in _NOT_FOLLOWED and p[0] not in _GROUPS_NOT_FOLLOWED]
        found = await asyncio.gather(*(follow(*place) for place in places[:_MAX_RELATED]))
        identities = (Identity.of(obj) for objects in found for obj in objects)
        self.related[related_key(identity)] = list(dict.fromkeys(identities))

    async def _logs(self, pod: Json) -> None:
        """Its Secrets are read too, so that their values can be masked."""
        secrets = (need for need, _ in mounted(pod) if need.type == SECRET)
        await asyncio.gather(
            *(self._reader.get(SECRETS, need.name, need.namespace) for need in secrets),
            *(
                self._reader.log(pod, status)
                for section in ("initContainerStatuses", "containerStatuses")
                for status in mappings(pod, "status", section)[:4]
                if not (section.startswith("init") and status.get("ready"))
            ),
        )

    async def _resources(self, kind: Kind) -> list[Resource] | None:
        """None if the group does not answer."""

        async def discover() -> list[Resource] | None:
            async with self._reader.trying(f"the API group {kind.group or 'v1'}"):
                return await self._discovery.of_group(kind.group)
            return None

        if kind.group not in self._groups:
            self._groups[kind.group] = asyncio.create_task(discover())
        if (resources := await self._groups[kind.group]) is None:
            return None
        return [each for each in resources if kind.name in (ANY_KIND, each.kind, each.plural)]
