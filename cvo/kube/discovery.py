"""Maps kinds to API resources, asking the server once for all who wait."""

import asyncio
from urllib.parse import quote

from cvo.kube.client import Client
from cvo.kube.errors import ApiError, NotServedError
from cvo.kube.resources import Resource, version_path
from cvo.objects import Identity, Json, Kind, mappings


class Discovery:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._known: dict[tuple[str, str], Resource] = {}
        self._asking: dict[str, asyncio.Task[None]] = {}
        # A release can have dozens of API versions. Sharing the client's `kinds_at_once` would deadlock:
        # those who hold it wait for discovery.
        self._at_once = asyncio.Semaphore(8)

    async def resolve(self, api_version: str, kind: str) -> Resource:
        """Raises NotServedError only on the server's word. An API that is down is an ApiError."""
        if (api_version, kind) not in self._known:
            asking = self._asking.get(api_version)
            if asking is None or asking.done():
                asking = self._asking[api_version] = asyncio.create_task(self._ask(api_version))
                # Every waiter may be cancelled, which would leave a failure unread.
                asking.add_done_callback(lambda task: task.cancelled() or task.exception())
            await asyncio.shield(asking)
        if (api_version, kind) not in self._known:
            raise NotServedError(api_version, kind)
        return self._known[api_version, kind]

    async def find(self, api_version: str, kind: str) -> Resource | None:
        """The kind at that version, else at any version that is served."""
        try:
            return await self.resolve(api_version, kind)
        except NotServedError:
            group = api_version.rpartition("/")[0]
        for other in set(await self._versions(group)) - {api_version}:
            try:
                return await self.resolve(other, kind)
            except NotServedError:
                continue
        return None

    async def locate(
        self, identity: Identity, api_version: str, namespace: str = ""
    ) -> tuple[Resource, Json] | None:
        """The live object, at whatever version is served. `namespace` is for an identity that has none."""
        resource = await self.find(api_version, identity.kind)
        live = resource and await self._client.get(resource, identity.name, identity.namespace or namespace)
        return (resource, live) if resource and live else None

    async def by_plural(self, group: str, plural: str) -> Resource | None:
        return next((each for each in await self.of_group(group) if each.plural == plural), None)

    async def of_group(self, group: str) -> list[Resource]:
        """Each of its kinds, at the version that the server prefers."""
        versions = await self._versions(quote(group, safe=""))
        await asyncio.gather(*map(self._ask, versions))
        found = (
            r for version in reversed(versions) for r in self._known.values() if r.api_version == version
        )
        return list({resource.kind: resource for resource in found}.values())

    async def everything(self) -> list[Resource]:
        """Each kind of each group that answers, the core group's first, at the best version that has it."""
        versions = await self._all_versions()
        await asyncio.gather(*map(self._ask, versions), return_exceptions=True)
        rank = {version: number for number, version in enumerate(versions)}
        best: dict[Kind, Resource] = {}
        for resource in sorted(self._known.values(), key=lambda each: rank.get(each.api_version, len(rank))):
            best.setdefault(resource.type, resource)
        return list(best.values())

    async def served(self) -> set[str]:
        """Each `GROUP/VERSION` and `GROUP/VERSION/KIND`. The kinds of an API that is down are left out."""
        versions = await self._all_versions()
        for error in await asyncio.gather(*map(self._ask, versions), return_exceptions=True):
            # A chart that missed an API would leave objects out, and they could be pruned.
            if error and not (isinstance(error, ApiError) and error.code == 503):
                raise error
        return {*versions, *(f"{version}/{kind}" for version, kind in self._known)}

    async def plurals(self, group: str) -> set[str]:
        """The resources that a group serves, at any version."""
        pages = [await self._read(version_path(version)) for version in await self._versions(group)]
        return {entry["name"] for page in pages for entry in mappings(page, "resources")}

    def learn(self, crd: Json) -> None:
        """Takes a kind from its established CRD, which the server's discovery trails by seconds."""
        spec = crd["spec"]
        kind, plural = spec["names"]["kind"], spec["names"]["plural"]
        self.forget(Kind(spec["group"], kind))
        for version in spec["versions"]:
            if version["served"]:
                api_version = f"{spec['group']}/{version['name']}"
                has_status = "status" in (version.get("subresources") or {})
                resource = Resource(api_version, kind, plural, spec["scope"] == "Namespaced", has_status)
                self._known[api_version, kind] = resource

    def forget(self, kind: Kind) -> None:
        self._known = {key: resource for key, resource in self._known.items() if resource.type != kind}

    async def _all_versions(self) -> list[str]:
        """The server lists a group's versions from the most preferred to the least."""
        groups = mappings(await self._read("/apis"), "groups")
        return ["v1", *(each["groupVersion"] for group in groups for each in mappings(group, "versions"))]

    async def _versions(self, group: str) -> list[str]:
        if not group:
            return ["v1"]
        return [entry["groupVersion"] for entry in mappings(await self._read(f"/apis/{group}"), "versions")]

    async def _ask(self, api_version: str) -> None:
        entries = mappings(await self._read(version_path(api_version)), "resources")
        names = {entry["name"] for entry in entries}
        for entry in entries:
            name, kind = entry["name"], entry["kind"]
            if "/" not in name:
                resource = Resource(api_version, kind, name, entry["namespaced"], f"{name}/status" in names)
                self._known.setdefault((api_version, kind), resource)

    async def _read(self, path: str) -> Json:
        try:
            async with self._at_once:
                return (await self._client.transport.request("GET", path)).body
        except ApiError as error:
            if error.code == 404:
                return {}
            raise
