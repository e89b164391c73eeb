"""The conformance scenario: install, update, and then each fault, so that every rule is exercised."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field

from cvo.errors import UsageError
from cvo.objects import Json
from cvo.payload.manifests import Manifest
from cvo.testing.contract.checker import check_contract
from cvo.testing.contract.read_status import is_settled
from cvo.testing.releases import Release, neighbours
from cvo.testing.runtime import faults
from cvo.testing.runtime.map_images import Run, uses_port
from cvo.testing.runtime.operator_pods import pods_of
from cvo.testing.runtime.polling import poll
from cvo.testing.runtime.rollout import HarnessRollout
from cvo.testing.runtime.samples import check_samples
from cvo.testing.runtime.session import Session
from cvo.testing.runtime.staging import Staged, preview
from cvo.testing.suite import update_test
from cvo.testing.suite.rollout_callbacks import LateStart, UpdateCallbacks
from cvo.testing.suite.update_test import UpdateTest

_CONTRACT_STEPS = (
    "late-start",
    "slow-rollouts",
    "hold-levels",
    "keep-old-pod",
    "idle",
    "reconfigure",
    "replace-operand-pod",
    "kill-operator",
    "restart-api-server",
    "edit-related-objects",
    "delete-cluster-operator",
    "plant-condition",
)
STEPS = (*_CONTRACT_STEPS, *update_test.STEPS)
NO_UPDATE = "No update was tried, because the old version does not work. No waiver excuses that."

_Step = Callable[[], Awaitable[HarnessRollout | None]]


@dataclass(frozen=True, slots=True)
class Scenario:
    changes: Mapping[str, Sequence[Json]] = field(default_factory=dict)
    plant: Mapping[str, Sequence[str]] = field(default_factory=dict)
    skip: Collection[str] = ()
    log: Callable[[str], None] = lambda text: None
    samples: Sequence[Manifest] = ()

    def __post_init__(self) -> None:
        if unknown := sorted(set(self.skip) - set(STEPS)):
            raise UsageError(
                f"there is no step {', '.join(unknown)} to skip; the steps are {', '.join(STEPS)}"
            )


async def settle(session: Session) -> None:
    """Waits until no verdict is pending."""
    observer, thresholds = session.observer, session.thresholds
    while any(v.pending for v in check_contract(observer.timeline(), thresholds=thresholds).verdicts):
        await asyncio.sleep(0.2)


def check_pair(
    old: Release, new: Release, runs: Sequence[Run], samples: Sequence[Manifest]
) -> tuple[Staged, Staged]:
    """Finds, with no cluster, what would make the scenario fail halfway or mean nothing."""
    first, second = (preview(release, runs) for release in (old, new))
    check_samples(samples, first.payload)
    before, after = first.plans, second.plans
    shared = (before.keys() & after.keys()) - {*neighbours(old), *neighbours(new)}
    if shared and all(before[name]["versions"] == after[name]["versions"] for name in shared):
        raise UsageError(
            f"{', '.join(sorted(shared))} has the same versions in both releases, so no update is tested",
            "In the ClusterOperator's manifest and the operator's env, write the version as 0.0.1-snapshot.",
        )
    return first, second


def has_cluster_operators(release: Release, staged: Staged) -> bool:
    return bool(staged.plans.keys() - neighbours(release))


class ScenarioRunner:
    def __init__(self, session: Session, scenario: Scenario, test: UpdateTest | None) -> None:
        """With no `test`, only the contract is exercised."""
        self._session, self._scenario, self._test = session, scenario, test
        self._skip = {*scenario.skip, *(() if session.provider.folder else ["restart-api-server"])}

    async def run(self, old: Release, new: Release, staged: tuple[Staged, Staged]) -> None:
        """Stops at the first version that does not work. `staged` is what `check_pair` gave."""
        session, scenario, test = self._session, self._scenario, self._test
        session.setup.has_samples |= bool(scenario.samples)
        if not (
            has_contract := has_cluster_operators(old, staged[0]) or has_cluster_operators(new, staged[1])
        ):
            self._skip.update(_CONTRACT_STEPS)
        if test:
            test.compare_crds(*(each.payload for each in staged))
            test.skip(scenario.skip, "It was skipped")
            if not scenario.samples:
                unwanted = update_test.STEPS if has_contract else (update_test.KILL, update_test.DELETE)
                test.skip(unwanted, "It needs a sample")
            await test.start_fresh(new, scenario.samples, first=self._ports_may_clash(new, staged[1]))
        scenario.log(f"Installing {old.version}")
        works = await self._run_step(lambda: self._install(old))
        if test:
            if works and scenario.samples:
                scenario.log("Creating the samples")
                await test.create_samples(scenario.samples)
            # The contract goes on with an operator that limps, and judges that for itself.
            works = await test.before_update(watch=True) or (works and has_contract)
        if not works:
            return
        for operator in (*scenario.changes, *scenario.plant):
            session.plan_of(operator)
        for operator, names in scenario.plant.items():
            for name in names:
                await faults.plant_condition(session, operator, name)
        scenario.log(f"Updating to {new.version}")
        completed = await self._run_step(lambda: self._update(new))
        if test and await test.after_update():
            await test.compare()
        if completed:
            await self._faults()
        elif (stuck := session.rollouts[-1].stuck) and any(session.plans[name]["later"] for name in stuck):
            scenario.log(f"Forcing the update past {', '.join(stuck)}, to see whether it needs a later level")
            await self._force_past(new, stuck)

    def _ports_may_clash(self, release: Release, staged: Staged) -> bool:
        commands = self._session.with_isolation(release, staged.commands).values()
        return any(not command.isolated and not uses_port(command) for command in commands)

    async def _run_step(self, work: _Step) -> bool:
        async with AsyncExitStack() as stack:
            if "slow-rollouts" not in self._skip:
                await stack.enter_async_context(faults.slow_rollouts(self._session))
            rollout = await work()
            if rollout and not rollout.completed:
                return False
            if self._session.under_test():
                await self._wait_settled()
        return True

    async def _wait_settled(self) -> None:
        """An operator that reported too early has a rollout, or its first failure, still to come."""
        session, thresholds = self._session, self._session.thresholds

        def settled() -> bool:
            operators = [e for e in session.observer.latest("operator") if e.name in session.under_test()]
            workloads = session.observer.latest("workload")
            last_change = max((entry.time for entry in (*operators, *workloads)), default=0)
            quiet = time.time() - last_change > thresholds.hold / 2
            return quiet and all(map(is_settled, operators)) and all(w.data["rolled_out"] for w in workloads)

        await poll(settled, thresholds.settle)
        await settle(session)

    async def _install(self, release: Release) -> HarnessRollout:
        callbacks = None if "late-start" in self._skip else LateStart(self._session)
        rollout = await self._session.start(release, force=True, callbacks=callbacks)
        if not self._session.operators():
            raise UsageError("no workload of the release really runs, so there is nothing to test")
        await rollout.task
        return rollout

    async def _update(self, release: Release) -> HarnessRollout:
        session = self._session
        callbacks = UpdateCallbacks(session, self._skip)
        rollout = await session.start(release, force=True, callbacks=callbacks)
        try:
            await rollout.end()
            if rollout.completed:
                await asyncio.gather(*callbacks.overlaps)
        finally:
            for overlap in callbacks.overlaps:
                overlap.cancel()
            await asyncio.gather(*callbacks.overlaps, return_exceptions=True)
        return rollout

    async def _force_past(self, release: Release, stuck: list[str]) -> None:
        session = self._session
        await session.keep_stuck_snapshot()
        await (await session.start(release, force=True, skip_gates=stuck)).task
        states = session.observer.latest
        await poll(
            lambda: all(is_settled(e) for e in states("operator") if e.name in stuck),
            session.thresholds.settle,
        )

    async def _faults(self) -> None:
        session, changes, tested = self._session, self._scenario.changes, self._session.under_test()
        with_operands = [name for name in tested if pods_of(session, faults.operands_of(session, name))]
        with_pods = [name for name in tested if session.plans[name]["workloads"]]

        def each(fault: Callable[[Session, str], Awaitable[None]], operators: Collection[str]) -> _Step:
            async def inject() -> None:
                for name in operators:
                    await fault(session, name)

            return inject

        reconfigure = each(lambda _, name: faults.reconfigure(session, name, changes[name]), changes)
        steps: dict[str, _Step | None] = {
            "idle": lambda: faults.idle(session),
            "reconfigure": reconfigure if changes else None,
            "replace-operand-pod": each(faults.replace_operand_pod, with_operands) if with_operands else None,
            "kill-operator": each(faults.kill_operator, with_pods),
            "restart-api-server": lambda: faults.restart_api_server(session),
            "edit-related-objects": each(faults.edit_related_objects, tested),
            "delete-cluster-operator": each(faults.delete_cluster_operator, tested),
            # Last, since it may restart the operator, which would hide a hang from the steps above.
            "plant-condition": each(self._plant, tested),
        }
        for name, step in steps.items():
            if step and name not in self._skip:
                self._scenario.log(f"Fault: {name}")
                await self._run_step(step)

    async def _plant(self, session: Session, operator: str) -> None:
        """An operator may clear conditions only as it starts, which is enough after an update."""

        def cleared() -> int:
            return len(session.observer.timeline().of("cleared", operator))

        if ("", operator) not in session.observer.operators.objects:
            return
        before = cleared()
        await faults.plant_condition(session, operator, "Degraded")
        if not await poll(lambda: cleared() > before, session.thresholds.hold):
            with suppress(UsageError):
                await faults.kill_operator(session, operator, mark=False)
