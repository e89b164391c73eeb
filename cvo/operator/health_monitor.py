"""Goes on checking the health of a release's objects once it is complete."""

from functools import partial

from cvo.engine.context import ClusterContext
from cvo.engine.events import TaskBlocked, TaskCleared
from cvo.engine.manifest_applier import Applier
from cvo.engine.preflight import CheckedRelease
from cvo.health.check_types import Observed
from cvo.health.checks_by_kind import CHECKS, Judge
from cvo.kube.informer import Informer, Key, key_of
from cvo.kube.resources import Resource
from cvo.objects import Json
from cvo.payload.task import Task


class HealthMonitor:
    def __init__(self, cluster: ClusterContext, release: CheckedRelease) -> None:
        self._cluster, self._plan, self._applier = cluster, release.plan, Applier(cluster, release)
        self._watched: list[tuple[Informer, dict[Key, Task], Judge]] = []

    async def sync(self) -> None:
        """Starts an informer of each kind, and waits for it."""
        latest = [tasks[-1] for tasks in self._plan.applying.values() if not tasks[-1].create_only]
        for kind, check in CHECKS.items():
            if check.after_completion and (tasks := [task for task in latest if task.type == kind]):
                resource = await self._resource_of(tasks[0])
                wanted = {self._applier.key_of(task, resource): task for task in tasks}
                only = partial(_if_wanted, wanted)
                informer = Informer(self._cluster.client, resource, transform=only, optional=True)
                await self._cluster.informers.start(informer).synced()
                self._watched.append((informer, wanted, check.after_completion))

    def start(self) -> None:
        """Judges every object now, and again whenever it changes."""
        for informer, wanted, judge in self._watched:
            for key, task in wanted.items():
                informer.listen(partial(self._check, informer, key, task, judge), key)
                self._check(informer, key, task, judge, None)

    async def _resource_of(self, task: Task) -> Resource:
        """From the release's CRD, since the cluster's may have been deleted, and is repaired only later."""
        if (crd := self._plan.crds.get(task.type)) and crd.defines:
            return Resource(task.api_version, task.kind, crd.defines.plural, crd.defines.namespaced)
        return await self._applier.resource_of(task)

    def _check(self, informer: Informer, key: Key, task: Task, judge: Judge, _changed: Json | None) -> None:
        live = informer.objects.get(key) or informer.resource.new(task.name, task.namespace)
        blocker = judge(Observed(live, task))
        self._cluster.bus(TaskBlocked(task, blocker) if blocker else TaskCleared(task))


def _if_wanted(wanted: dict[Key, Task], live: Json) -> Json | None:
    return live if key_of(live) in wanted else None
