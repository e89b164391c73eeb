"""Warns of the objects that `--wait-for workloads` does not wait for, and that say they are not ready."""

from collections.abc import Iterable

from cvo.engine.context import ClusterContext
from cvo.health.checks_by_kind import is_optional, judge
from cvo.payload.task import Task
from cvo.plan.model import Plan
from cvo.state.live_objects import LiveObjects
from cvo.status.object_health import not_awaited


async def warn_if_not_ready(cluster: ClusterContext, plan: Plan, tasks: Iterable[Task]) -> None:
    objects = LiveObjects(cluster.client, cluster.discovery, plan.namespace)
    await objects.read(task for task in tasks if is_optional(task))
    for task in sorted(objects.whole, key=lambda task: task.index):
        if blocker := judge(objects.observe(task)):
            cluster.bus.warn(not_awaited(blocker))
