"""Runs the detectors over each obstacle, and keeps the best explanation of each. Pure."""

from collections.abc import Callable, Iterator

from cvo.explain.analysis import Analysis, Finding
from cvo.explain.blockers import Obstacle
from cvo.explain.detectors import api_errors, late_dependencies, operators, related_objects, workloads
from cvo.objects import condition, explanation, holds

Detector = Callable[[Analysis, Obstacle], Iterator[Finding]]
Causes = list[tuple[Obstacle, list[Finding]]]

STALLED_SECONDS = 120
"""A wait that has shown life within this time, with a cvo still waiting, is no finding."""

# In each table, the first detector that finds anything explains the obstacle. Facts come before guesses.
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
    operators.mute_operator,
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
ORDINARY_WAITS = (
    "ClusterOperatorUpdating",
    "WorkloadRollingOut",
    "JobRunning",
    "CustomResourceDefinitionPending",
)


def diagnose(case: Analysis) -> list[Finding]:
    return conclude(case, explain_causes(case))


def explain_causes(case: Analysis) -> Causes:
    """An obstacle that only lacks another manifest's namespace or CRD says nothing new."""
    return [(one, explain_obstacle(case, one)) for one in case.obstacles if one.reason != "DependencyPending"]


def conclude(case: Analysis, causes: Causes) -> list[Finding]:
    """In the order of the release, since what comes first may be why the rest is stuck."""
    findings = [finding for _, found in causes for finding in found]
    findings.sort(key=lambda finding: finding.code in ("OperatorUnhealthy", "OperatorStalled", "SlowRollout"))
    # An operator and its Deployment may both be obstacles, for one reason.
    distinct = {(finding.code, finding.advice): finding for finding in reversed(findings)}
    findings = [
        finding
        for finding in findings
        if distinct[finding.code, finding.advice] is finding or finding.code != "StuckWorkload"
    ]
    return [*findings, *_of_the_cluster(case, stuck=bool(findings))]


def explain_obstacle(case: Analysis, obstacle: Obstacle) -> list[Finding]:
    if obstacle.reason == "ClusterOperatorNoVersions":
        return list(operators.unexplained(case, obstacle))
    detectors = (
        _FOR_ERRORS if obstacle.is_error else _FOR_OPERATORS if obstacle.is_operator else _FOR_WORKLOADS
    )
    if not _is_stalled(case, obstacle):
        detectors = tuple(detector for detector in detectors if detector not in _ONLY_IF_STALLED)
    return next(filter(None, (list(detector(case, obstacle))[:3] for detector in detectors)), [])


def _is_stalled(case: Analysis, obstacle: Obstacle) -> bool:
    live = case.snapshot.get(obstacle.identity)
    starting = obstacle.is_operator and case.story.mode == "install" and not holds(live, "Degraded")
    ordinary = obstacle.reason in ORDINARY_WAITS or (starting and not case.complete)
    return not (ordinary and case.snapshot.writer and case.quiet_seconds(obstacle) < STALLED_SECONDS)


def _of_the_cluster(case: Analysis, *, stuck: bool) -> Iterator[Finding]:
    snapshot, live = case.snapshot, case.snapshot.cluster_version
    if (accepted := condition(live, "ReleaseAccepted")).get("status") == "False":
        advice = (
            "Resolve what it names, or override a precondition with force, which history records. "
            "To stay, apply the current release again, or withdraw a request with `cvo upgrade --clear`."
        )
        yield Finding(
            "ReleaseRefused",
            "The last release that was offered was refused.",
            (explanation(accepted),),
            advice,
        )
    if holds(live, "Invalid"):
        said = explanation(condition(live, "Invalid"))
        yield Finding(
            "InvalidSpec",
            "Part of the ClusterVersion's spec is ignored.",
            (said,),
            "`kubectl edit clusterversion version`",
        )
    if stuck or not snapshot.history:
        return
    failing = condition(live, "Failing")
    if (
        holds(live, "Failing")
        and snapshot.writer
        and not case.obstacles
        and "luster operator" not in explanation(failing)
    ):
        advice = "See the log of the cluster's version operator."
        yield Finding(
            "Failing", "The ClusterVersion says that it is failing.", (explanation(failing),), advice
        )
    elif not case.complete and not snapshot.writer:
        yield Finding(
            "NoWriter",
            f"Nothing is in the way of {snapshot.version} now, but nothing is applying it.",
            ("No live process holds the Lease",),
            "Run the same `cvo apply` again, or start the resident operator.",
        )
