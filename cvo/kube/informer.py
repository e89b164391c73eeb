"""An informer caches a set of objects: it lists, then watches, and lists again after any break."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Collection, Hashable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager

from cvo.concurrency import wait_for_event
from cvo.kube.by_name import Key, key_of, pages_with, scope_of
from cvo.kube.client import METADATA, METADATA_LIST, Client
from cvo.kube.errors import ApiError, KubeError
from cvo.kube.resources import CRDS, NODES, Resource
from cvo.kube.retry import backoff
from cvo.kube.transport import JSON
from cvo.objects import Json, holds, mappings

Listener = Callable[[Json | None], object]
"""Called with the object that changed or went, or with None when the watch breaks or recovers."""
Transform = Callable[[Json], Json | None]
"""Cuts an object down to the part that is worth its memory. None leaves it out."""

_LOOK_FOR_KIND_SECONDS = 5
# The server ends each watch after this long, so a longer silence means a dead connection.
_WATCH_SECONDS = 45
_SILENCE_SECONDS = 55


def version_of(obj: Json) -> int:
    """Versions of one kind of resource are ordered."""
    return int(obj["metadata"]["resourceVersion"])


class Informer:
    def __init__(
        self,
        client: Client,
        resource: Resource,
        namespace: str = "",
        selectors: Mapping[str, str] | None = None,
        transform: Transform = lambda obj: obj,
        *,
        only: Collection[Key] = (),
        back_off: bool = True,
        optional: bool = False,
        metadata_only: bool = False,
    ) -> None:
        """With `only`, it holds those objects alone, and they decide the namespace and the selectors.

        Without `back_off` it retries quickly, and so notices a new kind at once.
        An `optional` kind has no objects while it is not served. Only with `metadata_only` does `transform`
        see managedFields.
        """
        self.resource = resource
        self.objects: dict[Key, Json] = {}
        self.version = 0
        """Every change up to this resourceVersion is reflected in `objects`."""
        self.live = False
        self.error: KubeError | None = None
        """Why it is not live, once it has tried more than a few times."""
        self._client = client
        self._only = only
        self._namespace, self._selectors = scope_of(only) if only else (namespace, dict(selectors or {}))
        self._transform = transform
        self._back_off, self._optional, self._metadata_only = back_off, optional, metadata_only
        self._listeners: dict[Key | None, list[Listener]] = {}
        self._failures = 0

    def by_name(self) -> dict[str, Json] | None:
        """For a kind with no namespace. None until they have been listed."""
        return {name: obj for (_, name), obj in self.objects.items()} if self.version else None

    def listen(self, listener: Listener, key: Key | None = None) -> None:
        self._listeners.setdefault(key, []).append(listener)

    @contextmanager
    def listening(self, listener: Listener, key: Key | None = None) -> Iterator[None]:
        self.listen(listener, key)
        try:
            yield
        finally:
            self._listeners[key].remove(listener)

    async def synced(self) -> "Informer":
        """Returns once the copy is live. Raises if the server refuses to give it."""
        while not self.live:
            if self.error and not self.error.transient:
                raise self.error
            await self.next_change()
        return self

    async def next_change(self, at_most: float | None = None, key: Key | None = None) -> None:
        changed = asyncio.Event()
        with self.listening(lambda _: changed.set(), key):
            await wait_for_event(changed, at_most)

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Informer"]:
        task = asyncio.create_task(self.run())
        try:
            yield self
        finally:
            task.cancel()

    async def run(self) -> None:
        while True:
            listed_at = math.inf
            try:
                while not await self._list():
                    await asyncio.sleep(_LOOK_FOR_KIND_SECONDS)
                listed_at = time.monotonic()
                while True:
                    await self._watch()
            except KubeError as error:
                # An hour-old failure should not slow this recovery.
                self._failures = 1 if time.monotonic() - listed_at > 1 else self._failures + 1
                self.live, self.error = False, error if self._failures > 3 else None
                self._notify_all()
            await asyncio.sleep(backoff(self._failures if self._back_off else min(self._failures, 3)))

    async def _list(self) -> bool:
        """Whether the kind is served."""
        objects: dict[Key, Json] = {}
        served, accept = True, METADATA_LIST if self._metadata_only else JSON
        pages = (
            pages_with(self._client, self.resource, self._only, accept)
            if self._only
            else self._client.pages(self.resource, self._namespace, self._selectors, accept)
        )
        try:
            async for page in pages:
                objects.update((key_of(kept), kept) for kept in map(self.trim, page["items"]) if kept)
            self.version = version_of(page)
        except ApiError as error:
            if not (self._optional and error.code == 404):
                raise
            served = False
        before, self.objects = self.objects, objects
        was_live, self.live, self.error = self.live, True, None
        for key, obj in (before | objects).items():
            if before.get(key) != objects.get(key):
                self._notify(obj)
        if not was_live:
            self._notify_all()
        return served

    async def _watch(self) -> None:
        params = self._selectors | {
            "watch": "true",
            "resourceVersion": str(self.version),
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(_WATCH_SECONDS),
        }
        path = self.resource.path(self._namespace)
        accept = METADATA if self._metadata_only else JSON
        async for event in self._client.transport.stream(path, params, _SILENCE_SECONDS, accept):
            obj = event["object"]
            if event["type"] == "ERROR":
                raise ApiError(obj.get("code", 500), obj)
            self.version, self._failures = version_of(obj), 0
            if event["type"] == "BOOKMARK" or not (obj := self.trim(obj)):
                continue
            if event["type"] == "DELETED":
                self.objects.pop(key_of(obj), None)
            else:
                self.objects[key_of(obj)] = obj
            self._notify(obj)
        self._failures = 0
        await asyncio.sleep(0.02)  # A server that is shutting down ends each watch at once.

    def trim(self, obj: Json) -> Json | None:
        """As the cache would hold it. It may change `obj`."""
        if self._only and key_of(obj) not in self._only:
            return None
        if not self._metadata_only:
            obj["metadata"].pop("managedFields", None)
        obj.update(apiVersion=self.resource.api_version, kind=self.resource.kind)
        return self._transform(obj)

    def _notify(self, obj: Json) -> None:
        for listener in (*self._listeners.get(key_of(obj), ()), *self._listeners.get(None, ())):
            listener(obj)

    def _notify_all(self) -> None:
        for listener in [listener for listeners in self._listeners.values() for listener in listeners]:
            listener(None)


def _unchanged(obj: Json) -> Json:
    return obj


def without_schemas(crd: Json) -> Json:
    crd["metadata"].pop("annotations", None)
    for version in mappings(crd, "spec", "versions"):
        version.pop("schema", None)
    return crd


def _readiness(node: Json) -> Json:
    return {"metadata": {"name": node["metadata"]["name"]}, "ready": holds(node, "Ready")}


TRANSFORMS: Mapping[Resource, Transform] = {CRDS: without_schemas, NODES: _readiness}


class InformerFactory:
    """Shares informers. Each is started on first use, and runs in a task group."""

    def __init__(self, client: Client, group: asyncio.TaskGroup, parent: "InformerFactory | None") -> None:
        """It shares the informers that `parent` has by now."""
        self._client, self._group = client, group
        self._shared: dict[Hashable, Informer] = dict(parent._shared) if parent else {}
        self._tasks: list[asyncio.Task[None]] = []

    def of(
        self, resource: Resource, label: str = "", *, only: frozenset[Key] = frozenset(), whole: bool = False
    ) -> Informer:
        """Without `whole`, the objects of some kinds are cut down."""
        transform = _unchanged if whole else TRANSFORMS.get(resource, _unchanged)
        if (key := (resource, label, only, transform)) not in self._shared:
            selectors = {"labelSelector": label} if label else {}
            informer = Informer(self._client, resource, selectors=selectors, transform=transform, only=only)
            self._shared[key] = self.start(informer)
        return self._shared[key]

    def start(self, informer: Informer) -> Informer:
        """Runs an informer that nobody shares."""
        self._tasks.append(self._group.create_task(informer.run()))
        return informer

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()


@asynccontextmanager
async def informer_factory(
    client: Client, parent: InformerFactory | None = None
) -> AsyncIterator[InformerFactory]:
    async with asyncio.TaskGroup() as group:
        informers = InformerFactory(client, group, parent)
        yield informers
        informers.stop()
