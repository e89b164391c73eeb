"""The gates that `--wait-for all` adds: those of custom resources, claims and the like."""

import asyncio

from cvo.apply.result import Applied, ApplyResult
from cvo.engine.context import ClusterContext
from cvo.engine.gate_recheck import PassedGates
from cvo.engine.health_gate import Gate
from cvo.engine.preflight import CheckedRelease
from cvo.engine.verification import ReportingClock, Verification
from cvo.health.status_age import applied_at, status_predates_apply
from cvo.objects import Identity
from cvo.payload.kinds import is_built_in


class ObjectGates:
    def __init__(self, cluster: ClusterContext, release: CheckedRelease, passed: PassedGates) -> None:
        self._manager, self._emit, self._passed = cluster.client.manager, cluster.bus, passed
        self._inventory, self._resumed_from = release.inventory, release.resumed_from
        self._image = release.plan.image
        self._verifications: dict[Identity, Verification] = {}
        self.clock = ReportingClock()

    async def wait(self, gate: Gate, applied: Applied) -> None:
        """For an object that is expected to report."""
        task, live = gate.task, applied.live
        listed = bool((entry := self._inventory.get(task.identity)) and entry.not_verified)
        is_new = applied.new_spec or applied.outcome in (ApplyResult.CREATED, ApplyResult.RECREATED)
        interrupted = self._resumed_from and applied_at(live, self._manager) >= self._resumed_from
        if task.require_health and entry and entry.release == self._image:
            interrupted = False  # The journal has had any doubt, and a new label alone must not block.
        is_old = is_new or bool((listed or interrupted) and status_predates_apply(live, self._manager))
        verification = Verification(task, live, self._emit, status_is_old=is_old, listed=listed)
        verification.has_time = is_new or not listed
        judge = verification.around(gate.check.judge, required=task.require_health)

        async def run_out() -> None:
            await self.clock.run_out()
            verification.has_time = False
            gate.wake()

        timer = asyncio.create_task(run_out())
        try:
            await self._passed.wait(gate, judge)
        finally:
            timer.cancel()
        verification.has_time = False
        verification.report()
        self._verifications[task.identity] = verification
        self._passed.add(gate, judge, judge, has_workloads=not (is_built_in(task.type) or task.rule))

    def report(self) -> None:
        """An object may have reported since its time ran out."""
        for verification in self._verifications.values():
            verification.report()
