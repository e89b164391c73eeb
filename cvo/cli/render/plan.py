"""A task graph as text, JSON and DOT."""

from collections.abc import Iterator
from itertools import pairwise

from cvo.objects import CLUSTER_OPERATOR, JOB, Json
from cvo.payload.task import Task
from cvo.plan.graph import Graph, Mode, Node
from cvo.plan.model import Plan
from cvo.text import counted, one_line


def task_json(task: Task) -> Json:
    return {
        "index": task.index,
        "kind": task.kind,
        "namespace": task.namespace,
        "name": task.name,
        "file": task.file,
    }


def as_json(graph: Graph) -> Json:
    return {
        "nodes": [
            {"id": number, "after": after, "tasks": [task_json(task) for task in node.tasks]}
            for number, node, after in _numbered(graph)
        ]
    }


def as_dot(graph: Graph) -> str:
    lines = ["digraph tasks {", "  labelloc=t;", "  rankdir=TB;"]
    for number, node, _ in _numbered(graph):
        names = (
            one_line(f"{t.kind.lower()} {t.identity.place} ({t.index} of {t.total})") for t in node.tasks
        )
        escaped = (name.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for name in names)
        label = "\\n".join(escaped)
        lines.append(f'  {number} [ label="{label}" shape="box" ];')
    lines += [f"  {earlier} -> {number};" for number, _, after in _numbered(graph) for earlier in after]
    return "\n".join([*lines, "}"])


def as_text(plan: Plan) -> str:
    graph, stages, total = plan.graph, plan.graph.stages(), len(plan.tasks)
    verb = "is" if len(plan.excluded) == 1 else "are"
    left_out = f"; {len(plan.excluded)} more {verb} left out" if plan.excluded else ""
    size = f"{counted(total, 'manifest')} in {counted(len(stages), 'step')}"
    lines = [f"{plan.mode.title()} of {plan.version}: {size}{left_out}"]
    for number, stage in enumerate(stages, 1):
        lines += ["", f"Step {number}: {_stage_title(plan, stage)}"]
        for node in stage:
            first = node.tasks[0]
            level = f" (level {first.level})" if first.level and not graph.by_levels else ""
            lines.append(f"  {first.component}{level}")
            for task in node.tasks:
                note = f"  [{text}]" if (text := _note(task, plan)) else ""
                lines.append(f"    {task.index:>{len(str(total))}}  {task.identity.ref}{note}")
    return "\n".join(map(one_line, lines))


def _numbered(graph: Graph) -> Iterator[tuple[int, Node, list[int]]]:
    """Each node with its number, and the numbers of the stage before it."""
    numbers = {node: number for number, node in enumerate(graph.nodes)}
    for before, stage in pairwise([[], *graph.stages()]):
        for node in stage:
            yield numbers[node], node, [numbers[earlier] for earlier in before]


def _stage_title(plan: Plan, stage: list[Node]) -> str:
    first = stage[0].tasks[0]
    if first.type == JOB and not plan.has_components:
        return "a Job, alone"
    level = f"level {first.level}" if first.level else "no level"
    where = level if plan.graph.by_levels else "all levels"
    return f"{where}, {len(stage)} chains side by side" if len(stage) > 1 else where


def _note(task: Task, plan: Plan) -> str:
    if task.skip:
        return f"skipped: {task.skip}"
    if task.delete:
        return "delete" if plan.mode is Mode.UPDATE else "skipped: only an update deletes"
    if task.create_only:
        return "create only"
    if task.hook:
        waits = ", waits until it succeeds" if task.runs and not task.no_wait else ""
        return f"{'post' if task.hook.post else 'pre'} hook{waits}"
    if task.no_wait:
        return "no-wait"
    if task.type == CLUSTER_OPERATOR:
        versions = ", ".join(f"{name}={version}" for name, version in task.versions)
        return f"waits for {versions}" if versions else "will fail: it declares no versions"
    return f"waits {check.waits}" if (check := plan.check_of(task)) else ""
