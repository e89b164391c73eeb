"""A workload whose pods cannot be made, placed, started, kept running or removed."""

from collections.abc import Iterator

from cvo.explain import evidence
from cvo.explain.analysis import Analysis, Finding
from cvo.explain.blocked_objects import BlockedObject
from cvo.explain.snapshot import POD, parse_time
from cvo.health.observed import Observed
from cvo.health.pods import creation_time, is_finished, pod_problem, suspects
from cvo.health.registry import judge
from cvo.objects import (
    WORKLOADS,
    Identity,
    Json,
    condition,
    dig,
    explanation,
    holds,
    is_terminating,
    mappings,
)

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
    near = [obj for obj in analysis.related(blocked) if Identity.of(obj).type in WORKLOADS]
    for namespace in _private_namespaces(analysis, blocked):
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
    pods = [workload] if identity.type == POD else analysis.snapshot.pods_of([workload])
    pods = suspects([pod for pod in pods if dig(pod, "spec", "nodeName") not in analysis.snapshot.down_nodes])
    failed = (
        [evidence.quote(analysis, workload, condition(workload, "Failed"))]
        if holds(workload, "Failed")
        else []
    )
    again = (
        f" To run it again, `kubectl -n {identity.namespace} delete job {identity.name}`." if failed else ""
    )
    for pod in pods:
        if found := pod_problem([pod]):
            restarts = sum(s.get("restartCount", 0) for s in mappings(pod, "status", "containerStatuses"))
            lines = [*failed, found.text + (f" ({restarts} restarts)" if restarts > 1 else "")]
            lines += [
                *evidence.warnings(analysis, pod),
                *(evidence.log_tail(analysis, pod) if found.kind == "crash" else ()),
            ]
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
        return evidence.shortened(explanation(condition(workload, "ReplicaFailure")), 800)
    kind = Identity.of(workload).type
    lacks_pods = judge(Observed(workload)) if kind in WORKLOADS else not dig(workload, "status", "active")
    pods = analysis.snapshot.pods_of([workload]) if kind != POD else [workload]
    newest = max(map(creation_time, pods), default="")
    for event in (
        analysis.snapshot.warnings_about(workload)[:1]
        if lacks_pods and workload["kind"] != "Deployment"
        else ()
    ):
        if event.get("reason") == "FailedCreate" and str(event.get("lastTimestamp")) >= newest:
            return evidence.shortened(explanation(event), 800)
    return None


def _slow_pod(analysis: Analysis, pod: Json) -> tuple[str, list[str], str] | None:
    identity, seconds_since = Identity.of(pod), analysis.snapshot.seconds_since
    describe = f"See `kubectl -n {identity.namespace} describe pod {identity.name}`."
    warnings = list(evidence.warnings(analysis, pod))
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
    lines = [
        f"{identity} has not been ready for {analysis.age(since)}",
        *warnings,
        *evidence.log_tail(analysis, pod),
    ]
    return "cannot mount a volume" if unmounted else "has a pod that does not become ready", lines, describe


def _private_namespaces(analysis: Analysis, blocked: BlockedObject) -> list[str]:
    """Those that every tenant of a cluster shares say nothing of one operator."""
    return [name for name in analysis.namespaces(blocked) if name not in ("default", "kube-system")]


def _is_static(pod: Json) -> bool:
    return any(owner.get("kind") == "Node" for owner in mappings(pod, "metadata", "ownerReferences"))


def slow_rollout(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    pods = analysis.own_pods(blocked)[:1]
    lines = [
        line
        for pod in pods
        for line in (*evidence.warnings(analysis, pod), *evidence.log_tail(analysis, pod))
    ]
    advice = blocked.advice or "See its events."
    yield Finding(
        "SlowRollout",
        f"The {blocked} is not done, and nothing shows why.",
        (blocked.message, *lines),
        advice,
    )
