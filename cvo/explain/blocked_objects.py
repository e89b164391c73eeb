"""Finds the objects that block a rollout. The journal and the status name them; live state decides. Pure."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from cvo.explain.snapshot import Snapshot, parse_time
from cvo.health.check_types import Blocker, Health, Observed, Severity, State
from cvo.health.checks_by_kind import CHECKS, FAILED, NOT_READY, SILENT, has_check, judge
from cvo.health.jobs import FAILED_TEXT
from cvo.objects import CLUSTER_OPERATOR, JOB, WORKLOADS, Identity, Json, condition, holds, mappings
from cvo.payload.kinds import is_built_in
from cvo.payload.task import Task
from cvo.state.journal_replay import RolloutProgress
from cvo.status.object_health import expected, fault_of, must_stay_healthy, why_not_verified
from cvo.status.paused_condition import stop_of

KINDS_WITH_PODS = {kind.name.lower(): kind for kind, check in CHECKS.items() if check.has_pods}
ORDINARY_WAITS = (
    "ClusterOperatorUpdating",
    "WorkloadRollingOut",
    "JobRunning",
    "CustomResourceDefinitionPending",
    NOT_READY,
    SILENT,
)

_COULD_NOT = re.compile(r'Could not update (\w+) "(?:([^"/]+)/)?([^"]+)" \(\d+ of \d+\).*')
_WORKLOAD = re.compile(rf"\b({'|'.join(KINDS_WITH_PODS)})[ /]([-a-z0-9]+)/([-.a-z0-9]*[a-z0-9])")
_NAMES = re.compile(
    r"(?:waiting (?:up to \d+ minutes )?on|[Cc]luster operators?|these operators:) ([^;:\n]+)"
)
_FAILED = "UpdatePayloadFailed"


@dataclass(frozen=True, eq=False, slots=True)
class BlockedObject:
    identity: Identity
    task: Task | None = None
    since: datetime | None = None
    reason: str = ""
    message: str = ""
    advice: str = ""
    live: Json | None = None
    blocker: Blocker | None = None
    """From its health check, where that was asked."""

    @property
    def is_operator(self) -> bool:
        return self.identity.type == CLUSTER_OPERATOR

    @property
    def is_error(self) -> bool:
        """The server refused a manifest. An object that has failed for good has the same reason."""
        return self.reason.startswith("UpdatePayload") and not (self.blocker and self.blocker.terminal)

    @property
    def is_failed_hook(self) -> bool:
        """One that its policy deletes when it fails, so that only the journal knows."""
        has_failed = self.reason == FAILED or FAILED_TEXT in self.message
        return bool(has_failed and self.task and self.task.hook and self.task.hook.delete_on_failure)

    @property
    def is_ordinary_wait(self) -> bool:
        return self.blocker.severity is Severity.WAIT if self.blocker else self.reason in ORDINARY_WAITS

    def __str__(self) -> str:
        return str(self.task or self.identity)


def find_blocked(snapshot: Snapshot, progress: RolloutProgress) -> list[BlockedObject]:
    """In the order of the release. For an object that has not been read yet, the journal is trusted."""
    if not snapshot.history:
        return []
    candidates: dict[Identity, BlockedObject] = {}
    for source in (_from_journal, _from_status, _past_their_gates if progress.tasks else _from_operators):
        for blocked in source(snapshot, progress):
            candidates.setdefault(blocked.identity, blocked)
    found = {key: one for key, blocked in candidates.items() if (one := _judged(snapshot, blocked))}
    for faulty in _faulty_since_completion(snapshot, progress):
        # The server's refusal of a repair says more than that the object is still broken.
        if not (faulty.identity in found and found[faulty.identity].is_error):
            found[faulty.identity] = faulty
    return sorted(found.values(), key=lambda one: (one.task is None, one.task.index if one.task else 0))


def _from_journal(snapshot: Snapshot, progress: RolloutProgress) -> Iterator[BlockedObject]:
    errors_are_past = snapshot.complete and not holds(snapshot.cluster_version, "Failing")
    for task, record in progress.blocked.items():
        since = record.since if progress.tasks[task].finished else progress.tasks[task].started
        blocked = BlockedObject(task.identity, task, since, record.reason, record.description, record.advice)
        if not (errors_are_past and blocked.is_error):
            yield blocked


def _from_status(snapshot: Snapshot, progress: RolloutProgress) -> Iterator[BlockedObject]:
    """Where OpenShift's operator manages the cluster, its messages are the only source."""
    failing, progressing = (condition(snapshot.cluster_version, name) for name in ("Failing", "Progressing"))
    since = parse_time(failing.get("lastTransitionTime")) if failing.get("status") != "False" else None
    text = f"{failing.get('message', '')}\n{progressing.get('message', '')}"
    for match in _COULD_NOT.finditer(text):
        named = Identity(*KINDS_WITH_PODS.get(match[1], ("", match[1])), match[2] or "", match[3])
        task = next((task for task in progress.tasks if task.identity.ref == named.ref), None)
        reason = _FAILED if failing.get("reason") == "MultipleErrors" else str(failing.get("reason"))
        yield BlockedObject(task.identity if task else named, task, since, reason, match[0])
    for kind, namespace, name in _WORKLOAD.findall(text):
        identity = Identity(*KINDS_WITH_PODS[kind], namespace, name)
        yield BlockedObject(identity, progress.task_of(identity), since, "WorkloadRollingOut")
    for name in re.split(r"[ ,]+", " ".join(_NAMES.findall(text))):
        if snapshot.get(identity := Identity(*CLUSTER_OPERATOR, "", name)):
            yield BlockedObject(identity, progress.task_of(identity), since)


