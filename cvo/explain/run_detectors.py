"""Finds the best explanation of each blocked object, and joins those that share a cause. Pure."""

from collections.abc import Callable, Iterator, Sequence

from cvo.explain import evidence
from cvo.explain.blocked_objects import BlockedObject
from cvo.explain.detector_context import Analysis, Finding
from cvo.explain.detectors import api_errors, cluster, late_dependencies, operators
from cvo.explain.detectors.deleted_objects import deleted
from cvo.explain.detectors.hooks import failed_hook
from cvo.explain.slow_or_stuck import is_passing, is_stalled
from cvo.explain.walk.chains import chains_from
from cvo.explain.walk.findings import Traced, cause_of, finding_for
from cvo.explain.walk.node_problems import of_node
from cvo.explain.walk.steps import Step, is_certain
from cvo.objects import JOB, NODE, Identity
from cvo.status.object_health import MISSING

Explanation = Finding | Traced
Detector = Callable[[Analysis, BlockedObject], Iterator[Explanation]]

_MOST_CAUSES = 3
"""Of one blocked object."""
_MOST_BLOCKED = 40
_UNEXPLAINED = ("OperatorUnhealthy", "OperatorStalled", "SlowRollout")


def diagnose(analysis: Analysis) -> list[Finding]:
    """In the order of the release, since an earlier problem may cause a later one."""
    if analysis.uninstalling:
        return analysis.named([cluster.unfinished_uninstall(analysis)])
    present = [blocked for blocked in analysis.causes if blocked.reason != MISSING][:_MOST_BLOCKED]
    findings = [*deleted(analysis, analysis.causes), *_explain(analysis, present)]
    findings.sort(key=lambda finding: finding.code in _UNEXPLAINED)
    paused = [
        each for each in cluster.paused_pools(analysis) if each.advice not in (f.advice for f in findings)
    ]
    return analysis.named([*findings, *paused, *cluster.of_the_cluster(analysis, stuck=bool(findings))])


def explain_blocked(analysis: Analysis, blocked: BlockedObject) -> list[Finding]:
    return list(deleted(analysis, [blocked])) or _explain(analysis, [blocked])


def _explain(analysis: Analysis, all_blocked: Sequence[BlockedObject]) -> list[Finding]:
    found = {blocked: _explanations(analysis, blocked) for blocked in all_blocked}
    # Trouble with a node shows in many operators, and few of them name it.
    traced = (each for explanations in found.values() for each in explanations if isinstance(each, Traced))
    if at_node := next((each for each in traced if any(s.identity.type == NODE for s in each.chain)), None):
        for blocked, explanations in found.items():
            if blocked.is_operator and all(_is_unexplained(each) for each in explanations) and explanations:
                found[blocked] = [Traced(blocked, at_node.chain, guessed=True)]
    groups: dict[object, list[Explanation]] = {}
    for each in (each for explanations in found.values() for each in explanations):
        groups.setdefault(_cause(each), []).append(each)
    return [_as_finding(analysis, group) for group in groups.values()]


def _cause(explanation: Explanation) -> object:
    return cause_of(explanation.chain) if isinstance(explanation, Traced) else explanation


def _is_unexplained(explanation: Explanation) -> bool:
    return isinstance(explanation, Finding) and explanation.code in _UNEXPLAINED


def _as_finding(analysis: Analysis, group: list[Explanation]) -> Finding:
    if isinstance(first := group[0], Finding):
        return first
    finding = finding_for(analysis, [each for each in group if isinstance(each, Traced)])
    is_its_own = finding.code == "StuckWorkload" and first.blocked.identity.type == JOB
    return late_dependencies.with_what_follows(analysis, first.blocked, finding) if is_its_own else finding


def _explanations(analysis: Analysis, blocked: BlockedObject) -> list[Explanation]:
    """The first detector that finds anything explains the object. Facts come before guesses."""
    if blocked.reason == "ClusterOperatorNoVersions":
        return list(operators.unexplained(analysis, blocked))
    if hook := list[Explanation](failed_hook(blocked)):
        return hook
    stalled = is_stalled(analysis, blocked)
    chains = chains_from(analysis, blocked, stalled=stalled)
    causes = list(dict.fromkeys(map(cause_of, chains)))[:_MOST_CAUSES]
    likely = [Traced(blocked, chain) for chain in chains if cause_of(chain) in causes]
    certain = [each for each in likely if is_certain(each.chain)]
    if blocked.is_error:
        detectors: list[Detector] = [lambda *_: iter(likely), *_FOR_ERRORS]
    else:
        detectors = [late_dependencies.waits_on_later_level, lambda *_: iter(certain)]
        if blocked.is_operator:
            detectors.append(operators.version_regressed)
        detectors.append(lambda *_: iter(likely))
        if blocked.is_operator and not is_passing(analysis, blocked):
            detectors += _FOR_STALLED_OPERATORS if stalled else _FOR_OPERATORS
        elif stalled:
            detectors += [late_dependencies.may_wait_on_later_level, _nodes_down, _slow_rollout]
    return next(filter(None, (list(detector(analysis, blocked)) for detector in detectors)), [])


def _nodes_down(analysis: Analysis, blocked: BlockedObject) -> Iterator[Traced]:
    for node in analysis.snapshot.down_nodes.values():
        if problem := of_node(analysis, node, None):
            yield Traced(blocked, (Step(Identity.of(node), problem),), guessed=True)


def _slow_rollout(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    pods = analysis.own_pods(blocked)[:1]
    lines = [
        line
        for pod in pods
        for line in (*evidence.warnings(analysis, pod), *evidence.log_tail(analysis, pod))
    ]
    summary = f"The {blocked} is not {'healthy' if analysis.complete else 'done'}, and nothing shows why."
    finding = Finding("SlowRollout", summary, (blocked.message, *lines), blocked.advice or "See its events.")
    yield late_dependencies.with_what_follows(analysis, blocked, finding)


_FOR_ERRORS: list[Detector] = [
    api_errors.missing_namespace,
    api_errors.missing_api,
    api_errors.refused_manifest,
]
_FOR_OPERATORS: list[Detector] = [
    operators.stale_condition,
    operators.operator_without_status,
    operators.silent_operator,
]
_FOR_STALLED_OPERATORS: list[Detector] = [
    operators.stale_condition,
    operators.operator_without_status,
    _nodes_down,
    operators.silent_operator,
    late_dependencies.may_wait_on_later_level,
    operators.unexplained,
]
