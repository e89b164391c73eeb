"""Judges whether a Deployment, DaemonSet or StatefulSet has finished rolling out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from cvo.health import pods as podset
from cvo.health.check_types import Blocker, Observed, Severity
from cvo.objects import (
    DAEMON_SET,
    DEPLOYMENT,
    POD,
    STATEFUL_SET,
    Identity,
    Json,
    Kind,
    condition,
    dig,
    holds,
    is_terminating,
)

ROLLING_OUT = "WorkloadRollingOut"


class _Counts(NamedTuple):
    wanted: int
    to_update: int
    updated: int
    available: int
    surplus: int


def _deployment(spec: Json, status: Json) -> _Counts:
    wanted, updated = spec.get("replicas", 1), status.get("updatedReplicas", 0)
    return _Counts(
        wanted, wanted, updated, status.get("availableReplicas", 0), status.get("replicas", 0) - updated
    )


def _daemon_set(spec: Json, status: Json) -> _Counts:
    wanted = status.get("desiredNumberScheduled", 0)
    return _Counts(
        wanted, wanted, status.get("updatedNumberScheduled", 0), status.get("numberAvailable", 0), 0
    )


def _stateful_set(spec: Json, status: Json) -> _Counts:
    wanted = spec.get("replicas", 1)
    to_update = max(wanted - (dig(spec, "updateStrategy", "rollingUpdate", "partition") or 0), 0)
    surplus = max(status.get("replicas", 0) - wanted, 0)
    return _Counts(
        wanted, to_update, status.get("updatedReplicas", 0), status.get("availableReplicas", 0), surplus
    )


_COUNTS: dict[Kind, Callable[[Json, Json], _Counts]] = {
    DEPLOYMENT: _deployment,
    DAEMON_SET: _daemon_set,
    STATEFUL_SET: _stateful_set,
}


def is_rolled_by_hand(workload: Json) -> bool:
    spec = workload.get("spec")
    return bool(dig(spec, "paused")) or dig(spec, "updateStrategy", "type") == "OnDelete"


def why_not_rolled_out(workload: Observed) -> str:
    """For one whose spec keeps its controller from replacing the old pods, so that no gate waits for that."""
    live, identity = workload.live, workload.identity
    spec, status = live["spec"], live.get("status") or {}
    counts, kubectl = _COUNTS[identity.type](spec, status), f"kubectl -n {identity.namespace}"
    if spec.get("paused"):
        resume = f"{kubectl} rollout resume deployment {identity.name}"
        return f"{identity} is paused, so its pods may be of an earlier release. To roll it out, `{resume}`"
    generation = live["metadata"]["generation"]
    may_be_old = counts.updated < counts.wanted or status.get("observedGeneration", 0) < generation
    if generation > 1 and may_be_old and is_rolled_by_hand(live):
        return f"{identity} has the strategy OnDelete, so its old pods run until someone deletes them"
    if generation > 1 and may_be_old and counts.to_update < counts.wanted:
        return f"{identity} has a partition, so only {counts.to_update} of {counts.wanted} pods are updated"
    return ""


def rolled_out(workload: Observed) -> Blocker | None:
    live, pods, down_nodes = workload.live, workload.pods, workload.down_nodes
    spec, status, identity = live["spec"], live.get("status") or {}, workload.identity
    if is_rolled_by_hand(live):
        return None
    if not status or status.get("observedGeneration", 0) < live["metadata"].get("generation", 0):
        return _waiting(identity, "its controller has not seen the change yet", None)

    running = [pod for pod in pods if not podset.is_finished(pod)]
    reachable = [pod for pod in running if dig(pod, "spec", "nodeName") not in down_nodes]
    stranded = [pod for pod in running if dig(pod, "spec", "nodeName") in down_nodes]
    if identity.type == DEPLOYMENT:  # It has replaced these already, and its counts omit them.
        stranded = [pod for pod in stranded if not is_terminating(pod)]
    unready = sum(not holds(pod, "Ready") for pod in stranded)
    counts = _COUNTS[identity.type](spec, status)
    if counts.updated + len(stranded) < counts.to_update:
        detail = f"{counts.updated} of {counts.to_update} pods are updated"
    elif counts.surplus > len(stranded):
        detail = f"{_old_pods(counts.surplus)} still running"
    elif counts.available + unready < counts.wanted:
        detail = f"{counts.available} of {counts.wanted} pods are available"
    elif leaving := podset.outgoing(reachable):
        return _waiting(
            identity, f"{_old_pods(len(leaving))} terminating: {leaving[0]['metadata']['name']}", None
        )
    else:
        return None
    suspects = podset.suspects(reachable)
    stuck = abandoned_pod(live, reachable) or podset.pod_problem(suspects)
    # Old pods stay until the new ones are ready, so they are no more than a symptom.
    starting = None if stuck else podset.unready(suspects)
    blocker = failure(workload, stuck or starting) or _waiting(identity, detail, stuck)
    if starting and blocker.severity is Severity.WAIT:
        detail = starting.text
        if counts.available < counts.wanted:
            detail = f"{counts.available} of {counts.wanted} pods are available; {detail}"
        return replace(blocker, detail=detail, advice=starting.advice)
    return blocker


def is_updating(workload: Json) -> bool:
    """Whether it has yet to replace the pods of an earlier spec. A pod that only restarts does not count."""
    kind, status = Identity.of(workload).type, workload.get("status") or {}
    generation = workload["metadata"].get("generation", 0)
    if generation <= 1 or not rolled_out(Observed(workload)):
        return False
    counts = _COUNTS[kind](workload["spec"], status)
    if status.get("observedGeneration", 0) < generation or counts.updated < counts.to_update:
        return True
    if kind == STATEFUL_SET:
        return bool(status.get("currentRevision") != status.get("updateRevision"))
    # A DaemonSet does not record that a rollout has ended.
    return counts.surplus > 0 or condition(workload, "Progressing").get("reason") != "NewReplicaSetAvailable"


def abandoned_pod(workload: Json, pods: Sequence[Json]) -> podset.PodProblem | None:
    """A StatefulSet waits for ever for a broken pod to turn ready, even once its spec has been corrected."""
    spec, status = workload["spec"], workload.get("status") or {}
    is_seen = status.get("observedGeneration") == workload["metadata"].get("generation")
    if not (is_seen and status.get("updateRevision")) or is_rolled_by_hand(workload):
        return None
    broken = [pod for pod in pods if not holds(pod, "Ready")]
    # While a pod of the new spec is starting, or an old one is going, it is that one's turn.
    if any(podset.revision(pod) == status["updateRevision"] or is_terminating(pod) for pod in broken):
        return None
    first = dig(spec, "updateStrategy", "rollingUpdate", "partition") or 0
    for name in sorted(pod["metadata"]["name"] for pod in broken):
        if (ordinal := name.rpartition("-")[2]).isdecimal() and int(ordinal) >= first:
            delete = Identity(*POD, workload["metadata"]["namespace"], name).command("delete")
            text = (
                f"pod {name} has an earlier spec and is not ready, and a StatefulSet replaces only ready pods"
            )
            advice = f"`{delete}` has it made again from the new spec. It keeps its claims."
            return podset.PodProblem("abandoned", text, advice)
    return None


def failure(workload: Observed, stuck: podset.PodProblem | None = None) -> Blocker | None:
    """Only a rollout that its controller has given up on."""
    live, identity = workload.live, workload.identity
    replicas, available, progressing = (
        condition(live, n) for n in ("ReplicaFailure", "Available", "Progressing")
    )
    reason, summary = "WorkloadNotProgressing", "cannot roll out"
    if replicas.get("status") == "True":
        text = f"has a replica failure {replicas.get('reason')}: {replicas.get('message')}"
    elif progressing.get("status") != "False":
        return None
    elif available.get("status") == "False":
        reason, summary = "WorkloadNotAvailable", "has not yet successfully rolled out"
        text = (
            f"is not available {available.get('reason')} ({available.get('message')}) "
            f"or progressing {progressing.get('reason')} ({progressing.get('message')})"
        )
    elif progressing.get("reason") == "ProgressDeadlineExceeded":
        text = f"is Progressing=False: ProgressDeadlineExceeded: {progressing.get('message')}"
    else:
        return None
    message = f"{identity.kind.lower()} {identity.place} {text}" + (f"; {stuck.text}" if stuck else "")
    summary = f"the workload {identity.place} {summary}"
    return Blocker(reason, Severity.FAIL, identity.ref, message, summary, advice=_advice(identity, stuck))


def _old_pods(count: int) -> str:
    return "1 old pod is" if count == 1 else f"{count} old pods are"


def _advice(identity: Identity, stuck: podset.PodProblem | None) -> str:
    describe = f"kubectl -n {identity.namespace} describe {identity.kind.lower()} {identity.name}"
    return (
        stuck.advice if stuck else f"See `{describe}` and `kubectl -n {identity.namespace} get pods,events`."
    )


def _waiting(identity: Identity, detail: str, stuck: podset.PodProblem | None) -> Blocker:
    return Blocker(
        ROLLING_OUT,
        Severity.WAIT,
        identity.ref,
        f"{identity.kind.lower()} {identity.place} has not finished rolling out",
        detail=stuck.text if stuck else detail,
        advice=_advice(identity, stuck),
        stuck=bool(stuck),
    )
