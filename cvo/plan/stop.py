"""The part of a Plan that `--until LEVEL` runs. Pure."""

import math
from dataclasses import dataclass

from msgspec.structs import replace

from cvo.errors import UsageError
from cvo.objects import JOB
from cvo.payload.task import Task
from cvo.plan.graph import Graph
from cvo.plan.model import Plan
from cvo.text import counted


@dataclass(frozen=True, slots=True)
class Stop:
    level: str
    """As the release spells it."""
    plan: Plan
    """With only the tasks that run."""
    held: tuple[Task, ...]

    @property
    def tasks(self) -> tuple[Task, ...]:
        return self.plan.tasks

    @property
    def description(self) -> str:
        left = f"{counted(len(self.held), 'manifest')} held back" if self.held else "no manifest held back"
        return f"Stops after level {self.level}, with {left}. Nothing is pruned."


def stop_at(plan: Plan, until: str) -> Stop:
    """Raises UsageError for a level that the release lacks, or at which it cannot stop."""
    levels = sorted(dict.fromkeys(task.level for task in plan.tasks if task.level), key=_rank)
    if not (own := [t for t in plan.tasks if t.level and _plain(t.level) == _plain(until)]):
        raise UsageError(
            f'--until: {plan.version} has no run level "{until}"',
            f"Its levels: {', '.join(levels)}." if levels else "None of its manifests has a run level.",
        )
    level, held = own[-1].level or "", list[Task]()
    for task in plan.tasks:
        # manifests/ comes before release-manifests/, so a higher level may be ordered before a lower one.
        is_higher = _rank(task.level) > _rank(level) if task.level else bool(held)
        if is_higher or task.index > own[-1].index:
            held.append(task)
    if job := next((t for t in held if t.type == JOB and t.applies and t.index < own[-1].index), None):
        raise UsageError(
            f"--until: level {level} is ordered after {job.identity}, which is not part of it",
            f"Choose a later level, or move {job.source}.",
        )
    left_out = set(held)
    nodes = tuple(node for node in plan.graph.nodes if node.tasks[0] not in left_out)
    tasks = tuple(task for task in plan.tasks if task not in left_out)
    return Stop(level, replace(plan, tasks=tasks, graph=Graph(nodes, plan.graph.by_levels)), tuple(held))


def _plain(level: str) -> str:
    return level[:-1].lstrip("0") + level[-1:]


def _rank(level: str) -> float:
    """A plain folder's files with no number come last."""
    return int(level) if level.isdecimal() else math.inf
