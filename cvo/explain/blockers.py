"""What stands in the way now. The journal and the status only point; the live objects are judged. Pure."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import msgspec

from cvo.explain.progress import Step, Story
from cvo.explain.snapshot import NODE, Snapshot, moment
from cvo.health.blocker import Severity
from cvo.health.observed import Observed
from cvo.health.operators import absent
from cvo.health.registry import judge
from cvo.objects import (
    CLUSTER_OPERATOR,
    JOB,
    WORKLOADS,
    Identity,
    Json,
    condition,
    holds,
    mappings,
    versions_of,
)
from cvo.payload.task import Task
from cvo.status.history import is_completed

_COULD_NOT = re.compile(r'Could not update (\w+) "(?:([^"/]+)/)?([^"]+)" \(\d+ of \d+\).*')
_WORKLOAD = re.compile(r"\b(deployment|daemonset|statefulset|job)[ /]([-a-z0-9]+)/([-.a-z0-9]*[a-z0-9])")
_NAMES = re.compile(
    r"(?:waiting (?:up to \d+ minutes )?on|[Cc]luster operators?|these operators:) ([^;:\n]+)"
)
_KINDS = {kind.name.lower(): kind for kind in (*WORKLOADS, JOB)}


@dataclass(frozen=True, eq=False, slots=True)
class Obstacle:
    identity: Identity
    reason: str
    message: str
    since: datetime | None = None
    step: Step | None = None
    advice: str = ""

    @property
    def is_operator(self) -> bool:
        return self.identity.type == CLUSTER_OPERATOR

    @property
    def is_error(self) -> bool:
        """The server refused a manifest, as against an object that is not healthy."""
        return self.reason.startswith("UpdatePayload") and "the Job failed" not in self.message

    def __str__(self) -> str:
        return str(self.step or self.identity)


def is_complete(snapshot: Snapshot) -> bool:
    history = snapshot.history
    return bool(history) and is_completed(history[0]) and not holds(snapshot.cluster_version, "Progressing")


def expected_versions(snapshot: Snapshot, step: Step | None, operator: Json | None) -> list[tuple[str, str]]:
    """With no plan, it is by custom that `operator` has the release's version."""
    if step and isinstance(step.stored.get("versions"), dict):
        return list(step.stored["versions"].items())
    known = "operator" in dict(versions_of(operator)) or not versions_of(operator)
    return [("operator", snapshot.version)] if known else []


def find_obstacles(snapshot: Snapshot, story: Story) -> list[Obstacle]:
    """In the order of the release. One whose object has not been read yet is taken at the journal's word."""
    if not snapshot.history:
        return []
    pointed = [*(_from_journal(snapshot, story) if story.steps else ()), *_from_status(snapshot, story)]
    found = {obstacle.identity: obstacle for obstacle in reversed(pointed)}
    judged = {key: _judged(snapshot, obstacle) for key, obstacle in reversed(found.items())}
    obstacles = [*filter(None, judged.values()), *_other_operators(snapshot, story, set(judged))]
    obstacles += _other_workloads(snapshot, story, set(judged))
    return sorted(obstacles, key=lambda o: (o.step is None, o.step.index if o.step else 0))


def _from_journal(snapshot: Snapshot, story: Story) -> Iterator[Obstacle]:
    for step in story.steps:
        if step.blocked:
            entry = step.waits[-1]
            message, detail = str(entry.get("message")), str(entry.get("detail") or "")
            message += "" if detail in message else f": {detail}"
            since, advice = (
                moment(entry.get("since")) if step.finished else step.started,
                str(entry.get("advice") or ""),
            )
            obstacle = Obstacle(step.identity, str(entry.get("reason")), message, since, step, advice)
            is_past = is_complete(snapshot) and not holds(snapshot.cluster_version, "Failing")
            if not (is_past and obstacle.is_error):
                yield obstacle


