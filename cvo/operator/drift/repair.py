"""Watches the objects that a rollout has applied, and repairs their drift."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from cvo.apply import proxy_and_tls
from cvo.apply.errors import ManifestError, drift_conflict, error_blocker
from cvo.apply.result import Applied, ApplyResult
from cvo.engine import events
from cvo.engine.callbacks import Callbacks
from cvo.engine.context import ClusterContext
from cvo.engine.manifest_applier import Applier
from cvo.engine.ownership.owner import OwnedError
from cvo.engine.preflight import CheckedRelease
from cvo.health.check_types import Severity
from cvo.kube.by_name import Key, key_of, named
from cvo.kube.errors import KubeError
from cvo.kube.informer import Informer
from cvo.kube.resources import Resource
from cvo.kube.workqueue import WorkQueue
from cvo.objects import CLUSTER_OPERATOR, CRD, JOB, NAMESPACE, Identity, Json
from cvo.operator.drift import detect
from cvo.operator.drift.detect import Backoff, Fingerprint
from cvo.payload.task import Task

_WORKERS = 8
_QUIET_TRIES = 4
_LONGEST_RETRY = 60.0


@dataclass(slots=True)
class _Tracked:
    task: Task
    applied: Fingerprint = field(default=Fingerprint(0, 0, ()))
    content: int = 0
    watch: tuple[Informer, Key] | None = None
    due: bool = False
    """To be applied, whatever the watch shows."""
    failures: int = 0
    backoff: Backoff = field(default_factory=Backoff)
    in_conflict: bool = False

    @property
    def seen(self) -> Fingerprint | None:
        return self.watch[0].objects.get(self.watch[1], {}).get("fingerprint") if self.watch else None

    @property
    def has_drifted(self) -> bool:
        if not self.watch or self.watch[0].version < self.applied.version:
            return False
        seen = self.seen
        return not seen or (seen.version > self.applied.version and seen.ours != self.applied.ours)


class DriftReconciler(Callbacks):
    needs_content = True

    def __init__(self, cluster: ClusterContext, group: asyncio.TaskGroup, release: CheckedRelease) -> None:
        self._cluster, self._payload, self._emit = cluster, release.payload, cluster.bus
        self._applier = Applier(cluster, release, at_rest=True)
        # A Job runs once, and is not kept. Of several manifests for one object, the last counts.
        latest = {task.identity: task for task in release.plan.tasks if not task.skip and not task.hook}
        self._tasks = {key: task for key, task in latest.items() if task.applies and key.type != JOB}
        self._tracked: dict[Identity, _Tracked] = {}
        self._outdated: set[Identity] = set()
        """Objects whose injected settings changed before they were tracked."""
        self._informers: dict[Resource, Informer] = {}
        self._queue = WorkQueue(group, self._reconcile)
        self._pool = asyncio.Semaphore(_WORKERS)
        for source in set(filter(None, map(self._settings_source, self._tasks.values()))):
            self._watch_settings(source)

    @property
    def count(self) -> int:
        return len(self._tracked)

    def after_apply(self, task: Task, live: Json) -> None:
        """Tracks the object, from the server's answer."""
        if task.identity in self._tasks:
            tracked = self._tracked.setdefault(task.identity, _Tracked(task))
            tracked.applied = self._fingerprint(live, task.identity)
            tracked.content = detect.content_digest(live)
            self._enqueue(tracked, due=task.identity in self._outdated)
            self._outdated.discard(task.identity)

    def before_task(self, task: Task) -> None:
        """Stops tracking an object for which another manifest is about to be applied."""
        if not task.hook and (tracked := self._tracked.pop(task.identity, None)):
            self._queue.cancel(task.identity)
            self._emit(events.DriftCleared(tracked.task))

    async def apply_all(self, workers: int) -> None:
        """Applies every manifest, where no rollout has. Nothing waits for anything else."""

        async def work(tasks: Iterator[Task]) -> None:
            for task in tasks:
                try:
                    applied = await self._applier.apply_in_full(task)
                except (KubeError, ManifestError):
                    self._enqueue(self._tracked.setdefault(task.identity, _Tracked(task)), due=True)
                else:
                    # A gate's own annotation follows the overrides, and that is nobody's drift.
                    is_drift = task.type != CLUSTER_OPERATOR or applied.outcome is ApplyResult.CREATED
                    self._report(task, applied, (), is_drift=is_drift)

        remaining = iter(self._tasks.values())
        async with asyncio.TaskGroup() as group:
            for _ in range(workers):
                group.create_task(work(remaining))

    async def resync(self) -> None:
        """Reads every object, for what a watch cannot show. Only one that differs is written."""
        for identity, tracked in list(self._tracked.items()):
            if tracked.watch and identity not in self._queue:
                with suppress(KubeError):
                    informer, (namespace, name) = tracked.watch
                    live = await self._cluster.client.get(informer.resource, name, namespace)
                    if live is None or self._differs(live, tracked):
                        self._enqueue(tracked, due=True)

    def _differs(self, live: Json, tracked: _Tracked) -> bool:
        if detect.content_digest(live) == tracked.content:
            return False
        # An apply would remove another tool's claim, so only drift is reason enough for one.
        manifest = self._payload.manifest(tracked.task)
        if detect.added_by_tools(live, manifest, self._cluster.client.manager):
            return self._fingerprint(live, tracked.task.identity).ours != tracked.applied.ours
        return True

    def _enqueue(self, tracked: _Tracked, *, due: bool = False) -> None:
        tracked.due |= due
        self._queue.add(tracked.task.identity)

    async def _reconcile(self, identity: Identity) -> float | None:
        tracked = self._tracked[identity]
        try:
            tracked.watch = tracked.watch or await self._watch(tracked.task)
            while tracked.due or tracked.has_drifted:
                await self._repair(tracked)
        except (KubeError, ManifestError) as error:
            tracked.failures += 1
            if tracked.failures > _QUIET_TRIES:
                tracked.in_conflict = False
                blocker = error_blocker(tracked.task, error)
                if isinstance(error, OwnedError):
                    blocker = error_blocker(tracked.task, error, "Remove its manifest from this release.")
                    blocker = replace(blocker, severity=Severity.REPORT)
                self._emit(events.DriftUnrepaired(tracked.task, blocker))
            return min(0.05 * 2.0 ** min(tracked.failures, 20), _LONGEST_RETRY)
        tracked.failures = 0
        if tracked.in_conflict and tracked.backoff.at(time.monotonic()).pause:
            return tracked.backoff.last + detect.CALM_SECONDS - time.monotonic()
        tracked.in_conflict = False
        self._emit(events.DriftCleared(tracked.task))
        return None

    async def _repair(self, tracked: _Tracked) -> None:
        task = tracked.task
        if not tracked.failures:
            backoff = tracked.backoff = tracked.backoff.at(time.monotonic())
            if backoff.pause:
                tracked.in_conflict = True
                blocker = drift_conflict(task, backoff.managers)
                self._emit(events.DriftUnrepaired(task, blocker, backoff.managers or ("unknown",)))
                await asyncio.sleep(backoff.pause)
        async with self._pool:
            before, seen, drifted, due = tracked.applied, tracked.seen, tracked.has_drifted, tracked.due
            tracked.due = False
            try:
                applied = await self._applier.apply_in_full(task)
            except BaseException:
                tracked.due |= due
                raise
        tracked.failures = 0
        managers: tuple[str, ...] = ()
        if drifted and applied.outcome is not ApplyResult.UNCHANGED:  # Filling a placeholder is no conflict.
            after = self._fingerprint(applied.live, task.identity)
            managers = detect.conflicting_managers(before, seen, after) if seen else ()
            tracked.backoff = tracked.backoff.extended(time.monotonic(), managers)
        self._report(task, applied, managers)
        if applied.outcome is ApplyResult.CREATED and task.type in (NAMESPACE, CRD):
            for other in self._tracked.values():
                if other.failures:
                    other.failures = 1
                    self._enqueue(other)

    def _report(
        self, task: Task, applied: Applied, managers: tuple[str, ...], *, is_drift: bool = True
    ) -> None:
        self.after_apply(task, applied.live)
        if is_drift and applied.outcome is not ApplyResult.UNCHANGED:
            self._emit(events.Repaired.of(task, applied, managers=managers))
        else:
            self._emit(events.TaskApplied.of(task, applied))

    def _fingerprint(self, live: Json, identity: Identity) -> Fingerprint:
        return detect.fingerprint(
            live, self._payload.manifest(self._tasks[identity]), self._cluster.client.manager
        )

    async def _watch(self, task: Task) -> tuple[Informer, Key]:
        resource = await self._applier.resource_of(task)
        if resource not in self._informers:
            self._informers[resource] = self._cluster.informers.start(self._informer(resource))
        return self._informers[resource], self._applier.key_of(task, resource)

    def _informer(self, resource: Resource) -> Informer:
        """Of metadata alone, so it reads no Secret's value."""
        tasks = (task for task in self._tasks.values() if task.type == resource.type)
        wanted = {self._applier.key_of(task, resource): task.identity for task in tasks}

        def transform(live: Json) -> Json:
            key = key_of(live)
            metadata = {"namespace": key[0], "name": key[1]}
            return {"metadata": metadata, "fingerprint": self._fingerprint(live, wanted[key])}

        def changed(live: Json | None) -> None:
            if (error := informer.error) and not error.transient and getattr(error, "code", 0) != 404:
                self._emit(events.Warned(f"only the resync can notice drift in {resource.plural}: {error}"))
            for identity in [wanted[key_of(live)]] if live else wanted.values() if informer.live else ():
                if tracked := self._tracked.get(identity):
                    self._enqueue(tracked)

        client = self._cluster.client
        informer = Informer(client, resource, transform=transform, only=wanted, metadata_only=True)
        informer.listen(changed)
        return informer

    def _settings_source(self, task: Task) -> Resource | None:
        return proxy_and_tls.source_of(task.type, self._payload.manifest(task).annotations)

    def _watch_settings(self, source: Resource) -> None:
        users = [key for key, task in self._tasks.items() if self._settings_source(task) == source]

        def changed(live: Json | None) -> None:
            for identity in users if live else ():
                if tracked := self._tracked.get(identity):
                    self._enqueue(tracked, due=True)
                else:
                    self._outdated.add(identity)

        informer = Informer(
            self._cluster.client, source, "", named("cluster"), optional=True, metadata_only=True
        )
        self._cluster.informers.start(informer).listen(changed)
