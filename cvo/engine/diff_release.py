"""One run of `cvo diff`: all that applying a release would do. It takes no Lease and writes nothing."""

from dataclasses import dataclass, replace

from cvo.apply import placeholder_crds
from cvo.apply.dryrun import DryRunClient
from cvo.apply.origin import Origin
from cvo.engine import preflight
from cvo.engine.bus import EventBus
from cvo.engine.context import ClusterContext, open_cluster
from cvo.engine.events import Pruned, PruneResult
from cvo.engine.manifest_dry_run import Action, Change, Differ
from cvo.engine.ownership_check import Overlap, check_names, overlap_of
from cvo.engine.placeholders import needed_placeholders
from cvo.engine.preflight import CheckedRelease
from cvo.engine.prune import prune
from cvo.engine.taken_over import warn_of_helm_records
from cvo.kube.client import Client
from cvo.kube.errors import first_cause, needing_rights
from cvo.kube.resources import CRDS
from cvo.kube.retry import retry_transient
from cvo.lint.crd_changes import CrdChange, unsafe_changes
from cvo.objects import Identity
from cvo.payload.options import LoadOptions
from cvo.payload.release import LoadedRelease
from cvo.payload.selected_payload import Payload
from cvo.payload.task import Task
from cvo.plan.graph import Mode
from cvo.state.names import DEFAULT_REF, ReleaseRef
from cvo.status.decide_rollout import Decision, RolloutOptions


@dataclass(frozen=True, slots=True)
class DiffResult:
    context: str
    server: str
    decision: Decision
    placeholders: list[Identity]
    changes: list[Change]
    leftovers: list[Pruned]
    """What `--prune` would do."""
    prunes: bool
    crd_changes: list[tuple[Task, CrdChange]]
    """The unsafe ones. They do not stop `cvo apply`."""

    @property
    def differs(self) -> bool:
        """An install or update changes the ClusterVersion, even if no other object."""
        return (
            self.decision.plan.mode is not Mode.RECONCILE
            or bool(self.placeholders)
            or any(change.action not in (Action.UNCHANGED, Action.SKIP) for change in self.changes)
            or any(change.taken_from for change in self.changes)
            or (self.prunes and any(left.result is not PruneResult.KEPT for left in self.leftovers))
        )


async def diff_release(
    client: Client,
    load_options: LoadOptions,
    release: LoadedRelease,
    options: RolloutOptions,
    bus: EventBus,
    ref: ReleaseRef = DEFAULT_REF,
) -> DiffResult:
    """Its warnings go to `bus`."""
    dry_run = DryRunClient(client.transport, ref.field_manager)
    try:
        with needing_rights("A dry run needs the same rights as `cvo apply`."):
            async with open_cluster(dry_run, ref, bus) as cluster:
                proposal = await preflight.propose(cluster, load_options, release)
                return await _diff(cluster, dry_run, await preflight.check(cluster, proposal, options))
    except BaseExceptionGroup as errors:
        raise first_cause(errors) from None


async def _diff(cluster: ClusterContext, client: DryRunClient, release: CheckedRelease) -> DiffResult:
    options, stop, needed = release.options, release.decision.stop, []
    await check_names(cluster, options.take_from)
    overlap = await overlap_of(cluster, release)
    dropped = await preflight.field_check(cluster, release.payload, options).before_rollout()
    if options.placeholders:
        needed = await retry_transient(lambda: needed_placeholders(cluster, release))
    # A refusal is of the whole release, even for an object beyond --until.
    tasks = dict.fromkeys((*(stop or release.plan).tasks, *overlap.refused))
    changes = await Differ(cluster, client, release, needed).changes(tasks)
    changes = [_with_owner(change, overlap) for change in changes]
    from_helm = [each.taken_from.helm_release for each in changes if each.taken_from]
    await warn_of_helm_records(
        cluster, from_helm + [each.helm_release for each in release.inventory.values()]
    )
    result = DiffResult(
        client.transport.credentials.context,
        client.transport.credentials.server,
        release.decision,
        list(map(Identity.of, needed)),
        [replace(each, dropped=dropped.get(each.task, ())) if each.unverified else each for each in changes],
        [] if stop else await _leftovers(cluster, release),
        options.prune,
        await _crd_changes(client, release.payload, changes),
    )
    # A webhook or an operator may repeat a Secret's value in what it says of any object.
    return cluster.bus.redactor.scrub(result)


def _with_owner(change: Change, overlap: Overlap) -> Change:
    if error := overlap.refused.get(change.task):
        owners = tuple(ref.name for ref in error.owners)
        return Change(
            change.task, Action.FAIL, why=str(error), advice=error.advice, refused=True, owners=owners
        )
    owner = overlap.handed_over.get(change.task)
    if owner and not change.taken_from and change.action in (Action.UPDATE, Action.UNCHANGED):
        return replace(change, taken_from=Origin(str(owner)))
    return change


async def _crd_changes(
    client: Client, payload: Payload, changes: list[Change]
) -> list[tuple[Task, CrdChange]]:
    # The dry run's own client would answer with what it has pretended to write.
    reader, found = Client(client.transport), []
    for change in changes:
        task = change.task
        if task.defines and task.applies and change.action in (Action.UPDATE, Action.RECREATE, Action.FAIL):
            live = await reader.get(CRDS, task.name)
            if live and not placeholder_crds.is_placeholder(live):
                found += [(task, each) for each in unsafe_changes(live, payload.body(task))]
    return found


async def _leftovers(cluster: ClusterContext, release: CheckedRelease) -> list[Pruned]:
    """The engine's own pruning, as a dry run."""
    await prune(cluster, release.payload, replace(release.journal, inventory=release.inventory))
    return [each for each in cluster.bus.progress.pruned if each.result is not PruneResult.GONE]
