"""The table from a kind to its health check. A custom kind needs no row: the conventions judge it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from cvo.health import built_in, jobs, operators, workloads
from cvo.health.check_types import Blocker, Health, Observed, Severity, State, update_failed
from cvo.health.conventions import by_conventions, why_behind
from cvo.health.pods import is_finished, pod_problem, suspects
from cvo.health.release_rules import by_rule
from cvo.objects import (
    API_SERVICE,
    CLAIM,
    CLUSTER_OPERATOR,
    CRD,
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    NODE,
    POD,
    REPLICA_SET,
    STATEFUL_SET,
    VOLUME,
    Json,
    Kind,
    condition,
    dig,
    explanation,
    holds,
    is_terminating,
)
from cvo.payload.kinds import is_built_in
from cvo.payload.task import Task

Judge = Callable[[Observed], Blocker | None]
"""None means healthy, or that nothing is known against it."""
Rule = Callable[[Observed], Health]

NOT_READY, FAILED, SILENT = "ObjectNotReady", "ObjectFailed", "ObjectSilent"
RULE_ERROR = "HealthRuleError"


@dataclass(frozen=True, slots=True)
class HealthCheck:
    judge: Judge
    waits: str
    """For `cvo plan`."""
    passed: str = ""
    """For `cvo health`."""
    blocks_chain: bool = False
    """The chain's next manifest waits for it. Otherwise only its ClusterOperator and the next level do."""
    has_pods: bool = False
    without_waiting: Judge | None = None
    """Replaces `judge` under --no-wait-workloads."""
    after_completion: Judge | None = None
    """What the resident operator goes on checking once the release is complete."""
    caveat: Callable[[Observed], str] = lambda _: ""
    """A warning about an object that has passed its gate."""
    rule: Rule | None = None
    """Only for the kinds that `--wait-for all` adds. Their `judge` is made from it."""

    @property
    def is_optional(self) -> bool:
        return self.rule is not None


def _crd_established(crd: Observed) -> Blocker | None:
    ref, names = crd.identity.ref, condition(crd.live, "NamesAccepted")
    if names.get("status") == "False":
        return update_failed(
            crd.name, ref, explanation(names), "Another CRD of this group has one of its names."
        )
    if holds(crd.live, "Established"):
        return None
    return Blocker("CustomResourceDefinitionPending", Severity.WAIT, ref, f"{ref} is not established")


def _workload(after_completion: Judge | None = None) -> HealthCheck:
    return HealthCheck(
        workloads.rolled_out,
        "for its rollout",
        "it has nothing left to roll out",
        has_pods=True,
        without_waiting=workloads.failure,
        after_completion=after_completion,
        caveat=workloads.why_not_rolled_out,
    )


def _not_ready(observed: Observed) -> Blocker | None:
    health, identity = health_of(observed), observed.identity
    name, advice = f"{identity.kind.lower()} {identity.place}", f"See `{identity.command('describe')}`."
    if _has_rule(observed):
        advice += (
            f" To try its rule, `{identity.command('get')} -o yaml | cvo health -f - --payload PAYLOAD`."
        )
    if health.state is State.UNKNOWN and _has_rule(observed):
        message, summary = f"{name} cannot be judged: {health.why}", f"{name} cannot be judged"
        advice += " Correct the rule in cvo.toml."
        return Blocker(RULE_ERROR, Severity.FAIL, identity.ref, message, summary, health.why, advice)
    if health.state is State.UNKNOWN and observed.verdict:
        message = f"{name} is not verified, and its component has require-health"
        advice = (
            "Check that its operator runs. If this is all that it ever reports, give "
            f"{identity.kind}.{identity.group} a [[health]] rule in cvo.toml, or list it under no-wait."
        )
        return Blocker(SILENT, Severity.WAIT, identity.ref, message, detail=health.why, advice=advice)
    if health.state is State.IN_PROGRESS:
        message = f"{name} is not ready"
        return Blocker(NOT_READY, Severity.WAIT, identity.ref, message, detail=health.why, advice=advice)
    if health.state is not State.FAILED:
        return None
    # A controller tries again, and what it lacks may be later in the release. A pod that has ended does not.
    has_ended = identity.type == POD and dig(observed.live, "status", "phase") == "Failed"
    if has_ended:
        advice += f" To run it again, `{identity.command('delete')}`, and repeat any `cvo apply`."
    message, summary = f"{name} has failed: {health.why}", f"{name} has failed"
    return Blocker(
        FAILED, Severity.FAIL, identity.ref, message, summary, health.why, advice, terminal=has_ended
    )


def pod_succeeded(pod: Observed) -> Blocker | None:
    """For a hook, which is done only when it has ended."""
    if dig(pod.live, "status", "phase") == "Succeeded":
        return None
    ref = pod.identity.ref
    return _not_ready(pod) or Blocker(
        NOT_READY, Severity.WAIT, ref, f"pod {pod.identity.place} is still running"
    )


def _has_rule(observed: Observed) -> bool:
    return bool(observed.task and observed.task.rule)


def _held_by_rule(observed: Observed) -> Blocker | None:
    """The rule decides, and a pod that is stuck may say why."""
    blocker, live = _not_ready(observed), observed.live
    if not blocker:
        return None
    if observed.identity.type == JOB and jobs.has_ended(live) and not is_terminating(live):
        return jobs.failure(observed) or replace(
            update_failed(observed.name, blocker.subject, f"the Job has ended, and {blocker.detail}"),
            advice=blocker.advice,
            terminal=True,
        )
    if stuck := pod_problem(suspects([pod for pod in observed.pods if not is_finished(pod)])):
        return replace(
            blocker.with_detail(f"{blocker.detail}; {stuck.text}"), advice=stuck.advice, stuck=True
        )
    return blocker


