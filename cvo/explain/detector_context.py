"""A snapshot, its blocked objects, and the workloads, pods and tasks around each. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import orjson

from cvo.explain.blocked_objects import KINDS_WITH_PODS, BlockedObject, find_blocked
from cvo.explain.journal_replay import RolloutProgress
from cvo.explain.snapshot import Snapshot, parse_time
from cvo.health.pods import creation_time
from cvo.objects import CLUSTER_OPERATOR, DEPLOYMENT, Identity, Json, dig, mappings
from cvo.payload.task import Task
from cvo.state.names import GATE_ANNOTATION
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
        self.blocked = find_blocked(snapshot, self.progress)
        self.causes = [one for one in self.blocked if one.reason != "DependencyPending"]
        """Without those that only wait for another manifest's namespace or CRD."""
        self.queued = list(filter(self._is_queued, self.progress.tasks))

    def own_workloads(self, blocked: BlockedObject) -> list[Identity]:
        """The workload that is awaited, or those that run the operator."""
        if not blocked.is_operator:
            return [blocked.identity] if blocked.identity.type in KINDS_WITH_PODS.values() else []
        if (plan := self.progress.plan) and (gate := blocked.task):
            return [one.identity for one in plan.workloads_of(gate) if not plan.graph.waits_for(one, gate)]
        return list(self._annotated(blocked)) or self._named_like(blocked)

    def live_workloads(self, blocked: BlockedObject) -> list[Json]:
        return list(filter(None, map(self.snapshot.get, self.own_workloads(blocked))))

    def own_pods(self, blocked: BlockedObject) -> list[Json]:
        """Newest first."""
        pods = (pod for workload in self.live_workloads(blocked) for pod in self.snapshot.pods_of(workload))
        return sorted(pods, key=creation_time, reverse=True)

    def related(self, blocked: BlockedObject) -> dict[Identity, Json]:
        listed = self.snapshot.related.get(blocked.identity.name, ()) if blocked.is_operator else ()
        return {identity: obj for identity in listed if (obj := self.snapshot.get(identity))}

    def namespaces(self, blocked: BlockedObject) -> list[str]:
        """Where its workloads are, and those that an operator lists as related."""
        listed = mappings(blocked.live, "status", "relatedObjects")
        named = [str(r.get("name")) for r in listed if r.get("resource") == "namespaces" and r.get("name")]
        own = [identity.namespace for identity in self.own_workloads(blocked)]
        return list(dict.fromkeys([*own, *(named if blocked.is_operator else ())]))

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
        for obj in filter(None, [blocked.live, *self.related(blocked).values()]):
            moves += [(last_status_change(obj), f"the status of {Identity.of(obj)} changed")]
        return [(time, what) for time, what in moves if time]

    def is_moving(self, blocked: BlockedObject) -> bool:
        return any(self.snapshot.seconds_since(at) < _STALLED_SECONDS for at, _ in self.movements(blocked))

    def ago(self, time: datetime) -> str:
        return f"{self.age(time)} ago"

    def age(self, time: datetime) -> str:
        return format_whole_seconds(self.snapshot.seconds_since(time))

    def when(self, time: datetime | None, precision: str = "seconds") -> str:
        return f"{timestamp(time, precision)} ({self.ago(time)})" if time else "an unknown time"

    def _is_queued(self, task: Task) -> bool:
        skipped = self.progress.plan and self.progress.plan.why_skipped(task)
        reached = self.progress.tasks[task].started or self.snapshot.is_applied(task.identity)
        return not (self.complete or skipped or reached)

    def _annotated(self, blocked: BlockedObject) -> Iterator[Identity]:
        try:
            gate = orjson.loads(dig(blocked.live, "metadata", "annotations", GATE_ANNOTATION))
            for kind, namespace, name in (ref.split("/") for ref in gate["workloads"]):
                yield Identity(*KINDS_WITH_PODS[kind], namespace, name)
        except (ValueError, KeyError, TypeError, AttributeError):
            return

    def _named_like(self, blocked: BlockedObject) -> list[Identity]:
        """With no journal: a Deployment in one of its namespaces that calls itself an operator."""
        listed = mappings(blocked.live, "status", "relatedObjects")
        places = {r.get("name") if r.get("resource") == "namespaces" else r.get("namespace") for r in listed}
        near = [Identity.of(d) for d in self.snapshot.of(DEPLOYMENT) if d["metadata"]["namespace"] in places]
        operators = [identity for identity in near if identity.name.endswith("operator")]
        named = [one for one in operators if blocked.identity.name in one.place]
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
