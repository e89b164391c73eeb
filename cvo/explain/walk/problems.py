"""What is wrong with one object, seen by itself."""

from collections.abc import Callable

from cvo.explain import evidence
from cvo.explain.detector_context import Analysis, last_status_change
from cvo.explain.needs import ObjectList
from cvo.explain.snapshot import ENDPOINT_SLICE, POOL, WEBHOOKS, parse_time
from cvo.explain.walk import node_problems, pod_problems
from cvo.explain.walk.spec_references import BUDGET
from cvo.explain.walk.steps import ONLY_IF_STALLED, SLOW_SECONDS, SYMPTOM, Link, LinkType, Problem
from cvo.health.built_in import class_of
from cvo.health.check_types import Observed, State
from cvo.health.checks_by_kind import RULE_ERROR, health_of, judge
from cvo.objects import (
    API_SERVICE,
    CLAIM,
    CLUSTER_OPERATOR,
    JOB,
    NODE,
    POD,
    REPLICA_SET,
    SERVICE,
    STORAGE_CLASS,
    WORKLOADS,
    Identity,
    Json,
    Kind,
    condition,
    dig,
    holds,
    is_terminating,
    mappings,
)
from cvo.payload.task import Task
from cvo.state.journal_replay import position

WEBHOOK = "WebhookWithoutBackend"

_STILL_SECONDS = 300
_SERVICE_NAME = "kubernetes.io/service-name"
_UNDER_WAY = ("Updating", "Progressing", "Reconciling")


def problem_of(analysis: Analysis, obj: Json, link: Link | None) -> Problem | None:
    kind = Identity.of(obj).type
    if is_terminating(obj) and kind != POD:
        return _terminating(analysis, obj)
    # Another object needs what this one does, which its rule need not say.
    if link is None and analysis.snapshot.verdict_on(obj):
        own = pod_problems.of_workload(analysis, obj, link) if kind in (*WORKLOADS, JOB) else None
        return own if own and own.code else _by_its_health(analysis, obj, link)
    return _BY_KIND.get(kind, _by_its_health)(analysis, obj, link)


def of_absent(analysis: Analysis, link: Link, blocked: Task | None) -> Problem | None:
    """`blocked` is the task at which the walk began."""
    target, snapshot = link.target, analysis.snapshot
    if target.type == NODE and not link.required:
        return node_problems.of_unlisted_node(link)
    if not (link.required and snapshot.lacks(target)):
        return None
    task = analysis.progress.task_of(target)
    lines: tuple[str, ...] = ()
    if task and task in analysis.queued:
        if not (blocked and analysis.progress.graph.waits_for(task, blocked)):
            return Problem(SYMPTOM, "is still to come", normal_for=ONLY_IF_STALLED, is_cause=True)
        lines = (f"{analysis.progress.file_of(task)} defines it, at {position(task)}",)
        move = analysis.progress.how_to_move(task, blocked)
        advice = f"Create it by hand to get through. In the release, {move}."
        return Problem("WaitsOnLaterLevel", f"does not exist: it is queued behind {blocked}", lines, advice)
    advice = "Create it, or correct the name."
    if task:
        skipped = f", but it is skipped: {task.skip}" if task.skip else ""
        as_hook = " as a hook" if task.hook else ""
        lines = (f"{analysis.progress.file_of(task)} defines it{as_hook}{skipped}",)
        advice = advice if task.skip or task.hook else "Run `cvo apply` again."
    elif target.type == STORAGE_CLASS:
        others = [each["metadata"]["name"] for each in snapshot.ask_all(STORAGE_CLASS)]
        lines = (f"The cluster's StorageClasses: {evidence.some(others) or 'none'}",)
        advice = "Create that StorageClass, or name one from `kubectl get storageclasses`."
        if not link.note:  # It is a claim's.
            advice += (
                " A claim cannot change its class: one that is Pending holds no data, and must be deleted."
            )
    elif link.type is LinkType.SPEC and link.note:
        advice = f"Create it, or correct {link.note}."
    # A controller may be about to make what only its own resource refers to.
    return Problem(
        "MissingReference", "does not exist", lines, advice, 0 if link.certain else ONLY_IF_STALLED
    )


