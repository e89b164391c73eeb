"""Keeps a live copy of a set of objects: list, then watch, and list again after any break."""

import asyncio
import math
import re
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress

import tenacity

from cvo.kube.client import METADATA, METADATA_LIST, Client
from cvo.kube.errors import ApiError, KubeError
from cvo.kube.resources import Resource
from cvo.kube.retry import BACKOFF
from cvo.kube.transport import JSON
from cvo.objects import Json

Key = tuple[str, str]
"""Namespace and name."""
Listener = Callable[[Json | None], object]
"""Called with the object that changed or went, or with None when the watch breaks or recovers."""
Transform = Callable[[Json], Json | None]
"""Cuts an object down to the part that is worth its memory. None leaves it out."""

_LOOK_FOR_KIND_SECONDS = 5
# The server ends each watch after this long, so a longer silence means a dead connection.
_WATCH_SECONDS = 45
_SILENCE_SECONDS = 55


def key_of(obj: Json) -> Key:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def version_of(obj: Json) -> int:
    """Versions of one kind of resource are ordered."""
    return int(obj["metadata"]["resourceVersion"])


def named(name: str) -> dict[str, str]:
    """Selectors for one object."""
    return {"fieldSelector": "metadata.name=" + re.sub(r"([\\,=])", r"\\\1", name)}


class Informer:
    def __init__(
        self,
        client: Client,
        resource: Resource,
        namespace: str = "",
        selectors: Mapping[str, str] | None = None,
        keep: Transform = lambda obj: obj,
        *,
        patient: bool = True,
        optional: bool = False,
        metadata_only: bool = False,
    ) -> None:
        """A watch that is not `patient` never backs off far, and so notices a new kind at once.

        An `optional` kind has no objects while it is not served. Only with `metadata_only` does `keep` get
        to see managedFields.
        """
        self.resource = resource
        self.objects: dict[Key, Json] = {}
        self.version = 0
        """Every change up to this resourceVersion is reflected in `objects`."""
        self.live = False
        self.error: KubeError | None = None
        """Why it is not live, once it has tried more than a few times."""
        self._client = client
        self._namespace = namespace
        self._selectors = dict(selectors or {})
        self._keep = keep
        self._patient, self._optional, self._metadata_only = patient, optional, metadata_only
        self._listeners: dict[Key | None, list[Listener]] = {}
        self._failures = 0

    def listen(self, listener: Listener, key: Key | None = None) -> None:
        self._listeners.setdefault(key, []).append(listener)

    @contextmanager
    def listening(self, listener: Listener, key: Key | None = None) -> Iterator[None]:
        self.listen(listener, key)
        try:
            yield
        finally:
            self._listeners[key].remove(listener)

    async def settled(self) -> None:
        """Returns once the copy is live. Raises if the server refuses to give it."""
        while not self.live:
            if self.error and not self.error.transient:
                raise self.error
            await self.next_change()

    async def next_change(self, at_most: float | None = None, key: Key | None = None) -> None:
        changed = asyncio.Event()
        with self.listening(lambda _: changed.set(), key), suppress(TimeoutError):
            async with asyncio.timeout(at_most):
                await changed.wait()

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Informer"]:
        task = asyncio.create_task(self.run())
        try:
            yield self
        finally:
            task.cancel()

    async def run(self) -> None:
        def pause(state: tenacity.RetryCallState) -> float:
            # An hour-old failure should not slow this recovery.
            state.attempt_number = self._failures if self._patient else min(self._failures, 3)
            return BACKOFF(state)

        async for attempt in tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(KubeError), wait=pause
        ):
            with attempt:
                listed_at = math.inf
                try:
                    while not await self._list():
                        await asyncio.sleep(_LOOK_FOR_KIND_SECONDS)
                    listed_at = time.monotonic()
                    while True:
                        await self._follow()
                except KubeError as error:
                    held_up = time.monotonic() - listed_at > 1
                    self._failures = 1 if held_up else self._failures + 1
                    self.live, self.error = False, error if self._failures > 3 else None
                    self._tell_all()
                    raise

    async def _list(self) -> bool:
        """Whether the kind is served."""
        objects: dict[Key, Json] = {}
        served, accept = True, METADATA_LIST if self._metadata_only else JSON
        try:
            async for page in self._client.pages(self.resource, self._namespace, self._selectors, accept):
                objects.update((key_of(kept), kept) for kept in map(self._slim, page["items"] or ()) if kept)
            self.version = version_of(page)
        except ApiError as error:
            if not (self._optional and error.code == 404):
                raise
            served = False
        before, self.objects = self.objects, objects
        was_live, self.live, self.error = self.live, True, None
        for key, obj in (before | objects).items():
            if before.get(key) != objects.get(key):
                self._tell(obj)
        if not was_live:
            self._tell_all()
        return served

    async def _follow(self) -> None:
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
            if event["type"] == "BOOKMARK" or not (obj := self._slim(obj)):
                continue
            if event["type"] == "DELETED":
                self.objects.pop(key_of(obj), None)
            else:
                self.objects[key_of(obj)] = obj
            self._tell(obj)
        self._failures = 0
        await asyncio.sleep(0.02)  # A server that is shutting down ends each watch at once.

    def _slim(self, obj: Json) -> Json | None:
        if not self._metadata_only:
            obj["metadata"].pop("managedFields", None)
        obj.update(apiVersion=self.resource.api_version, kind=self.resource.kind)
        return self._keep(obj)

    def _tell(self, obj: Json) -> None:
        for listener in (*self._listeners.get(key_of(obj), ()), *self._listeners.get(None, ())):
            listener(obj)

    def _tell_all(self) -> None:
        for listener in [listener for listeners in self._listeners.values() for listener in listeners]:
            listener(None)


class InformerFactory:
    """One cluster-wide watch of each resource, started on first use and run in a task group."""

    def __init__(self, client: Client, group: asyncio.TaskGroup, keep: Mapping[Resource, Transform]) -> None:
        self._client = client
        self._group = group
        self._keep = keep
        self._watches: dict[tuple[Resource, str], Informer] = {}
        self._tasks: list[asyncio.Task[None]] = []

    def of(self, resource: Resource, label: str = "") -> Informer:
        if (resource, label) not in self._watches:
            selectors = {"labelSelector": label} if label else {}
            keep = self._keep.get(resource, lambda obj: obj)
            self._watches[resource, label] = self.start(Informer(self._client, resource, "", selectors, keep))
        return self._watches[resource, label]

    def if_live(self, resource: Resource) -> Informer | None:
        watch = self._watches.get((resource, ""))
        return watch if watch and watch.live else None

    def start(self, watch: Informer) -> Informer:
        """Runs a watch that nobody shares."""
        self._tasks.append(self._group.create_task(watch.run()))
        return watch

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()


@asynccontextmanager
async def informer_factory(
    client: Client, keep: Mapping[Resource, Transform]
) -> AsyncIterator[InformerFactory]:
    async with asyncio.TaskGroup() as group:
        watches = InformerFactory(client, group, keep)
        yield watches
        watches.stop()
