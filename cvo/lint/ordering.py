"""Says what cannot happen until what, as the engine runs a graph."""

from collections.abc import Sequence
from dataclasses import dataclass

from cvo.graph import Graph
from cvo.objects import CLUSTER_OPERATOR, JOB, WORKLOADS, dig
from cvo.payload.contents import Task


@dataclass(frozen=True, slots=True, eq=False)
class Wait:
    task: Task
    supplier: Task
    by_pods: bool
    """The task can be applied, but its pods cannot start."""


def is_awaited(task: Task) -> bool:
    """Whether a pass waits for the task's pods."""
    kind = task.manifest.identity.type
    if kind not in WORKLOADS:
        return kind == JOB
    spec = task.manifest.body().get("spec")
    return not (
        dig(spec, "paused") or dig(spec, "replicas") == 0 or dig(spec, "updateStrategy", "type") == "OnDelete"
    )


class Ordering:
    def __init__(self, graph: Graph) -> None:
        self._node = {task: node for node in graph.nodes for task in node.tasks}
        self._last_stage = {node.chain: node.stage for node in graph.nodes}
        self.chains = graph.chains()
        self.by_levels = graph.by_levels

    def follows(self, task: Task, other: Task) -> bool:
        """Whether `task` cannot start until `other` has ended."""
        node, other_node = self._node[task], self._node[other]
        return other.index < task.index if node is other_node else other_node.stage < node.stage

    def holder(self, wait: Wait) -> Task | None:
        """The first task at which the chain stands still. A rollout holds up only a ClusterOperator."""
        if not wait.by_pods or wait.task.manifest.identity.type == JOB:
            return wait.task
        later = (task for task in self.chains[wait.task] if task.index > wait.task.index and task.applies)
        return next((task for task in later if task.manifest.identity.type == CLUSTER_OPERATOR), None)

    def is_stuck(self, wait: Wait) -> bool:
        """Whether the supplier is held back by the very task that waits for it."""
        holder = self.holder(wait)
        if holder and self.follows(wait.supplier, holder):
            return True
        return self._node[wait.supplier].stage > self._last_stage[self._node[wait.task].chain]

    def circles(self, waits: Sequence[Wait]) -> dict[Wait, Wait]:
        """The waits by which chains that run side by side hold up one another, each with the next."""
        holders = {
            wait: holder
            for wait in waits
            if (holder := self.holder(wait))
            and self._node[holder] is not self._node[wait.supplier]
            and self._node[holder].stage == self._node[wait.supplier].stage
        }
        by_node: dict[int, list[Wait]] = {}
        for wait, holder in holders.items():
            by_node.setdefault(self._node[holder].id, []).append(wait)
        behind = {
            wait: [
                other
                for other in by_node.get(self._node[wait.supplier].id, ())
                if holders[other].index <= wait.supplier.index
            ]
            for wait in holders
        }
        return {wait: other for wait in behind if (other := _way_back(wait, behind))}


def _way_back(start: Wait, behind: dict[Wait, list[Wait]]) -> Wait | None:
    """The first step of a path from `start` to itself."""
    seen: set[Wait] = set()
    for first in behind[start]:
        stack = [first]
        while stack:
            if (wait := stack.pop()) is start:
                return first
            if wait not in seen:
                seen.add(wait)
                stack += behind[wait]
    return None
