"""The table from a kind to its health check. A new kind is one function and one row."""

from collections.abc import Callable
from dataclasses import dataclass

from cvo.health import jobs, operators, workloads
from cvo.health.check_types import Blocker, Observed, Severity, update_failed
from cvo.objects import (
    CLUSTER_OPERATOR,
    CRD,
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    STATEFUL_SET,
    Json,
    Kind,
    condition,
    dig,
    explanation,
    holds,
)

Judge = Callable[[Observed], Blocker | None]
"""None means healthy."""


@dataclass(frozen=True, slots=True)
class HealthCheck:
    judge: Judge
    waits: str
    """For `cvo plan`."""
    blocks_chain: bool = False
    """The chain's next manifest waits for it. Otherwise only its ClusterOperator and the next level do."""
    has_pods: bool = False
    without_waiting: Judge | None = None
    """Replaces `judge` under --no-wait-workloads."""
    after_completion: Judge | None = None
    """What the resident operator goes on checking once the release is complete."""
    caveat: Callable[[Observed], str] = lambda _: ""
    """A warning about an object that has passed its gate."""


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
        has_pods=True,
        without_waiting=workloads.failure,
        after_completion=after_completion,
        caveat=workloads.why_not_rolled_out,
    )


CHECKS: dict[Kind, HealthCheck] = {
    CLUSTER_OPERATOR: HealthCheck(
        operators.healthy, "until healthy", blocks_chain=True, after_completion=operators.healthy
    ),
    CRD: HealthCheck(_crd_established, "until established", blocks_chain=True),
    JOB: HealthCheck(
        jobs.succeeded, "until it succeeds", blocks_chain=True, has_pods=True, without_waiting=jobs.failure
    ),
    DEPLOYMENT: _workload(after_completion=workloads.failure),
    DAEMON_SET: _workload(),
    STATEFUL_SET: _workload(),
}


def judge(observed: Observed) -> Blocker | None:
    """A kind with no check is healthy."""
    check = CHECKS.get(observed.identity.type)
    return check.judge(observed) if check else None


def waits_for_pods(kind: Kind, body: Json) -> bool:
    """Whether the gate of this manifest stays closed until its pods run."""
    idle = workloads.is_rolled_by_hand(body) or dig(body, "spec", "replicas") == 0
    return kind in CHECKS and CHECKS[kind].has_pods and not idle