def _past_their_gates(snapshot: Snapshot, progress: RolloutProgress) -> Iterator[BlockedObject]:
    """An object that the rollout has not reached yet may be in any state."""
    stopped = stop_of(snapshot.cluster_version)  # An earlier run may have left a later level unfinished.
    for task, state in progress.tasks.items():
        reached = state.started if stopped else state.finished
        passed = task.applies and (task.type == CLUSTER_OPERATOR if snapshot.complete else reached)
        is_last = task is progress.task_of(task.identity)
        if (
            passed
            and is_last
            and must_stay_healthy(task, everything=progress.waits_for_all)
            and snapshot.observe(task.identity)
        ):
            yield BlockedObject(task.identity, task)


def _faulty_since_completion(snapshot: Snapshot, progress: RolloutProgress) -> Iterator[BlockedObject]:
    """By the rule of `cvo status`."""
    for task in expected(snapshot.cluster_version, progress.plan):
        observed = snapshot.observe(task.identity, task)
        if not observed and not snapshot.lacks(task.identity):
            continue
        live = observed.live if observed else None
        if fault := fault_of(task, observed, everything=progress.waits_for_all):
            yield BlockedObject(
                task.identity, task, None, fault.reason, fault.description, fault.advice, live, fault
            )


def _from_operators(snapshot: Snapshot, _: RolloutProgress) -> Iterator[BlockedObject]:
    """With no plan, an operator that is only behind may not have been reached yet."""
    for live in sorted(snapshot.of(CLUSTER_OPERATOR), key=Identity.of):
        unavailable = condition(live, "Available").get("status") == "False"
        unhealthy = unavailable or holds(live, "Degraded") or holds(live, "Failing")
        if mappings(live, "status", "conditions") and (unhealthy or snapshot.complete):
            yield BlockedObject(Identity.of(live))


def _still_not_verified(snapshot: Snapshot, observed: Observed) -> Blocker | None:
    """Only the rollout knows that its status was there before its spec changed."""
    entry = snapshot.inventory.get(observed.identity)
    why = why_not_verified(entry.not_verified if entry else "", observed, snapshot.ref.field_manager)
    return judge(replace(observed, verdict=Health(State.UNKNOWN, why))) if why else None


def _judged(snapshot: Snapshot, blocked: BlockedObject) -> BlockedObject | None:
    """With its live state, or None if it no longer blocks."""
    identity, observed = blocked.identity, snapshot.observe(blocked.identity, blocked.task)
    blocked = replace(blocked, live=snapshot.ask(identity))
    if blocked.is_failed_hook and not observed:
        return blocked
    if observed and blocked.reason in (NOT_READY, FAILED) and not is_built_in(identity.type):
        observed = replace(observed, workloads=snapshot.ask_workloads_of(observed.live))
    blocker = judge(observed) if observed else None
    # Deleting a failed Job is the way to run it again.
    to_rerun = identity.type == JOB and snapshot.is_applied(identity) and snapshot.lacks(identity)
    has_failed = blocked.reason == _FAILED and (to_rerun or (blocker and blocker.terminal))
    if (blocked.is_error and not has_failed) or blocked.reason == "ClusterOperatorNoVersions":
        return blocked
    if not observed or not has_check(observed):
        return None if snapshot.lacks(identity) else blocked
    if blocked.task and blocked.task.no_wait:
        return None
    if not blocker and blocked.reason == SILENT and blocked.task and blocked.task.require_health:
        blocker = _still_not_verified(snapshot, observed)
    if not blocker:
        return None
    only_waiting = blocker.severity is Severity.WAIT and not blocker.stuck
    if snapshot.complete and observed.pods and only_waiting and identity.type in WORKLOADS:
        return None  # After a rollout, pods come and go.
    advice = (blocked.reason == blocker.reason and blocked.advice) or blocker.advice
    return replace(
        blocked, reason=blocker.reason, message=blocker.description, advice=advice, blocker=blocker
    )
