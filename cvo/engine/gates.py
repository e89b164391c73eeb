"""Gates: each sleeps on a watch until one object is healthy."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

from cvo.apply.errors import failure
from cvo.health.pods import owned_by, selector_of
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.informer import Informer, InformerFactory, Key, key_of, version_of
from cvo.kube.resources import CRDS, NODES, PODS, Resource
from cvo.kube.retry import retry_transient
from cvo.objects import Json, dig, holds, mappings
from cvo.payload.selection import Task
from cvo.status.blockers import Blocker

Judge = Callable[[Json, Sequence[Json], Collection[str]], Blocker | None]
"""From the object, its pods, and the nodes that are not Ready."""

# Most rollouts on a quick cluster end sooner than a watch of their pods would pay for itself.
_PODS_AFTER = 1.0


def _slim_crd(crd: Json) -> Json:
    crd["metadata"].pop("annotations", None)
    for version in mappings(crd, "spec", "versions"):
        version.pop("schema", None)
    return crd


def _slim_node(node: Json) -> Json:
    return {"metadata": {"name": node["metadata"]["name"]}, "ready": holds(node, "Ready")}


TRANSFORMS: dict[Resource, Callable[[Json], Json]] = {CRDS: _slim_crd, NODES: _slim_node}


@dataclass(frozen=True, slots=True)
class Rule:
    judge: Judge
    reads_pods: bool = False
    hopeless: Callable[[Json], bool] = lambda live: False


class TerminalError(Exception):
    def __init__(self, blocker: Blocker) -> None:
        self.blocker = blocker


class Gate:
    def __init__(
        self,
        client: Client,
        watches: InformerFactory,
        resource: Resource,
        task: Task,
        restore: Callable[[], Awaitable[Json]],
    ) -> None:
        """Made before the object is applied, so that it misses no change. `restore` applies it again."""
        self.task = task
        self._client, self._watches, self.restore = client, watches, restore
        self._watch = watches.of(resource)
        self._written: Json = {}
        self._last_seen: Json = {}
        self._changed = asyncio.Event()
        identity = task.manifest.identity
        self._key: Key = (identity.namespace if resource.namespaced else "", identity.name)
        self._watch.listen(self._notice, self._key)

    def written(self, live: Json) -> None:
        """The server's answer to a request. Whatever the watch shows from before it is out of date."""
        live["metadata"].pop("managedFields", None)
        self._written = TRANSFORMS.get(self._watch.resource, lambda obj: obj)(live)

    def is_open(self, rule: Rule) -> bool:
        live = self._current(rule)
        return self._is_fresh() and live is not None and rule.judge(live, (), ()) is None

    async def wait(self, rule: Rule, report: Callable[[Blocker], None], *, old_pods: bool = False) -> None:
        """`old_pods` says that pods of an earlier revision may still be terminating."""
        pods: Informer | None = None
        watch_pods_at = asyncio.get_running_loop().time() + _PODS_AFTER
        async with AsyncExitStack() as stack:
            while True:
                self._changed.clear()
                live = self._current(rule)
                if live is None:
                    self.written(await self.restore())
                    continue
                blocker = self._judge(rule, live, pods.objects.values() if pods else ())
                if rule.hopeless(live) or (blocker is None and old_pods):
                    # Read afresh: a watch of pods may lag behind the watch of their owner.
                    blocker = self._judge(rule, live, await self._read_pods(live))
                    watch_pods_at = 0
                if blocker and rule.hopeless(live):
                    raise TerminalError(blocker)
                if blocker is None and self._is_fresh():
                    return
                if self._watch.error:
                    blocker = failure(self.task, self._watch.error)
                if blocker:
                    report(blocker)
                if rule.reads_pods and not pods and asyncio.get_running_loop().time() >= watch_pods_at:
                    pods = await self._watch_pods(live, stack)
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(watch_pods_at if rule.reads_pods and not pods else None):
                        await self._changed.wait()

    async def next_change(self) -> None:
        """Returns once the object has changed since `wait` last judged it."""
        await self._changed.wait()

    async def gone(self) -> None:
        while dig(self._watch.objects.get(self._key), "metadata", "uid") == self._written["metadata"]["uid"]:
            await self._watch.next_change(key=self._key)

    def _notice(self, obj: Json | None) -> None:
        self._last_seen = obj or self._last_seen
        self._changed.set()

    def _is_fresh(self) -> bool:
        """Whether what we know is current: from a live watch, or an answer that no watch has yet reached."""
        return self._watch.live or (self._watch.version == 0 and self._watch.error is None)

    def _current(self, rule: Rule) -> Json | None:
        if self._watch.version < version_of(self._written):
            return self._written
        live = self._watch.objects.get(self._key)
        if live is None and self._watch.resource.kind == "Job":
            # With a short time to live, a Job is gone as soon as it has ended.
            last = self._last_seen
            ours = last and last["metadata"]["uid"] == self._written["metadata"]["uid"]
            return last if ours and (holds(last, "Complete") or rule.hopeless(last)) else None
        return live

    def _judge(self, rule: Rule, live: Json, pods: Collection[Json]) -> Blocker | None:
        if not (own := owned_by(live, pods)):
            return rule.judge(live, (), ())
        nodes = self._watches.of(NODES).objects
        return rule.judge(live, own, {name for (_, name), node in nodes.items() if not node["ready"]})

    async def _read_pods(self, live: Json) -> list[Json]:
        selectors = {"labelSelector": selector_of(live)}
        try:
            return await retry_transient(lambda: self._client.list(PODS, key_of(live)[0], selectors))
        except ApiError:  # Someone who may not read pods gets the workload's own word.
            return []

    async def _watch_pods(self, live: Json, stack: AsyncExitStack) -> Informer:
        pods = Informer(self._client, PODS, key_of(live)[0], {"labelSelector": selector_of(live)})
        for watch in (pods, self._watches.of(NODES)):
            stack.enter_context(watch.listening(lambda _: self._changed.set()))
        return await stack.enter_async_context(pods.running())
