"""Makes each release of a story from the one before. Pure."""

from dataclasses import replace

from tests.model.releases import LEVELS, WIDGET_OPERATOR, Part, Release, level_marker

# The chance of each trait. Of the traits in one tuple, a part gets at most one.
_TRAITS = {
    "ConfigMap": {("recreate", "create-only"): 0.5, ("keep",): 0.2},
    "Secret": {("recreate",): 0.4, ("keep",): 0.2},
    "Service": {("recreate",): 0.6},
    "Deployment": {("slow",): 0.6, ("keep",): 0.1},
    "StatefulSet": {("claims",): 0.6, ("recreate",): 0.6},
    "Job": {
        ("recreate", "recreate", "create-only"): 0.7,
        ("short-ttl", "short-ttl", "long-ttl"): 0.6,
        ("slow",): 0.6,
    },
    "Widget": {("claims",): 0.5, ("finalizer",): 0.6},
}
_KINDS = ("ConfigMap", "ConfigMap", "Secret", "Service", "Deployment", "StatefulSet", "Job", "Widget")


def first_release(lots, name):
    parts = []
    for kind in ("Deployment", "Job", "ConfigMap", *lots.sample(_KINDS, 4)):
        parts += _new_parts(lots, kind, f"{len(parts)}", parts)
    if lots.random() < 0.5:
        parts.append(Part("ClusterOperator", "reporter", parts[0].level, parts[0].component))
    return _release(0, parts, name)


def next_release(lots, number, earlier, withdrawn, is_safe, must_add):
    """`withdrawn` are the names that must go. A safe release asks for nothing that cvo may refuse."""
    parts = [part for part in earlier.parts if part.component != "marker"]
    kept = [part for part in parts if part.name not in withdrawn and not part.has("delete")]
    first = parts[0]  # A Deployment, which stays so that there is always a gate.
    parts = [changed for part in kept if (changed := _change(lots, part, number, stays=part is first))]
    if is_safe:
        parts = [earlier.part(part.name) if is_refusable(part, earlier) else part for part in parts]
    needs_operator = any(part.has("finalizer") and not part.has("delete") for part in parts)
    if not needs_operator and lots.random() < 0.8:
        parts = [part for part in parts if part.name != WIDGET_OPERATOR]
    if lots.random() < 0.5 or must_add:
        parts += _new_parts(lots, lots.choice(_KINDS[:-1]), f"r{number}", parts)
    return _release(number, parts, earlier.name)


def is_replaced(part, earlier):
    before = earlier.part(part.name)
    return bool(before) and before.shape != part.shape


def is_refusable(part, earlier):
    goes = part.has("delete") or is_replaced(part, earlier)
    return goes and part.has("keep", "claims", "address-taken")


def _release(number, parts, name):
    return Release(f"1.0.{number}", (*parts, *(level_marker(level, number) for level in LEVELS)), name)


def _new_parts(lots, kind, suffix, others):
    traits = frozenset(lots.choice(some) for some, chance in _TRAITS[kind].items() if lots.random() < chance)
    part = Part(kind, f"{kind.lower()}-{suffix}", lots.choice(LEVELS[:-1]), lots.choice("ab"), traits)
    if part.has("finalizer") and all(other.name != WIDGET_OPERATOR for other in others):
        return [part, Part("Deployment", WIDGET_OPERATOR, lots.choice(LEVELS[:-1]), "c")]
    return [part]


def _change(lots, part, number, stays):
    """None drops the part."""
    if stays or part.kind == "ClusterOperator":
        return replace(part, revision=number)
    if part.name == WIDGET_OPERATOR:
        return part
    fate = lots.choices(("same", "changed", "dropped", "deleted"), (2, 5, 2.5, 1))[0]
    if fate == "dropped":
        return None
    if fate == "deleted":
        return replace(part, traits=part.traits - {"create-only"} | {"delete"})
    if fate == "same" or (part.kind == "Job" and not part.has("recreate")):
        return part
    if part.kind == "Job" or not part.has("recreate") or (part.kind == "Service" and part.shape):
        return replace(part, revision=number)
    if part.kind == "Service" and lots.random() < 0.4:
        return replace(part, shape=number, traits=part.traits | {"address-taken"})
    return replace(part, revision=number, shape=number)
