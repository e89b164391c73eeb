"""Whether each object of a completed release is still there, and still works."""

from cvo.health import workloads
from cvo.health.check_types import Blocker, Observed, Severity, State
from cvo.health.checks_by_kind import CHECKS, check_of, health_of, is_optional, judge
from cvo.health.conventions import reports_generation
from cvo.health.pods import is_finished, pod_problem, suspects
from cvo.health.status_age import has_written_status, status_predates_apply
from cvo.objects import (
    CLUSTER_OPERATOR,
    DAEMON_SET,
    JOB,
    WORKLOADS,
    Identity,
    Json,
    Kind,
    condition,
    dig,
    is_terminating,
    mappings,
)
from cvo.payload.exclusion_rules import Selection, why_unmanaged
from cvo.payload.task import Task
from cvo.plan.model import Plan
from cvo.status.release_health import current_plan, is_complete

MISSING, TERMINATING = "ObjectMissing", "ObjectTerminating"

# Kubernetes itself removes these, once they have done their work.
_EXPIRE = {
    JOB,
    Kind("", "Event"),
    Kind("events.k8s.io", "Event"),
    Kind("certificates.k8s.io", "CertificateSigningRequest"),
}
HOW_TO_AWAIT = "; to wait for it, pass --wait-for all"


def must_stay_healthy(task: Task, *, everything: bool = False) -> bool:
    """A pod with no readiness probe passes its gate, and may crash just after. A Job stays complete."""
    check = check_of(task, everything=everything)
    return bool(check and (check.after_completion or not check.blocks_chain))


def is_judged(task: Task) -> bool:
    """Whether it is judged whatever --wait-for says. With --no-wait-workloads, a Job may fail late."""
    return must_stay_healthy(task) or (task.type == JOB and not task.no_wait)


def may_have_status(task: Task, metadata: Json) -> bool:
    """Whether an object that only `--wait-for all` awaits is worth reading whole."""
    always = task.type in CHECKS or task.rule or task.require_health
    return is_optional(task) and bool(always or has_written_status(metadata))


def not_awaited(blocker: Blocker) -> str:
    return f"{blocker.description}{HOW_TO_AWAIT}"


def why_not_verified(entry: str, observed: Observed | None, manager: str) -> str:
    """`entry` is what the rollout recorded. The object may have reported since."""
    if not entry or observed is None:
        return entry
    health = health_of(observed)
    if health.state is State.UNKNOWN:
        return health.why
    is_old = not reports_generation(observed.live) and status_predates_apply(observed.live, manager)
    return entry if health.state is State.CURRENT and is_old else ""


def expected(cluster_version: Json | None, plan: Plan | None) -> list[Task]:
    """One for each object that a completed release manages. Operators have a rule of their own."""
    if not (plan := current_plan(cluster_version, plan)) or not is_complete(cluster_version):
        return []
    # An override may be newer than the Plan.
    now = Selection(overrides=tuple(mappings(cluster_version, "spec", "overrides")))
    latest = {task.identity: task for task in plan.tasks if not task.hook}
    tasks = (task for task in latest.values() if task.applies and task.type != CLUSTER_OPERATOR)
    return [task for task in tasks if not why_unmanaged(task.identity, now)]


def needs_pods(live: Json) -> bool:
    """Its own status leaves a doubt, which its pods can settle."""
    kind = Identity.of(live).type
    if kind in WORKLOADS:
        wanted, available = _counts(live)
        return available < wanted or bool(judge(Observed(live)))
    return kind in CHECKS and CHECKS[kind].has_pods and bool(judge(Observed(live)))


def fault_of(task: Task, observed: Observed | None, *, everything: bool = False) -> Blocker | None:
    """`observed` is None for an object that was looked for and not found. `everything` is --wait-for all."""
    identity, live = task.identity, observed.live if observed else None
    if not observed or is_terminating(live):
        reason, state = (TERMINATING, "is being deleted") if live else (MISSING, "is missing")
        gone = Blocker(reason, Severity.FAIL, identity.ref, f"{identity} {state}")
        return None if task.type in _EXPIRE else gone
    if not check_of(task, everything=everything):
        return None
    if is_optional(task) or (task.rule and task.type != JOB):
        return judge(observed)
    if task.type in WORKLOADS:
        return _workload_fault(observed)
    blocker = judge(observed) if is_judged(task) else None
    return blocker if blocker and (blocker.stuck or blocker.severity is not Severity.WAIT) else None


def _workload_fault(workload: Observed) -> Blocker | None:
    """After a rollout, pods come and go. So a lack of some is no fault, unless one of them is stuck."""
    live, identity, down = workload.live, workload.identity, workload.down_nodes
    running = [p for p in workload.pods if not is_finished(p) and dig(p, "spec", "nodeName") not in down]
    stuck = workloads.abandoned_pod(live, running) or pod_problem(suspects(running))
    if failure := workloads.failure(workload, stuck):
        return failure
    wanted, available = _counts(live)
    too_few = available < wanted and (not available or condition(live, "Available").get("status") == "False")
    if not (stuck or too_few):
        return None
    describe = f"See `kubectl -n {identity.namespace} describe {identity.kind.lower()} {identity.name}`."
    return Blocker(
        "WorkloadNotAvailable",
        Severity.FAIL,
        identity.ref,
        f"{identity} has {available} of {wanted} pods available",
        detail=stuck.text if stuck else "",
        advice=stuck.advice if stuck else describe,
    )


def _counts(workload: Json) -> tuple[int, int]:
    """Pods wanted, and pods available."""
    status = workload.get("status") or {}
    if Identity.of(workload).type == DAEMON_SET:
        return status.get("desiredNumberScheduled", 0), status.get("numberAvailable", 0)
    return workload["spec"].get("replicas", 1), status.get("availableReplicas", 0)
