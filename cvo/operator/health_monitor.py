"""Goes on checking the health of a release's objects once it is complete."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from cvo.engine.context import ClusterContext
from cvo.engine.events import TaskBlocked, TaskCleared
from cvo.engine.manifest_applier import Applier
from cvo.engine.not_awaited import warn_if_not_ready
from cvo.engine.preflight import CheckedRelease
from cvo.engine.verification import Verification
from cvo.health.check_types import Observed
from cvo.health.checks_by_kind import Judge, is_optional, required_report
from cvo.health.status_age import status_predates_apply
from cvo.kube.by_name import Key
from cvo.kube.errors import NotServedError
from cvo.kube.informer import Informer
from cvo.kube.resources import STORAGE_CLASSES, Resource
from cvo.objects import CLAIM, Json, Kind
from cvo.payload.kinds import is_built_in
from cvo.payload.task import Task
from cvo.state.status_schemas import StatusSchema, StatusSchemas


class HealthMonitor:
    def __init__(self, cluster: ClusterContext, release: CheckedRelease) -> None:
        self._cluster, self._plan, self._applier = cluster, release.plan, Applier(cluster, release)
        self._schemas = StatusSchemas(cluster.client, release.payload, release.plan)
        self._listed = {identity for identity, entry in release.inventory.items() if entry.not_verified}
        self._watched: list[tuple[Informer, Key, Task, Judge]] = []
        self._verifications: dict[Task, Verification] = {}
        self._classes: Informer | None = None

    async def sync(self) -> None:
        """Starts an informer of each kind, and waits for it."""
        by_kind: dict[Kind, dict[Task, Judge]] = {}
        for task in {task.identity: task for task in self._plan.applied if task.stays}.values():
            check = self._plan.check_of(task)
            if check and check.after_completion and (check.is_optional or not task.create_only):
                by_kind.setdefault(task.type, {})[task] = check.after_completion
        for judges in by_kind.values():
            with suppress(NotServedError):  # The repair of its objects reports that.
                await self._watch(judges)
        if CLAIM in by_kind:
            self._classes = await self._cluster.informers.of(STORAGE_CLASSES).synced()

    def start(self) -> None:
        """Judges every object now, and again whenever it changes."""
        for informer, key, task, judge in self._watched:
            check = partial(self._check, informer, key, task, judge)
            informer.listen(check, key)
            if self._classes and task.type == CLAIM:
                self._classes.listen(check)
            check(None)

    async def warn_of_others(self) -> None:
        """Of the objects that are not watched, because the release does not wait for them."""
        if not self._plan.wait_for_all:
            await warn_if_not_ready(self._cluster, self._plan, (t for t in self._plan.applied if t.stays))

    async def _watch(self, judges: dict[Task, Judge]) -> None:
        """The tasks are of one kind."""
        resource = await self._resource_of(next(iter(judges)))
        schema = await self._schemas.of(resource) if any(map(is_optional, judges)) else StatusSchema.SILENT
        wanted = {self._applier.key_of(task, resource): task for task in judges if schema.has_health(task)}
        if not wanted:
            return
        informer = Informer(self._cluster.client, resource, only=wanted, optional=True)
        await self._cluster.informers.start(informer).synced()
        for key, task in wanted.items():
            self._watched.append((informer, key, task, judges[task]))
            if is_optional(task) and schema.reports(task) and not is_built_in(task.type):
                self._verifications[task] = await self._verification(informer, key, task)

    async def _verification(self, informer: Informer, key: Key, task: Task) -> Verification:
        """It takes over the doubts of the rollout, whichever process ran that."""
        client, bus = self._cluster.client, self._cluster.bus
        rolled_out = bus.progress.end is not None
        listed = task in bus.progress.not_verified if rolled_out else task.identity in self._listed
        live = await client.get(informer.resource, key[1], key[0]) if listed else informer.objects.get(key)
        is_old = bool(listed and live and status_predates_apply(live, client.manager))
        verification = Verification(task, live or {}, bus, status_is_old=is_old, listed=listed)
        verification.has_time = False
        return verification

    async def _resource_of(self, task: Task) -> Resource:
        """From the release's CRD, since the cluster's may have been deleted, and is repaired only later."""
        if (crd := self._plan.crds.get(task.type)) and crd.defines:
            return Resource(task.api_version, task.kind, crd.defines.plural, crd.defines.namespaced)
        return await self._applier.resource_of(task)

    def _check(self, informer: Informer, key: Key, task: Task, judge: Judge, _changed: Json | None) -> None:
        live = informer.objects.get(key) or informer.resource.new(task.name, task.namespace)
        observed = Observed(live, task, storage_classes=self._classes.by_name() if self._classes else None)
        if verification := self._verifications.get(task):
            observed = replace(observed, verdict=required_report(observed))
        blocker = (verification.around(judge) if verification else judge)(observed)
        self._cluster.bus(TaskBlocked(task, blocker) if blocker else TaskCleared(task))
        if verification:
            verification.report()
