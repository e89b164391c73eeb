"""Judges ClusterOperators, CRDs and Jobs. Pure: each judge gives a Blocker, or None when all is well."""

from collections.abc import Sequence

from cvo.apply.errors import failure
from cvo.health.pods import pod_problem
from cvo.objects import WORKLOADS, Json, condition, dig, explanation, holds, mappings, versions_of
from cvo.payload.selection import Task
from cvo.status.blockers import Blocker, Severity, operator_blocker

Versions = Sequence[tuple[str, str]]


def judge_operator(live: Json, expected: Versions, *, installing: bool, advice: str = "") -> Blocker | None:
    name = live["metadata"]["name"]
    look = advice or f"See `kubectl describe clusteroperator {name}` and the operator's logs."
    if not mappings(live, "status", "conditions"):
        advice = advice or (
            f"Check that the operator runs and may update clusteroperators/status for {name}. "
            "To rehearse with no operators, use `cvo cluster up --simulate-operators`."
        )
        detail = "it has reported no conditions"
        return operator_blocker(name, "ClusterOperatorNotAvailable", Severity.FAIL, detail, advice)
    if not holds(live, "Available"):
        return operator_blocker(
            name, "ClusterOperatorNotAvailable", Severity.FAIL, _says(live, "Available"), look
        )
    if condition(live, "Degraded").get("status") != "False":
        effect = Severity.REPORT if installing else Severity.GRACE
        return operator_blocker(name, "ClusterOperatorDegraded", effect, _says(live, "Degraded"), look)
    reported = versions_of(live)
    if behind := [(key, version) for key, version in expected if (key, version) not in reported]:
        detail = ", ".join(
            f"{key} is {dict(reported).get(key) or 'unreported'}, not {want}" for key, want in behind
        )
        if holds(live, "Progressing"):
            detail += f"; {_says(live, 'Progressing')}"
        return operator_blocker(name, "ClusterOperatorUpdating", Severity.WAIT, detail, look)
    return None


def ahead_of_its_operator(gate: Task, chain: Sequence[Task]) -> str:
    """Advice, where the first workload of the chain cannot be applied until the gate has passed."""
    first = next((task for task in chain if task.applies and task.manifest.identity.type in WORKLOADS), None)
    if first is None or first.index < gate.index:
        return ""
    workload = first.manifest
    return f"If {workload.identity} is its operator, move {workload.source} ahead of {gate.manifest.source}."


def no_versions(task: Task) -> Blocker:
    advice = f"In {task.manifest.source}, list under status.versions the versions that it will report."
    name = task.manifest.identity.name
    return operator_blocker(name, "ClusterOperatorNoVersions", Severity.FAIL, "", advice)


def _says(operator: Json, name: str) -> str:
    found = condition(operator, name)
    if not found:
        return f"it reports no {name} condition"
    return f"{name}={found.get('status')} {explanation(found)}".strip()


def judge_crd(task: Task, live: Json) -> Blocker | None:
    if condition(live, "NamesAccepted").get("status") == "False":
        conflict = explanation(condition(live, "NamesAccepted"))
        return failure(task, conflict, "Another CRD of this group has one of its names.")
    if holds(live, "Established"):
        return None
    ref = task.manifest.identity.ref
    return Blocker("CustomResourceDefinitionPending", Severity.WAIT, ref, f"{ref} is not established")


def job_failure(task: Task, live: Json, pods: Sequence[Json] = ()) -> Blocker | None:
    if not holds(live, "Failed"):
        return None
    namespace, name = live["metadata"]["namespace"], live["metadata"]["name"]
    advice = (
        f"See `kubectl -n {namespace} logs job/{name}`. To run it again, "
        f"`kubectl -n {namespace} delete job {name}`, and repeat any `cvo apply`."
    )
    stuck = pod_problem(pods)
    text = f"the Job failed: {explanation(condition(live, 'Failed'))}" + (f"; {stuck.text}" if stuck else "")
    return failure(task, text, advice)


def judge_job(task: Task, live: Json, pods: Sequence[Json]) -> Blocker | None:
    if holds(live, "Complete"):
        return None
    identity, stuck = task.manifest.identity, pod_problem(pods)
    counts = [f"{dig(live, 'status', key) or 0} {key}" for key in ("active", "succeeded", "failed")]
    detail = "it is suspended" if dig(live, "spec", "suspend") else ", ".join(counts)
    advice = f"See `kubectl -n {identity.namespace} describe job {identity.name}`."
    return job_failure(task, live, pods) or Blocker(
        "JobRunning",
        Severity.WAIT,
        identity.ref,
        f"job {identity.place} has not succeeded",
        detail=stuck.text if stuck else detail,
        advice=stuck.advice if stuck else advice,
        stuck=bool(stuck),
    )
