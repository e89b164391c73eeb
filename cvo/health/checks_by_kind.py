"""The table from a kind to its health check. A custom kind needs no row: the conventions judge it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from cvo.health import built_in, jobs, operators, workloads
from cvo.health.check_types import Blocker, Health, Observed, Severity, State, update_failed
from cvo.health.conventions import by_conventions, why_behind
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

Judge = Callable[[Observed], Blocker | None]
"""None means healthy, or that nothing is known against it."""
Rule = Callable[[Observed], Health]

NOT_READY, FAILED, SILENT = "ObjectNotReady", "ObjectFailed", "ObjectSilent"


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


def check_for(kind: Kind, *, everything: bool = True) -> HealthCheck | None:
    """None for a built-in kind with nothing to wait for. `everything` is `--wait-for all`."""
    check = CHECKS.get(kind) or (None if is_built_in(kind) else _BY_CONVENTIONS)
    return check if check and (everything or not check.is_optional) else None


def is_optional(kind: Kind) -> bool:
    """Whether it is awaited with `--wait-for all`, and only then."""
    return bool((check := check_for(kind)) and check.is_optional)


def health_of(observed: Observed) -> Health:
    live, check = observed.live, check_for(observed.identity.type)
    if is_terminating(live):
        return Health(State.IN_PROGRESS, "it is being deleted")
    if why := why_behind(live):
        is_suspended = any(dig(live, "spec", key) is True for key in ("suspend", "paused"))
        return Health(State.IN_PROGRESS, why + ", and it is suspended" * is_suspended)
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
    check = check_for(observed.identity.type)
    return check.judge(observed) if check else None


def waits_for_pods(kind: Kind, body: Json) -> bool:
    """Whether the gate of this manifest stays closed until its pods run."""
    idle = workloads.is_rolled_by_hand(body) or dig(body, "spec", "replicas") == 0
    return kind in CHECKS and CHECKS[kind].has_pods and not idle
