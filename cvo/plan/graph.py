"""Orders a payload's tasks into a graph of chains. Pure."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import groupby

from cvo.objects import JOB
from cvo.payload.task import Task


class Mode(StrEnum):
    INSTALL = "install"
    UPDATE = "update"
    RECONCILE = "reconcile"

    @property
    def state(self) -> str:
        """Upstream's name, which people search logs for."""
        return {"install": "Initializing", "update": "Updating", "reconcile": "Reconciling"}[self.value]


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """Tasks that run one after another."""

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

    def chain_of(self, task: Task) -> list[Task]:
        """All the tasks of its chain, in order."""
        return self._chains[self.node_of[task].chain]

    def waits_for(self, task: Task, other: Task) -> bool:
        """Whether `task` cannot start until `other` has ended."""
        node, other_node = self.node_of[task], self.node_of[other]
        return other.index < task.index if node is other_node else other_node.stage < node.stage

    @cached_property
    def node_of(self) -> Mapping[Task, Node]:
        return {task: node for node in self.nodes for task in node.tasks}

    @cached_property
    def _chains(self) -> Mapping[int, list[Task]]:
        chains: dict[int, list[Task]] = {}
        for node in sorted(self.nodes, key=lambda node: node.tasks[0].index):
            chains.setdefault(node.chain, []).extend(node.tasks)
        return chains


def build(tasks: Sequence[Task], mode: Mode, *, install_by_levels: bool = False) -> Graph:
    by_levels = mode is Mode.UPDATE or (mode is Mode.INSTALL and install_by_levels)
    chain_of = {task: number for number, (_, run) in enumerate(groupby(tasks, _chain_key)) for task in run}
    nodes: list[Node] = []
    for number, stage in enumerate(_stages(tasks, by_levels)):
        # A reconcile has few workers. As upstream does, it takes the chains in a fixed random order.
        chains = random.Random(0).sample(stage, len(stage)) if mode is Mode.RECONCILE else stage
        nodes += [Node(run, number, chain_of[run[0]]) for run in chains]
    return Graph(tuple(nodes), by_levels)


def of_components(tasks: Sequence[Task], *, by_levels: bool) -> Graph:
    """Each component is one chain, which a Job does not cut."""
    chains = [tuple(run) for _, run in groupby(tasks, _chain_key)]
    levels = list(dict.fromkeys(chain[0].level for chain in chains))
    nodes = []
    for number, run in enumerate(chains):
        stage = levels.index(run[0].level) if by_levels else 0
        nodes.append(Node(run, stage, number))
    return Graph(tuple(nodes), by_levels)


def _chain_key(task: Task) -> tuple[str | None, str]:
    return task.level, task.component


def _stages(tasks: Sequence[Task], by_levels: bool) -> Iterator[list[tuple[Task, ...]]]:
    for is_job, stretch in groupby(tasks, lambda task: task.type == JOB):
        if is_job:
            for job in stretch:
                yield [(job,)]
        elif not by_levels:
            yield list(_chains(stretch))
        else:
            for level, chains in groupby(_chains(stretch), lambda chain: chain[0].level):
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
