"""Orders a payload's tasks into a graph of chains. Pure."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import groupby

from cvo.objects import JOB
from cvo.payload.selection import Payload, Task


class Mode(Enum):
    INSTALL = "install"
    UPDATE = "update"
    RECONCILE = "reconcile"

    @property
    def state(self) -> str:
        """Upstream's name, which people search logs for."""
        return {"install": "Initializing", "update": "Updating", "reconcile": "Reconciling"}[self.value]


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """Tasks that run one after another, once all the nodes in `after` have ended."""

    id: int
    after: tuple[int, ...]
    tasks: tuple[Task, ...]
    stage: int
    """Nodes of one stage run side by side, after every earlier stage."""
    chain: int
    """Shared by the pieces of a file or component that Jobs, or an unusual name, cut apart."""


@dataclass(frozen=True)
class Graph:
    nodes: tuple[Node, ...]
    by_levels: bool

    def stages(self) -> list[list[Node]]:
        return [list(nodes) for _, nodes in groupby(self.nodes, lambda node: node.stage)]

    def chains(self) -> Mapping[Task, list[Task]]:
        """For each task, all those of its chain, in order."""
        return self._chains

    def waits_for(self, task: Task, other: Task) -> bool:
        """Whether `task` cannot start until `other` has ended."""
        node, other_node = self.node_of[task], self.node_of[other]
        return other.index < task.index if node is other_node else other_node.stage < node.stage

    @cached_property
    def node_of(self) -> Mapping[Task, Node]:
        return {task: node for node in self.nodes for task in node.tasks}

    @cached_property
    def _chains(self) -> Mapping[Task, list[Task]]:
        chains: dict[int, list[Task]] = {}
        for node in sorted(self.nodes, key=lambda node: node.tasks[0].index):
            chains.setdefault(node.chain, []).extend(node.tasks)
        return {task: chain for chain in chains.values() for task in chain}


def order(payload: Payload, mode: Mode, *, install_by_levels: bool = False) -> Graph:
    """A plain folder's levels hold in an install too."""
    return build(payload.tasks, mode, install_by_levels=install_by_levels or payload.release.plain)


def build(tasks: Sequence[Task], mode: Mode, *, install_by_levels: bool = False, attempt: int = 0) -> Graph:
    by_levels = mode is Mode.UPDATE or (mode is Mode.INSTALL and install_by_levels)
    chain_of = {task: number for number, (_, run) in enumerate(groupby(tasks, _chain_key)) for task in run}
    nodes: list[Node] = []
    after: tuple[int, ...] = ()
    for number, stage in enumerate(_stages(tasks, by_levels)):
        chains = _shuffled(stage, attempt) if mode is Mode.RECONCILE else stage
        ids = tuple(range(len(nodes), len(nodes) + len(chains)))
        nodes += [Node(id, after, run, number, chain_of[run[0]]) for id, run in zip(ids, chains, strict=True)]
        after = ids
    return Graph(tuple(nodes), by_levels)


def _chain_key(task: Task) -> tuple[str | None, str]:
    return task.manifest.file.level, task.manifest.file.component


def _stages(tasks: Sequence[Task], by_levels: bool) -> Iterator[list[tuple[Task, ...]]]:
    for is_job, stretch in groupby(tasks, lambda task: task.manifest.identity.type == JOB):
        if is_job:
            for job in stretch:
                yield [(job,)]
        elif not by_levels:
            yield list(_chains(stretch))
        else:
            for level, chains in groupby(_chains(stretch), lambda chain: chain[0].manifest.file.level):
                if level is None:
                    yield from ([step] for step in chains)
                else:
                    yield list(chains)


def _chains(tasks: Iterator[Task]) -> Iterator[tuple[Task, ...]]:
    for (level, _), run in groupby(tasks, _chain_key):
        if level is None:
            yield from ((task,) for task in run)
        else:
            yield tuple(run)


def _shuffled(chains: list[tuple[Task, ...]], attempt: int) -> list[tuple[Task, ...]]:
    """A stable order for a healthy cluster. Each failed attempt puts other chains first."""
    seed, turn = divmod(attempt, 8)
    order = random.Random(seed).sample(chains, len(chains))
    shift = turn % len(order) if len(order) < 8 else turn * len(order) // 8
    return order[shift:] + order[:shift]
