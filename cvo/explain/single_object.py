"""Answers for one object: what the release does with it, and whether that has happened. Pure."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from cvo.apply.placeholder_crds import plural
from cvo.errors import UsageError
from cvo.explain import evidence
from cvo.explain.blocked_objects import BlockedObject
from cvo.explain.detector_context import Analysis, Finding
from cvo.explain.detectors.cluster import unfinished_uninstall
from cvo.explain.evidence import node_lines
from cvo.explain.run_detectors import explain_blocked
from cvo.objects import JOB, Identity, condition, is_terminating, mappings
from cvo.payload.task import Task
from cvo.state.journal_replay import position
from cvo.state.release_notes import pause_words
from cvo.state.timeline import PruneRecord

APPLIED = "Applied"

_UNMANAGED = "While that holds, no update or repair touches it."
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
        place = f"{self.namespace}/{self.name}" if self.namespace else self.name
        return f'{self.kind} "{place}"'


def explain_object(analysis: Analysis, query: ObjectQuery) -> list[Finding]:
    return analysis.named(_findings(analysis, query))


def _findings(analysis: Analysis, query: ObjectQuery) -> list[Finding]:
    plan = analysis.progress.plan
    if not (plan and plan.tasks):
        return list(_with_no_journal(analysis, query))
    if tasks := [task for identity, task in plan.task_of.items() if query.matches(identity)]:
        return list(dict.fromkeys(finding for task in tasks for finding in _of_task(analysis, task)))
    if excluded := [one for one in plan.excluded if query.matches(one.identity)]:
        lines = tuple(f"{analysis.progress.file_of(one)}: {one.why}" for one in excluded)
        summary = f"The {excluded[0].identity} is in the release, but left out: {excluded[0].why}."
        advice = "The profile, feature set and feature gates choose a release's contents."
        return [Finding("Excluded", summary, lines, "" if plan.has_components else advice)]
    return [_in_no_release(analysis, query)]


def _of_task(analysis: Analysis, task: Task) -> Iterator[Finding]:
    snapshot, identity, state = analysis.snapshot, task.identity, analysis.progress.tasks[task]
    file = analysis.progress.file_of(task)
    source = f"It is manifest {task.index} of {task.total}, from {file}, at {position(task)}"
    no_wait = ["It is under no-wait, so its health is not judged"] if task.no_wait else []
    lines = (source, *_presence(analysis, identity), *no_wait)
    blocked = next((one for one in analysis.blocked if one.identity == identity), None)
    if analysis.uninstalling:
        uninstall = unfinished_uninstall(analysis)
        yield Finding(
            uninstall.code, f"The release of the {identity} is being uninstalled.", lines, uninstall.advice
        )
    elif task.disabled:
        advice = "Enable that in the ClusterVersion's spec.capabilities, or with --capabilities."
        yield Finding("Excluded", f"The {identity} is skipped, for {task.skip}.", lines, advice)
    elif task.skip:
        yield Finding("Unmanaged", f"The {identity} is left alone: {task.skip}.", lines, _UNMANAGED)
    elif record := analysis.held.get(task):
        summary = f"The {identity} has not been applied yet: it is held back."
        advice = record.advice or "It is applied once that is ready."
        yield Finding("NotReachedYet", summary, (record.description, *lines), advice)
        for cause in analysis.causes[:3]:
            yield from explain_blocked(analysis, cause)
    elif blocked:
        summary = f"The {identity} is being waited for."
        waiting = Finding("InProgress", summary, (blocked.message, *lines), "Give it time.")
        yield from explain_blocked(analysis, blocked) or [waiting]
    elif task in analysis.queued:
        yield from _not_reached(analysis, task, list(lines))
    elif task.delete:
        deleted = state.outcome == "deleted"
        done = f"was deleted at {analysis.when(state.finished)}" if deleted else "is not wanted"
        summary = f"The {identity} {done}: {snapshot.version} marks it for deletion."
        advice = "If it should exist, drop its delete annotation. Only an update deletes it, and only once."
        yield Finding("Deleted", summary, lines, advice)
    elif task.hook:
        when = [f"It had its turn at {analysis.when(state.finished)}"] if state.finished else []
        summary = f"The {identity} is a hook, which need not stay after its turn."
        yield Finding(APPLIED, summary, (*lines, *when), "")
    elif snapshot.lacks(identity) and task.type != JOB:
        summary = f"The {identity} was applied, and someone has deleted it since."
        advice = "Run `cvo apply` again. A resident operator restores it by itself."
        yield Finding("Deleted", summary, lines, advice)
    else:
        when = [f"It was {state.outcome} at {analysis.when(state.finished)}"] if state.finished else []
        yield Finding(
            APPLIED, f"The {identity} has been applied for {snapshot.version}.", (*lines, *when), ""
        )


def _not_reached(analysis: Analysis, task: Task, lines: list[str]) -> Iterator[Finding]:
    ahead = [blocked for blocked in analysis.blocked if task in analysis.queued_behind(blocked)]
    queue = sum(analysis.progress.graph.waits_for(task, other) for other in analysis.queued)
    lines += [f"It is queued behind {_place(blocked)}: {blocked.message}" for blocked in ahead[:3]]
    lines += [f"{queue} more manifests come before it"] if queue > 1 else []
    behind = f": it is queued behind {_place(ahead[0])}" if ahead else ""
    if analysis.paused:
        lines.append(f"The rollout is {pause_words(analysis.snapshot.cluster_version)}")
    is_own = analysis.progress.has_components and any(
        b.task and b.task.component == task.component for b in ahead
    )
    blameless = "" if is_own else f", so the component {task.component} is not to blame"
    yield Finding(
        "NotReachedYet",
        f"The {task.identity} has not been reached yet{behind}.",
        (*lines, *node_lines(analysis)),
        f"It has not been applied yet{blameless}. "
        + ("Look at what it is queued behind." if ahead else "It comes as the rollout goes on."),
    )
    for blocked in ahead[:3]:
        yield from explain_blocked(analysis, blocked)


def _place(blocked: BlockedObject) -> str:
    return f"{blocked}, at {position(blocked.task)}" if blocked.task else str(blocked)


def _presence(analysis: Analysis, identity: Identity) -> list[str]:
    if analysis.snapshot.lacks(identity):
        return ["It is not in the cluster"]
    live = analysis.snapshot.get(identity)
    leaving = ", and is being deleted" if is_terminating(live) else ""
    return [f"It is in the cluster{leaving}"] if live else []


def _in_no_release(analysis: Analysis, query: ObjectQuery) -> Finding:
    snapshot = analysis.snapshot
    for identity in filter(query.matches, snapshot.inventory):
        entry, lines = snapshot.inventory[identity], tuple(_presence(analysis, identity))
        versions = (one.get("version") for one in snapshot.history if one.get("image") == entry.release)
        last = next(versions, None) or entry.release
        if entry.deleted:
            return Finding("Deleted", f"The {identity} was marked for deletion by {last}.", lines, "")
        summary = f"The {identity} was last in {last}, and {snapshot.version} no longer has it."
        advice = "`cvo diff` says whether `cvo apply --prune` would delete it."
        return Finding("NotInRelease", summary, lines, advice)
    for record in reversed(snapshot.timeline.records):
        if isinstance(record, PruneRecord):
            kind, _, place = record.object.partition("/")
            namespace, _, name = place.rpartition("/")
            if query.matches(Identity(query.group, kind, namespace, name)):
                return Finding("Deleted", f"The {query} was pruned at {analysis.when(record.time)}.", (), "")
    alike = [task.identity.ref for task in analysis.progress.tasks if task.name == query.name]
    lines = (f"Manifests of that name: {evidence.some(alike)}",) if alike else ()
    advice = "If it should exist, an operator or a person is to make it."
    return Finding("NotInRelease", f"The {query} is in no release that the journal knows of.", lines, advice)


def _with_no_journal(analysis: Analysis, query: ObjectQuery) -> Iterator[Finding]:
    snapshot = analysis.snapshot
    for override in mappings(snapshot.cluster_version, "spec", "overrides"):
        identity = Identity(*(str(override.get(key) or "") for key in Identity._fields))
        if override.get("unmanaged") and query.matches(identity):
            summary = f"The {identity} is left alone: unmanaged, by the ClusterVersion's spec.overrides."
            yield Finding("Unmanaged", summary, (), _UNMANAGED)
            return
    for blocked in analysis.blocked:
        if query.matches(blocked.identity) and (found := explain_blocked(analysis, blocked)):
            yield from found
            return
    live = next((obj for obj in snapshot.objects if query.matches(Identity.of(obj))), None)
    absent = any(map(query.matches, snapshot.absent))
    lines = ["It is in the cluster"] if live else ["It is not in the cluster"] if absent else []
    if snapshot.history and not analysis.complete and not live:
        lines += [
            condition(snapshot.cluster_version, "Progressing").get("message", ""),
            *node_lines(analysis),
        ]
        summary = f"If {snapshot.version} has the {query}, it has likely not been reached yet."
        yield Finding(
            "NotReachedYet", summary, tuple(lines), "`cvo plan --payload` shows its place in the order."
        )
        for blocked in analysis.blocked[:3]:
            yield from explain_blocked(analysis, blocked)
        return
    if any(owner.get("kind") == "ClusterVersion" for owner in mappings(live, "metadata", "ownerReferences")):
        lines.append("The ClusterVersion owns it, so some release has applied it")
    summary = f"With no journal, there is no telling what the release does with the {query}."
    yield Finding("Unknown", summary, tuple(lines), "`cvo plan --payload` lists a release's manifests.")
