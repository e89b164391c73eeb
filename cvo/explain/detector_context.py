"""A snapshot, its blocked objects, and the workloads, pods and tasks around each. Pure."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime

import orjson

from cvo.explain.blocked_objects import KINDS_WITH_PODS, BlockedObject, find_blocked
from cvo.explain.named_advice import with_name
from cvo.explain.needs import ObjectList
from cvo.explain.snapshot import Snapshot, parse_time
from cvo.health.pods import creation_time
from cvo.objects import CLUSTER_OPERATOR, DEPLOYMENT, WORKLOADS, Identity, Json, Kind, dig, mappings
from cvo.payload.kinds import is_built_in, is_built_in_and_namespaced
from cvo.payload.task import Task
from cvo.state import release_notes
from cvo.state.journal_replay import RolloutProgress
from cvo.state.names import GATE_ANNOTATION
from cvo.state.pauses import paused_periods
from cvo.state.timeline import BlockedRecord, OperatorRecord
from cvo.status.release_health import current_plan
from cvo.times import format_whole_seconds, timestamp

_STALLED_SECONDS = 120


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    summary: str
    evidence: tuple[str, ...]
    advice: str


class Analysis:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        plan = current_plan(snapshot.cluster_version, snapshot.plan)
        self.progress = RolloutProgress(plan, snapshot.timeline.records)
        self.complete = snapshot.complete
        self.paused = release_notes.is_held(snapshot.cluster_version)
        self.uninstalling = bool(release_notes.uninstall_began(snapshot.cluster_version))
        self.rolled_back_from = release_notes.rolled_back_from(
            release_notes.head_of(snapshot.cluster_version)
        )
        self.blocked = [] if self.uninstalling else find_blocked(snapshot, self.progress)
        self.causes = [one for one in self.blocked if one.reason != "DependencyPending"]
        """Without those that only wait for another manifest's namespace or CRD."""
        self.held = {
            task: record
            for task, record in self.progress.blocked.items()
            if record.reason == "DependencyPending"
            and not (self.complete or self.progress.tasks[task].finished)
        }
        """The manifests that are not sent yet, for want of a namespace, a CRD or a webhook."""
        self.queued = list(filter(self._is_queued, self.progress.tasks))

    def own_workloads(self, blocked: BlockedObject) -> list[Identity]:
        """The workload that is awaited, or those that run the operator."""
        if blocked.is_operator:
            return self.workloads_of(blocked.identity)
        return [blocked.identity] if blocked.identity.type in KINDS_WITH_PODS.values() else []

    def workloads_of(self, operator: Identity) -> list[Identity]:
        if (plan := self.progress.plan) and (gate := self.progress.task_of(operator)):
            return [one.identity for one in plan.workloads_of(gate) if not plan.graph.waits_for(one, gate)]
        return list(self._annotated(operator)) or self._named_like(operator)

    def controllers_of(self, kind: Kind) -> list[Identity]:
        """The workloads that the release has applied in the same component as the kind's CRD."""
        plan = self.progress.plan
        crd = plan.crds.get(kind) if plan else None
        tasks = (
            (t for t in plan.applied if t.type in WORKLOADS and t.component == crd.component)
            if plan and crd
            else ()
        )
        return [task.identity for task in tasks if task not in self.queued]

    def live_workloads(self, blocked: BlockedObject) -> list[Json]:
        return list(filter(None, map(self.snapshot.ask, self.own_workloads(blocked))))

    def own_pods(self, blocked: BlockedObject) -> list[Json]:
        """Newest first."""
        pods = (pod for each in self.live_workloads(blocked) for pod in self.snapshot.ask_pods_of(each))
        return sorted(pods, key=creation_time, reverse=True)

    def namespaces_of(self, operator: Identity) -> list[str]:
        """Where its workloads are, and those that it lists as related."""
        listed = mappings(self.snapshot.get(operator), "status", "relatedObjects")
        named = [str(r.get("name")) for r in listed if r.get("resource") == "namespaces" and r.get("name")]
        return list(dict.fromkeys([*(each.namespace for each in self.workloads_of(operator)), *named]))

    def placed(self, target: Identity) -> Identity | None:
        """What a reference means: without a namespace if its kind has none. None if it lacks one."""
        crd = self.progress.plan.crds.get(target.type) if self.progress.plan else None
        if is_built_in(target.type):
            namespaced = is_built_in_and_namespaced(target.type)
        elif crd and crd.defines:
            namespaced = crd.defines.namespaced
        else:
            unplaced = target._replace(namespace="")
            namespaced = bool(target.namespace) and not (
                self.snapshot.get(unplaced) or self.snapshot.lacks(unplaced)
            )
        if not namespaced:
            return target._replace(namespace="")
        return target if target.namespace else None

    def queued_behind(self, blocked: BlockedObject) -> list[Task]:
        waits_for = self.progress.graph.waits_for
        return [task for task in self.queued if blocked.task and waits_for(task, blocked.task)]

    def operator_records(self, name: str) -> list[OperatorRecord]:
        return [r for r in self.snapshot.timeline.records if isinstance(r, OperatorRecord) and r.name == name]

    def last_movement(self) -> tuple[datetime, str] | None:
        """A manifest done, or a change in what is awaited."""
        tasks = self.progress.tasks.items()
        moves = [(state.finished, f"{task} was done") for task, state in tasks if state.finished]
        for blocked in self.blocked:
            moves += self.movements(blocked)
        if not moves and self.snapshot.accepted:
            return self.snapshot.accepted, "the release was accepted"
        return max(moves, default=None)

    def movements(self, blocked: BlockedObject) -> list[tuple[datetime, str]]:
        moves = [(blocked.since, f"{blocked} was reached")]
        records = self.progress.tasks[blocked.task].records if blocked.task else []
        waits = [record for record in records if isinstance(record, BlockedRecord)]
        moves += [(wait.time, f"the state of {blocked} changed") for wait in waits[-1:]]
        related = self.snapshot.ask_related(blocked.live).values() if blocked.live else ()
        for obj in filter(None, [blocked.live, *related]):
            moves += [(last_status_change(obj), f"the status of {Identity.of(obj)} changed")]
        return [(time, what) for time, what in moves if time]

    def is_moving(self, blocked: BlockedObject) -> bool:
        return any(self.running_seconds(at) < _STALLED_SECONDS for at, _ in self.movements(blocked))

    def running_seconds(self, since: datetime) -> float:
        """The time since then, less its pauses."""
        seconds, taken = self.snapshot.seconds_since(since), self.snapshot.taken
        for began, ended in paused_periods(self.snapshot.timeline.records):
            if ended or self.paused:
                seconds -= max(((ended or taken) - max(began, since)).total_seconds(), 0)
        return seconds

    def named(self, findings: Iterable[Finding]) -> list[Finding]:
        """With the release's name in the commands that they advise."""
        return [replace(each, advice=with_name(each.advice, self.snapshot.ref)) for each in findings]

    def ago(self, time: datetime) -> str:
        return f"{self.age(time)} ago"

    def age(self, time: datetime) -> str:
        return format_whole_seconds(self.snapshot.seconds_since(time))

    def when(self, time: datetime | None, precision: str = "seconds") -> str:
        return f"{timestamp(time, precision)} ({self.ago(time)})" if time else "an unknown time"

    def _is_queued(self, task: Task) -> bool:
        skipped = self.progress.plan and self.progress.plan.why_skipped(task)
        # One object may be a hook twice, and then the inventory does not say which turn it has had.
        reached = self.progress.tasks[task].started or (
            not task.hook and self.snapshot.is_applied(task.identity)
        )
        return not (self.complete or skipped or reached)

    def _annotated(self, operator: Identity) -> Iterator[Identity]:
        try:
            gate = orjson.loads(dig(self.snapshot.get(operator), "metadata", "annotations", GATE_ANNOTATION))
            for kind, namespace, name in (ref.split("/") for ref in gate["workloads"]):
                yield Identity(*KINDS_WITH_PODS[kind], namespace, name)
        except (ValueError, KeyError, TypeError, AttributeError):
            return

    def _named_like(self, operator: Identity) -> list[Identity]:
        """With no journal: a Deployment in one of its namespaces that calls itself an operator."""
        listed = mappings(self.snapshot.get(operator), "status", "relatedObjects")
        places = {r.get("name") if r.get("resource") == "namespaces" else r.get("namespace") for r in listed}
        operators = [
            Identity.of(each)
            for place in sorted(map(str, filter(None, places)))
            for each in self.snapshot.ask_list(ObjectList(DEPLOYMENT, place, name_end="operator"))
        ]
        named = [one for one in operators if operator.name in one.place]
        return operators if len(operators) == 1 else named


def last_status_change(obj: Json) -> datetime | None:
    times = [
        c.get(key)
        for c in mappings(obj, "status", "conditions")
        for key in ("lastTransitionTime", "lastUpdateTime")
    ]
    for entry in mappings(obj, "metadata", "managedFields"):
        # cvo itself writes a ClusterOperator's first status.
        if entry.get("subresource") == "status" and (Identity.of(obj).type != CLUSTER_OPERATOR or times):
            times.append(entry.get("time"))
    return max(filter(None, map(parse_time, times)), default=None)
