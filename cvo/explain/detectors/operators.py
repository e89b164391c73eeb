"""Faults of an operator itself: a version that went back, a condition left behind, and silence."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from cvo.explain import evidence
from cvo.explain.blocked_objects import BlockedObject
from cvo.explain.detector_context import Analysis, Finding, last_status_change
from cvo.explain.evidence import node_lines
from cvo.explain.needs import ObjectList
from cvo.explain.snapshot import EVENT, event_time, parse_time
from cvo.health.operators import expected_versions
from cvo.health.pods import brief
from cvo.objects import POD, Identity, Json, condition, dig, holds, is_terminating, mappings, versions_of
from cvo.state.journal_replay import position
from cvo.state.timeline import PodsRecord
from cvo.times import timestamp

_SECONDS_TO_REPORT = 3
"""Seconds that a pod has to report, while a cvo is still waiting for it."""
_SECONDS_TO_LEAD = 30
"""The same, for one that may be waiting for its predecessor's Lease."""


def version_regressed(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    snapshot, name = analysis.snapshot, blocked.identity.name
    if not (operator := snapshot.observe(blocked.identity, blocked.task)):
        return
    live = operator.live
    expected, reported = dict(expected_versions(operator)), dict(versions_of(live))
    behind = [key for key, version in expected.items() if reported.get(key) not in (None, version)]
    if not behind:
        return
    key, (reached, left) = behind[0], _reached_and_lost(analysis, name, expected)
    earlier = {entry.get("version") for entry in snapshot.history[1:]}
    if not reached and analysis.complete and (blocked.task or reported[key] in earlier):
        completed = analysis.when(parse_time(snapshot.history[0].get("completionTime")))
        lines = [f"It had reached it when {snapshot.version} was completed, at {completed}"]
    elif reached:
        lines = [f"It reported {expected[key]} at {analysis.when(reached, 'milliseconds')}"]
    else:
        return
    if left:
        lines.append(f"It went back at {analysis.when(left, 'milliseconds')}")
    else:
        lines.append(f"Its status was last written at {analysis.when(last_status_change(live))}")
    recorded = (r for r in snapshot.timeline.records if isinstance(r, PodsRecord) and r.name == name)
    then = next((record.pods for record in recorded if left and record.time >= left), [])
    pods = analysis.own_pods(blocked)
    alive = map(_pod, then) if then else _alive_at(analysis, blocked, left or last_status_change(live))
    lines += [f"Alive then: {pod}" for pod in alive]
    lines += [f"Alive now: {_pod(brief(pod))}" for pod in pods]
    yield Finding(
        "VersionRegressed",
        f"The {key} version of {name} reached {expected[key]} and went back to {reported[key]}. The likely "
        "cause is an outgoing pod that overwrote what its successor had reported.",
        tuple(lines),
        f"{_restart(pods)} To prevent it, have the operator report only while it holds a Lease.",
    )


def stale_condition(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    name, live = blocked.identity.name, blocked.live
    pods = [pod for pod in analysis.own_pods(blocked) if not is_terminating(pod)]
    bad = evidence.bad_conditions(live)
    starts = list(filter(None, map(_running_since, pods)))
    if not (live and bad and pods and len(starts) == len(pods)):
        return
    started, pod = min(starts), pods[-1]["metadata"]["name"]
    if analysis.snapshot.writer and analysis.snapshot.seconds_since(started) < _SECONDS_TO_REPORT:
        return
    replaced = _replaced_at(analysis, blocked)
    found = min(bad, key=lambda c: c.get("type") in ("Available", "Degraded", "Failing"))
    first_reported, changed = _first_reported(analysis, name, found)
    transition = None if changed else parse_time(found.get("lastTransitionTime"))
    since = min(filter(None, (first_reported, transition)), default=None)
    # A pod's times are cut to the second. The journal's are not.
    if since and (since < started or (replaced and since < replaced)):
        yield Finding(
            "StaleCondition",
            f"{found['type']}={found['status']} of {name} is older than the running operator, and has "
            "not changed since. It is likely left from before, with nothing in this version to clear it.",
            (
                *(evidence.quote(analysis, live, one) for one in bad[:3]),
                f"It has read so since {analysis.when(since)}",
                f"The pod {pod} has run since {analysis.when(started)}",
                *([] if first_reported else ["No journal shows whether its message has changed meanwhile"]),
                *node_lines(analysis),
                *evidence.operator_log(analysis, blocked),
            ),
            "Check whether what it says is still true. If not, remove it from the status of "
            f"`clusteroperator/{name}`, and of any object of the operator's that it is copied from. "
            "An operator should clear the conditions that it no longer sets.",
        )


def operator_without_status(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    if not mappings(blocked.live, "status", "conditions"):
        yield from _silence(analysis, blocked, "has reported nothing", _SECONDS_TO_REPORT)


def silent_operator(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    active = holds(blocked.live, "Progressing") or evidence.bad_conditions(blocked.live)
    if blocked.reason == "ClusterOperatorUpdating" and not active:
        state = "is not at its new version, and does not say that it is on its way"
        yield from _silence(analysis, blocked, state, _SECONDS_TO_LEAD)


def _silence(analysis: Analysis, blocked: BlockedObject, state: str, grace: float) -> Iterator[Finding]:
    pods, written = analysis.own_pods(blocked), blocked.live and last_status_change(blocked.live)
    started = max(filter(None, (*map(_running_since, pods), blocked.since)), default=None)
    if analysis.snapshot.writer and started and analysis.snapshot.seconds_since(started) < grace:
        return
    summary = f"The operator {blocked.identity.name} {state}."
    lines = [blocked.message]
    if written:
        lines.append(f"Its status was last written at {analysis.when(written)}")
    plan, gate, has_workload = analysis.progress.plan, blocked.task, bool(analysis.own_workloads(blocked))
    if plan and gate and not has_workload and (later := plan.workloads_of(gate)):
        summary += f" It is likely run by {later[0]}, which cannot be applied until it has."
        advice = f"Move {later[0].file} ahead of {gate.file}."
    elif not pods:
        why = f": {position(gate)} has no workload" if gate and not has_workload else ""
        lines.append(f"No pod of it was found{why}")
        advice = "Start the operator, or add its Deployment to the release, ahead of its ClusterOperator."
    else:
        lines += [f"Its pod: {_pod(brief(pod))}" for pod in pods[:2]]
        lines += evidence.operator_log(analysis, blocked)
        user = dig(pods[0], "spec", "serviceAccountName") or "default"
        account = f"system:serviceaccount:{pods[0]['metadata']['namespace']}:{user}"
        advice = (
            f"See {evidence.see_logs(analysis, blocked)}. Check that it reports its manifest's versions, and "
            f"`kubectl auth can-i update clusteroperators --subresource status --as {account}`."
        )
    yield Finding("SilentOperator", summary, tuple(lines), advice)


def unexplained(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    name, live = blocked.identity.name, blocked.live
    lines = evidence.symptoms(analysis, blocked)
    if live and holds(live, "Progressing") and blocked.reason != "ClusterOperatorUpdating":
        lines.append(evidence.quote(analysis, live, condition(live, "Progressing")))
    yield Finding(
        "OperatorUnhealthy" if blocked.reason != "ClusterOperatorUpdating" else "OperatorStalled",
        f"{blocked.message.partition(':')[0]}, and nothing around it shows why.",
        (*lines, *evidence.operator_log(analysis, blocked)),
        blocked.advice
        if blocked.reason == "ClusterOperatorNoVersions"
        else f"See {evidence.see_logs(analysis, blocked)} and `kubectl describe clusteroperator {name}`.",
    )


def _reached_and_lost(
    analysis: Analysis, name: str, expected: dict[str, str]
) -> tuple[datetime | None, datetime | None]:
    """When, in this release's time, it first had its versions, and when it first lost them again."""
    reached = None
    for record in analysis.operator_records(name):
        if analysis.progress.began and record.time >= analysis.progress.began:
            if expected.items() <= record.versions.items():
                reached = reached or record.time
            elif reached:
                return reached, record.time
    return reached, None


def _alive_at(analysis: Analysis, blocked: BlockedObject, time: datetime | None) -> Iterator[str]:
    """Where the journal does not say: pods that are old enough, and those deleted at about that time."""
    for workload in analysis.live_workloads(blocked) if time else ():
        namespace, prefix = workload["metadata"]["namespace"], f"{workload['metadata']['name']}-"
        for pod in analysis.snapshot.ask_selected(workload):
            created = parse_time(pod["metadata"].get("creationTimestamp"))
            if time and created and created <= time and pod["metadata"]["name"].startswith(prefix):
                yield _pod(brief(pod))
        grace = timedelta(
            seconds=dig(workload, "spec", "template", "spec", "terminationGracePeriodSeconds") or 0
        )
        for event in analysis.snapshot.ask_list(
            ObjectList(EVENT, namespace, fields="reason=SuccessfulDelete")
        ):
            name = str(event.get("message")).removeprefix("Deleted pod: ")
            deleted = parse_time(event_time(event))
            gone = name.startswith(prefix) and not analysis.snapshot.get(Identity(*POD, namespace, name))
            if gone and time and deleted and deleted + grace >= time:
                yield f"{namespace}/{name}, perhaps: it was told to stop at {timestamp(deleted)}"


def _first_reported(analysis: Analysis, name: str, found: Json) -> tuple[datetime | None, bool]:
    """When the journal first had the condition in these words, and whether to trust that over its time."""

    def words(one: Json) -> list[str]:
        return [str(one.get(key) or "")[:200] for key in ("status", "reason", "message")]

    since = None
    for record in reversed(analysis.operator_records(name)):
        before = next((one for one in record.conditions if one.get("type") == found["type"]), {})
        if words(before) != words(found):
            seen_changing = bool(since and analysis.progress.began and record.time >= analysis.progress.began)
            reworded = before.get("status") == found["status"]
            return since or (analysis.snapshot.taken if reworded else None), reworded or seen_changing
        since = record.time
    return since, False


def _replaced_at(analysis: Analysis, blocked: BlockedObject) -> datetime | None:
    tasks = filter(None, map(analysis.progress.task_of, analysis.own_workloads(blocked)))
    states = (analysis.progress.tasks[task] for task in tasks)
    return min((one.started for one in states if one.started and one.outcome == "configured"), default=None)


def _running_since(pod: Json) -> datetime | None:
    statuses = mappings(pod, "status", "containerStatuses")
    times = [parse_time(dig(status, "state", "running", "startedAt")) for status in statuses]
    return min(filter(None, times)) if times and all(times) else None


def _pod(pod: Json) -> str:
    state = ", terminating" if pod.get("terminating") else ""
    return f"{pod.get('name')} ({pod.get('image')}, created {pod.get('created')}{state})"


def _restart(pods: list[Json]) -> str:
    if staying := [pod for pod in pods if not is_terminating(pod)]:
        identity = Identity.of(staying[0])
        return f"`kubectl -n {identity.namespace} delete pod {identity.name}` makes it report again."
    return "Restart the operator, so that it reports again."
