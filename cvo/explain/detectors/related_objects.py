"""What is wrong around an operator: the objects that it manages, and the nodes."""

import re
from collections.abc import Iterator

from cvo.explain import evidence
from cvo.explain.blocked_objects import BlockedObject
from cvo.explain.detector_context import Analysis, Finding, last_status_change
from cvo.explain.snapshot import POD
from cvo.objects import CLUSTER_OPERATOR, WORKLOADS, Identity, Json, condition, dig, holds

_STILL_SECONDS = 300
_UNDER_WAY = ("Updating", "Progressing", "Reconciling")


def related_object_unhealthy(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    reported = " ".join(str(c.get("message")) for c in evidence.bad_conditions(blocked.live))
    for identity, obj in analysis.related(blocked).items():
        if identity == blocked.identity or identity.type in (*WORKLOADS, POD):
            continue
        bad = evidence.bad_conditions(obj)
        # An operator copies the conditions of its own configuration. They are the symptom again, not a cause.
        if _is_own_configuration(identity) and all(str(c.get("message")) in reported for c in bad):
            continue
        if bad:
            yield _finding(analysis, blocked, obj, bad, "is unhealthy")


def related_workload_unhealthy(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    own = analysis.own_workloads(blocked)
    for identity, obj in analysis.related(blocked).items():
        if identity.type in WORKLOADS and identity not in own and (bad := evidence.bad_conditions(obj)):
            yield _finding(analysis, blocked, obj, bad, "is unhealthy")


def related_object_unfinished(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    for identity, obj in analysis.related(blocked).items():
        if identity.type in (*WORKLOADS, CLUSTER_OPERATOR) or _is_own_configuration(identity):
            continue
        if busy := [condition(obj, name) for name in _UNDER_WAY if holds(obj, name)]:
            yield _finding(analysis, blocked, obj, busy, "has not finished")


def _finding(
    analysis: Analysis, blocked: BlockedObject, obj: Json, conditions: list[Json], state: str
) -> Finding:
    identity, changed = Identity.of(obj), last_status_change(obj)
    counts = [f"{key}: {value}" for key, value in (obj.get("status") or {}).items() if key.endswith("Count")]
    moving = changed and analysis.snapshot.seconds_since(changed) < _STILL_SECONDS
    activity = "Its status has no times, so there is no telling whether it is moving"
    if changed:
        verdict = "it may still be moving" if moving else "nothing is moving"
        activity = f"Its status last changed {analysis.ago(changed)}, so {verdict}"
    kind = f"{identity.kind.lower()}.{identity.group}".rstrip(".")
    place = f"-n {identity.namespace} " if identity.namespace else ""
    return Finding(
        "RelatedObjectUnhealthy",
        f"The {identity} {state}. That is likely what holds up the operator {blocked.identity.name}.",
        (
            *(evidence.quote(analysis, obj, found) for found in conditions[:4]),
            *([", ".join(counts)] if counts else []),
            activity,
            *evidence.symptoms(analysis, blocked),
        ),
        f"See `kubectl {place}describe {kind} {identity.name}`."
        + (" If it goes on changing, it is only slow." if moving else ""),
    )


def nodes_named(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    """The operator, or one of its objects, mentions a node that is down; or its own pod is on one."""
    objects = [blocked.live, *analysis.related(blocked).values()]
    text = " ".join(str(dig(obj, "status", "conditions")) for obj in objects if obj)
    words = set(re.findall(r"[\w][-.\w]*\w", text))
    words |= {dig(pod, "spec", "nodeName") for pod in analysis.own_pods(blocked)}
    if words & analysis.snapshot.down_nodes.keys():
        yield _nodes(analysis, blocked, "That is likely what holds up")


def nodes_down(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    if analysis.snapshot.down_nodes:
        yield _nodes(analysis, blocked, "That may be what holds up")


def node_lines(analysis: Analysis) -> list[str]:
    nodes = analysis.snapshot.down_nodes
    lines = [
        evidence.quote(analysis, node, condition(node, "Ready") or {"type": "Ready", "status": "Unknown"})
        + (" (cordoned)" if dig(node, "spec", "unschedulable") else "")
        for node in list(nodes.values())[:10]
    ]
    if others := list(nodes)[10:]:
        lines.append(f"Also not ready: {evidence.some(others, 50)}")
    return lines


def _nodes(analysis: Analysis, blocked: BlockedObject, link: str) -> Finding:
    names = list(analysis.snapshot.down_nodes)
    nodes_are = f"The node {names[0]} is" if len(names) == 1 else f"The nodes {evidence.some(names)} are"
    return Finding(
        "NodeNotReady",
        f"{nodes_are} not ready. {link} {blocked.identity}.",
        (*node_lines(analysis), *evidence.symptoms(analysis, blocked)),
        f"See `kubectl describe node {names[0]}`, and the machine's console.",
    )


def _is_own_configuration(identity: Identity) -> bool:
    return identity.name == "cluster" and not identity.namespace
