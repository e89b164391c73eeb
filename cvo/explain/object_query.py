"""Answers for one object: what the release does with it, and whether that has happened. Pure."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from cvo.apply.placeholders import plural
from cvo.errors import UsageError
from cvo.explain import evidence
from cvo.explain.analysis import Analysis, Finding
from cvo.explain.blockers import Obstacle
from cvo.explain.detectors.related_objects import node_lines
from cvo.explain.diagnosis import explain_obstacle
from cvo.explain.progress import Step
from cvo.objects import Identity, Json, condition, dig, mappings

APPLIED = "Applied"

_SHORT = {
    "cm": "configmap",
    "co": "clusteroperator",
    "crd": "customresourcedefinition",
    "deploy": "deployment",
    "ds": "daemonset",
    "netpol": "networkpolicy",
    "ns": "namespace",
    "pdb": "poddisruptionbudget",
    "sa": "serviceaccount",
    "sts": "statefulset",
    "svc": "service",
}


@dataclass(frozen=True, slots=True)
class ObjectQuery:
    kind: str
    group: str
    namespace: str
    """Empty for any."""
    name: str

    @classmethod
    def parse(cls, text: str, namespace: str | None) -> "ObjectQuery":
        match = re.fullmatch(r"([A-Za-z0-9]+)(?:\.([-.a-z0-9]+))?/(?:([-a-z0-9]+)/)?([^/%]+)", text)
        if not match or match[4] in (".", "..") or (match[3] and namespace not in (None, match[3])):
            raise UsageError(f'"{text}" must read KIND/NAME, with -n for a namespace, or KIND/NAMESPACE/NAME')
        kind = match[1].lower()
        return cls(_SHORT.get(kind, kind), match[2] or "", match[3] or namespace or "", match[4])

    def has_kind(self, group: str, kind: str) -> bool:
        return self.kind in (kind.lower(), plural(kind)) and self.group in ("", group)

    def matches(self, identity: Identity) -> bool:
        here = not (self.namespace and identity.namespace) or self.namespace == identity.namespace
        return here and identity.name == self.name and self.has_kind(identity.group, identity.kind)

    def __str__(self) -> str:
        return f'{self.kind} "{self.namespace}{"/" * bool(self.namespace)}{self.name}"'


def explain_subject(case: Analysis, subject: ObjectQuery) -> list[Finding]:
    steps = {step.identity: step for step in case.story.steps if subject.matches(step.identity)}
    if steps:
        return list(dict.fromkeys(finding for step in steps.values() for finding in _of_step(case, step)))
    if not case.story.steps:
        return list(_with_no_journal(case, subject))
    if excluded := [
        item for item in mappings(case.snapshot.plan, "excluded") if subject.matches(identity_of(item))
    ]:
        lines = tuple(f"{item.get('file')}: {item.get('why')}" for item in excluded)
        summary = f"The {identity_of(excluded[0])} is in the release, but left out: {excluded[0].get('why')}."
        return [
            Finding(
                "Excluded",
                summary,
                lines,
                "The profile, feature set and feature gates choose a release's contents.",
            )
        ]
    return [_in_no_release(case, subject)]


def identity_of(stored: Json) -> Identity:
    return Identity(*(str(stored[key]) for key in Identity._fields))


def _of_step(case: Analysis, step: Step) -> Iterator[Finding]:
    snapshot, identity = case.snapshot, step.identity
    lines = [
        f"It is manifest {step.index} of {step.total}, from {step.file}, at {step.where}",
        *_presence(case, identity),
    ]
    obstacle = next((one for one in case.obstacles if one.identity == identity), None)
    if step.stored.get("disabled"):
        advice = "Enable that in the ClusterVersion's spec.capabilities, or with --capabilities."
        yield Finding("Excluded", f"The {identity} is skipped, for {step.skip}.", tuple(lines), advice)
    elif step.skip:
        advice = "While that holds, no update or repair touches it."
        yield Finding("Unmanaged", f"The {identity} is left alone: {step.skip}.", tuple(lines), advice)
    elif obstacle:
        yield from explain_obstacle(case, obstacle) or [
            Finding(
                "InProgress",
                f"The {identity} is being waited for.",
                (obstacle.message, *lines),
                "Give it time.",
            )
        ]
    elif step in case.queued_behind():
        yield from _not_reached(case, step, lines)
    elif step.stored.get("delete"):
        done = f"was deleted at {case.when(step.finished)}" if step.outcome == "deleted" else "is not wanted"
        summary = f"The {identity} {done}: {snapshot.version} marks it for deletion."
        yield Finding(
            "Deleted",
            summary,
            tuple(lines),
            "If it should exist, drop its delete annotation. Only an update deletes it, and only once.",
        )
    elif snapshot.lacks(identity) and identity.kind != "Job":
        summary = f"The {identity} was applied, and someone has deleted it since."
        yield Finding(
            "Deleted",
            summary,
            tuple(lines),
            "Run `cvo apply` again. A resident operator restores it by itself.",
        )
    else:
        lines += [f"It was {step.outcome} at {case.when(step.finished)}"] if step.finished else []
        yield Finding(APPLIED, f"The {identity} has been applied for {snapshot.version}.", tuple(lines), "")


def _not_reached(case: Analysis, step: Step, lines: list[str]) -> Iterator[Finding]:
    ahead = [o for o in case.obstacles if o.step and case.story.is_behind(step, o.step)]
    queue = sum(case.story.is_behind(step, other) for other in case.queued_behind())
    lines += [f"It is queued behind {_place(obstacle)}: {obstacle.message}" for obstacle in ahead[:3]]
    lines += [f"{queue} more manifests come before it"] if queue > 1 else []
    behind = f": it is queued behind {_place(ahead[0])}" if ahead else ""
    yield Finding(
        "NotReachedYet",
        f"The {step.identity} has not been reached yet{behind}.",
        (*lines, *node_lines(case)),
        f"It has not had its turn, so the component {step.component} is not to blame. "
        + ("Look at what it is queued behind." if ahead else "It comes as the rollout goes on."),
    )
    for obstacle in ahead[:3]:
        yield from explain_obstacle(case, obstacle)


def _place(obstacle: Obstacle) -> str:
    return f"{obstacle}, at {obstacle.step.where}" if obstacle.step else str(obstacle)


def _presence(case: Analysis, identity: Identity) -> list[str]:
    if case.snapshot.lacks(identity):
        return ["It is not in the cluster"]
    live = case.snapshot.get(identity)
    leaving = ", and is being deleted" if dig(live, "metadata", "deletionTimestamp") else ""
    return [f"It is in the cluster{leaving}"] if live else []


def _in_no_release(case: Analysis, subject: ObjectQuery) -> Finding:
    snapshot = case.snapshot
    for item in snapshot.inventory:
        if subject.matches(identity := identity_of(item)):
            last = next(
                (e.get("version") for e in snapshot.history if e.get("image") == item.get("release")), None
            )
            lines, last = tuple(_presence(case, identity)), last or item.get("release")
            if item.get("deleted"):
                return Finding("Deleted", f"The {identity} was marked for deletion by {last}.", lines, "")
            summary = f"The {identity} was last in {last}, and {snapshot.version} no longer has it."
            return Finding(
                "NotInRelease", summary, lines, "`cvo diff` says whether `cvo apply --prune` would delete it."
            )
    for time, entry in reversed(case.story.entries):
        kind, *place = str(entry.get("object")).split("/")
        if (
            entry.get("type") == "prune"
            and place
            and subject.matches(Identity(subject.group, kind, *["", *place][-2:]))
        ):
            return Finding("Deleted", f"The {subject} was pruned at {case.when(time)}.", (), "")
    alike = [step.identity.ref for step in case.story.steps if step.identity.name == subject.name]
    lines = (f"Manifests of that name: {evidence.some(alike)}",) if alike else ()
    advice = "If it should exist, an operator or a person is to make it."
    return Finding(
        "NotInRelease", f"The {subject} is in no release that the journal knows of.", lines, advice
    )


def _with_no_journal(case: Analysis, subject: ObjectQuery) -> Iterator[Finding]:
    snapshot = case.snapshot
    for override in mappings(snapshot.cluster_version, "spec", "overrides"):
        identity = Identity(*(str(override.get(key) or "") for key in Identity._fields))
        if override.get("unmanaged") and subject.matches(identity):
            summary = f"The {identity} is left alone: unmanaged, by the ClusterVersion's spec.overrides."
            yield Finding("Unmanaged", summary, (), "While that holds, no update or repair touches it.")
            return
    for obstacle in case.obstacles:
        if subject.matches(obstacle.identity) and (found := explain_obstacle(case, obstacle)):
            yield from found
            return
    live = next((obj for obj in snapshot.objects if subject.matches(Identity.of(obj))), None)
    absent = any(subject.matches(Identity(*identity)) for identity in snapshot.absent)
    lines = ["It is in the cluster"] if live else ["It is not in the cluster"] if absent else []
    if snapshot.history and not case.complete and not live:
        lines += [condition(snapshot.cluster_version, "Progressing").get("message", ""), *node_lines(case)]
        summary = f"If {snapshot.version} has the {subject}, it has likely not been reached yet."
        yield Finding(
            "NotReachedYet", summary, tuple(lines), "`cvo plan --payload` shows its place in the order."
        )
        for obstacle in case.obstacles[:3]:
            yield from explain_obstacle(case, obstacle)
        return
    if any(owner.get("kind") == "ClusterVersion" for owner in mappings(live, "metadata", "ownerReferences")):
        lines.append("The ClusterVersion owns it, so some release has applied it")
    summary = f"With no journal, there is no telling what the release does with the {subject}."
    yield Finding("Unknown", summary, tuple(lines), "`cvo plan --payload` lists a release's manifests.")
