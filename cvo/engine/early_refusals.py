"""Asks the other releases and the delete guard before a rollout, so that a refusal comes before any write."""

from dataclasses import replace

from cvo.apply.dryrun import DryRunClient
from cvo.engine.bus import EventBus
from cvo.engine.context import ClusterContext
from cvo.engine.manifest_dry_run import Differ
from cvo.engine.ownership_check import check_names, overlap_of
from cvo.engine.preflight import CheckedRelease, Proposal
from cvo.errors import RefusedError
from cvo.objects import JOB
from cvo.payload.task import Task
from cvo.status.decide_rollout import RolloutOptions, decide

_NAMED = 10


async def before_lease(cluster: ClusterContext, proposal: Proposal, options: RolloutOptions) -> None:
    """So that a first install that is refused does not leave an empty release in the cluster."""
    await check_names(cluster, options.take_from)
    if not proposal.state.cluster_version:
        state, payload = proposal.state, proposal.payload
        decision = decide(state, payload, options)
        await _check_owners(cluster, CheckedRelease(payload, state, proposal.journal, options, decision))


async def check(cluster: ClusterContext, release: CheckedRelease) -> None:
    """Raises RefusedError."""
    await _check_owners(cluster, release)
    if not (tasks := _at_risk(release)):
        return
    client = DryRunClient(cluster.client.transport, cluster.client.manager)
    quiet = replace(cluster, client=client, bus=EventBus(redactor=cluster.bus.redactor))
    async with quiet.scoped() as scoped:
        refused = [each for each in await Differ(scoped, client, release, []).changes(tasks) if each.refused]
    if refused:
        raise _refusal(cluster, release, [(each.task, each.why, each.advice) for each in refused])


async def _check_owners(cluster: ClusterContext, release: CheckedRelease) -> None:
    if refused := (await overlap_of(cluster, release)).refused:
        causes = [(task, str(error), error.advice) for task, error in refused.items()]
        raise _refusal(cluster, release, causes, most=_NAMED)


def _refusal(
    cluster: ClusterContext,
    release: CheckedRelease,
    causes: list[tuple[Task, str, str]],
    most: int | None = None,
) -> RefusedError:
    """Each cause is a task, why it is refused, and advice."""
    text = "; ".join(f"{task.source}: {task.identity}: {why}" for task, why, _ in causes[:most])
    if most and causes[most:]:
        text += f"; and {len(causes) - most} more, which `cvo diff` lists"
    advice = " ".join(dict.fromkeys(advice for _, _, advice in causes))
    message = f"{release.plan.version} was refused, and no manifest was applied. {text}"
    return RefusedError(*map(cluster.bus.redactor.text, (message, advice)))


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
