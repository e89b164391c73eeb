"""Reads a release's objects as the cluster holds them. Its cost does not grow with others' objects."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from cvo.health.check_types import Observed
from cvo.health.pods import owned_by, selector_of
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import KubeError
from cvo.kube.read_metadata import read_metadata
from cvo.kube.resources import PODS, STORAGE_CLASSES, Resource
from cvo.objects import CLAIM, Json, dig, is_terminating
from cvo.payload.task import Task
from cvo.status.object_health import is_judged, may_have_status, needs_pods

_AT_ONCE = 16
_SECONDS = 10


class LiveObjects:
    """An object that is in neither `whole` nor `missing` is either well, or in one of the `gaps`."""

    def __init__(self, client: Client, discovery: Discovery, namespace: str) -> None:
        """`namespace` is for a task that has none. It is empty where that is not known."""
        self._client, self._discovery, self._namespace = client, discovery, namespace
        self._pool = asyncio.Semaphore(_AT_ONCE)
        self.whole: dict[Task, Json] = {}
        """Those that have a health to judge, or are being deleted."""
        self.pods: dict[Task, list[Json]] = {}
        self.storage_classes: dict[str, Json] | None = None
        """Read only if a claim is pending."""
        self.missing: list[Task] = []
        self.gaps: list[str] = []
        """In words that follow "could not read"."""

    async def read(self, tasks: Iterable[Task]) -> "LiveObjects":
        by_kind: dict[object, list[Task]] = {}
        for task in tasks:
            by_kind.setdefault(task.type, []).append(task)
        await asyncio.gather(*map(self._read_kind, by_kind.values()))
        self.gaps = sorted(set(self.gaps))
        return self

    def observe(self, task: Task) -> Observed:
        return Observed(self.whole[task], task, self.pods.get(task, ()), storage_classes=self.storage_classes)

    async def _read_kind(self, tasks: list[Task]) -> None:
        wanted: list[tuple[Resource, Task, str]] = []
        async with self._trying(f"the release's objects of the kind {tasks[0].kind}"):
            if not (resource := await self._discovery.find(tasks[0].api_version, tasks[0].kind)):
                self.missing += tasks
                return
            keys = {t: ((t.namespace or self._namespace) * resource.namespaced, t.name) for t in tasks}
            keys = {task: key for task, key in keys.items() if key[0] or not resource.namespaced}
            if not is_judged(resource.type):
                found = await read_metadata(self._client, resource, set(keys.values()))
                self.missing += [task for task, key in keys.items() if key not in found]
                keys = {task: key for task, key in keys.items() if _says_more(resource, found.get(key))}
            wanted = [(resource, task, namespace) for task, (namespace, _) in keys.items()]
        await asyncio.gather(*(self._read_whole(*one) for one in wanted))
        if any(t.type == CLAIM and dig(self.whole.get(t), "status", "phase") == "Pending" for t in tasks):
            async with self._trying("the StorageClasses"):
                classes = await self._client.list(STORAGE_CLASSES)
                self.storage_classes = {each["metadata"]["name"]: each for each in classes}

    async def _read_whole(self, resource: Resource, task: Task, namespace: str) -> None:
        async with self._trying(str(task.identity)):
            if not (live := await self._client.get(resource, task.name, namespace)):
                self.missing.append(task)
                return
            self.whole[task] = live
        if task in self.whole and needs_pods(live := self.whole[task]):
            async with self._trying(f"the pods of {task.identity}"):
                pods = await self._client.list(PODS, namespace, {"labelSelector": selector_of(live)})
                self.pods[task] = [pod | {"apiVersion": "v1", "kind": "Pod"} for pod in owned_by(live, pods)]

    @asynccontextmanager
    async def _trying(self, what: str) -> AsyncIterator[None]:
        try:
            async with self._pool, asyncio.timeout(_SECONDS):
                yield
        except (KubeError, TimeoutError) as error:
            self.gaps.append(f"{what}: {str(error) or f'no answer in {_SECONDS}s'}")


def _says_more(resource: Resource, metadata: Json | None) -> bool:
    return bool(metadata and (is_terminating(metadata) or may_have_status(resource.type, metadata)))
