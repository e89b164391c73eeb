"""Keeps the objects that a pass has applied as their manifests say: it watches them, and repairs drift."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from cvo.apply import inject
from cvo.apply.errors import ManifestError, drift_conflict, failure
from cvo.apply.server_side import Applied, ApplyResult
from cvo.engine import events
from cvo.engine.applier import Applier
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import KubeError
from cvo.kube.informer import Informer, InformerFactory, Key, key_of, named
from cvo.kube.resources import CLUSTER_OPERATORS, Resource
from cvo.objects import CLUSTER_OPERATOR, CRD, JOB, NAMESPACE, Identity, Json
from cvo.operator.drift import detect
from cvo.operator.drift.detect import Backoff, Fingerprint
from cvo.payload.selection import Task
from cvo.status.blockers import Blocker

_WORKERS = 8
_QUIET_TRIES = 4
_LONGEST_RETRY = 60.0


@dataclass(slots=True)
class _Guard:
    task: Task
    good: Fingerprint = field(default=Fingerprint(0, 0, ()))
    content: int = 0
    place: tuple[Informer, Key] | None = None
    due: bool = False
    """To be applied, whatever the watch shows."""
    failures: int = 0
    streak: Backoff = field(default_factory=Backoff)
    said: Blocker | None = None
    tending: asyncio.Task[None] | None = None
    stirred: asyncio.Event | None = None

    @property
    def seen(self) -> Fingerprint | None:
        return self.place[0].objects.get(self.place[1], {}).get("sighting") if self.place else None

    @property
    def has_drifted(self) -> bool:
        if not self.place or self.place[0].version < self.good.version:
            return False
        return not (seen := self.seen) or (seen.version > self.good.version and seen.mark != self.good.mark)


class DriftReconciler:
    """It learns from the event stream which objects the pass has reached."""

    def __init__(
        self,
        client: Client,
        discovery: Discovery,
        watches: InformerFactory,
        group: asyncio.TaskGroup,
        writer: Applier,
        begun: events.PassStarted,
        emit: events.Emit,
    ) -> None:
        self._client, self._discovery, self._watches, self._group = client, discovery, watches, group
        self._writer, self._emit, self._chains = writer, emit, begun.graph.chains()
        self._namespace = begun.payload.selection.namespace
        # A Job is an act, not a state. Of several manifests for one object, the last counts.
        latest = {task.manifest.identity: task for task in begun.payload.tasks if not task.skip}
        self._tasks = {key: task for key, task in latest.items() if task.applies and key.type != JOB}
        self._guards: dict[Identity, _Guard] = {}
        self._outdated: set[Identity] = set()
        """Those whose injected settings changed, perhaps while they were on their way."""
        self._kinds: dict[Resource, Informer] = {}
        self._pool = asyncio.Semaphore(_WORKERS)
        for source in {_source(task) for task in self._tasks.values()}:
            if source:
                self._follow_settings(source)

    @property
    def count(self) -> int:
        return len(self._guards)

    def __call__(self, event: events.Event) -> None:
        if not isinstance(event, events.TaskEvent) or event.task.manifest.identity not in self._tasks:
            return
        identity = event.task.manifest.identity
        if isinstance(event, events.TaskStarted) and (guard := self._guards.pop(identity, None)):
            # Another manifest for this object has its turn.
            if guard.tending:
                guard.tending.cancel()
            self._say(guard, None)
        elif isinstance(event, events.TaskApplied) and event.live:
            guard = self._guards.setdefault(identity, _Guard(event.task))
            guard.good = detect.fingerprint(event.live, self._tasks[identity].manifest)
            guard.content = detect.content_digest(event.live)
            self._stir(guard, due=identity in self._outdated)
            self._outdated.discard(identity)

    async def sweep(self, workers: int) -> None:
        """Applies every manifest, where no pass has. Nothing waits for anything else."""

        async def work(tasks: Iterator[Task]) -> None:
            for task in tasks:
                try:
                    applied = await self._write(task)
                    # A gate's own annotation follows the overrides, and that is nobody's drift.
                    is_gate = task.manifest.identity.type == CLUSTER_OPERATOR
                    self._tell(
                        task, applied, (), repair=not is_gate or applied.outcome is ApplyResult.CREATED
                    )
                except (KubeError, ManifestError):
                    self._stir(self._guards.setdefault(task.manifest.identity, _Guard(task, due=True)))

        remaining = iter(self._tasks.values())
        async with asyncio.TaskGroup() as group:
            for _ in range(workers):
                group.create_task(work(remaining))

    async def resync(self) -> None:
        """Reads every object, for what a watch cannot show. Only one that differs is written."""
        for guard in list(self._guards.values()):
            if guard.place and not guard.tending:
                with suppress(KubeError):
                    watch, (namespace, name) = guard.place
                    live = await self._client.get(watch.resource, name, namespace)
                    if live is None or detect.content_digest(live) != guard.content:
                        self._stir(guard, due=True)

    def _stir(self, guard: _Guard, *, due: bool = False) -> None:
        guard.due |= due
        if guard.stirred:
            guard.stirred.set()
        elif guard.due or not guard.place or guard.has_drifted:
            guard.stirred = asyncio.Event()
            work = self._tend(guard)
            try:
                guard.tending = self._group.create_task(work)
            except RuntimeError:  # The group is shutting down.
                work.close()

    async def _tend(self, guard: _Guard) -> None:
        while True:
            try:
                guard.place = guard.place or await self._place(guard.task)
                if guard.due or guard.has_drifted:
                    await self._repair(guard)
                    continue
            except (KubeError, ManifestError) as error:
                guard.failures += 1
                if guard.failures > _QUIET_TRIES:
                    self._say(guard, failure(guard.task, error))
                await _rest(guard, min(0.05 * 2 ** min(guard.failures, 20), _LONGEST_RETRY))
                continue
            guard.failures = 0
            if not (
                guard.said and guard.said == self._fight(guard) and guard.streak.at(time.monotonic()).pause
            ):
                break
            await _rest(guard, guard.streak.last + detect.CALM_SECONDS - time.monotonic())
        guard.tending = guard.stirred = None
        self._say(guard, None)

    async def _repair(self, guard: _Guard) -> None:
        if not guard.failures:
            guard.streak = guard.streak.at(time.monotonic())
            if guard.streak.pause:
                self._say(guard, self._fight(guard), guard.streak.rivals or ("unknown",))
                await asyncio.sleep(guard.streak.pause)
        async with self._pool:
            good, seen, drifted, due = guard.good, guard.seen, guard.has_drifted, guard.due
            guard.due = False
            try:
                applied = await self._write(guard.task)
            except BaseException:
                guard.due |= due
                raise
        guard.failures = 0
        rivals = (
            detect.conflicting_managers(good, seen, detect.fingerprint(applied.live, guard.task.manifest))
            if seen and drifted
            else ()
        )
        if drifted:
            guard.streak = guard.streak.extended(time.monotonic(), rivals)
        self._tell(guard.task, applied, rivals)
        if applied.outcome is ApplyResult.CREATED and guard.task.manifest.identity.type in (NAMESPACE, CRD):
            for other in self._guards.values():
                if other.failures:
                    other.failures = 1
                    self._stir(other)

    async def _write(self, task: Task) -> Applied:
        if task.manifest.identity.type == CLUSTER_OPERATOR:
            return await self._writer.announce_operator(task, self._chains[task])
        return await self._writer.apply(task)

    def _tell(self, task: Task, applied: Applied, rivals: tuple[str, ...], *, repair: bool = True) -> None:
        if applied.outcome is ApplyResult.UNCHANGED or not repair:
            self._emit(events.TaskApplied(task, applied.outcome, applied.receipt, live=applied.live))
        else:
            self._emit(events.Repaired(task, applied.outcome, applied.receipt, rivals, live=applied.live))

    def _say(self, guard: _Guard, blocker: Blocker | None, rivals: tuple[str, ...] = ()) -> None:
        if blocker != guard.said:
            guard.said = blocker
            self._emit(
                events.DriftHeld(guard.task, blocker, rivals) if blocker else events.DriftCleared(guard.task)
            )

    @staticmethod
    def _fight(guard: _Guard) -> Blocker:
        return drift_conflict(guard.task, guard.streak.rivals)

    async def _place(self, task: Task) -> tuple[Informer, Key]:
        manifest = task.manifest
        if manifest.identity.type == CLUSTER_OPERATOR:
            resource = CLUSTER_OPERATORS
        else:
            resource = await self._discovery.resolve(manifest.api_version, manifest.identity.kind)
        if resource not in self._kinds:
            self._kinds[resource] = self._watch(resource)
        return self._kinds[resource], self._key(resource, manifest.identity)

    def _key(self, resource: Resource, identity: Identity) -> Key:
        return (identity.namespace or self._namespace) if resource.namespaced else "", identity.name

    def _watch(self, resource: Resource) -> Informer:
        """As narrow as the release allows, and of metadata alone: it reads no Secret's value."""
        wanted = {self._key(resource, key): key for key in self._tasks if key.type == resource.type}

        def keep(live: Json) -> Json | None:
            if (key := key_of(live)) not in wanted:
                return None
            sighting = detect.fingerprint(live, self._tasks[wanted[key]].manifest)
            return {"metadata": {"namespace": key[0], "name": key[1]}, "sighting": sighting}

        def changed(live: Json | None) -> None:
            if watch.error and not watch.error.transient and getattr(watch.error, "code", 0) != 404:
                self._emit(
                    events.Warned(f"only the resync can notice drift in {resource.plural}: {watch.error}")
                )
            for identity in [wanted[key_of(live)]] if live else wanted.values() if watch.live else ():
                if guard := self._guards.get(identity):
                    self._stir(guard)

        namespaces, names = (set(part) for part in zip(*wanted, strict=True))
        namespace = namespaces.pop() if len(namespaces) == 1 else ""
        selectors = named(names.pop()) if len(names) == 1 else None
        watch = Informer(self._client, resource, namespace, selectors, keep, metadata_only=True)
        watch.listen(changed)
        return self._watches.start(watch)

    def _follow_settings(self, source: Resource) -> None:
        def changed(live: Json | None) -> None:
            for identity, task in self._tasks.items() if live else ():
                if _source(task) != source:
                    continue
                if guard := self._guards.get(identity):
                    self._stir(guard, due=True)
                else:
                    self._outdated.add(identity)

        watch = Informer(self._client, source, "", named("cluster"), optional=True, metadata_only=True)
        self._watches.start(watch).listen(changed)


def _source(task: Task) -> Resource | None:
    return inject.source_of(task.manifest.identity.type, task.manifest.annotations)


async def _rest(guard: _Guard, seconds: float) -> None:
    assert guard.stirred
    guard.stirred.clear()
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await guard.stirred.wait()