def _terminating(analysis: Analysis, obj: Json) -> Problem:
    identity, metadata = Identity.of(obj), obj["metadata"]
    since, finalizers = parse_time(metadata["deletionTimestamp"]), metadata.get("finalizers") or ()
    lines = [f"{identity} has been terminating since {analysis.when(since)}"]
    if not finalizers:
        held = (each for each in mappings(obj, "status", "conditions") if each.get("status") == "True")
        lines += [evidence.quote(analysis, obj, each) for each in held]
        advice = "A deletion cannot be undone. Save any data that it holds. Once it is gone, `cvo apply`."
        return Problem("BeingDeleted", "is being deleted", tuple(lines), advice, SLOW_SECONDS, since)
    advice = (
        "A deletion cannot be undone, so save any data that it holds. Then get the controller of that "
        f"finalizer to run; `{identity.command('describe')}` may say why it has not finished. "
        "To remove a finalizer by hand skips its clean-up."
    )
    noun = "finalizers" if finalizers[1:] else "finalizer"
    state = f"is being deleted, and waits for the {noun} {evidence.some(finalizers)}"
    return Problem("BeingDeleted", state, tuple(lines), advice, SLOW_SECONDS, since)


def _by_its_health(analysis: Analysis, obj: Json, link: Link | None) -> Problem | None:
    observed = analysis.snapshot.observed(obj) if analysis.snapshot.verdict_on(obj) else Observed(obj)
    identity, health = observed.identity, health_of(observed)
    bad = evidence.bad_conditions(obj)
    is_related = bool(link and link.type is LinkType.RELATED)
    if health.state is State.CURRENT or (health.state is State.UNKNOWN and link and not bad):
        return None
    busy = [condition(obj, name) for name in _UNDER_WAY if holds(obj, name)]
    lines = [evidence.quote(analysis, obj, each) for each in (bad or busy)[:4]]
    if observed.verdict or not any(str(each.get("type")) in health.why for each in bad or busy):
        lines.insert(0, f"{identity}: {evidence.shortened(health.why, 800)}")
    status = obj["status"] if isinstance(obj.get("status"), dict) else {}
    if counts := [f"{key}: {value}" for key, value in status.items() if key.endswith("Count")]:
        lines.append(", ".join(counts))
    lines += evidence.warnings(analysis, obj)
    advice, changed = f"See `{identity.command('describe')}`.", last_status_change(obj)
    if observed.verdict and (blocker := judge(observed)):
        advice = blocker.advice
        if blocker.reason == RULE_ERROR:
            return Problem(RULE_ERROR, "cannot be judged by its rule", tuple(lines), advice, is_cause=True)
    if switch := next((key for key in ("paused", "suspend") if dig(obj, "spec", key) is True), None):
        advice = f"To let it go on, set spec.{switch} to false."
        return Problem(
            "Paused", f"is not ready, and spec.{switch} is true", tuple(lines), advice, is_cause=True
        )
    pace: tuple[str, ...] = ()
    if changed:
        moving = analysis.snapshot.seconds_since(changed) < _STILL_SECONDS
        verdict = "it may still be moving" if moving else "nothing is moving"
        pace = (f"Its status last changed {analysis.ago(changed)}, so {verdict}",)
        if moving:
            advice += " If it goes on changing, it is only slow."
    if not status and not observed.verdict:
        advice = f"Check that its operator is installed, and runs. {advice}"
    code = "RelatedObjectUnhealthy" if is_related else "ObjectNotReady"
    if health.state is State.FAILED:
        return Problem(code, "is unhealthy", tuple(lines), advice, since=changed, pace=pace)
    state = "has not finished" if busy and not bad else "is not ready"
    return Problem(code, state, tuple(lines), advice, ONLY_IF_STALLED, changed, pace=pace)


