"""The release that the resident operator is applying: its rollout, and then keeping it in place."""

import asyncio
from collections.abc import Callable

from cvo.engine import events
from cvo.engine.preflight import CheckedRelease
from cvo.engine.rollout import Policy, Rollout
from cvo.kube.errors import KubeError, first_cause
from cvo.operator.context import OperatorContext
from cvo.operator.drift.repair import DriftReconciler
from cvo.operator.health_monitor import HealthMonitor
from cvo.payload.selected_payload import Payload
from cvo.plan.graph import Mode
from cvo.state.release_notes import other_risks
from cvo.status.next_status import loaded, named


class ActiveRelease:
    def __init__(
        self,
        context: OperatorContext,
        release: CheckedRelease,
        group: asyncio.TaskGroup,
        failed: Callable[[], None],
    ) -> None:
        self.payload = release.payload
        self.error: KubeError | None = None
        """Why it has ended by itself."""
        self._context, self._bus, self._release, self._failed = context, context.cluster.bus, release, failed
        self._is_new = bool(release.state.history) and not release.state.is_at(self.payload.release)
        self._rollout = Rollout(context.cluster, context.status, release)
        self._why_stopped = events.Result.INTERRUPTED
        self._task = group.create_task(self._run())

    def applies(self, payload: Payload) -> bool:
        return contents(payload) == contents(self.payload)

    async def stop(self, why: events.Result = events.Result.INTERRUPTED) -> None:
        self._why_stopped = why
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(self) -> None:
        try:
            self._announce()
            if self._is_new:
                await self._rollout.withdraw_other_request()
            await self._apply_and_keep()
        except* KubeError as errors:
            self.error = KubeError(str(first_cause(errors)))
            self._failed()

    async def _apply_and_keep(self) -> None:
        rollout, plan = self._rollout, self._release.plan
        async with self._context.cluster.scoped() as cluster, asyncio.TaskGroup() as group:
            drift = DriftReconciler(cluster, group, self._release)
            monitor, at_rest = HealthMonitor(cluster, self._release), plan.mode is Mode.RECONCILE

            async def watch_health() -> None:
                await monitor.sync()
                monitor.start()
                await rollout.follow_jobs(cluster, group)

            # At rest, objects are judged first, or the first status would call a failing cluster healthy.
            async with rollout.recording(watch_health if at_rest else None):
                if at_rest:
                    await rollout.run_without_gates(drift.apply_all)
                    await monitor.warn_of_others()
                else:
                    policy = Policy(drift, retry_forever=True, when_cancelled=lambda: self._why_stopped)
                    if await rollout.run(policy) is not events.Result.COMPLETED:
                        raise KubeError(f"the rollout of {plan.version} has failed, and begins again")
                    await watch_health()
                    self._bus.info(f"Sync succeeded, transitioning from {plan.mode.state} to Reconciling")
                self._bus.record("Reconciling", f"Keeping {drift.count} objects of {plan.version} in place")
                while True:
                    await asyncio.sleep(self._context.settings.resync)
                    await drift.resync()
                    await monitor.warn_of_others()
                    await rollout.retry_prune()

    def _announce(self) -> None:
        target, bus = self._release.decision.target, self._bus
        release = named(target.version, target.image)
        bus.record("LoadPayload", f"Loading payload {release}")
        if risks := other_risks({"acceptedRisks": target.accepted_risks}):
            text = f"precondition warning for payload loaded {release}: {risks}"
            bus.record("PreconditionWarn", text, warning=True)
        if self._is_new:
            bus.record("PreconditionsPassed", f"preconditions passed for payload loaded {release}")
        bus.record("PayloadLoaded", loaded(target))


def contents(payload: Payload) -> object:
    skipped = [task.index for task in payload.tasks if task.skip]
    return payload.release_id, payload.version_hash, payload.capabilities, skipped