def _failed_by_rule(observed: Observed) -> Blocker | None:
    blocker = _held_by_rule(observed)
    return blocker if blocker and blocker.severity is Severity.FAIL else None


def _no_longer_ready(observed: Observed) -> Blocker | None:
    """At rest nothing is expected to be in progress, but for a change that is still to be seen."""
    blocker = _not_ready(observed)
    if not blocker or blocker.severity is Severity.FAIL or why_behind(observed.live):
        return blocker
    return replace(blocker, severity=Severity.FAIL, message=blocker.description, summary=blocker.message)


def _optional(rule: Rule, waits: str = "until ready") -> HealthCheck:
    return HealthCheck(_not_ready, waits, after_completion=_no_longer_ready, rule=rule)


def _custom_resource(observed: Observed) -> Health:
    """An operator may call a new spec ready while the pods of the old one still serve."""
    health = by_conventions(observed.live)
    updating = next(filter(workloads.is_updating, observed.workloads), None)
    if updating and health.state in (State.CURRENT, State.UNKNOWN):
        state, why = health_of(Observed(updating))
        return Health(state, f"its {why}")
    return health


_BY_CONVENTIONS = _optional(_custom_resource)
_WAITS_FOR_RULE = "until its health rule passes"

CHECKS: dict[Kind, HealthCheck] = {
    CLUSTER_OPERATOR: HealthCheck(
        operators.healthy,
        "until healthy",
        "it is available, and not degraded",
        blocks_chain=True,
        after_completion=operators.healthy,
    ),
    CRD: HealthCheck(_crd_established, "until established", "it is established", blocks_chain=True),
    JOB: HealthCheck(
        jobs.succeeded,
        "until it succeeds",
        "it has succeeded",
        blocks_chain=True,
        has_pods=True,
        without_waiting=jobs.failure,
    ),
    DEPLOYMENT: _workload(after_completion=workloads.failure),
    DAEMON_SET: _workload(),
    STATEFUL_SET: _workload(),
    API_SERVICE: _optional(built_in.api_service, "until available"),
    CLAIM: _optional(built_in.claim, "until bound"),
    NODE: _optional(built_in.node),
    POD: _optional(built_in.pod),
    REPLICA_SET: _optional(built_in.replica_set),
    VOLUME: _optional(built_in.volume, "until available"),
}


def _check_for(kind: Kind, task: Task | None) -> HealthCheck | None:
    """None for a built-in kind with nothing to wait for. A rule does not change when a kind is awaited."""
    check = CHECKS.get(kind) or (None if is_built_in(kind) else _BY_CONVENTIONS)
    if task and task.hook and kind == POD:
        return HealthCheck(pod_succeeded, "until it succeeds")
    if not (task and task.rule):
        return check
    if check is None or check.is_optional:
        return _optional(health_of, _WAITS_FOR_RULE)
    return HealthCheck(
        _held_by_rule,
        _WAITS_FOR_RULE,
        blocks_chain=check.blocks_chain,
        has_pods=check.has_pods,
        without_waiting=_failed_by_rule if check.without_waiting else None,
        after_completion=None if kind == JOB else _no_longer_ready,
    )


def check_of(task: Task, *, everything: bool = True) -> HealthCheck | None:
    """None where the task has no gate. `everything` is `--wait-for all`."""
    if task.no_wait or (task.hook and task.type != JOB):
        return None
    check = _check_for(task.type, task)
    return check if check and (everything or not check.is_optional) else None


def is_optional(task: Task) -> bool:
    """Whether it is awaited with `--wait-for all`, and only then."""
    return bool((check := check_of(task)) and check.is_optional)


def has_check(observed: Observed) -> bool:
    return bool(_check_for(observed.identity.type, observed.task))


def required_report(observed: Observed) -> Health | None:
    """The verdict of `require-health` on an object whose kind reports, if it has one."""
    if not (observed.task and observed.task.require_health):
        return None
    return health if (health := health_of(observed)).state is State.UNKNOWN else None


def health_of(observed: Observed) -> Health:
    live, task, check = observed.live, observed.task, _check_for(observed.identity.type, None)
    if is_terminating(live):
        return Health(State.IN_PROGRESS, "it is being deleted")
    if why := why_behind(live):
        if any(dig(live, "spec", key) is True for key in ("suspend", "paused")):
            why += ", and it is suspended"
        return Health(State.IN_PROGRESS, why)
    if observed.verdict:
        return observed.verdict
    if task and task.rule:
        return by_rule(task.rule, live)
    if check is None:
        return Health(State.CURRENT, "its kind has nothing to wait for")
    if check.rule:
        return check.rule(observed)
    if (blocker := check.judge(observed)) is None:
        return Health(State.CURRENT, check.passed)
    state = State.IN_PROGRESS if blocker.severity is Severity.WAIT else State.FAILED
    return Health(state, blocker.description)


def judge(observed: Observed) -> Blocker | None:
    """A kind with no check is healthy."""
    check = _check_for(observed.identity.type, observed.task)
    return check.judge(observed) if check else None


def waits_for_pods(kind: Kind, body: Json) -> bool:
    """Whether the gate of this manifest stays closed until its pods run."""
    idle = workloads.is_rolled_by_hand(body) or dig(body, "spec", "replicas") == 0
    return kind in CHECKS and CHECKS[kind].has_pods and not idle
