"""What is wrong with a node, with a pool of nodes, or with a budget that keeps pods on them."""

import re

from cvo.explain import evidence
from cvo.explain.detector_context import Analysis
from cvo.explain.snapshot import parse_time
from cvo.explain.walk.steps import NODE_RESTART_SECONDS, Link, Problem
from cvo.objects import Identity, Json, condition, dig, holds

NOT_READY = "NodeNotReady"

_MACHINE_CONFIG = "machineconfiguration.openshift.io/"
_SAYS_DOWN = re.compile(r"\S+ (is )?(not ready|NotReady|unreachable)")


def update_error(node: Json) -> str:
    """As OpenShift's machine-config daemon notes it on the node."""
    notes = dig(node, "metadata", "annotations") or {}
    has_failed = notes.get(f"{_MACHINE_CONFIG}state") in ("Degraded", "Unreconcilable")
    return str(notes.get(f"{_MACHINE_CONFIG}reason") or "it gives no reason") if has_failed else ""


def of_node(analysis: Analysis, node: Json, _: Link | None) -> Problem | None:
    identity = Identity.of(node)
    describe = f"See `{identity.command('describe')}`"
    if error := update_error(node):
        line = f"{identity} says: {evidence.shortened(error, 800)}"
        if "drain" not in error:
            return Problem(
                "NodeUpdateFailed", "cannot be updated", (line,), f"{describe}, and the machine's journal."
            )
        advice = (
            "Look for a budget that allows no disruption, with `kubectl get poddisruptionbudgets -A`, and "
            f"for its pods, with `kubectl get pods -A --field-selector spec.nodeName={identity.name}`."
        )
        return Problem("NodeUpdateFailed", "cannot be drained", (line,), advice)
    if holds(node, "Ready"):
        return None
    since = parse_time(condition(node, "Ready").get("lastTransitionTime"))
    advice = f"{describe}, and the machine's console."
    return Problem(
        NOT_READY, "is not ready", (evidence.of_node(analysis, node),), advice, NODE_RESTART_SECONDS, since
    )


def of_unlisted_node(link: Link) -> Problem | None:
    """A message is then all that is known of it."""
    if not _SAYS_DOWN.match(link.note):
        return None
    lines = (
        f"It is reported as {link.note.partition(' ')[2].removeprefix('is ')}",
        f"The cluster lists no {link.target}",
    )
    advice = f"See `kubectl get nodes`, and the console of the machine {link.target.name}."
    return Problem(NOT_READY, "is not ready", lines, advice, NODE_RESTART_SECONDS)


def of_budget(_analysis: Analysis, budget: Json, link: Link | None) -> Problem | None:
    identity, status = Identity.of(budget), budget.get("status") or {}
    if status.get("disruptionsAllowed") != 0:
        return None
    healthy, demanded = status.get("currentHealthy"), status.get("desiredHealthy")
    lines = [f"{healthy} of its pods are healthy, and it demands {demanded}"]
    lines += [f"It protects {link.note}"] if link and link.note.startswith("pod ") else []
    advice = f"Run more replicas, or agree with its owner to relax it: `{identity.command('describe')}`."
    return Problem("DisruptionBudget", "allows no pod to be evicted", tuple(lines), advice)


def is_behind(pool: Json) -> bool:
    return bool(dig(pool, "status", "updatedMachineCount") != dig(pool, "status", "machineCount"))


def paused_pool(pool: Json) -> Problem | None:
    if dig(pool, "spec", "paused") is not True or not (count := dig(pool, "status", "machineCount")):
        return None
    resume = f"""{Identity.of(pool).command("patch")} --type merge -p '{{"spec": {{"paused": false}}}}'"""
    advice = f"When its nodes may be drained and restarted, `{resume}`."
    state = "is paused, so its nodes will not be updated"
    return Problem("Paused", state, (f"It has {count} nodes",), advice, is_cause=True)
