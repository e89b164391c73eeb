"""Says what the abandoned release has done that a rollback does not undo."""

from collections.abc import AsyncIterator, Iterator, Mapping

from cvo.deletion.dependents import HOLDS_DATA
from cvo.engine.preflight import CheckedRelease
from cvo.health.jobs import has_ended
from cvo.kube.client import Client
from cvo.kube.resources import JOBS
from cvo.objects import JOB, Json, mappings
from cvo.payload.selected_payload import Payload
from cvo.payload.task import Task
from cvo.plan.model import Plan, Rollback
from cvo.state.journal_format import Journal
from cvo.status.stored_versions import removed_stored_versions, stored_versions


async def lasting_effects(
    client: Client, release: CheckedRelease, rollback: Rollback, crds: Mapping[Task, Json]
) -> list[str]:
    """`crds` are those that the rollback changes, as the cluster has them."""
    return [
        *[text async for text in _jobs_that_ran(client, rollback, release.journal)],
        *_stored_versions(release.payload, crds),
        *_objects(release.plan, rollback, release.journal),
    ]


def jobs_of_target(plan: Plan, rollback: Rollback) -> str:
    """Whether they run. Empty if it has none."""
    jobs = dict.fromkeys(task.identity.ref for task in plan.applied if task.type == JOB and not task.hook)
    if not jobs:
        return ""
    if rollback.run_jobs:
        return f"the Jobs of {plan.version} run as in an update, so these may run again: {', '.join(jobs)}"
    return f"the Jobs of {plan.version} have run, and do not run again without --run-jobs: {', '.join(jobs)}"


async def _jobs_that_ran(client: Client, rollback: Rollback, journal: Journal) -> AsyncIterator[str]:
    for identity, entry in journal.inventory.items():
        if (
            entry.ran_in > rollback.visit
            and not entry.deleted
            and not _is_rollbacks_own(entry.ran_in, journal)
        ):
            live = await client.get(JOBS, identity.name, identity.namespace) if identity.type == JOB else None
            if live and not has_ended(live):
                yield f"{identity} is still running, and will be stopped; what it has done so far stays"
            else:
                yield f"{identity} ran for a later release, and what it did stays"


def _is_rollbacks_own(visit: int, journal: Journal) -> bool:
    """A rollback that is continued has run hooks itself."""
    return bool(journal.plan and journal.plan.rollback and journal.plan.visit == visit)


def _stored_versions(payload: Payload, crds: Mapping[Task, Json]) -> Iterator[str]:
    for task, live in crds.items():
        versions = mappings(body := payload.body(task), "spec", "versions")
        storage = [each.get("name") for each in versions if each.get("storage")]
        others = ", ".join(each for each in stored_versions(live) if each not in storage)
        if others and not removed_stored_versions(live, body):
            yield f"objects of {task.name} that were stored as {others} stay so until they are next written"


def _objects(plan: Plan, rollback: Rollback, journal: Journal) -> Iterator[str]:
    for identity, entry in journal.inventory.items():
        if identity in plan.applying and entry.deleted and identity.type in HOLDS_DATA:
            yield f"{identity} was deleted by a later release; it is created again, without what it held"
    for identity in journal.plan.applying if journal.plan else ():
        found = journal.inventory.get(identity)
        if found and not found.hook and identity not in plan.task_of and found.added_in <= rollback.visit:
            yield f"{identity} was there before {rollback.from_version} changed it, and stays as it is now"
