"""An operator or workload that needs what only a later run level brings."""

from collections.abc import Iterator

from cvo.explain import evidence
from cvo.explain.analysis import Analysis, Finding
from cvo.explain.blockers import Obstacle
from cvo.explain.progress import position
from cvo.health.pods import pod_problem
from cvo.objects import CLUSTER_OPERATOR, SECRET, SERVICE, WORKLOADS, Identity, Json, dig, versions_of
from cvo.payload.pod_references import mounted
from cvo.payload.task import Task
from cvo.plan.dependencies import CA_INJECTORS

_SERVING_CERTIFICATE = tuple(f"service.{s}.openshift.io/serving-cert-secret-name" for s in ("beta", "alpha"))


def waits_on_later_level(case: Analysis, obstacle: Obstacle) -> Iterator[Finding]:
    """Where the supplier is known."""
    yield from _findings(case, obstacle, guess=False)


def may_wait_on_later_level(case: Analysis, obstacle: Obstacle) -> Iterator[Finding]:
    """Where something is to be injected, and any later operator might be the one to do it."""
    yield from _findings(case, obstacle, guess=True)


def _findings(case: Analysis, obstacle: Obstacle, *, guess: bool) -> Iterator[Finding]:
    found = pod_problem(case.own_pods(obstacle))
    only_waiting = obstacle.is_ordinary_wait and not found
    if case.complete or (found and found.kind in ("image", "scheduling")):
        return
    later = case.queued_behind(obstacle)
    for workload in case.live_workloads(obstacle):
        for needed, optional in mounted(workload):
            live = case.snapshot.get(needed)
            if any((dig(live, "data") or {}).values()) or not (live or case.snapshot.lacks(needed)):
                continue
            blocks_pod = not live and not optional
            if only_waiting and not blocks_pod and case.is_moving(obstacle):
                continue
            if source := _source(case, needed, live, later, guess=guess):
                mount = f"{Identity.of(workload)} mounts {needed}, which is {'empty' if live else 'absent'}"
                yield _finding(case, obstacle, needed, mount, source, sure=blocks_pod and not guess)
                return


def _source(
    case: Analysis, needed: Identity, live: Json | None, later: list[Task], *, guess: bool
) -> str | None:
    """Where its content is to come from, if that is still to come."""
    if task := next((s for s in later if s.identity == needed and not s.delete), None):
        return f"{task.file} defines it, at {position(task)}"
    mark, injector = _mark(case, needed, live)
    if not mark:
        return None
    marked, supplier = f"It is marked {mark}", Identity(*CLUSTER_OPERATOR, "", injector)
    if gate := case.progress.task_of(supplier):
        return f"{marked}, for the operator {injector} at {position(gate)}" if gate in later else None
    if not case.progress.tasks and (operator := case.snapshot.get(supplier)):
        if (version := dict(versions_of(operator)).get("operator")) == case.snapshot.version:
            return None
        return f"{marked}, for the operator {injector}, which is still at {version or 'no version'}"
    if guess and (suppliers := [s for s in later if s.identity.type in (*WORKLOADS, CLUSTER_OPERATOR)]):
        return f"{marked}, and these levels are still to run: {evidence.levels_of(suppliers)}"
    return f"{marked}, and nothing has filled it" if guess and not case.progress.tasks else None


def _mark(case: Analysis, needed: Identity, live: Json | None) -> tuple[str, str]:
    notes = {**(dig(live, "metadata", "labels") or {}), **(dig(live, "metadata", "annotations") or {})}
    for key, text in notes.items():
        if key in CA_INJECTORS or ("inject" in key and text != "false"):
            return key, CA_INJECTORS.get(key, "")
    for service in case.snapshot.of(SERVICE, namespace=needed.namespace) if needed.type == SECRET else ():
        for key in _SERVING_CERTIFICATE:
            if dig(service, "metadata", "annotations", key) == needed.name:
                return f"{key} on {Identity.of(service)}", "service-ca"
    return "", ""


def _finding(
    case: Analysis, obstacle: Obstacle, needed: Identity, mount: str, source: str, *, sure: bool
) -> Finding:
    who = f"operator {obstacle.identity.name}" if obstacle.is_operator else obstacle.identity
    later = case.queued_behind(obstacle)
    held = f"Until it recovers, these run levels cannot run: {evidence.levels_of(later)}"
    return Finding(
        "WaitsOnLaterLevel",
        f"The {who} {'waits' if sure else 'likely waits'} for {needed}, which only a later run level "
        "supplies. That level cannot run until it recovers.",
        (
            *evidence.symptoms(case, obstacle),
            mount,
            source,
            *([held] if later else []),
            *evidence.operator_log(case, obstacle),
        ),
        f"To get through, supply {needed} by hand. To fix the release, move what supplies it to an earlier "
        f"level, or have the {who} do without it until it comes.",
    )
