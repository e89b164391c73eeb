"""What is wrong with a workload, or with a pod."""

from cvo.explain import evidence
from cvo.explain.detector_context import Analysis
from cvo.explain.snapshot import parse_time
from cvo.explain.walk.steps import ONLY_IF_STALLED, SLOW_SECONDS, SYMPTOM, Link, LinkType, Problem
from cvo.health.check_types import Observed
from cvo.health.checks_by_kind import judge
from cvo.health.pods import creation_time, is_finished, pod_problem
from cvo.health.workloads import abandoned_pod
from cvo.objects import DEPLOYMENT, JOB, Identity, Json, condition, dig, holds, is_terminating, mappings
from cvo.status.object_health import needs_pods

STUCK = "StuckWorkload"

_STATES = {
    "image": "cannot get its image",
    "crash": "keeps crashing",
    "scheduling": "cannot be scheduled",
    "start": "cannot start its container",
}


def of_workload(analysis: Analysis, workload: Json, link: Link | None) -> Problem | None:
    identity = Identity.of(workload)
    describe = f"See `{identity.command('describe')}`."
    if holds(workload, "Failed"):
        failed = evidence.quote(analysis, workload, condition(workload, "Failed"))
        return Problem(STUCK, "has failed", (failed,), describe + to_run_again(identity))
    if link and link.required and dig(workload, "spec", "replicas") == 0:
        advice = f"If that is not meant, `{identity.command('scale')} --replicas 1`."
        return Problem(STUCK, "is scaled to zero", (), advice, is_cause=True)
    # Its counts do not show an old pod that will not go, and only a gate waits for that.
    if link and not (needs_pods(workload) or judge(Observed(workload))):
        return None
    if abandoned := abandoned_pod(workload, analysis.snapshot.ask_pods_of(workload)):
        state = "will not replace a broken pod of an earlier spec"
        return Problem(STUCK, state, (abandoned.text,), abandoned.advice, is_cause=True)
    if refusal := refusal_of_pods(analysis, workload):
        if "quota" not in refusal:
            return Problem(STUCK, "is refused its pods", (refusal,), describe)
        advice = (
            f"Raise the quota, or ask for less: `kubectl -n {identity.namespace} describe resourcequota`."
        )
        return Problem(STUCK, "is refused its pods by a quota", (refusal,), advice, is_cause=True)
    bad = tuple(evidence.quote(analysis, workload, each) for each in evidence.bad_conditions(workload))
    is_operand = bad and link and link.type is LinkType.RELATED
    code = "RelatedObjectUnhealthy" if is_operand else SYMPTOM
    return Problem(code, "is unhealthy", bad, describe, ONLY_IF_STALLED)


def to_run_again(job: Identity) -> str:
    return f" To run it again, `{job.command('delete')}`."


def refusal_of_pods(analysis: Analysis, workload: Json) -> str | None:
    if holds(workload, "ReplicaFailure"):
        return evidence.message_of(condition(workload, "ReplicaFailure"))
    kind, snapshot = Identity.of(workload).type, analysis.snapshot
    lacks_pods = not dig(workload, "status", "active") if kind == JOB else judge(Observed(workload))
    if not lacks_pods or kind == DEPLOYMENT:  # A Deployment reports it in the condition above.
        return None
    newest = max(map(creation_time, snapshot.ask_pods_of(workload)), default="")
    for event in snapshot.ask_warnings_about(workload)[:1]:
        if event.get("reason") == "FailedCreate" and str(event.get("lastTimestamp")) >= newest:
            return evidence.message_of(event)
    return None


def of_pod(analysis: Analysis, pod: Json, _: Link | None) -> Problem | None:
    identity = Identity.of(pod)
    describe = f"See `{identity.command('describe')}`."
    if dig(pod, "spec", "nodeName") in analysis.snapshot.down_nodes:
        if is_finished(pod):
            return None
        return Problem(SYMPTOM, "is on a node that is down", normal_for=ONLY_IF_STALLED)
    if is_terminating(pod):
        return _overdue(analysis, pod, describe)
    if found := pod_problem([pod]):
        restarts = sum(s.get("restartCount", 0) for s in mappings(pod, "status", "containerStatuses"))
        said = found.text + (f" ({restarts} restarts)" if restarts > 1 else "")
        waits_for_claim = found.kind == "scheduling" and "ersistentvolumeclaim" in said.lower()
        return Problem(
            STUCK,
            _STATES[found.kind],
            (said, *evidence.warnings(analysis, pod)),
            found.advice,
            SLOW_SECONDS if waits_for_claim else 0,
            parse_time(creation_time(pod)),
            log_of=pod if found.kind == "crash" else None,
        )
    if is_finished(pod) or holds(pod, "Ready"):
        return None
    since = parse_time(condition(pod, "Ready").get("lastTransitionTime") or creation_time(pod))
    warnings = evidence.warnings(analysis, pod)
    lines = (f"{identity} has not been ready" + (f" for {analysis.age(since)}" if since else ""), *warnings)
    if any("FailedMount" in line for line in warnings) and dig(pod, "status", "phase") == "Pending":
        return Problem(STUCK, "cannot mount a volume", lines, describe)
    is_slow = since and analysis.snapshot.seconds_since(since) >= SLOW_SECONDS
    state = "has a pod that does not become ready"
    return Problem(STUCK if is_slow else SYMPTOM, state, lines, describe, SLOW_SECONDS, since, log_of=pod)


def _overdue(analysis: Analysis, pod: Json, advice: str) -> Problem | None:
    due = parse_time(pod["metadata"]["deletionTimestamp"])
    if not due or analysis.snapshot.seconds_since(due) < SLOW_SECONDS / 4:
        return None
    finalizers = ", ".join(pod["metadata"].get("finalizers") or ())
    held = f", and has the finalizers {finalizers}" if finalizers else ""
    lines = (
        f"{Identity.of(pod)} should have ended {analysis.ago(due)}{held}",
        *evidence.warnings(analysis, pod),
    )
    return Problem(STUCK, "has a pod that will not go", lines, advice)