def _of_claim(analysis: Analysis, claim: Json, _: Link | None) -> Problem | None:
    if dig(claim, "status", "phase") == "Bound":
        return None
    identity, health = Identity.of(claim), health_of(analysis.snapshot.observed(claim))
    if health.state is State.CURRENT:
        return None
    warnings = evidence.warnings(analysis, claim)
    lines, advice = (f"{identity}: {health.why}", *warnings), f"See `{identity.command('describe')}`."
    if not class_of(claim) and not dig(claim, "spec", "volumeName"):
        advice = (
            "Mark one of `kubectl get storageclasses` as the default, or create a volume that fits the claim."
        )
    elif provisioner := dig(claim, "metadata", "annotations", "volume.kubernetes.io/storage-provisioner"):
        advice = f"Check that the provisioner {provisioner} runs. {advice}"
    has_failed = warnings or health.state is State.FAILED
    since = parse_time(claim["metadata"].get("creationTimestamp"))
    return Problem("ClaimNotBound", "is not bound", lines, advice, 0 if has_failed else SLOW_SECONDS, since)


def _of_service(analysis: Analysis, service: Json, link: Link | None) -> Problem | None:
    identity, snapshot = Identity.of(service), analysis.snapshot
    if not (link and link.certain) or dig(service, "spec", "type") == "ExternalName":
        return None
    slices = ObjectList(ENDPOINT_SLICE, identity.namespace, labels=f"{_SERVICE_NAME}={identity.name}")
    endpoints = (
        endpoint
        for piece in snapshot.ask_list(slices)
        if dig(piece, "metadata", "labels", _SERVICE_NAME) == identity.name
        for endpoint in mappings(piece, "endpoints")
    )
    has_ready = any(dig(each, "conditions", "ready") is not False for each in endpoints)
    if has_ready or not snapshot.has_read(slices):
        return None
    advice = f"Check that its selector matches pods that run: `{identity.command('describe')}`."
    return Problem("ServiceWithoutEndpoints", "has no ready endpoint", (), advice)


def _of_webhooks(analysis: Analysis, configuration: Json, link: Link | None) -> Problem | None:
    if not (link and link.type is LinkType.WEBHOOK):
        return None
    identity = Identity.of(configuration)
    hook = next(each for each in mappings(configuration, "webhooks") if each.get("name") == link.note)
    url = dig(hook, "clientConfig", "url")
    advice = "Bring its backend up, or order the webhook after it. "
    advice += f"If it is left over, `{identity.command('delete')}`."
    if (task := analysis.progress.task_of(identity)) and analysis.progress.has_components:
        advice = (
            f"It is part of the component {task.component}. Check the log of its backend, its caBundle, "
            "and that the API server can reach that backend's pods."
        )
    state = f"has a webhook, {link.note}, that does not answer"
    return Problem(WEBHOOK, state, (f"It is called at {url}",) if url else (), advice)


def _of_api_service(analysis: Analysis, service: Json, _: Link | None) -> Problem | None:
    if holds(service, "Available"):
        return None
    available = evidence.quote(analysis, service, condition(service, "Available") or {"type": "Available"})
    advice = f"Fix what runs behind its Service: `{Identity.of(service).command('describe')}`."
    return Problem("MissingAPI", "does not answer", (available,), advice)


def _of_pool(analysis: Analysis, pool: Json, link: Link | None) -> Problem | None:
    if node_problems.is_behind(pool) and (paused := node_problems.paused_pool(pool)):
        return paused
    return _by_its_health(analysis, pool, link)


_BY_KIND: dict[Kind, Callable[[Analysis, Json, Link | None], Problem | None]] = {
    **dict.fromkeys((*WORKLOADS, JOB, REPLICA_SET), pod_problems.of_workload),
    **dict.fromkeys(WEBHOOKS, _of_webhooks),
    API_SERVICE: _of_api_service,
    BUDGET: node_problems.of_budget,
    CLAIM: _of_claim,
    CLUSTER_OPERATOR: lambda *_: None,  # Each is the start of a walk of its own.
    NODE: node_problems.of_node,
    POD: pod_problems.of_pod,
    POOL: _of_pool,
    SERVICE: _of_service,
}
