"""A snapshot, what has been worked out from it, and the ways from an obstacle to its surroundings. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import orjson

from cvo.explain.blockers import Obstacle, find_obstacles, is_complete
from cvo.explain.progress import Step, Story, read_story
from cvo.explain.snapshot import Snapshot, moment
from cvo.objects import CLUSTER_OPERATOR, DEPLOYMENT, JOB, WORKLOADS, Identity, Json, dig, mappings
from cvo.state.names import GATE_ANNOTATION
from cvo.times import format_duration, timestamp

_WORKLOAD_KINDS = {kind.name.lower(): kind for kind in WORKLOADS}


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    summary: str
    evidence: tuple[str, ...]
    advice: str


class Analysis:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.story: Story = read_story(snapshot)
        self.complete = is_complete(snapshot)
        self.obstacles = find_obstacles(snapshot, self.story)

    def own_workloads(self, obstacle: Obstacle) -> list[Identity]:
        """The workload that is awaited, or those that run the operator."""
        if not obstacle.is_operator:
            return [obstacle.identity] if obstacle.identity.type in (*WORKLOADS, JOB) else []
        if step := obstacle.step:
            chain = (
                other for other in self.story.chain_of(step) if other.index < step.index and not other.skip
            )
            if found := [
                other.identity
                for other in chain
                if other.identity.type in WORKLOADS and not other.stored.get("delete")
            ]:
                return found
        return list(self._annotated(obstacle)) or self._named_like(obstacle)

    def live_workloads(self, obstacle: Obstacle) -> list[Json]:
        return list(filter(None, map(self.snapshot.get, self.own_workloads(obstacle))))

    def own_pods(self, obstacle: Obstacle) -> list[Json]:
        return self.snapshot.pods_of(self.live_workloads(obstacle))

    def related(self, obstacle: Obstacle) -> list[Json]:
        listed = self.snapshot.related.get(obstacle.identity.name, ()) if obstacle.is_operator else ()
        return list(filter(None, (self.snapshot.get(Identity(*identity)) for identity in listed)))

    def namespaces(self, obstacle: Obstacle) -> list[str]:
        """Where its workloads are, and those that an operator calls its own."""
        listed = mappings(self.snapshot.get(obstacle.identity), "status", "relatedObjects")
        named = [str(r.get("name")) for r in listed if r.get("resource") == "namespaces" and r.get("name")]
        own = [identity.namespace for identity in self.own_workloads(obstacle)]
        return list(dict.fromkeys([*own, *(named if obstacle.is_operator else ())]))

    def queued_behind(self, obstacle: Obstacle | None = None) -> list[Step]:
        """With no obstacle, all that has not been reached."""
        if self.complete:
            return []
        waiting = [step for step in self.story.steps if not (step.skip or step.started or step.applied)]
        if self.story.mode != "update":
            waiting = [step for step in waiting if not step.stored.get("delete")]
        if obstacle is None:
            return waiting
        return [step for step in waiting if obstacle.step and self.story.is_behind(step, obstacle.step)]

    def last_movement(self) -> tuple[datetime, str] | None:
        """A manifest done, or a change in what is awaited."""
        moves = [(step.finished, f"{step} was done") for step in self.story.steps if step.finished]
        for obstacle in self.obstacles:
            moves += self.movements(obstacle)
        if not moves and (
            time := moment(self.snapshot.history[0].get("startedTime") if self.snapshot.history else "")
        ):
            moves = [(time, "the release was accepted")]
        return max(moves, default=None)

    def movements(self, obstacle: Obstacle) -> list[tuple[datetime, str]]:
        moves = [(obstacle.since, f"{obstacle} was reached")]
        moves += [
            (moment(e.get("time")), f"the state of {obstacle} changed")
            for e in (obstacle.step.waits if obstacle.step else ())[-1:]
        ]
        for obj in filter(None, [self.snapshot.get(obstacle.identity), *self.related(obstacle)]):
            moves += [(last_status_change(obj), f"the status of {Identity.of(obj)} changed")]
        return [(time, what) for time, what in moves if time]

    def quiet_seconds(self, obstacle: Obstacle) -> float:
        latest = max((time for time, _ in self.movements(obstacle)), default=None)
        return (self.snapshot.taken - latest).total_seconds() if latest else float("inf")

    def ago(self, time: datetime) -> str:
        return f"{self.span(time)} ago"

    def span(self, time: datetime) -> str:
        return format_duration(int((self.snapshot.taken - time).total_seconds())).replace(".0s", "s")

    def when(self, time: datetime | None) -> str:
        return f"{timestamp(time)} ({self.ago(time)})" if time else "an unknown time"

    def _annotated(self, obstacle: Obstacle) -> Iterator[Identity]:
        try:
            gate = orjson.loads(
                dig(self.snapshot.get(obstacle.identity), "metadata", "annotations", GATE_ANNOTATION)
            )
            for kind, namespace, name in (ref.split("/") for ref in gate["workloads"]):
                yield Identity(*_WORKLOAD_KINDS[kind], namespace, name)
        except (ValueError, KeyError, TypeError, AttributeError):
            return

    def _named_like(self, obstacle: Obstacle) -> list[Identity]:
        """With no journal: a Deployment in one of its namespaces that calls itself an operator."""
        listed = mappings(self.snapshot.get(obstacle.identity), "status", "relatedObjects")
        places = {r.get("name") if r.get("resource") == "namespaces" else r.get("namespace") for r in listed}
        near = [Identity.of(d) for d in self.snapshot.of(DEPLOYMENT) if d["metadata"]["namespace"] in places]
        operators = [identity for identity in near if identity.name.endswith("operator")]
        return [one for one in operators if obstacle.identity.name in one.place] or operators[
            : len(operators) == 1
        ]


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
    return max(filter(None, map(moment, times)), default=None)
