"""A gate waits, on a watch, until one object is healthy."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractContextManager, AsyncExitStack

from cvo.apply.errors import error_blocker
from cvo.concurrency import wait_for_event
from cvo.engine.context import ClusterContext
from cvo.engine.events import TaskBlocked, TaskCleared
from cvo.health.check_types import Blocker, Observed
from cvo.health.checks_by_kind import CHECKS, Judge
from cvo.health.pods import owned_by, selector_of
from cvo.kube.errors import ApiError
from cvo.kube.informer import Informer, Key, key_of, version_of
from cvo.kube.resources import NODES, PODS, Resource
from cvo.kube.retry import retry_transient
from cvo.objects import JOB, Json, dig
from cvo.payload.task import Task

# Most rollouts on a quick cluster end sooner than a watch of their pods would pay for itself.
_WATCH_PODS_AFTER = 1.0


class Gate:
    def __init__(
        self,
        cluster: ClusterContext,
        resource: Resource,
        key: Key,
        task: Task,
        restore: Callable[[], Awaitable[Json]],
    ) -> None:
        """`restore` applies the object again, if it is deleted."""
        self.task, self.check, self.restore = task, CHECKS[task.type], restore
        self._cluster, self._emit = cluster, cluster.bus
        self._informer, self._key = cluster.informers.of(resource), key
        self._written: Json = {}
        self._last_seen: Json = {}
        self._changed = asyncio.Event()

    def listening(self) -> AbstractContextManager[None]:
        """Enter it before the object is applied, so that no change is missed."""
        return self._informer.listening(self._notice, self._key)

    def written(self, live: Json) -> None:
        """The server's answer to a request. Whatever the watch shows from before it is out of date."""
        self._written = self._informer.trim(live) or live

    def is_open(self, judge: Judge) -> bool:
        live = self._current(judge)
        return self._is_fresh() and live is not None and self._judge(judge, live) is None

    async def wait(self, judge: Judge, *, old_pods: bool = False) -> Blocker | None:
        """Returns None once it is open, or a terminal blocker. With `old_pods`, those must have gone too."""
        clock = asyncio.get_running_loop().time
        pods: Informer | None = None
        watch_pods_at = clock() + _WATCH_PODS_AFTER
        async with AsyncExitStack() as stack:
            while True:
                self._changed.clear()
                live = self._current(judge)
                if live is None:
                    self.written(await self.restore())
                    continue
                blocker = self._judge(judge, live, pods.objects.values() if pods else ())
                if self.check.has_pods and (blocker.terminal if blocker else old_pods):
                    # Read them again: a watch of pods may lag behind the watch of their owner.
                    blocker = self._judge(judge, live, await self._read_pods(live))
                    watch_pods_at = 0
                if blocker and blocker.terminal:
                    return blocker
                if blocker is None and self._is_fresh():
                    self._emit(TaskCleared(self.task))
                    return None
                if self._informer.error:
                    blocker = error_blocker(self.task, self._informer.error)
                if blocker:
                    self._emit(TaskBlocked(self.task, blocker))
                if self.check.has_pods and not pods and clock() >= watch_pods_at:
                    pods = await self._watch_pods(live, stack)
                await wait_for_event(
                    self._changed, watch_pods_at - clock() if self.check.has_pods and not pods else None
                )

    async def next_change(self) -> None:
        """Returns once the object has changed since `wait` last judged it."""
        await self._changed.wait()

    async def deleted(self) -> None:
        while (
            dig(self._informer.objects.get(self._key), "metadata", "uid") == self._written["metadata"]["uid"]
        ):
            await self._informer.next_change(key=self._key)

    def _notice(self, obj: Json | None) -> None:
        self._last_seen = obj or self._last_seen
        self._changed.set()

    def _is_fresh(self) -> bool:
        """Whether what we know is current: from a live watch, or an answer that no watch has yet reached."""
        return self._informer.live or (self._informer.version == 0 and self._informer.error is None)

    def _current(self, judge: Judge) -> Json | None:
        if self._informer.version < version_of(self._written):
            return self._written
        live, last = self._informer.objects.get(self._key), self._last_seen
        if live or self.task.type != JOB or dig(last, "metadata", "uid") != self._written["metadata"]["uid"]:
            return live
        # With a short time to live, a Job is gone as soon as it has ended.
        blocker = self._judge(judge, last)
        return last if blocker is None or blocker.terminal else None

    def _judge(self, judge: Judge, live: Json, pods: Collection[Json] = ()) -> Blocker | None:
        own = owned_by(live, pods)
        nodes = self._cluster.informers.of(NODES).objects if own else {}
        return judge(
            Observed(live, self.task, own, {name for (_, name), n in nodes.items() if not n["ready"]})
        )

    async def _read_pods(self, live: Json) -> list[Json]:
        selectors = {"labelSelector": selector_of(live)}
        try:
            return await retry_transient(lambda: self._cluster.client.list(PODS, key_of(live)[0], selectors))
        except ApiError:  # Without the right to read pods, only the workload's own status is judged.
            return []

    async def _watch_pods(self, live: Json, stack: AsyncExitStack) -> Informer:
        pods = Informer(self._cluster.client, PODS, key_of(live)[0], {"labelSelector": selector_of(live)})
        for informer in (pods, self._cluster.informers.of(NODES)):
            stack.enter_context(informer.listening(lambda _: self._changed.set()))
        return await stack.enter_async_context(pods.running())
