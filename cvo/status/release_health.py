"""Whether a cluster's release is complete and healthy now."""

from collections.abc import Sequence

from cvo.health import operators
from cvo.health.check_types import Blocker, Observed
from cvo.health.checks_by_kind import judge
from cvo.objects import Json, condition, dig, holds, mappings
from cvo.plan.model import Plan
from cvo.status.history import is_completed

_NORMALLY_TRUE = ("ReleaseAccepted", "Upgradeable", "RetrievedUpdates")


def is_complete(cluster_version: Json | None) -> bool:
    history = mappings(cluster_version, "status", "history")
    return bool(history) and is_completed(history[0]) and not holds(cluster_version, "Progressing")


def unusual_conditions(cluster_version: Json | None, *names: str) -> list[Json]:
    """Those of the named conditions that someone should know about. A running update is not one."""
    found = (condition(cluster_version, name) for name in names)
    unusual = (c for c in found if c and c["status"] != str(c["type"] in _NORMALLY_TRUE))
    return [c for c in unusual if c.get("reason") != "ClusterVersionUpdating"]


def current_plan(cluster_version: Json | None, plan: Plan | None) -> Plan | None:
    """None where another operator has updated the cluster since the journal was written."""
    return plan if plan and plan.image == dig(cluster_version, "status", "desired", "image") else None


def unhealthy_operators(
    cluster_version: Json, live: Sequence[Json], plan: Plan | None, *, plan_unreadable: bool = False
) -> dict[str, Blocker]:
    """By the rule of their gates. No version is expected of one that the release does not wait for."""
    plan = current_plan(cluster_version, plan)
    gates = plan.operators if plan else {}
    version = "" if plan or plan_unreadable else dig(cluster_version, "status", "desired", "version") or ""
    by_name = {name: operators.absent(name) for name in gates} | {o["metadata"]["name"]: o for o in live}
    observed = {name: Observed(o, gates.get(name), release_version=version) for name, o in by_name.items()}
    awaited = {name: each for name, each in observed.items() if not (each.task and each.task.no_wait)}
    return {name: blocker for name, each in awaited.items() if (blocker := judge(each))}


def no_release(context: str, others: Sequence[str]) -> str:
    """`others` are the names of the releases that the cluster does have."""
    if others:
        return (
            f'The context "{context}" has only named releases. Choose one with --name: {", ".join(others)}.'
        )
    return f'No release has been applied to the context "{context}".'
