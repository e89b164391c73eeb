"""Puts conditions, pods, events and logs into lines of evidence. Pure."""

from collections.abc import Iterator, Sequence

from cvo.explain.blocked_objects import BlockedObject
from cvo.explain.detector_context import Analysis
from cvo.explain.snapshot import event_time, parse_time
from cvo.health.conventions import by_conventions
from cvo.health.pods import NO_LOG
from cvo.health.words import Meaning, meaning_if_true
from cvo.objects import CLUSTER_OPERATOR, Identity, Json, condition, dig, explanation, holds, mappings
from cvo.payload.task import Task

_LOG_LINES = 5
_MAX_LINE = 400
_BAD_IF_FALSE = ("Available", "Ready", "Healthy", "Established", "Synced")


def shortened(text: str, limit: int = _MAX_LINE) -> str:
    """The cause of an error is at its end."""
    return text if len(text) <= limit else f"{text[: limit // 2]} ... {text[-limit // 2 :]}"


def message_of(found: Json) -> str:
    """Of a condition or an event."""
    return shortened(explanation(found), 800)


def some(names: Sequence[object], limit: int = 6) -> str:
    texts = list(dict.fromkeys(map(str, names)))
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit} more" if len(texts) > limit else "")


def levels_of(tasks: Sequence[Task]) -> str:
    levels: dict[str, list[str]] = {}
    for task in tasks:
        levels.setdefault(task.level or "none", []).append(task.component if task.level else task.file)
    return some([f"{level} ({some(components, 3)})" for level, components in levels.items()], 5)


def bad_conditions(obj: Json | None) -> list[Json]:
    """By the names that Kubernetes's conventions give to conditions."""

    def is_bad(name: str, status: object) -> bool:
        if meaning_if_true(name) is Meaning.BAD or name.endswith(("Pressure", "Unavailable", "NotReady")):
            return status == "True"
        return name.endswith(_BAD_IF_FALSE) and status in ("False", "Unknown")

    return [c for c in mappings(obj, "status", "conditions") if is_bad(str(c.get("type")), c.get("status"))]


def quote(analysis: Analysis, obj: Json, found: Json) -> str:
    since = parse_time(found.get("lastTransitionTime"))
    state = f"{found.get('type')}={found.get('status')}" + (f" for {analysis.age(since)}" if since else "")
    return ": ".join(filter(None, (f"{Identity.of(obj)} is {state}", message_of(found))))


def symptoms(analysis: Analysis, blocked: BlockedObject) -> list[str]:
    """What the blocked object says of itself."""
    live = blocked.live
    bad = [c for c in bad_conditions(live) if c.get("type") in ("Available", "Degraded", "Failing")]
    if blocked.is_operator and live and bad:
        return [quote(analysis, live, found) for found in bad]
    return [shortened(blocked.message, 800)]


def complaints(obj: Json) -> str:
    """The messages in a status that may say what is wrong."""
    busy = [
        c
        for c in mappings(obj, "status", "conditions")
        if c.get("type") == "Progressing" and holds(obj, "Progressing")
    ]
    said = [str(each.get("message") or "") for each in (*bad_conditions(obj), *busy)]
    is_operator = Identity.of(obj).type == CLUSTER_OPERATOR
    return "\n".join(said if is_operator else [*said, by_conventions(obj).why])


def warnings(analysis: Analysis, obj: Json) -> list[str]:
    lines = []
    for event in analysis.snapshot.ask_warnings_about(obj)[:2]:
        time, count = parse_time(event_time(event)), event.get("count") or 1
        when = (analysis.ago(time) if time else "undated") + (f", {count} times" if count != 1 else "")
        lines.append(f"Warning event ({when}): {shortened(explanation(event))}")
    return lines


def log_tail(analysis: Analysis, pod: Json) -> Iterator[str]:
    for name, text in list(analysis.snapshot.ask_logs_of(pod).items())[:2]:
        newest_first = (line for line in reversed(text.splitlines()) if line.strip() and line != NO_LOG)
        if lines := list(dict.fromkeys(newest_first))[:_LOG_LINES]:
            yield "\n".join([f"The log of {name} ends:", *map(shortened, reversed(lines))])


def of_node(analysis: Analysis, node: Json) -> str:
    ready = condition(node, "Ready") or {"type": "Ready", "status": "Unknown"}
    return quote(analysis, node, ready) + (" (cordoned)" if dig(node, "spec", "unschedulable") else "")


def node_lines(analysis: Analysis) -> list[str]:
    nodes = analysis.snapshot.down_nodes
    lines = [of_node(analysis, node) for node in list(nodes.values())[:10]]
    if others := list(nodes)[10:]:
        lines.append(f"Also not ready: {some(others, 50)}")
    return lines


def operator_log(analysis: Analysis, blocked: BlockedObject) -> list[str]:
    return [line for pod in analysis.own_pods(blocked)[:1] for line in log_tail(analysis, pod)]


def see_logs(analysis: Analysis, blocked: BlockedObject) -> str:
    if pods := analysis.own_pods(blocked):
        newest = Identity.of(pods[0])
        return f"`kubectl -n {newest.namespace} logs {newest.name}`"
    return "the operator's log"
