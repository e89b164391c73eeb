"""Judges a ClusterOperator."""

from collections.abc import Sequence

from cvo.health.check_types import Blocker, Observed, Severity
from cvo.objects import CLUSTER_OPERATOR, Json, condition, explanation, holds, mappings, versions_of
from cvo.payload.task import Task

STATES = {
    "ClusterOperatorNoVersions": ("does not declare expected versions", "do not declare expected versions"),
    "ClusterOperatorNotAvailable": ("is not available", "are not available"),
    "ClusterOperatorDegraded": ("is degraded", "are degraded"),
    "ClusterOperatorUpdating": ("is updating versions", "are updating versions"),
}
"""For each reason, the words in the singular and the plural, which clients parse."""


def healthy(operator: Observed) -> Blocker | None:
    live, name = operator.live, operator.live["metadata"]["name"]
    look = f"See `kubectl describe clusteroperator {name}` and the operator's logs."
    if not mappings(live, "status", "conditions"):
        advice = (
            f"Check that the operator runs and may update clusteroperators/status for {name}. "
            "To rehearse with no operators, use `cvo cluster up --simulate-operators`."
        )
        detail = "it has reported no conditions"
        return operator_blocker(name, "ClusterOperatorNotAvailable", Severity.FAIL, detail, advice)
    if not holds(live, "Available"):
        detail = _says(live, "Available")
        return operator_blocker(name, "ClusterOperatorNotAvailable", Severity.FAIL, detail, look)
    if condition(live, "Degraded").get("status") != "False":
        severity = Severity.REPORT if operator.installing else Severity.GRACE
        return operator_blocker(name, "ClusterOperatorDegraded", severity, _says(live, "Degraded"), look)
    reported = versions_of(live)
    if behind := [pair for pair in expected_versions(operator) if pair not in reported]:
        detail = ", ".join(
            f"{key} is {dict(reported).get(key) or 'unreported'}, not {want}" for key, want in behind
        )
        if holds(live, "Progressing"):
            detail += f"; {_says(live, 'Progressing')}"
        return operator_blocker(name, "ClusterOperatorUpdating", Severity.WAIT, detail, look)
    return None


def expected_versions(operator: Observed) -> Sequence[tuple[str, str]]:
    if operator.task:
        return operator.task.versions
    reported = dict(versions_of(operator.live))
    follows_custom = operator.release_version and ("operator" in reported or not reported)
    return [("operator", operator.release_version)] if follows_custom else []


def absent(name: str) -> Json:
    """What to judge in place of a ClusterOperator that does not exist."""
    return {
        "apiVersion": f"{CLUSTER_OPERATOR.group}/v1",
        "kind": "ClusterOperator",
        "metadata": {"name": name},
    }


def no_versions(task: Task) -> Blocker:
    advice = f"In {task.source}, list under status.versions the versions that it will report."
    return operator_blocker(task.name, "ClusterOperatorNoVersions", Severity.FAIL, "", advice)


def operator_blocker(name: str, reason: str, severity: Severity, detail: str, advice: str) -> Blocker:
    state = STATES[reason][0]
    message, summary = f"Cluster operator {name} {state}", f"the cluster operator {name} {state}"
    return Blocker(reason, severity, name, message, summary, detail, advice)


def is_operator(blocker: Blocker) -> bool:
    return blocker.reason in STATES


def _says(operator: Json, name: str) -> str:
    found = condition(operator, name)
    if not found:
        return f"it reports no {name} condition"
    return f"{name}={found.get('status')} {explanation(found)}".strip()
