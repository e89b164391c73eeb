"""A gate waits, on a watch, until one object is healthy."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager

from cvo.apply.errors import error_blocker
from cvo.concurrency import wait_for_event
from cvo.engine.context import ClusterContext
from cvo.engine.events import TaskBlocked, TaskCleared
from cvo.engine.manifest_applier import Applier
from cvo.health.check_types import Blocker, Observed
from cvo.health.checks_by_kind import HealthCheck, Judge
from cvo.health.pods import owned_by, selector_of
from cvo.kube.by_name import key_of
from cvo.kube.errors import ApiError
from cvo.kube.informer import Informer, version_of
from cvo.kube.resources import NODES, PODS, STORAGE_CLASSES, WORKLOAD_RESOURCES, Resource
from cvo.kube.retry import retry_transient
from cvo.objects import CLAIM, CLUSTER_OPERATOR, JOB, Identity, Json, dig, holds, is_terminating, owner_uids
from cvo.payload.task import Task

# Most rollouts on a quick cluster end sooner than a watch of their pods would pay for itself.
_WATCH_PODS_AFTER = 1.0


class Gate:
    def __init__(
        self,
        cluster: ClusterContext,
        resource: Resource,
        applier: Applier,
        task: Task,
        check: HealthCheck,
        confirm: Callable[[], Awaitable[Json | None]],
    ) -> None:
        """`confirm` makes sure that the object is what the release says, and returns it.

        It returns None if there is nothing left to wait for.
        """
        self.task, self.check, self._confirm = task, check, confirm
        self._cluster, self._emit, self.resource = cluster, cluster.bus, resource
        whole = bool(task.rule) or resource == NODES
        # All ClusterOperators are watched in any case, since any may forbid an update.
        only = frozenset() if task.type == CLUSTER_OPERATOR else applier.keys_of(resource)
        self._informer = cluster.informers.of(resource, only=only, whole=whole)
        self._key = applier.key_of(task, resource)
        self._classes = cluster.informers.of(STORAGE_CLASSES) if task.type == CLAIM else None
        self._written: Json = {}
        self._last_seen: Json = {}
        self._judged: Json | None = None
        self._passed: tuple[Judge, Json] | None = None
        self._has_old_pods = False
        self._workloads: list[tuple[Informer, Json]] = []
        self._changed = asyncio.Event()

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Enter it before the object is applied, so that no change is missed."""
        with ExitStack() as stack:
            stack.enter_context(self._informer.listening(self._notice, self._key))
            if self._classes:
                stack.enter_context(self._classes.listening(lambda _: self.wake()))
            yield

    def wake(self) -> None:
        """Has `wait` judge the object again."""
        self._changed.set()

    def written(self, live: Json | None, *, old_pods: bool = False) -> None:
        """The server's answer, with the release's spec. Only that UID and generation can open the gate.

        With `old_pods`, the pods of earlier specs must have gone too.
        """
        copy = live | {"metadata": dict(live["metadata"])} if live else None
        self._written = (self._informer.trim(copy) or copy) if copy else {}
        self._has_old_pods |= old_pods and self.check.has_pods
        self._changed.set()

    async def catch_up(self, metadata: Json | None) -> None:
        """Takes what the server says now, in case the watch has missed it."""
        known = self._written and self._current(self.check.judge)
        if known and (metadata is None or version_of(metadata) > version_of(known)):
            await self._read_again()

    def follow(self, workloads: Iterable[Json]) -> None:
        """Of these, as the server holds them now, those that it owns are judged with it."""
        uid, client = dig(self._written, "metadata", "uid"), self._cluster.client
        self._workloads = [
            (Informer(client, WORKLOAD_RESOURCES[Identity.of(each).type], only={key_of(each)}), each)
            for each in workloads
            if uid in owner_uids(each)
        ]
        if self._workloads:
            self._passed = None

    def is_open(self, judge: Judge) -> bool:
        if not self._written:
            return True
        live = self._current(judge)
        if live is None or self._has_old_pods or not self._is_fresh():
            return False
        # Its pods may have excused it, and those are not read here.
        return self._passed == (judge, live) or self._judge(judge, live) is None

    async def wait(self, judge: Judge) -> Blocker | None:
        """Returns None once it is open, or a terminal blocker."""
        clock = asyncio.get_running_loop().time
        pods: Informer | None = None
        watch_pods_at = clock() + _WATCH_PODS_AFTER
        async with AsyncExitStack() as stack:
            for informer, _ in self._workloads:
                stack.enter_context(informer.listening(lambda _: self.wake()))
                await stack.enter_async_context(informer.running())
            while self._written:
                self._changed.clear()
                live = self._current(judge)
                if live is None:
                    await self._read_again()
                    continue
                blocker = self._judge(judge, live, pods.objects.values() if pods else ())
                if self.check.has_pods and (blocker.terminal if blocker else self._has_old_pods):
                    # Read them again: a watch of pods may lag behind the watch of their owner.
                    blocker = self._judge(judge, live, await self._read_pods(live))
                    watch_pods_at = 0
                self._judged = live
                if blocker and blocker.terminal:
                    return blocker
                if blocker is None and self._is_fresh():
                    self._passed, self._has_old_pods = (judge, live), False
                    if caveat := self.check.caveat(Observed(live, self.task)):
                        self._emit.warn(caveat)
                    break
                if self._informer.error:
                    blocker = error_blocker(self.task, self._informer.error)
                if blocker:
                    self._emit(TaskBlocked(self.task, blocker))
                if self.check.has_pods and not pods and clock() >= watch_pods_at:
                    pods = await self._watch_pods(live, stack)
                await wait_for_event(
                    self._changed, watch_pods_at - clock() if self.check.has_pods and not pods else None
                )
        self._emit(TaskCleared(self.task))
        return None

    @property
    def live(self) -> Json | None:
        """As `wait` last judged it."""
        return self._judged if self._written else None

    @property
    def sees_edits(self) -> bool:
        """It knows an edit by the generation, and a kind such as ConfigMap has none."""
        return not self._written or _spec_of(self._written)[1] is not None

    async def next_change(self) -> None:
        """Returns once the object has changed since `wait` last judged it."""
        await self._changed.wait()

    async def deleted(self) -> None:
        while (
            dig(self._informer.objects.get(self._key), "metadata", "uid") == self._written["metadata"]["uid"]
        ):
            await self._informer.next_change(key=self._key)

    async def _read_again(self) -> None:
        live = await self._confirm()
        self.written(
            live, old_pods=bool(live and self._written) and _spec_of(live) != _spec_of(self._written)
        )

    def _notice(self, obj: Json | None) -> None:
        self._last_seen = obj or self._last_seen
        self._changed.set()

    def _is_fresh(self) -> bool:
        """Whether what we know is current: from a live watch, or an answer that no watch has yet reached."""
        return self._informer.live or (self._informer.version == 0 and self._informer.error is None)

    def _current(self, judge: Judge) -> Json | None:
        """None if it is gone, or may no longer have the release's spec."""
        if self._informer.version < version_of(self._written):
            return self._written
        live, last = self._informer.objects.get(self._key), self._last_seen
        if live and _spec_of(live) == _spec_of(self._written):
            return live
        if self.task.type != JOB or dig(last, "metadata", "uid") != self._written["metadata"]["uid"]:
            return None
        if live and not is_terminating(live):
            return None
        # With a short time to live, a Job is gone as soon as it has ended.
        blocker = self._judge(judge, last)
        return last if (blocker.terminal if blocker else holds(last, "Complete")) else None

    def _judge(self, judge: Judge, live: Json, pods: Collection[Json] = ()) -> Blocker | None:
        own = owned_by(live, pods)
        nodes = self._cluster.informers.of(NODES).objects if own else {}
        down = {name for (_, name), node in nodes.items() if not node["ready"]}
        workloads = (
            read if informer.version < version_of(read) else informer.objects.get(key_of(read))
            for informer, read in self._workloads
        )
        classes = self._classes.by_name() if self._classes else None
        return judge(Observed(live, self.task, own, down, classes, [*filter(None, workloads)]))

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


def _spec_of(live: Json | None) -> tuple[str, int | None]:
    """The generation moves with the spec, and when the object is deleted."""
    return dig(live, "metadata", "uid"), dig(live, "metadata", "generation")
