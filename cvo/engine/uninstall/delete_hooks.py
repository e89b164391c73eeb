"""Finds a release's delete hooks in its stored payload, and runs them."""

import re
from dataclasses import dataclass, replace
from functools import partial

import msgspec

from cvo.digests import digest_of
from cvo.engine import events, preflight
from cvo.engine.callbacks import Callbacks
from cvo.engine.context import ClusterContext
from cvo.engine.hook_rules import has_run
from cvo.engine.hook_runner import HookRunner
from cvo.engine.job_runner import JobRunner
from cvo.engine.manifest_applier import Applier
from cvo.engine.preflight import CheckedRelease
from cvo.engine.retry import RetryPolicy
from cvo.engine.scheduler import TaskFailedError, WorkerSlot
from cvo.engine.sinks.journal import JournalWriter
from cvo.engine.uninstall.model import Survey
from cvo.engine.uninstall.record import UninstallRecord
from cvo.errors import CvoError
from cvo.kube.resources import Resource
from cvo.kube.retry import retry_transient
from cvo.objects import Identity, Json
from cvo.payload.exclusion_rules import Unmanaged
from cvo.payload.hooks import Occasion
from cvo.payload.task import Task
from cvo.plan.graph import Mode
from cvo.plan.model import Plan
from cvo.state.inventory import Inventory
from cvo.state.journal_format import Journal
from cvo.state.payloads.store import DamagedPayloadError
from cvo.status.decide_rollout import RolloutOptions, decide

NO_HOOKS = "--no-hooks"


@dataclass(frozen=True, slots=True)
class DeleteHooks:
    release: CheckedRelease
    """With its delete hooks in place of the others."""

    @property
    def tasks(self) -> list[Task]:
        return [task for task in self.release.plan.applied if task.hook]

    def since(self, began: str) -> "DeleteHooks":
        """A hook runs once for each uninstall, however many tries that takes. `began` tells them apart."""
        decision = self.release.decision
        plan = msgspec.structs.replace(decision.plan, release_id=run_prefix(began), visit=0)
        return DeleteHooks(replace(self.release, decision=replace(decision, plan=plan)))

    def has_run(self, task: Task, inventory: Inventory) -> bool:
        plan = self.release.plan
        last = task if task.runs else plan.hooks_with(task)[-1]
        return has_run(plan, last, inventory.get(last.identity))

    async def run(
        self, cluster: ClusterContext, record: UninstallRecord, component: str, *, post: bool
    ) -> None:
        turn = [t for t in self.tasks if t.component == component and t.hook and t.hook.post == post]
        if all(self.has_run(task, record.inventory) for task in turn):
            return
        for task in turn:
            if not self.has_run(task, record.inventory):
                cluster.bus.info(f"Running the {name_of(task)} hook {task.identity}")
                found = await self._locate(cluster, task.identity, task.api_version)
                record.expect_hook(task, found[1] if found else None)
                await record.flush()
            await self._run(cluster, record, task)

    async def _run(self, cluster: ClusterContext, record: UninstallRecord, task: Task) -> None:
        # With no earlier Plan, no entry of the inventory is taken for one that this Plan has dropped.
        release = replace(self.release, journal=Journal(inventory=dict(record.inventory)))
        journal, applier = JournalWriter(cluster, release), Applier(cluster, release)
        retry = RetryPolicy(release.plan, cluster.bus, forever=False)
        for ready in (*release.plan.namespaces.values(), *release.plan.crds.values()):
            retry.dependencies.add(ready, changed=False)  # Nothing is going to create them.
        jobs = JobRunner(cluster, release, applier, retry, journal, Callbacks())
        runner = HookRunner(cluster, release, applier, retry, journal, jobs)
        with cluster.bus.subscribed(lambda e: journal(e) if isinstance(e, events.TaskApplied) else None):
            try:
                await runner.run(task, WorkerSlot())
            except TaskFailedError:
                raise _failure(cluster, task) from None
            finally:
                record.inventory = dict(journal.current.inventory)

    async def _locate(
        self, cluster: ClusterContext, identity: Identity, api_version: str
    ) -> tuple[Resource, Json] | None:
        namespace = self.release.plan.namespace
        return await retry_transient(partial(cluster.discovery.locate, identity, api_version, namespace))

    async def leftovers(self, cluster: ClusterContext, survey: Survey, component: str) -> Survey:
        """A survey of no more than the objects that the component's hooks have made."""
        inventory, objects, resources = survey.journal.inventory, {}, dict(survey.resources)
        own = {
            t.identity: inventory[t.identity]
            for t in self.tasks
            if t.component == component and t.identity in inventory
        }
        for identity, entry in own.items():
            if entry.hook and (found := await self._locate(cluster, identity, entry.api_version)):
                resources[identity.type], objects[Identity.of(found[1])] = found
        return replace(survey, journal=Journal(inventory=own), objects=objects, resources=resources)


def run_prefix(began: str) -> str:
    return f"uninstall-{digest_of(began.encode())[-8:]}"


def name_of(hook: Task) -> str:
    return "post-delete" if hook.hook and hook.hook.post else "pre-delete"


def sign_of_hooks(plan: Plan | None) -> str:
    """The journal names a hook's occasions only if it is for neither an install nor an update."""
    if not plan or not plan.has_components:
        return ""
    if any(
        re.search(r"helm.sh/hook: .*(pre|post)-delete", each.why, re.IGNORECASE) for each in plan.excluded
    ):
        return "has delete hooks"
    has_hooks = any(task.hook for task in plan.tasks) or any(
        "is a hook" in each.why for each in plan.excluded
    )
    return "has hooks, which may be delete hooks too" if has_hooks else ""


async def read_hooks(cluster: ClusterContext, plan: Plan) -> DeleteHooks:
    """Raises DamagedPayloadError."""
    payloads = cluster.store.payloads
    try:
        entry = next((each for each in await payloads.index() if each.release_id == plan.release_id), None)
        if entry is None:
            raise DamagedPayloadError(f"the cluster has no stored payload of {plan.version}")
        stored = await payloads.read(entry)
    except DamagedPayloadError as error:
        raise DamagedPayloadError(
            f"the release {sign_of_hooks(plan)}, but {error}",
            f"Apply that release again, which stores it. Or pass {NO_HOOKS} to go on without them.",
        ) from None
    load_options = replace(stored.load_options, unmanaged=tuple(map(Unmanaged.parse, plan.unmanaged)))
    found = await preflight.propose(cluster, load_options, stored.for_occasion(Occasion.DELETE))
    options = RolloutOptions(strict_fields=False)
    decision = replace(decide(found.state, found.payload, options), plan=Plan.of(found.payload, Mode.UPDATE))
    return DeleteHooks(CheckedRelease(found.payload, found.state, found.journal, options, decision))


def _failure(cluster: ClusterContext, task: Task) -> CvoError:
    blocker = cluster.bus.progress.blocked[task].blocker
    fix = "Fix the cause"
    if task.runs and not (task.hook and task.hook.replace_failed):
        fix += f", delete it (`{task.identity.command('delete')}`)"
    return CvoError(
        f"the {name_of(task)} hook {task.identity} failed: {blocker.description}",
        f"{fix}, then run the same command to continue. Or pass {NO_HOOKS} to go on without hooks.",
    )
