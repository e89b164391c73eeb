"""An operator or workload that needs what only a later run level brings."""

from collections.abc import Iterator
from dataclasses import replace

from cvo.explain import evidence
from cvo.explain.blocked_objects import BlockedObject
from cvo.explain.detector_context import Analysis, Finding
from cvo.explain.needs import ObjectList
from cvo.health.jobs import queued_behind_job
from cvo.health.pods import pod_problem
from cvo.objects import CLUSTER_OPERATOR, JOB, SECRET, SERVICE, WORKLOADS, Identity, Json, dig, versions_of
from cvo.payload.pod_references import mounted
from cvo.payload.task import Task
from cvo.plan.dependencies import CA_INJECTORS
from cvo.state.journal_replay import position

_SERVING_CERTIFICATE = tuple(f"service.{s}.openshift.io/serving-cert-secret-name" for s in ("beta", "alpha"))


def may_wait_on_later_level(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    """Where something is to be injected, and any later operator might be the one to do it."""
    yield from waits_on_later_level(analysis, blocked, guess=True)


def waits_on_later_level(
    analysis: Analysis, blocked: BlockedObject, guess: bool = False
) -> Iterator[Finding]:
    """Without `guess`, only where the supplier is known."""
    found = pod_problem(analysis.own_pods(blocked))
    only_waiting = blocked.is_ordinary_wait and not found
    if analysis.complete or (found and found.kind in ("image", "scheduling")):
        return
    later = analysis.queued_behind(blocked)
    for workload in analysis.live_workloads(blocked):
        for needed, optional in mounted(workload):
            live = analysis.snapshot.ask(needed)
            if any((dig(live, "data") or {}).values()) or not (live or analysis.snapshot.lacks(needed)):
                continue
            blocks_pod = not live and not optional
            if only_waiting and not blocks_pod and analysis.is_moving(blocked):
                continue
            if source := _source(analysis, needed, live, later, guess=guess):
                mount = f"{Identity.of(workload)} mounts {needed}, which is {'empty' if live else 'absent'}"
                yield _finding(analysis, blocked, needed, mount, source, sure=blocks_pod and not guess)
                return


def with_what_follows(analysis: Analysis, blocked: BlockedObject, finding: Finding) -> Finding:
    """A Job may use any object through the API, and one that comes later in its file is not there yet."""
    job, plan = blocked.task, analysis.progress.plan
    later = (
        [t for t in plan.later_in_file(job) if t in analysis.queued]
        if job and plan and job.type == JOB
        else []
    )
    if not later:
        return finding
    note, advice = queued_behind_job(later)
    return replace(
        finding,
        evidence=(*finding.evidence, note),
        advice=finding.advice if advice in finding.advice else f"{finding.advice} {advice}",
    )


def _source(
    analysis: Analysis, needed: Identity, live: Json | None, later: list[Task], *, guess: bool
) -> str | None:
    """Where its content is to come from, if that is still to come."""
    if task := next((s for s in later if s.identity == needed and not s.delete), None):
        return f"{analysis.progress.file_of(task)} defines it, at {position(task)}"
    mark, injector = _mark(analysis, needed, live)
    if not mark:
        return None
    marked, supplier = f"It is marked {mark}", Identity(*CLUSTER_OPERATOR, "", injector)
    if gate := analysis.progress.task_of(supplier):
        return f"{marked}, for the operator {injector} at {position(gate)}" if gate in later else None
    if not analysis.progress.tasks and (operator := analysis.snapshot.get(supplier)):
        if (version := dict(versions_of(operator)).get("operator")) == analysis.snapshot.version:
            return None
        return f"{marked}, for the operator {injector}, which is still at {version or 'no version'}"
    if guess and (suppliers := [s for s in later if s.identity.type in (*WORKLOADS, CLUSTER_OPERATOR)]):
        return f"{marked}, and these levels are still to run: {evidence.levels_of(suppliers)}"
    return f"{marked}, and nothing has filled it" if guess and not analysis.progress.tasks else None


def _mark(analysis: Analysis, needed: Identity, live: Json | None) -> tuple[str, str]:
    notes = {**(dig(live, "metadata", "labels") or {}), **(dig(live, "metadata", "annotations") or {})}
    for key, text in notes.items():
        if key in CA_INJECTORS or ("inject" in key and text != "false"):
            return key, CA_INJECTORS.get(key, "")
    naming_it = ObjectList(SERVICE, needed.namespace, annotated=needed.name)
    for service in analysis.snapshot.ask_list(naming_it) if needed.type == SECRET else ():
        for key in _SERVING_CERTIFICATE:
            if dig(service, "metadata", "annotations", key) == needed.name:
                return f"{key} on {Identity.of(service)}", "service-ca"
    return "", ""


def _finding(
    analysis: Analysis, blocked: BlockedObject, needed: Identity, mount: str, source: str, *, sure: bool
) -> Finding:
    who = f"operator {blocked.identity.name}" if blocked.is_operator else blocked.identity
    later = analysis.queued_behind(blocked)
    held = f"Until it recovers, these run levels cannot run: {evidence.levels_of(later)}"
    return Finding(
        "WaitsOnLaterLevel",
        f"The {who} {'waits' if sure else 'likely waits'} for {needed}, which only a later run level "
        "supplies. That level cannot run until it recovers.",
        (
            *evidence.symptoms(analysis, blocked),
            mount,
            source,
            *([held] if later else []),
            *evidence.operator_log(analysis, blocked),
        ),
        f"To get through, supply {needed} by hand. To fix the release, move what supplies it to an earlier "
        f"level, or have the {who} do without it until it comes.",
    )
