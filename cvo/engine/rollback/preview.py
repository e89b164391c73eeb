"""Works out a rollback from the cluster alone: where it goes, and what it would do. It writes nothing."""

from dataclasses import dataclass, replace

import msgspec

from cvo.apply.placeholder_crds import is_placeholder
from cvo.engine import preflight
from cvo.engine.bus import EventBus
from cvo.engine.context import ClusterContext, open_cluster
from cvo.engine.diff_release import DiffResult, diff_release
from cvo.engine.events import PruneResult
from cvo.engine.manifest_dry_run import Action, Change
from cvo.engine.prune import ADMISSION
from cvo.engine.rollback import target
from cvo.engine.rollback.data_loss import Obstacle, obstacles
from cvo.engine.rollback.inputs import RollbackInputs
from cvo.engine.rollback.lasting_effects import jobs_of_target, lasting_effects
from cvo.errors import RefusedError, UsageError
from cvo.kube.client import Client
from cvo.kube.errors import first_cause, needing_rights
from cvo.kube.resources import CRDS
from cvo.kube.retry import retry_transient
from cvo.objects import Identity, mappings
from cvo.plan.model import Rollback
from cvo.state import rollbacks
from cvo.state.names import ReleaseRef
from cvo.state.payloads.store import DamagedPayloadError
from cvo.state.release_notes import uninstall_began
from cvo.state.releases import no_such_release
from cvo.status.decide_rollout import RolloutOptions


@dataclass(frozen=True, slots=True)
class RollbackChoices:
    to: str | None = None
    run_jobs: bool = False
    unmanaged: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class RollbackPreview:
    inputs: RollbackInputs
    diff: DiffResult
    lasting: list[str]
    """What it does not undo."""
    jobs: str
    obstacles: list[Obstacle]

    @property
    def refusal(self) -> RefusedError | None:
        decision = self.diff.decision
        opening = f"the rollback to {decision.plan.version} was refused, and no manifest was applied."
        if self.obstacles:
            causes = "".join(f"\n  {task.identity} cannot go back: {why}" for task, why in self.obstacles)
            flags = " ".join(f"--unmanaged {task.identity.ref}" for task, _ in self.obstacles)
            return RefusedError(
                opening + causes, f"To leave that as it is and roll back the rest, pass {flags}"
            )
        if decision.refusal:
            advice = "Pass --force to go on regardless, which history records."
            return RefusedError(f"{opening} {decision.refusal.message}", advice)
        return None


async def preview(
    client: Client,
    ref: ReleaseRef,
    choices: RollbackChoices,
    options: RolloutOptions,
    bus: EventBus,
    *,
    has_resident: bool,
) -> RollbackPreview:
    """The dry run's warnings go to `bus`."""
    try:
        with needing_rights():
            async with open_cluster(client, ref, EventBus(redactor=bus.redactor)) as cluster:
                inputs = await _read(cluster, choices, has_resident)
                options = inputs.options(options)
                diff = await diff_release(client, inputs.load_options, inputs.release, options, bus, ref)
                return await retry_transient(lambda: _examine(cluster, inputs, options, diff))
    except BaseExceptionGroup as errors:
        raise first_cause(errors) from None


async def _read(cluster: ClusterContext, choices: RollbackChoices, has_resident: bool) -> RollbackInputs:
    store = cluster.store
    state, journal = await store.read()
    if not state.history:
        raise await no_such_release(cluster.client, store.ref)
    if uninstall_began(state.cluster_version):
        advice = f"Finish that with `{store.ref.command('uninstall')}`, or apply the release again."
        raise RefusedError("the release is partly uninstalled", advice)
    # A resident operator goes on pruning by itself.
    has_ended = (
        has_resident or not (journal.plan and journal.plan.rollback) or rollbacks.has_ended(journal.timeline)
    )
    entry, rollback = target.choose(state, await store.payloads.index(), choices.to, has_ended=has_ended)
    try:
        stored = await store.payloads.read(entry)
    except DamagedPayloadError as error:
        raise UsageError(str(error), target.from_source(entry.version)) from None
    return RollbackInputs.of(stored, _with_choices(rollback, choices), journal.plan)


def _with_choices(rollback: Rollback, choices: RollbackChoices) -> Rollback:
    """One that is continued keeps those that it began with."""
    unmanaged = tuple(dict.fromkeys((*rollback.unmanaged, *choices.unmanaged)))
    return msgspec.structs.replace(
        rollback, run_jobs=rollback.run_jobs or choices.run_jobs, unmanaged=unmanaged
    )


async def _examine(
    cluster: ClusterContext, inputs: RollbackInputs, options: RolloutOptions, diff: DiffResult
) -> RollbackPreview:
    client, scrub = cluster.client, cluster.bus.redactor.scrub
    proposal = await preflight.propose(cluster, inputs.load_options, inputs.release)
    release = preflight.CheckedRelease(
        proposal.payload, proposal.state, proposal.journal, options, diff.decision
    )
    diff = await _without_abandoned_admission(cluster, diff)
    changed = (each.task for each in diff.changes if each.action in (Action.UPDATE, Action.FAIL))
    found = {task: await client.get(CRDS, task.name) for task in changed if task.defines and task.applies}
    crds = {task: live for task, live in found.items() if live and not is_placeholder(live)}
    return RollbackPreview(
        inputs,
        diff,
        await lasting_effects(client, release, inputs.rollback, crds),
        jobs_of_target(release.plan, inputs.rollback),
        scrub(await obstacles(client, release, diff.changes, crds)),
    )


async def _without_abandoned_admission(cluster: ClusterContext, diff: DiffResult) -> DiffResult:
    """The dry run has met webhooks and policies that the rollback deletes first."""
    going: dict[str, Identity] = {}
    for identity in (each.identity for each in diff.leftovers if each.result is PruneResult.DELETED):
        if identity.type in ADMISSION:
            found = await cluster.discovery.locate(identity, f"{identity.group}/v1", "")
            hooks = mappings(found[1] if found else None, "webhooks")
            names = (f"binding '{identity.name}'", *(f'webhook "{hook["name"]}"' for hook in hooks))
            going |= dict.fromkeys(names, identity)

    def corrected(change: Change) -> Change:
        cause = next((identity for name, identity in going.items() if name in change.why), None)
        if change.action is not Action.FAIL or not cause:
            return change
        action = Action.UPDATE if change.diff else Action.UNCHANGED
        return Change(
            change.task, action, change.diff, unverified=f"{cause} refuses it, and is deleted first"
        )

    return replace(diff, changes=list(map(corrected, diff.changes)))
