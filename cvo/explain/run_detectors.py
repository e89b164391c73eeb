"""Runs the detectors over each blocked object, and keeps the best explanation of each. Pure."""

from collections.abc import Callable, Iterator

from cvo.explain.blocked_objects import BlockedObject
from cvo.explain.detector_context import Analysis, Finding
from cvo.explain.detectors import api_errors, late_dependencies, operators, related_objects, workloads
from cvo.explain.detectors.deleted_objects import deleted
from cvo.objects import condition, explanation, holds

Detector = Callable[[Analysis, BlockedObject], Iterator[Finding]]

# In each table, the first detector that finds anything explains the object. Facts come before guesses.
_FOR_ERRORS: tuple[Detector, ...] = (
    api_errors.missing_namespace,
    api_errors.webhook_without_backend,
    api_errors.missing_api,
    api_errors.refused_manifest,
)
_OF_PODS: tuple[Detector, ...] = (
    api_errors.webhook_without_backend,
    late_dependencies.waits_on_later_level,
    workloads.stuck_workload,
)
_FOR_WORKLOADS = (
    *_OF_PODS,
    late_dependencies.may_wait_on_later_level,
    related_objects.nodes_down,
    workloads.slow_rollout,
)
_FOR_OPERATORS: tuple[Detector, ...] = (
    *_OF_PODS,
    operators.version_regressed,
    related_objects.related_object_unhealthy,
    related_objects.nodes_named,
    workloads.stuck_operand,
    related_objects.related_workload_unhealthy,
    related_objects.related_object_unfinished,
    operators.stale_condition,
    operators.operator_without_status,
    related_objects.nodes_down,
    operators.silent_operator,
    late_dependencies.may_wait_on_later_level,
    operators.unexplained,
)
_ONLY_IF_STALLED = (
    related_objects.related_workload_unhealthy,
    related_objects.related_object_unfinished,
    related_objects.nodes_down,
    late_dependencies.may_wait_on_later_level,
    operators.unexplained,
    workloads.slow_rollout,
)


def diagnose(analysis: Analysis) -> list[Finding]:
    """In the order of the release, since an earlier problem may cause a later one."""
    others = (blocked for blocked in analysis.causes if not blocked.is_deleted)
    findings = [*deleted(analysis.causes), *(f for one in others for f in explain_blocked(analysis, one))]
    findings.sort(key=lambda finding: finding.code in ("OperatorUnhealthy", "OperatorStalled", "SlowRollout"))
    # An operator and its Deployment may both be blocked, for one reason.
    distinct: dict[object, Finding] = {}
    for number, finding in enumerate(findings):
        distinct.setdefault(finding.advice if finding.code == "StuckWorkload" else number, finding)
    return [*distinct.values(), *_of_the_cluster(analysis, stuck=bool(findings))]


def explain_blocked(analysis: Analysis, blocked: BlockedObject) -> list[Finding]:
    if blocked.is_deleted:
        return list(deleted([blocked]))
    if blocked.reason == "ClusterOperatorNoVersions":
        return list(operators.unexplained(analysis, blocked))
    detectors = _FOR_ERRORS if blocked.is_error else _FOR_OPERATORS if blocked.is_operator else _FOR_WORKLOADS
    if not _is_stalled(analysis, blocked):
        detectors = tuple(detector for detector in detectors if detector not in _ONLY_IF_STALLED)
    return next(filter(None, (list(detector(analysis, blocked))[:3] for detector in detectors)), [])


def _is_stalled(analysis: Analysis, blocked: BlockedObject) -> bool:
    starting = blocked.is_operator and analysis.progress.installing and not holds(blocked.live, "Degraded")
    ordinary = blocked.is_ordinary_wait or (starting and not analysis.complete)
    return not (ordinary and analysis.snapshot.writer and analysis.is_moving(blocked))


def _of_the_cluster(analysis: Analysis, *, stuck: bool) -> Iterator[Finding]:
    snapshot, live = analysis.snapshot, analysis.snapshot.cluster_version
    if (accepted := condition(live, "ReleaseAccepted")).get("status") == "False":
        summary = "The last release that was offered was refused."
        advice = (
            "Resolve what it names, or override a precondition with force, which history records. "
            "To stay, apply the current release again, or withdraw a request with `cvo upgrade --clear`."
        )
        yield Finding("ReleaseRefused", summary, (explanation(accepted),), advice)
    if holds(live, "Invalid"):
        summary = "Part of the ClusterVersion's spec is ignored."
        message = explanation(condition(live, "Invalid"))
        yield Finding("InvalidSpec", summary, (message,), "`kubectl edit clusterversion version`")
    if stuck or not snapshot.history:
        return
    failing = condition(live, "Failing")
    if (
        holds(live, "Failing")
        and snapshot.writer
        and not analysis.blocked
        and "luster operator" not in explanation(failing)
    ):
        advice = "See the log of the cluster's version operator."
        yield Finding(
            "Failing", "The ClusterVersion says that it is failing.", (explanation(failing),), advice
        )
    elif not analysis.complete and not snapshot.writer:
        yield Finding(
            "NoWriter",
            f"Nothing is in the way of {snapshot.version} now, but nothing is applying it.",
            ("No live process holds the Lease",),
            "Run the same `cvo apply` again, or start the resident operator.",
        )
