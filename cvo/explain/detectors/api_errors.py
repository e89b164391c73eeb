"""Why the API server refuses a manifest, or the requests of an operator."""

import re
from collections.abc import Iterator

from cvo.apply.errors import BACKED_OFF
from cvo.explain import evidence
from cvo.explain.blocked_objects import BlockedObject
from cvo.explain.detector_context import Analysis, Finding
from cvo.explain.detectors.workloads import refusal_of_pods
from cvo.explain.journal_replay import position
from cvo.explain.snapshot import API_SERVICE, ENDPOINT_SLICE, WEBHOOKS, Snapshot
from cvo.objects import NAMESPACE, SERVICE, WORKLOADS, Identity, Json, condition, dig, holds, mappings

_NO_NAMESPACE = re.compile(
    r'namespaces "([-a-z0-9]+)" not found|namespace ([-a-z0-9]+) because it is being terminated'
)
_NO_API = re.compile(r'no matches for kind "(\w+)" in version "([^"]+)"')
_STAND_INS = "Add it to the release, create it in the cluster, or pass --stand-ins."


def missing_namespace(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    match = _NO_NAMESPACE.search(blocked.message)
    identity = Identity(*NAMESPACE, "", (match[1] or match[2]) if match else blocked.identity.namespace)
    live, task = analysis.snapshot.get(identity), analysis.progress.task_of(identity)
    if live and dig(live, "metadata", "deletionTimestamp"):
        conditions = mappings(live, "status", "conditions")
        held = [evidence.quote(analysis, live, one) for one in conditions if one.get("status") == "True"]
        advice = "It can be made again once it has gone. Remove what holds it."
        yield _cannot_apply(blocked, "MissingNamespace", f"The {identity} is being deleted", advice, *held)
    elif analysis.snapshot.lacks(identity):
        advice = _STAND_INS
        if task and blocked.task and task.skip:
            advice = f"It is unmanaged or disabled: {task.skip}."
        elif task and blocked.task:
            advice = f"Move {task.file} ahead of {blocked.task.file}."
        yield _cannot_apply(blocked, "MissingNamespace", f"The {identity} does not exist", advice)


def missing_api(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    snapshot, group = analysis.snapshot, blocked.identity.group
    for service in snapshot.of(API_SERVICE):
        served = dig(service, "spec", "group")
        if served and not holds(service, "Available") and (served == group or served in blocked.message):
            namespace, name = (str(dig(service, "spec", "service", key)) for key in ("namespace", "name"))
            cause = f"The API {service['metadata']['name']} does not answer"
            advice = f'Fix what runs behind service "{namespace}/{name}": `kubectl -n {namespace} get pods`.'
            available = evidence.quote(analysis, service, condition(service, "Available"))
            yield _cannot_apply(blocked, "MissingAPI", cause, advice, available)
            return
    if (
        blocked.reason == "UpdatePayloadResourceTypeMissing"
        or "does not recognize this resource" in blocked.message
    ):
        match = _NO_API.search(blocked.message)
        what = f"{match[1]} at {match[2]}" if match else blocked.identity.kind
        advice = blocked.advice or "Install the CRD, or the operator, that brings it."
        yield _cannot_apply(blocked, "MissingAPI", f"The cluster does not serve {what}", advice)


def _cannot_apply(blocked: BlockedObject, code: str, cause: str, advice: str, *lines: str) -> Finding:
    return Finding(code, f"{cause}, so {blocked} cannot be applied.", (*lines, blocked.message), advice)


def webhook_without_backend(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    snapshot = analysis.snapshot
    texts = [
        *evidence.symptoms(analysis, blocked),
        *filter(None, (refusal_of_pods(analysis, w) for w in analysis.live_workloads(blocked))),
    ]
    # OpenShift's operator does not quote the server's error.
    unquoted = blocked.message.endswith("the server is reporting an internal error")
    for configuration in snapshot.of(*WEBHOOKS):
        for hook in mappings(configuration, "webhooks"):
            reported = next((text for text in texts if f'calling webhook "{hook.get("name")}"' in text), None)
            backend = backend_of(hook)
            down = backend and _why_down(snapshot, backend)
            if not (reported and (down or not backend)) and not (
                unquoted and down and _may_cover(hook, blocked.identity)
            ):
                continue
            owner = Identity.of(configuration)
            lines = [
                reported or blocked.message,
                f"{owner} sends it to {backend or dig(hook, 'clientConfig', 'url')}",
            ]
            lines += [down] if down else []
            for task in analysis.queued_behind(blocked):
                if backend and task.namespace == backend.namespace and task.type in WORKLOADS:
                    lines.append(f"{task}, which may be its backend, is still to come, at {position(task)}")
            yield Finding(
                "WebhookWithoutBackend",
                f"The webhook {hook.get('name')} has no backend that answers. "
                f"That {'holds' if reported else 'likely holds'} up {blocked}.",
                tuple(lines[:6]),
                "Bring its backend up, or order the webhook after it. If it is left over, "
                f"`kubectl delete {owner.kind.lower()} {owner.name}`.",
            )


def refused_manifest(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    if BACKED_OFF in blocked.message:
        summary = f"Something else keeps undoing the repairs of {blocked}."
        yield Finding(
            "DriftFight", summary, (blocked.message,), "Stop that, or give up the field or the object."
        )
        return
    source = f", from {blocked.task.file}," if blocked.task else ""
    advice = (
        blocked.advice or "Fix what the server names. `cvo diff` shows its answer without applying anything."
    )
    yield Finding(
        "ManifestNotApplied", f"The {blocked}{source} could not be applied.", (blocked.message,), advice
    )


def backend_of(hook: Json) -> Identity | None:
    service = dig(hook, "clientConfig", "service")
    return Identity(*SERVICE, service["namespace"], service["name"]) if service else None


def _why_down(snapshot: Snapshot, backend: Identity) -> str | None:
    if snapshot.lacks(backend):
        return f"{backend} does not exist"
    endpoints = (
        endpoint
        for piece in snapshot.of(ENDPOINT_SLICE, namespace=backend.namespace)
        if dig(piece, "metadata", "labels", "kubernetes.io/service-name") == backend.name
        for endpoint in mappings(piece, "endpoints")
    )
    is_served = any(dig(endpoint, "conditions", "ready") is not False for endpoint in endpoints)
    return f"{backend} has no ready endpoint" if snapshot.get(backend) and not is_served else None


def _may_cover(hook: Json, identity: Identity) -> bool:
    stem = identity.kind.lower().removesuffix("y")
    resources = (str(name) for rule in mappings(hook, "rules") for name in rule.get("resources") or ())
    return hook.get("failurePolicy") != "Ignore" and any(name.startswith(("*", stem)) for name in resources)
