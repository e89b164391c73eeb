"""How the conformance scenario interferes with an install and an update as they run."""

import asyncio
from collections.abc import Collection, Sequence

from cvo.engine.callbacks import Callbacks
from cvo.objects import CRD, NAMESPACE, WORKLOADS, Identity, dig
from cvo.payload.task import Task
from cvo.plan.graph import Node
from cvo.testing.runtime import faults
from cvo.testing.runtime.operator_pods import pods_of
from cvo.testing.runtime.polling import poll
from cvo.testing.runtime.rollout import chain_of
from cvo.testing.runtime.session import Session


class LateStart(Callbacks):
    """Other components start after the operators under test, unless those cannot start without them."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def before_node(self, node: Node) -> None:
        session = self._session
        plans = [session.plans[name] for name in session.under_test()]
        first = any(task.type in (*WORKLOADS, CRD, NAMESPACE) for task in node.tasks)
        if first or any(plan["chain"] == chain_of(node.tasks[0]) for plan in plans):
            return
        awaited = [refs for plan in plans if (refs := self._startable(plan["workloads"], node))]

        def all_run() -> bool:
            running = {pod.data["workload"] for pod in session.observer.latest("pod") if pod.data["running"]}
            return all(refs & running for refs in awaited)

        # A pod may need the component in a way that no manifest shows, and `finish` is running meanwhile.
        await poll(all_run, min(session.thresholds.settle, session.thresholds.finish / 2))

    def _startable(self, workloads: Collection[str], held: Node) -> set[str]:
        """Those that can have a pod before `held` is applied."""
        rollout, payload = self._session.rollouts[-1].progress.rollout, self._session.payloads[-1]
        assert rollout
        withheld = {task.identity for task in held.tasks}

        def account(task: Task) -> Identity:
            name = dig(payload.body(task), "spec", "template", "spec", "serviceAccountName")
            return Identity("", "ServiceAccount", task.identity.namespace, name or "")

        return {
            task.identity.ref
            for task in rollout.plan.applied
            if task.identity.ref in workloads
            and rollout.plan.graph.node_of[task].stage <= held.stage
            and account(task) not in withheld
        }


class UpdateCallbacks(Callbacks):
    """Holds the update between operators' run levels, and keeps each old operator pod beside the new."""

    def __init__(self, session: Session, skip: Collection[str]) -> None:
        self.overlaps: list[asyncio.Task[None]] = []
        self._session, self._skip = session, skip
        self._passed: set[str] = set()
        self._overlapped: set[str] = set()
        self._unwatched = False
        """An operator has been updated since the last hold."""

    async def before_stage(self, stage: Sequence[Node]) -> None:
        session = self._session
        chains = {chain_of(node.tasks[0]) for node in stage}
        here = {name for name, plan in session.plans.items() if plan["chain"] in chains} - self._passed
        tested = here.intersection(session.under_test())
        if "hold-levels" not in self._skip and (self._unwatched or (tested and self._passed)):
            await asyncio.gather(*self.overlaps)
            await session.observer.catch_up()
            session.observer.mark("held", f"level/{stage[0].tasks[0].level}")
            await asyncio.sleep(session.thresholds.hold)
        self._passed |= here
        self._unwatched = bool(tested)

    async def before_node(self, node: Node) -> None:
        session, chain = self._session, chain_of(node.tasks[0])
        name = next((name for name in session.under_test() if session.plans[name]["chain"] == chain), None)
        wanted = "keep-old-pod" not in self._skip and chain not in self._overlapped
        if name and wanted and self._can_overlap(name):
            self._overlapped.add(chain)
            kept = asyncio.Event()
            self.overlaps.append(overlap := asyncio.create_task(self._overlap(name, kept)))
            await poll(lambda: kept.is_set() or overlap.done())

    def _can_overlap(self, operator: str) -> bool:
        """With the Recreate strategy, two pods never run at once."""
        pods = pods_of(self._session, self._session.plans[operator]["workloads"])
        owner = self._session.observer.workload_of(pods[0]) if pods else ""
        payload = self._session.payloads[-1]
        bodies = (payload.body(t) for t in payload.tasks if t.identity.ref == owner)
        return owner.startswith("deployment/") and all(
            dig(b, "spec", "strategy", "type") != "Recreate" for b in bodies
        )

    async def _overlap(self, operator: str, kept: asyncio.Event) -> None:
        session, thresholds = self._session, self._session.thresholds
        async with faults.keep_old_pod(session, operator) as overlaps:
            kept.set()
            if await poll(overlaps, thresholds.settle):
                await asyncio.sleep(thresholds.overlap)