def _from_status(snapshot: Snapshot, story: Story) -> Iterator[Obstacle]:
    """All that there is to go by where OpenShift's operator keeps the cluster."""
    failing, progressing = (condition(snapshot.cluster_version, name) for name in ("Failing", "Progressing"))
    since = moment(failing.get("lastTransitionTime")) if failing.get("status") != "False" else None
    text = f"{failing.get('message', '')}\n{progressing.get('message', '')}"
    for match in _COULD_NOT.finditer(text):
        kind, place = match[1], (match[2] or "", match[3])
        step = next(
            (s for s in story.steps if (s.identity.kind.lower(), *s.identity[2:]) == (kind, *place)), None
        )
        identity = step.identity if step else Identity(*_KINDS.get(kind, ("", kind)), *place)
        reason = str(failing.get("reason"))
        yield Obstacle(
            identity, reason if reason != "MultipleErrors" else "UpdatePayloadFailed", match[0], since, step
        )
    for kind, namespace, name in _WORKLOAD.findall(text):
        identity = Identity(*_KINDS[kind], namespace, name)
        yield Obstacle(identity, "WorkloadRollingOut", "", since, story.step_of(identity))
    for name in {word for names in _NAMES.findall(text) for word in re.split(r"[ ,]+", names)}:
        if snapshot.operator(name):
            identity = Identity(*CLUSTER_OPERATOR, "", name)
            yield Obstacle(identity, "", "", since, story.step_of(identity))


def _other_operators(snapshot: Snapshot, story: Story, pointed: set[Identity]) -> Iterator[Obstacle]:
    """One that has passed its gate must stay healthy. One that is still to come may be as it likes."""
    gates = {step.identity: step for step in story.steps if step.identity.type == CLUSTER_OPERATOR}
    for identity in sorted({*gates, *map(Identity.of, snapshot.of(CLUSTER_OPERATOR))} - pointed):
        step, live = gates.get(identity), snapshot.get(identity)
        if step and not step.skip and (step.finished or is_complete(snapshot)):
            yield from filter(None, [_judged(snapshot, Obstacle(identity, "", "", None, step))])
        elif not story.steps and (said := mappings(live, "status", "conditions")):
            sick = any(_says_sick(found) for found in said)
            if sick or is_complete(snapshot):
                yield from filter(None, [_judged(snapshot, Obstacle(identity, "", ""))])


def _other_workloads(snapshot: Snapshot, story: Story, pointed: set[Identity]) -> Iterator[Obstacle]:
    """A pod with no readiness probe passes its gate, and may crash a moment later."""
    for identity, step in {s.identity: s for s in story.steps if s.identity.type in WORKLOADS}.items():
        passed = not step.skip and not step.stored.get("delete") and (step.finished or is_complete(snapshot))
        if passed and identity not in pointed and snapshot.get(identity):
            yield from filter(None, [_judged(snapshot, Obstacle(identity, "", "", None, step))])


def _says_sick(found: Json) -> bool:
    return (found.get("type"), found.get("status")) in (
        ("Available", "False"),
        ("Degraded", "True"),
        ("Failing", "True"),
    )


def _judged(snapshot: Snapshot, obstacle: Obstacle) -> Obstacle | None:
    identity, live = obstacle.identity, snapshot.get(obstacle.identity)
    if obstacle.is_error or obstacle.reason == "ClusterOperatorNoVersions":
        return obstacle
    if obstacle.is_operator:
        step = obstacle.step
        versions = list(step.stored.get("versions", {}).items()) if step else []
        task = (
            msgspec.convert(step.stored | {"versions": versions, "total": step.total}, Task) if step else None
        )
        blocker = judge(Observed(live or absent(identity.name), task, release_version=snapshot.version))
    elif live is None:
        return None if snapshot.lacks(identity) else obstacle
    elif identity.type in WORKLOADS:
        down = {node["metadata"]["name"] for node in snapshot.of(NODE) if not holds(node, "Ready")}
        pods = snapshot.pods_of([live])
        blocker = judge(Observed(live, None, pods, down))
        if (
            blocker
            and is_complete(snapshot)
            and pods
            and blocker.severity is Severity.WAIT
            and not blocker.stuck
        ):
            return None  # At rest, pods come and go.
    else:
        return None if holds(live, "Complete") or holds(live, "Established") else obstacle
    if blocker is None:
        return None
    advice = obstacle.advice if obstacle.reason == blocker.reason else ""
    return Obstacle(
        identity, blocker.reason, blocker.description, obstacle.since, obstacle.step, advice or blocker.advice
    )
