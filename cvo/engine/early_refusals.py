"""Asks the delete guard before a rollout, so that a refusal comes before anything is written."""

from dataclasses import replace

from cvo.apply.dryrun import DryRunClient
from cvo.engine.bus import EventBus
from cvo.engine.context import ClusterContext
from cvo.engine.manifest_dry_run import Differ
from cvo.engine.preflight import CheckedRelease
from cvo.errors import RefusedError
from cvo.objects import JOB
from cvo.payload.task import Task


async def check(cluster: ClusterContext, release: CheckedRelease) -> None:
    """Raises RefusedError."""
    if not (tasks := _at_risk(release)):
        return
    client = DryRunClient(cluster.client.transport, cluster.client.manager)
    quiet = replace(cluster, client=client, bus=EventBus(redactor=cluster.bus.redactor))
    async with quiet.scoped() as scoped:
        refused = [each for each in await Differ(scoped, client, release, []).changes(tasks) if each.refused]
    if refused:
        causes = "; ".join(f"{each.task.source}: {each.task.identity}: {each.why}" for each in refused)
        advice = " ".join(dict.fromkeys(each.advice for each in refused))
        message = f"{release.plan.version} was refused, and no manifest was applied. {causes}"
        raise RefusedError(*map(cluster.bus.redactor.text, (message, advice)))


def _at_risk(release: CheckedRelease) -> list[Task]:
    """The tasks that may delete or repeat something, where no earlier manifest of the object changes that."""
    plan, first = release.plan, dict[object, Task]()
    for task in plan.tasks:
        first.setdefault(task.identity, task)
    expiring = {identity for identity, entry in release.inventory.items() if entry.may_expire}
    # A Job may be there to clear the way for a deletion.
    first_job = min((task.index for task in plan.applied if task.type == JOB), default=len(plan.tasks) + 1)
    return [
        task
        for task in first.values()
        if not plan.why_skipped(task)
        and (
            task.index < first_job
            if task.delete
            else release.payload.manifest(task).recreates or task.identity in expiring
        )
    ]
