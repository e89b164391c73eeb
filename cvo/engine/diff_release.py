"""One run of `cvo diff`: all that applying a release would do. It takes no Lease and writes nothing."""

import asyncio
from dataclasses import dataclass

from cvo.apply import placeholders
from cvo.apply.dryrun import DryRunClient
from cvo.engine import preflight
from cvo.engine.applier import Applier
from cvo.engine.bus import EventBus
from cvo.engine.context import ClusterContext, open_cluster
from cvo.engine.differ import Action, Change, Differ
from cvo.engine.events import Pruned, PruneResult
from cvo.engine.preflight import Proposal
from cvo.engine.prune import prune_one, why_nothing_is_pruned
from cvo.engine.prune_candidates import PruneCandidate, candidates, inherit
from cvo.engine.upgrade_inputs import UpgradeInputsReader
from cvo.kube.client import Client
from cvo.kube.errors import first_cause, needing_rights
from cvo.kube.resources import CLUSTER_OPERATORS, CRDS
from cvo.objects import Identity
from cvo.payload.options import LoadOptions
from cvo.payload.release import LoadedRelease
from cvo.plan.graph import Mode
from cvo.plan.model import Plan
from cvo.plan.options import RolloutOptions
from cvo.state.names import DEFAULT_REF, ReleaseRef
from cvo.status.decide import Decision

_WORKERS = 16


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
    warnings: list[str]

    @property
    def differs(self) -> bool:
        """An install or update changes the ClusterVersion, even if no other object."""
        return (
            self.decision.plan.mode is not Mode.RECONCILE
            or bool(self.placeholders)
            or any(change.action not in (Action.UNCHANGED, Action.SKIP) for change in self.changes)
            or (self.prunes and any(left.result is not PruneResult.KEPT for left in self.leftovers))
        )


async def diff_release(
    client: Client,
    load_options: LoadOptions,
    release: LoadedRelease,
    options: RolloutOptions,
    ref: ReleaseRef = DEFAULT_REF,
) -> DiffResult:
    dry_run = DryRunClient(client.transport, manager=ref.field_manager)
    try:
        async with open_cluster(dry_run, ref, lambda _: None) as cluster:
            with needing_rights("A dry run needs the same rights as `cvo apply`."):
                proposal = await preflight.propose(cluster, load_options, release)
                return await _diff(cluster, dry_run, proposal, options)
    except BaseExceptionGroup as errors:
        raise first_cause(errors) from None


async def _diff(
    cluster: ClusterContext, client: DryRunClient, proposal: Proposal, options: RolloutOptions
) -> DiffResult:
    payload, journal, bus = proposal.payload, proposal.journal, EventBus()
    bus.hide_secrets_of(payload)
    if proposal.state.cluster_version:
        await cluster.informers.of(CLUSTER_OPERATORS).synced()
    if proposal.needs_crds:
        cluster.informers.of(CRDS)  # One list serves the preconditions and the dry run.
    decision = await preflight.check(
        cluster, proposal, options, UpgradeInputsReader(cluster, journal.inventory)
    )
    plan, warnings, needed = decision.plan, list(decision.warnings), []
    if options.placeholders:
        needed = await placeholders.needed(client, cluster.discovery, cluster.informers, plan)
    applier = Applier(cluster, payload, plan, journal.inventory, warnings.append)
    workers = options.workers or _WORKERS
    changes = await Differ(client, cluster.discovery, plan, applier, needed, bus.redactor).all(workers)
    if why := why_nothing_is_pruned(journal, cluster.store.ref):
        warnings.append(why)
    result = DiffResult(
        client.transport.credentials.context,
        client.transport.credentials.server,
        decision,
        list(map(Identity.of, needed)),
        changes,
        [] if why else await _leftovers(cluster, proposal, plan, workers),
        options.prune,
        list(dict.fromkeys(warnings)),
    )
    # A webhook or an operator may repeat a Secret's value in what it says of any object.
    return bus.redactor.scrub(result)


async def _leftovers(cluster: ClusterContext, proposal: Proposal, plan: Plan, workers: int) -> list[Pruned]:
    payload, journal = proposal.payload, proposal.journal
    pool = asyncio.Semaphore(workers)

    async def work(candidate: PruneCandidate) -> Pruned:
        async with pool:
            return await prune_one(cluster, payload, candidate)

    inventory = inherit(journal.inventory, journal.plan, plan)
    pruned = await asyncio.gather(*map(work, candidates(inventory, payload, cluster.store.ref)))
    return [each for each in pruned if each.result is not PruneResult.GONE]
