"""A task graph as text, JSON and DOT."""

from cvo.objects import CLUSTER_OPERATOR, CRD, JOB, WORKLOADS, Json, versions_of
from cvo.payload.selection import Payload, Task
from cvo.plan.graph import Graph, Mode, Node
from cvo.text import one_line


def task_json(task: Task) -> Json:
    identity = task.manifest.identity
    return {
        "index": task.index,
        "kind": identity.kind,
        "namespace": identity.namespace,
        "name": identity.name,
        "file": task.manifest.file.name,
    }


def as_json(graph: Graph) -> Json:
    return {
        "nodes": [
            {"id": node.id, "after": list(node.after), "tasks": [task_json(task) for task in node.tasks]}
            for node in graph.nodes
        ]
    }


def as_dot(graph: Graph) -> str:
    lines = ["digraph tasks {", "  labelloc=t;", "  rankdir=TB;"]
    for node in graph.nodes:
        names = (f"{t.manifest.identity.kind.lower()} {t.manifest.identity.place}" for t in node.tasks)
        escaped = (
            one_line(name).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for name in names
        )
        label = "\\n".join(
            f"{name} ({t.index} of {t.total})" for name, t in zip(escaped, node.tasks, strict=True)
        )
        lines.append(f'  {node.id} [ label="{label}" shape="box" ];')
    lines += [f"  {earlier} -> {node.id};" for node in graph.nodes for earlier in node.after]
    return "\n".join([*lines, "}"])


def as_text(payload: Payload, graph: Graph, mode: Mode) -> str:
    stages, total = graph.stages(), len(payload.tasks)
    left_out = f"; {len(payload.excluded)} more are left out" if payload.excluded else ""
    size = f"{_count(total, 'manifest')} in {_count(len(stages), 'step')}"
    lines = [f"{mode.value.title()} of {payload.release.version}: {size}{left_out}"]
    for number, stage in enumerate(stages, 1):
        lines += ["", f"Step {number}: {_stage_title(graph, stage)}"]
        for node in stage:
            file = node.tasks[0].manifest.file
            lines.append(
                f"  {file.component}"
                + ("" if graph.by_levels or not file.level else f" (level {file.level})")
            )
            for task in node.tasks:
                note = _note(task, mode)
                lines.append(
                    f"    {task.index:>{len(str(total))}}  {task.manifest.identity.ref}"
                    + (f"  [{note}]" if note else "")
                )
    return "\n".join(map(one_line, lines))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" + "s" * (number != 1)


def _stage_title(graph: Graph, stage: list[Node]) -> str:
    first = stage[0].tasks[0].manifest
    if first.identity.type == JOB:
        return "a Job, alone"
    where = (
        "all levels"
        if not graph.by_levels
        else f"level {first.file.level}"
        if first.file.level
        else "no level"
    )
    return f"{where}, {len(stage)} chains side by side" if len(stage) > 1 else where


def _note(task: Task, mode: Mode) -> str:
    manifest, kind = task.manifest, task.manifest.identity.type
    if task.skip:
        return f"skipped: {task.skip}"
    if manifest.deletes:
        return "delete" if mode is Mode.UPDATE else "skipped: only an update deletes"
    if manifest.create_only:
        return "create only"
    if kind == CLUSTER_OPERATOR:
        versions = ", ".join(f"{name}={version}" for name, version in versions_of(manifest.body()))
        return f"waits for {versions}" if versions else "will fail: it declares no versions"
    if kind in WORKLOADS:
        return "waits for its rollout"
    return {JOB: "waits until it succeeds", CRD: "waits until established"}.get(kind, "")
