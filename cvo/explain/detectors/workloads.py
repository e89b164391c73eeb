"""A workload whose pods cannot be made, placed, started, kept running or removed."""

from collections.abc import Iterator

from cvo.explain import evidence
from cvo.explain.blocked_objects import BlockedObject
from cvo.explain.detector_context import Analysis, Finding
from cvo.explain.snapshot import POD, parse_time
from cvo.health.check_types import Observed
from cvo.health.checks_by_kind import judge
from cvo.health.pods import creation_time, is_finished, pod_problem, suspects
from cvo.objects import WORKLOADS, Identity, Json, condition, dig, holds, is_terminating, mappings

_SLOW_SECONDS = 120
_CAUSES = {
    "image": "cannot get its image",
    "crash": "keeps crashing",
    "scheduling": "cannot be scheduled",
    "start": "cannot start its container",
}


def stuck_workload(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    for workload in analysis.live_workloads(blocked):
        if stuck := why_stuck(analysis, workload):
            cause, lines, advice = stuck
            whose = f", which runs the operator {blocked.identity.name}," if blocked.is_operator else ""
            yield Finding(
                "StuckWorkload", f"The {Identity.of(workload)}{whose} {cause}.", tuple(lines), advice
            )


def stuck_operand(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    """A workload that the operator names, or a workload or bare pod in a namespace that it names."""
    snapshot, own = analysis.snapshot, analysis.own_workloads(blocked)
    near = [obj for identity, obj in analysis.related(blocked).items() if identity.type in WORKLOADS]
    for namespace in analysis.namespaces(blocked):
        if namespace in ("default", "kube-system"):  # These are shared, and say nothing of one operator.
            continue
        near += snapshot.of(*sorted(WORKLOADS), namespace=namespace)
        near += [pod for pod in snapshot.of(POD, namespace=namespace) if _is_static(pod)]
    for identity, workload in {Identity.of(obj): obj for obj in near}.items():
        task = analysis.progress.task_of(identity)
        elsewhere = task and blocked.task and task not in analysis.progress.graph.chain_of(blocked.task)
        if identity not in own and not elsewhere and (stuck := why_stuck(analysis, workload)):
            cause, lines, advice = stuck
            summary = (
                f"The {identity} {cause}. That is likely what holds up the operator {blocked.identity.name}."
            )
            yield Finding("StuckWorkload", summary, (*evidence.symptoms(analysis, blocked), *lines), advice)


def why_stuck(analysis: Analysis, workload: Json) -> tuple[str, list[str], str] | None:
    """The cause, its evidence, and what to try."""
    identity = Identity.of(workload)
    pods = analysis.snapshot.pods_of(workload)
    pods = suspects([pod for pod in pods if dig(pod, "spec", "nodeName") not in analysis.snapshot.down_nodes])
    failed, again = [], ""
    if holds(workload, "Failed"):
        failed = [evidence.quote(analysis, workload, condition(workload, "Failed"))]
        again = f" To run it again, `kubectl -n {identity.namespace} delete job {identity.name}`."
    for pod in pods:
        if found := pod_problem([pod]):
            restarts = sum(s.get("restartCount", 0) for s in mappings(pod, "status", "containerStatuses"))
            lines = [*failed, found.text + (f" ({restarts} restarts)" if restarts > 1 else "")]
            lines += evidence.of_pod(analysis, pod, log=found.kind == "crash")
            return "has failed" if failed else _CAUSES[found.kind], lines, found.advice + again
    describe = f"See `kubectl -n {identity.namespace} describe {identity.kind.lower()} {identity.name}`."
    if failed:
        return "has failed", failed, describe + again
    if refusal := refusal_of_pods(analysis, workload):
        if "quota" in refusal:
            advice = (
                f"Raise the quota, or ask for less: `kubectl -n {identity.namespace} describe resourcequota`."
            )
            return "is refused its pods by a quota", [refusal], advice
        return "is refused its pods", [refusal], describe
    return next(filter(None, (_slow_pod(analysis, pod) for pod in pods)), None)


def refusal_of_pods(analysis: Analysis, workload: Json) -> str | None:
    if holds(workload, "ReplicaFailure"):
        return evidence.message_of(condition(workload, "ReplicaFailure"))
    kind = Identity.of(workload).type
    lacks_pods = judge(Observed(workload)) if kind in WORKLOADS else not dig(workload, "status", "active")
    if not lacks_pods or kind.name == "Deployment":  # A Deployment reports it in the condition above.
        return None
    newest = max(map(creation_time, analysis.snapshot.pods_of(workload)), default="")
    for event in analysis.snapshot.warnings_about(workload)[:1]:
        if event.get("reason") == "FailedCreate" and str(event.get("lastTimestamp")) >= newest:
            return evidence.message_of(event)
    return None


def _slow_pod(analysis: Analysis, pod: Json) -> tuple[str, list[str], str] | None:
    identity, seconds_since = Identity.of(pod), analysis.snapshot.seconds_since
    describe = f"See `kubectl -n {identity.namespace} describe pod {identity.name}`."
    warnings = evidence.of_pod(analysis, pod, log=False)
    if is_terminating(pod):
        due = parse_time(pod["metadata"]["deletionTimestamp"])
        if not due or seconds_since(due) < _SLOW_SECONDS / 4:
            return None
        finalizers = ", ".join(pod["metadata"].get("finalizers") or ())
        held = f", and has the finalizers {finalizers}" if finalizers else ""
        lines = [f"{identity} should have ended {analysis.ago(due)}{held}", *warnings]
        return "has a pod that will not go", lines, describe
    if is_finished(pod) or holds(pod, "Ready"):
        return None
    since = parse_time(
        condition(pod, "Ready").get("lastTransitionTime") or pod["metadata"].get("creationTimestamp")
    )
    unmounted = any("FailedMount" in line for line in warnings) and dig(pod, "status", "phase") == "Pending"
    if not since or not (unmounted or seconds_since(since) >= _SLOW_SECONDS):
        return None
    lines = [f"{identity} has not been ready for {analysis.age(since)}", *evidence.of_pod(analysis, pod)]
    return "cannot mount a volume" if unmounted else "has a pod that does not become ready", lines, describe


def _is_static(pod: Json) -> bool:
    return any(owner.get("kind") == "Node" for owner in mappings(pod, "metadata", "ownerReferences"))


def slow_rollout(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    pods = analysis.own_pods(blocked)
    lines = evidence.of_pod(analysis, pods[0]) if pods else []
    advice = blocked.advice or "See its events."
    yield Finding(
        "SlowRollout",
        f"The {blocked} is not {'healthy' if analysis.complete else 'done'}, and nothing shows why.",
        (blocked.message, *lines),
        advice,
    )
