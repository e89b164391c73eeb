"""The journal's record of the last Plan."""

import msgspec

from cvo.objects import Json
from cvo.payload.task import Task
from cvo.plan.graph import Graph, Mode, Node
from cvo.plan.model import Plan


def to_json(plan: Plan) -> Json:
    stored: Json = msgspec.json.decode(msgspec.json.encode(msgspec.structs.replace(plan, graph=None)))
    del stored["graph"]
    for task in stored["tasks"]:
        if versions := task.pop("versions"):
            task["versions"] = dict(versions)
    nodes = [
        {"stage": node.stage, "chain": node.chain, "tasks": [task.index for task in node.tasks]}
        for node in plan.graph.nodes
    ]
    return stored | {"byLevels": plan.graph.by_levels, "nodes": nodes}


class _StoredNode(msgspec.Struct):
    stage: int
    tasks: list[int]
    chain: int | None = None


def from_json(stored: Json) -> Plan:
    """Early journals lack `byLevels`, a node's `chain` and a task's `total`."""
    total = len(stored["tasks"])
    tasks = [
        task | {"total": total, "versions": list(task.get("versions", {}).items())}
        for task in stored["tasks"]
    ]
    plan = msgspec.convert(stored | {"tasks": tasks, "graph": {"nodes": [], "by_levels": False}}, Plan)
    nodes = msgspec.convert(stored["nodes"], list[_StoredNode])
    placed = sorted(index for node in nodes for index in node.tasks)
    if not placed == [task.index for task in plan.tasks] == list(range(1, total + 1)):
        raise ValueError("the graph does not have each task once")
    by_levels = bool(stored.get("byLevels", plan.mode is Mode.UPDATE))
    graph = Graph(tuple(_node(plan.tasks, *pair) for pair in enumerate(nodes) if pair[1].tasks), by_levels)
    return msgspec.structs.replace(plan, graph=graph)


def _node(tasks: tuple[Task, ...], number: int, stored: _StoredNode) -> Node:
    chain = number if stored.chain is None else stored.chain
    return Node(tuple(tasks[index - 1] for index in stored.tasks), stored.stage, chain)
