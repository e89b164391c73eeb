"""Reads from the cluster all that `decide` needs. It writes nothing."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace

from cvo.apply.field_check import FieldCheck
from cvo.apply.placeholder_crds import is_placeholder
from cvo.engine.context import ClusterContext
from cvo.engine.prune_candidates import inherit
from cvo.engine.render_release import render_release
from cvo.engine.shared_crds import without_shared
from cvo.engine.upgradeable_reader import UpgradeInputsReader
from cvo.kube.discovery import Discovery
from cvo.kube.errors import KubeError
from cvo.kube.resources import CLUSTER_OPERATORS, CRDS
from cvo.kube.retry import retry_transient
from cvo.objects import Json, Kind
from cvo.payload.exclusion_rules import Selection
from cvo.payload.kinds import is_built_in
from cvo.payload.options import LoadOptions
from cvo.payload.release import LoadedRelease
from cvo.payload.selected_payload import Payload, select
from cvo.plan.graph import Mode
from cvo.plan.model import Plan
from cvo.state.inventory import Inventory, with_release_ids
from cvo.state.journal_format import Journal
from cvo.state.live_secrets import hide_live_secrets
from cvo.state.openshift import sign_of_openshift
from cvo.status import history
from cvo.status.decide_rollout import Decision, PreconditionInputs, RolloutOptions, decide
from cvo.status.observed_state import ClusterState
from cvo.status.upgradeable import UpgradeInputs


@dataclass(frozen=True, slots=True)
class Proposal:
    """A release's contents for one cluster, and the state of that cluster."""

    payload: Payload
    state: ClusterState
    journal: Journal


@dataclass(frozen=True, slots=True)
class CheckedRelease(Proposal):
    options: RolloutOptions
    decision: Decision

    @property
    def plan(self) -> Plan:
        return self.decision.plan

    @property
    def resumed_from(self) -> str:
        """When an earlier run began this rollout. Empty if none did."""
        head, plan = (self.state.history or [{}])[0], self.plan
        resumes = plan.mode is not Mode.RECONCILE and history.describes(head, plan.version, plan.image)
        return str(head.get("startedTime") or "0") if resumes else ""

    @property
    def inventory(self) -> Inventory:
        """The journal's, as this release inherits it."""
        earlier = self.journal.plan
        return inherit(with_release_ids(self.journal.inventory, earlier, self.plan), earlier, self.plan)


async def propose(
    cluster: ClusterContext, load_options: LoadOptions, release: LoadedRelease, earlier: Payload | None = None
) -> Proposal:
    """`earlier` is used again if nothing that selected it has changed."""
    load_options = load_options.for_release(release)
    state, journal = await cluster.store.read()
    namespace = cluster.client.transport.credentials.namespace
    state = state.with_namespace(release, load_options.namespace or namespace)
    journal = replace(journal, plan=state.plan)
    selection = load_options.over(state.selection(release.version, namespace))
    release = await render_release(
        cluster, release, state, journal, selection.namespace, earlier.release if earlier else None
    )
    if earlier:
        known = earlier.selection
        selection = replace(selection, namespaced=known.namespaced, cluster_scoped=known.cluster_scoped)
    else:
        selection = await _with_scopes(cluster.discovery, release, selection)
    if earlier and earlier.selection == selection and (not release.components or earlier.release is release):
        if state.is_at(release):  # A resident learns here of a Secret that has changed.
            await _hide_secrets(cluster, earlier, journal)
        return Proposal(earlier, state, journal)
    if selection.profile != release.profile and not release.components:  # Those have no templates.
        release = load_options.load(selection.profile)
    await _hide_secrets(cluster, payload := select(release, selection), journal)
    return Proposal(payload, state, journal)


async def _hide_secrets(cluster: ClusterContext, payload: Payload, journal: Journal) -> None:
    bus, named = cluster.bus, [manifest.identity for manifest in payload.included]
    bus.hide_secrets_of(payload)
    for gap in await hide_live_secrets(bus.redactor, cluster.client, journal, named, cluster.store.ref):
        bus.warn(f"could not read {gap}")


async def check(
    cluster: ClusterContext, proposal: Proposal, options: RolloutOptions, *, requested: bool = False
) -> CheckedRelease:
    state, payload = proposal.state, proposal.payload
    upgrade, crds = UpgradeInputs(), dict[str, Json]()
    if state.history and not state.is_at(payload.release):
        if state.cluster_version:  # With none, the kind may not be served.
            await cluster.informers.of(CLUSTER_OPERATORS).synced()
        upgrade = await retry_transient(UpgradeInputsReader(cluster, proposal.journal.inventory).read)
    defined = frozenset(("", task.name) for task in payload.tasks if task.defines)
    if defined and not state.is_at(payload.release):
        async with cluster.scoped() as scoped:
            informer = await scoped.informers.of(CRDS, only=defined).synced()
        crds = {name: crd for (_, name), crd in informer.objects.items() if not is_placeholder(crd)}
        crds = await without_shared(cluster, proposal.journal.plan, payload, crds)
    on_openshift = bool(options.rollback and await sign_of_openshift(cluster.client))
    decision = decide(state, payload, options, PreconditionInputs(upgrade, crds, requested, on_openshift))
    for warning in decision.warnings:
        cluster.bus.warn(warning)
    for name, why in sorted(proposal.journal.unreadable.items()):
        cluster.bus.warn(f"going on without the journal's {name}, and leaving it as it is: {why}")
    return CheckedRelease(payload, state, proposal.journal, options, cluster.bus.redactor.scrub(decision))


def field_check(cluster: ClusterContext, payload: Payload, options: RolloutOptions) -> FieldCheck:
    strict = bool(payload.release.components) if options.strict_fields is None else options.strict_fields
    return FieldCheck(cluster.client, cluster.discovery, payload, cluster.bus.warn, strict=strict)


async def _with_scopes(discovery: Discovery, release: LoadedRelease, selection: Selection) -> Selection:
    unplaced = {
        (m.api_version, m.identity.type)
        for m in release.manifests
        if (release.components or not m.identity.namespace) and not is_built_in(m.identity.type)
    }
    scopes: dict[bool, set[Kind]] = {True: set(), False: set()}

    async def ask(api_version: str, kind: Kind) -> None:
        with suppress(KubeError):  # Such a kind gets its namespace when it is applied.
            scopes[(await discovery.resolve(api_version, kind.name)).namespaced].add(kind)

    await asyncio.gather(*(ask(*pair) for pair in unplaced))
    return replace(selection, namespaced=frozenset(scopes[True]), cluster_scoped=frozenset(scopes[False]))
