"""Reads objects into a snapshot. Whatever cannot be read is a gap, not a failure."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager

from cvo.explain.needs import ObjectList
from cvo.explain.strip_objects import trim
from cvo.kube.by_name import key_of
from cvo.kube.client import METADATA_LIST, Client
from cvo.kube.errors import ApiError, KubeError
from cvo.kube.resources import PODS, Resource
from cvo.kube.transport import JSON
from cvo.objects import Identity, Json, dig
from cvo.redact import Redactor

_SECONDS = 10
# A log comes from a node, and the node may be what is wrong.
_LOG_SECONDS = 1
_LOG_LINES = "40"
_LOG_BYTES = 65536
_AT_ONCE = 16
_MAX_KEPT = 5000
_FEW = 100


class Reader:
    def __init__(self, client: Client, redactor: Redactor) -> None:
        self.client, self.redactor = client, redactor
        self.objects: dict[Identity, Json] = {}
        self.absent: set[Identity] = set()
        self.logs: dict[str, str] = {}
        self.gaps: list[str] = []
        self._listed: set[ObjectList] = set()
        self._pool = asyncio.Semaphore(_AT_ONCE)

    @asynccontextmanager
    async def trying(self, what: str, seconds: float = _SECONDS) -> AsyncIterator[None]:
        try:
            async with self._pool, asyncio.timeout(seconds):
                yield
        except (KubeError, TimeoutError) as error:
            self.gaps.append(f"{what}: {str(error) or f'no answer in {seconds}s'}")

    async def get(self, resource: Resource, name: str, namespace: str = "") -> Json | None:
        identity = Identity(*resource.type, namespace if resource.namespaced else "", name)
        if identity not in self.objects and identity not in self.absent:
            async with self.trying(str(identity)):
                if live := await self.client.get(resource, name, namespace):
                    self.objects[identity] = self._trim(resource, live)
                else:
                    self.absent.add(identity)
        return self.objects.get(identity)

    async def all(self, resource: Resource, wanted: ObjectList | None = None) -> list[Json]:
        """The caller applies any selectors again, since other reads may have brought more."""
        wanted = wanted or ObjectList(resource.type)
        if wanted not in self._listed:
            self._listed.add(wanted)
            await self.some(resource, wanted)
        return [
            obj
            for key, obj in self.objects.items()
            if key.type == resource.type and wanted.namespace in ("", key.namespace)
        ]

    async def some(self, resource: Resource, wanted: ObjectList) -> bool:
        """Whether it has read them all."""
        what = resource.plural + (f" in {wanted.namespace}" if wanted.namespace else "")
        most = _FEW if wanted.if_few or wanted.sifts_metadata else _MAX_KEPT
        found, is_whole = list[Json](), False
        async with self.trying(what), aclosing(self._admitted(resource, wanted)) as items:
            async for item in items:
                if len(found) == most:
                    self.gaps.append(f"{what}: there are too many to read them all")
                    break
                found.append(item)
            else:
                is_whole = True
        if wanted.sifts_metadata:
            await asyncio.gather(*(self.get(resource, name, ns) for ns, name in map(key_of, found)))
        elif is_whole or not wanted.if_few:
            self.objects |= {Identity.of(each): each for each in found}
        return is_whole

    async def _admitted(self, resource: Resource, wanted: ObjectList) -> AsyncGenerator[Json]:
        selectors = {
            k: v for k, v in (("labelSelector", wanted.labels), ("fieldSelector", wanted.fields)) if v
        }
        accept = METADATA_LIST if wanted.sifts_metadata else JSON
        try:
            async for page in self.client.pages(resource, wanted.namespace, selectors, accept):
                for item in filter(wanted.admits, page["items"]):
                    yield item if wanted.sifts_metadata else self._trim(resource, item)
        except ApiError as error:
            if error.code not in (404, 405):
                raise

    async def log(self, pod: Json, status: Json) -> None:
        """Of a container that is waiting to run again, the run that ended."""
        namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
        previous = bool(dig(status, "state", "waiting"))
        if previous and not dig(status, "lastState", "terminated"):
            return
        params = {"container": status["name"], "tailLines": _LOG_LINES, "limitBytes": str(_LOG_BYTES)}
        async with self.trying(f"the log of {namespace}/{name}", _LOG_SECONDS):
            path = PODS.path(namespace, name, "log")
            text = await self.client.transport.text(path, params | {"previous": str(previous).lower()})
            # The ellipsis shows the redactor where a value may have been cut.
            if len(text.encode()) >= _LOG_BYTES:
                text += "..."
            self.logs[f"{namespace}/{name}/{status['name']}"] = text

    def add(self, live: Json) -> None:
        self.objects[Identity.of(live)] = trim(live, self.redactor)

    def _trim(self, resource: Resource, live: Json) -> Json:
        return trim(live | {"apiVersion": resource.api_version, "kind": resource.kind}, self.redactor)
