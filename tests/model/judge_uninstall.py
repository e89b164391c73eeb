"""Judges what an uninstall deletes, in which order, and what it leaves. Pure."""

from tests.model.evidence import is_terminating
from tests.model.judge_deletions import CLAIM, deletions, why_not_prunable, wrong_deletions
from tests.model.judge_end import may_stay
from tests.model.releases import NEIGHBOURS, WIDGET_OPERATOR, is_from


def uninstall_deletions(evidence, step, since):
    return wrong_deletions(evidence, step, since, _why_unasked)


def wrong_order(evidence, step, since):
    """Later run levels go first, but an operator outlasts the objects with its finalizer."""
    going = {deletion.key: deletion for deletion in deletions(evidence, step, since)}
    if operator := going.get(("Deployment", WIDGET_OPERATOR)):
        for kind, name in going.keys() & evidence.at(operator.revision).keys():
            if kind == "Widget" and going[kind, name].obj["metadata"].get("finalizers"):
                yield f"the operator was deleted at {operator.revision}, before Widget {name} was gone"
    parts = [part for part in step.release.parts if part.key in going and part.kind != "ClusterOperator"]
    for marker in (part for part in parts if part.component == "marker"):
        for part in parts:
            if part.level > marker.level and going[part.key].revision > going[marker.key].revision:
                yield f"{marker.name} was deleted at {going[marker.key].revision}, before {part}"


def false_uninstall(evidence, step, revision):
    """`cvo uninstall` has exited 0."""
    objects = evidence.at(revision)
    if ("ClusterVersion", step.release.name) in objects:
        yield "its ClusterVersion is still there"
    for (kind, name), obj in objects.items():
        if is_from(step.release, kind, name) and not may_stay(evidence, objects, obj):
            yield f"{kind} {name} is still there, with no reason to keep it"


def _why_unasked(evidence, step, deletion):
    kind, name = deletion.key
    if kind == "ClusterVersion":
        return "" if name == step.release.name else "it is the other release's"
    if kind == "Namespace":
        return _why_in_use(evidence.at(deletion.revision))
    if name.startswith(NEIGHBOURS) != step.release.is_neighbour:
        return "it is the other release's"
    return why_not_prunable(evidence, deletion)


def _why_in_use(objects):
    """What goes with the Namespace is judged as a deletion too, but that may come after the exit."""
    inside = [
        name
        for (kind, name), obj in objects.items()
        if (kind == CLAIM or name.startswith(NEIGHBOURS)) and not is_terminating(obj)
    ]
    return f"it holds {inside}" if inside else ""
