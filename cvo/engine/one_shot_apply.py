"""One run of `cvo apply`: take the Lease, decide, and run one Rollout within the timeout."""

import asyncio
import time
from contextlib import suppress

from cvo.concurrency import run_until
from cvo.engine import early_refusals, events, preflight
from cvo.engine.bus import EventBus
from cvo.engine.callbacks import Callbacks
from cvo.engine.context import ClusterContext, open_cluster
from cvo.engine.events import Result
from cvo.engine.preflight import Proposal
from cvo.engine.rollout import Policy, Rollout
from cvo.engine.sinks.status import StatusWriter
from cvo.engine.upgradeable_reader import UpgradeInputsReader
from cvo.errors import RefusedError
from cvo.kube.client import Client
from cvo.kube.errors import first_cause, needing_rights
from cvo.kube.lease import Lease
from cvo.kube.resources import CLUSTER_OPERATORS
from cvo.kube.retry import retry_transient
from cvo.objects import Json, dig
from cvo.payload.options import LoadOptions
from cvo.payload.release import LoadedRelease
from cvo.state import own_crds
from cvo.state.names import DEFAULT_REF, PAUSED_ANNOTATION, ReleaseRef
from cvo.state.pauses import is_paused
from cvo.status.decide_rollout import RolloutOptions, decide
from cvo.status.next_status import ControllerStatus


async def apply_release(
    client: Client,
    load_options: LoadOptions,
    release: LoadedRelease,
    options: RolloutOptions,
    bus: EventBus,
    stop: asyncio.Event,
    callbacks: Callbacks | None = None,
    ref: ReleaseRef = DEFAULT_REF,
) -> events.Ended:
    """`release` is what `load_options` loaded. Setting `stop` ends the run cleanly, as a timeout does."""
    limit = asyncio.timeout(options.timeout)
    lease = Lease(client, ref.namespace, ref.name)

    def why_cancelled() -> Result:
        return Result.INTERRUPTED if stop.is_set() else Result.TIMED_OUT if limit.expired() else Result.FAILED

    async def run() -> None:
        async with open_cluster(client, ref, bus, lease) as cluster, asyncio.TaskGroup() as group:
            with needing_rights():
                proposal = await preflight.propose(cluster, load_options, release)
                await preflight.field_check(cluster, proposal.payload, options).before_rollout()
                await early_refusals.before_lease(cluster, proposal, options)
                step = _announce(cluster, proposal, options)
                await retry_transient(lambda: own_crds.ensure_namespace(client))
                await lease.acquire(bus.info)
            renewing = group.create_task(lease.keep())
            await own_crds.ensure_crds(cluster.client, bus.warn)
            await retry_transient(cluster.store.cluster_version.refresh)
            # The last holder of the Lease may have changed anything until a moment ago.
            proposal = await preflight.propose(cluster, load_options, release, proposal.payload)
            _announce(cluster, proposal, options, unless=step)
            await _roll_out(cluster, proposal, options, policy, load_options.capabilities)
            renewing.cancel()

    policy = Policy(callbacks or Callbacks(), when_cancelled=why_cancelled)
    try:
        with suppress(TimeoutError):
            async with limit:
                await run_until(stop, run())
    except BaseExceptionGroup as errors:
        raise first_cause(errors) from None
    finally:
        await lease.release()
    if (end := bus.progress.end) is None:  # It was stopped before the rollout began.
        bus(end := bus.progress.summarize(why_cancelled(), release.version, time.monotonic() - policy.began))
    return end


def _announce(cluster: ClusterContext, proposal: Proposal, options: RolloutOptions, unless: str = "") -> str:
    if is_paused(proposal.state.cluster_version) and not options.rollback:
        raise RefusedError(
            "the release is paused, and no manifest was applied",
            f"If it may go on, run `{cluster.store.ref.command('resume')}` first.",
        )
    decision = decide(proposal.state, proposal.payload, options)
    step = decision.step + (f" up to level {decision.stop.level}" if decision.stop else "")
    if step != unless:
        credentials = cluster.client.transport.credentials
        cluster.bus(events.Announced(credentials.context, credentials.server, step))
    return step


async def _roll_out(
    cluster: ClusterContext, proposal: Proposal, options: RolloutOptions, policy: Policy, wanted: Json | None
) -> None:
    """`wanted` are the capabilities that the user has chosen."""
    bus, cache = cluster.bus, cluster.store.cluster_version
    await cluster.informers.of(CLUSTER_OPERATORS).synced()
    status = StatusWriter(cluster, UpgradeInputsReader(cluster, proposal.journal.inventory))
    release = await preflight.check(cluster, proposal, options)
    decision, risks = release.decision, release.decision.target.accepted_risks
    if decision.refusal:
        status.set_controller_status(ControllerStatus(cache.live["metadata"]["generation"], decision.refusal))
        await status.flush()
        raise RefusedError(
            f"{decision.plan.version} was refused, and no manifest was applied. {risks}",
            f"{decision.advice or 'Resolve that.'} "
            "Or pass --force to go on regardless, which history records.",
        )
    await early_refusals.check(cluster, release)
    if risks and (options.force or not options.rollback):
        bus.warn(risks)
    rollout = Rollout(cluster, status, release)
    if is_paused(cache.live) and options.rollback:
        await cache.remove_annotation(PAUSED_ANNOTATION)
        bus.warn("the release was paused, and the rollback lifts the pause")
    await rollout.withdraw_other_request()
    if wanted and wanted != dig(cache.live, "spec", "capabilities"):
        await cache.patch_spec({"capabilities": wanted})
    with bus.subscribed(status):
        async with rollout.recording(), asyncio.TaskGroup() as group:
            writing = group.create_task(status.run())
            await rollout.run(policy)
            writing.cancel()
