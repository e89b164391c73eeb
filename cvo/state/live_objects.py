"""Reads a release's objects as the cluster holds them. Its cost does not grow with others' objects."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from cvo.health.check_types import Health, Observed
from cvo.health.checks_by_kind import health_of, is_optional, required_report
from cvo.health.pods import owned_by, selector_of
from cvo.kube.by_name import read_metadata
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import KubeError
from cvo.kube.resources import PODS, STORAGE_CLASSES, Resource
from cvo.objects import CLAIM, Json, dig, is_terminating
from cvo.payload.task import Task
from cvo.state.status_schemas import StatusSchemas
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
        self.verdicts: dict[Task, Health] = {}
        """Those of the release's own rules, and of `require-health`."""
        self._schemas = StatusSchemas(client)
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
        pods, verdict = self.pods.get(task, ()), self.verdicts.get(task)
        return Observed(self.whole[task], task, pods, storage_classes=self.storage_classes, verdict=verdict)

    async def _read_kind(self, tasks: list[Task]) -> None:
        wanted: list[tuple[Resource, Task, str]] = []
        async with self._trying(f"the release's objects of the kind {tasks[0].kind}"):
            if not (resource := await self._discovery.find(tasks[0].api_version, tasks[0].kind)):
                self.missing += tasks
                return
            keys = {t: resource.key(t.name, t.namespace or self._namespace) for t in tasks}
            keys = {task: key for task, key in keys.items() if key[0] or not resource.namespaced}
            if others := {task: key for task, key in keys.items() if not is_judged(task)}:
                found = await read_metadata(self._client, resource, set(others.values()))
                self.missing += [task for task, key in others.items() if key not in found]
                keys = {t: key for t, key in keys.items() if t not in others or _says_more(t, found.get(key))}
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
            if task.rule:
                self.verdicts[task] = health_of(Observed(live, task))
            elif (
                is_optional(task)
                and (verdict := required_report(Observed(live, task)))
                and (await self._schemas.of(resource)).reports(task)
            ):
                self.verdicts[task] = verdict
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


def _says_more(task: Task, metadata: Json | None) -> bool:
    return bool(metadata and (is_terminating(metadata) or may_have_status(task, metadata)))
