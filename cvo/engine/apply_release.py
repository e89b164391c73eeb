"""One run of `cvo apply`: take the Lease, decide, and run one Rollout within the timeout."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from cvo.concurrency import run_until
from cvo.engine import events, preflight
from cvo.engine.bus import EventBus
from cvo.engine.context import ClusterContext, open_cluster
from cvo.engine.events import Result
from cvo.engine.hooks import Hooks
from cvo.engine.preflight import Proposal
from cvo.engine.rollout import Policy, Rollout
from cvo.engine.sinks.status import StatusWriter
from cvo.engine.upgrade_inputs import UpgradeInputsReader
from cvo.errors import RefusedError
from cvo.kube.client import Client
from cvo.kube.errors import first_cause, needing_rights
from cvo.kube.lease import Lease
from cvo.kube.resources import CLUSTER_OPERATORS, CRDS
from cvo.kube.retry import retry_transient
from cvo.objects import dig
from cvo.payload.options import LoadOptions
from cvo.payload.release import LoadedRelease
from cvo.plan.options import RolloutOptions
from cvo.state import install
from cvo.state.names import DEFAULT_REF, ReleaseRef
from cvo.status.decide import decide


async def apply_release(
    client: Client,
    load_options: LoadOptions,
    release: LoadedRelease,
    options: RolloutOptions,
    bus: EventBus,
    stop: asyncio.Event,
    hooks: Hooks | None = None,
    ref: ReleaseRef = DEFAULT_REF,
) -> events.Ended:
    """`release` is what `load_options` loaded. Setting `stop` ends the run cleanly, as a timeout does."""
    limit, lease = asyncio.timeout(options.timeout), Lease(client, ref.namespace, ref.name)

    def why_cancelled() -> Result:
        return Result.INTERRUPTED if stop.is_set() else Result.TIMED_OUT if limit.expired() else Result.FAILED

    policy = Policy(hooks or Hooks(), when_cancelled=why_cancelled)
    try:
        with suppress(TimeoutError):
            async with limit:
                await run_until(
                    stop, _Apply(load_options, release, options, bus, policy).run(client, lease, ref)
                )
    except BaseExceptionGroup as errors:
        raise first_cause(errors) from None
    finally:
        await lease.release()
    if (end := bus.progress.end) is None:  # It was stopped before the rollout began.
        bus(end := bus.progress.summarize(why_cancelled(), release.version, time.monotonic() - policy.began))
    return end


@dataclass(frozen=True, slots=True)
class _Apply:
    load_options: LoadOptions
    release: LoadedRelease
    options: RolloutOptions
    bus: EventBus
    policy: Policy

    async def run(self, client: Client, lease: Lease, ref: ReleaseRef) -> None:
        guarded = Client(client.transport, lease.guard_write, ref.field_manager)
        async with open_cluster(guarded, ref, self.bus.warn) as cluster, asyncio.TaskGroup() as group:
            with needing_rights():
                proposal = await preflight.propose(cluster, self.load_options, self.release)
                step = self._announce(cluster, proposal)
                await retry_transient(lambda: install.ensure_namespace(client))
                await lease.acquire(self.bus.info)
            renewing = group.create_task(lease.keep())
            if any(task.defines for task in proposal.payload.tasks):
                cluster.informers.of(CRDS)  # The slowest list of all, so it starts first.
            await install.ensure_crds(guarded, self.bus.warn)
            await retry_transient(cluster.store.cluster_version.refresh)
            # The last holder of the Lease may have changed anything until a moment ago.
            proposal = await preflight.propose(cluster, self.load_options, self.release, proposal.payload)
            self._announce(cluster, proposal, unless=step)
            await self._roll_out(cluster, proposal, group)
            renewing.cancel()

    def _announce(self, cluster: ClusterContext, proposal: Proposal, unless: str = "") -> str:
        self.bus.hide_secrets_of(proposal.payload)
        step = decide(proposal.state, proposal.payload, self.options).step
        if step != unless:
            credentials = cluster.client.transport.credentials
            self.bus(events.Announced(credentials.context, credentials.server, step))
        return step

    async def _roll_out(self, cluster: ClusterContext, proposal: Proposal, group: asyncio.TaskGroup) -> None:
        bus, cache = self.bus, cluster.store.cluster_version
        await cluster.informers.of(CLUSTER_OPERATORS).synced()
        inputs = UpgradeInputsReader(cluster, proposal.journal.inventory)
        status = StatusWriter(cache, inputs, bus)
        decision = bus.redactor.scrub(await preflight.check(cluster, proposal, self.options, inputs))
        for warning in decision.warnings:
            bus.warn(warning)
        risks = decision.target.accepted_risks
        if decision.refusal:
            await status.write_refusal(decision.refusal, decision.upgrade_blocker)
            raise RefusedError(
                f"{decision.plan.version} was refused, and no manifest was applied. {risks}",
                f"{decision.advice or 'Resolve that.'} "
                "Or pass --force to go on regardless, which history records.",
            )
        if risks:
            bus.warn(risks)
        rollout = Rollout(cluster, bus, status, proposal, decision, self.options)
        await rollout.withdraw_other_request()
        if (chosen := self.load_options.capabilities) and chosen != dig(cache.live, "spec", "capabilities"):
            await cache.patch_spec({"capabilities": chosen})
        with bus.subscribed(inputs, status):
            async with rollout.recording(self.policy.hooks):
                writing = group.create_task(status.run())
                await rollout.run(self.policy)
                writing.cancel()
