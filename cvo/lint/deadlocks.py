"""Says what cannot happen until what, as the engine runs a graph."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from cvo.objects import CLUSTER_OPERATOR, JOB
from cvo.payload.kinds import is_built_in
from cvo.payload.selected_payload import Payload
from cvo.payload.task import Task
from cvo.plan.admission import Admissions
from cvo.plan.graph import Graph, Node
from cvo.plan.model import Plan


@dataclass(frozen=True, slots=True, eq=False)
class Wait:
    task: Task
    supplier: Task
    by_pods: bool
    """The task can be applied, but its pods cannot start."""


class Ordering:
    def __init__(self, graph: Graph) -> None:
        self.graph, self._node = graph, graph.node_of
        self._last_stage = {node.chain: node.stage for node in graph.nodes}
        self._next_gate: dict[Task, Task | None] = {}
        gates: dict[int, Task] = {}
        for task in sorted(self._node, key=lambda task: task.index, reverse=True):
            chain = self._node[task].chain
            self._next_gate[task] = gates.get(chain)
            if task.applies and task.type == CLUSTER_OPERATOR:
                gates[chain] = task

    def holder(self, wait: Wait) -> Task | None:
        """The first task at which the chain stands still. A rollout holds up only a ClusterOperator."""
        if not wait.by_pods or wait.task.type == JOB:
            return wait.task
        return self._next_gate[wait.task]

    def is_stuck(self, wait: Wait) -> bool:
        """Whether the supplier is held back by the very task that waits for it."""
        holder = self.holder(wait)
        if holder and (holder is wait.supplier or self.graph.waits_for(wait.supplier, holder)):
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
        awaits: dict[Task, list[Task]] = {task: [] for task in self._node}
        for node in self.graph.nodes:
            for earlier, task in pairwise(node.tasks):
                awaits[task].append(earlier)
        for wait, holder in holders.items():
            awaits[holder].append(wait.supplier)
        knot = _strongly_connected(awaits)
        caught = [wait for wait, holder in holders.items() if knot[holder] is knot[wait.supplier]]
        first: dict[tuple[Node, Task], Wait] = {}
        for wait in sorted(caught, key=lambda wait: holders[wait].index):
            first.setdefault((self._node[holders[wait]], knot[wait.supplier]), wait)
        return {wait: first[self._node[wait.supplier], knot[wait.supplier]] for wait in caught}


class ComponentOrdering(Ordering):
    """A component goes on past its workloads and Jobs, until something waits for them."""

    def __init__(self, payload: Payload, plan: Plan) -> None:
        super().__init__(plan.graph)
        self._plan, self._admissions = plan, Admissions(payload, plan)
        self._holders: dict[Task, Task | None] = {}

    def holder(self, wait: Wait) -> Task | None:
        task = wait.task
        if not wait.by_pods or task.hook:
            return task
        if task not in self._holders:
            later = (each for each in self.graph.chain_of(task) if each.index > task.index and each.applies)
            self._holders[task] = next((each for each in later if self._waits_for(each, task)), None)
        return self._holders[task]

    def _waits_for(self, task: Task, workload: Task) -> bool:
        if task.hook:
            return task.hook.post
        if task.type == CLUSTER_OPERATOR:
            return not task.no_wait
        if is_built_in(task.type):
            return False
        crd = self._plan.crds.get(task.type)
        plural = crd.defines.plural if crd and crd.defines else ""
        return any(workload in each.workloads for each in self._admissions.of(task, plural))


def _strongly_connected(awaits: Mapping[Task, list[Task]]) -> dict[Task, Task]:
    """For each task, one that stands for its strongly connected component. Kosaraju's algorithm."""
    awaited_by: dict[Task, list[Task]] = {task: [] for task in awaits}
    for task, others in awaits.items():
        for other in others:
            awaited_by[other].append(task)
    seen: set[Task] = set()
    finished = [task for root in awaits for task in _depth_first(root, awaited_by, seen)]
    seen.clear()
    return {task: root for root in reversed(finished) for task in _depth_first(root, awaits, seen)}


def _depth_first(root: Task, edges: Mapping[Task, list[Task]], seen: set[Task]) -> Iterator[Task]:
    """The unseen tasks that `root` leads to, each after those that it leads to."""
    stack = [(root, False)]
    while stack:
        task, explored = stack.pop()
        if explored:
            yield task
        elif task not in seen:
            seen.add(task)
            stack += [(task, True), *((other, False) for other in edges[task])]
