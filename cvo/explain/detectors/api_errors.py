"""Why the API server turns a manifest, or an operator, away."""

import re
from collections.abc import Iterator

from cvo.explain import evidence
from cvo.explain.analysis import Analysis, Finding
from cvo.explain.blockers import Obstacle
from cvo.explain.detectors.workloads import refusal_of_pods
from cvo.explain.snapshot import API_SERVICE, ENDPOINT_SLICE, WEBHOOKS, Snapshot
from cvo.objects import NAMESPACE, SERVICE, WORKLOADS, Identity, Json, condition, dig, holds, mappings

_NO_NAMESPACE = re.compile(
    r'namespaces "([-a-z0-9]+)" not found|namespace ([-a-z0-9]+) because it is being terminated'
)
_NO_API = re.compile(r'no matches for kind "(\w+)" in version "([^"]+)"')
_STAND_INS = "Add it to the release, create it in the cluster, or pass --stand-ins."


def missing_namespace(case: Analysis, obstacle: Obstacle) -> Iterator[Finding]:
    match = _NO_NAMESPACE.search(obstacle.message)
    identity = Identity(*NAMESPACE, "", (match[1] or match[2]) if match else obstacle.identity.namespace)
    live, step = case.snapshot.get(identity), case.story.step_of(identity)
    if live and dig(live, "metadata", "deletionTimestamp"):
        held = [
            evidence.quote(case, live, c)
            for c in mappings(live, "status", "conditions")
            if c.get("status") == "True"
        ]
        summary = f"The {identity} is being deleted, so {obstacle} cannot be applied."
        yield Finding(
            "MissingNamespace",
            summary,
            (*held, obstacle.message),
            "It can be made again once it has gone. Remove what holds it.",
        )
    elif case.snapshot.lacks(identity):
        advice = _STAND_INS
        if step and obstacle.step:
            advice = (
                f"It is unmanaged or disabled: {step.skip}."
                if step.skip
                else f"Move {step.file} ahead of {obstacle.step.file}."
            )
        yield Finding(
            "MissingNamespace",
            f"The {identity} does not exist, so {obstacle} cannot be applied.",
            (obstacle.message,),
            advice,
        )


def missing_api(case: Analysis, obstacle: Obstacle) -> Iterator[Finding]:
    snapshot, group = case.snapshot, obstacle.identity.group
    for service in snapshot.of(API_SERVICE):
        served = dig(service, "spec", "group")
        if served and not holds(service, "Available") and (served == group or served in obstacle.message):
            backend = Identity(
                *SERVICE, *(str(dig(service, "spec", "service", k)) for k in ("namespace", "name"))
            )
            yield Finding(
                "MissingAPI",
                f"The API {service['metadata']['name']} does not answer, so {obstacle} cannot be applied.",
                (evidence.quote(case, service, condition(service, "Available")), obstacle.message),
                f"Mend what runs behind {backend}: `kubectl -n {backend.namespace} get pods`.",
            )
            return
    if (
        obstacle.reason == "UpdatePayloadResourceTypeMissing"
        or "does not recognize this resource" in obstacle.message
    ):
        match = _NO_API.search(obstacle.message)
        what = f"{match[1]} at {match[2]}" if match else obstacle.identity.kind
        advice = obstacle.advice or "Install the CRD, or the operator, that brings it."
        yield Finding(
            "MissingAPI",
            f"The cluster does not serve {what}, so {obstacle} cannot be applied.",
            (obstacle.message,),
            advice,
        )


def webhook_without_backend(case: Analysis, obstacle: Obstacle) -> Iterator[Finding]:
    snapshot = case.snapshot
    texts = [
        *evidence.symptoms(case, obstacle),
        *filter(None, (refusal_of_pods(case, w) for w in case.live_workloads(obstacle))),
    ]
    # OpenShift's operator keeps the server's words to itself.
    unsaid = obstacle.message.endswith("the server is reporting an internal error")
    for configuration in snapshot.of(*WEBHOOKS):
        for hook in mappings(configuration, "webhooks"):
            said = next((text for text in texts if f'calling webhook "{hook.get("name")}"' in text), None)
            backend = backend_of(hook)
            dead = backend and _why_dead(snapshot, backend)
            if not (said and (dead or not backend)) and not (
                unsaid and dead and _may_cover(hook, obstacle.identity)
            ):
                continue
            owner = Identity.of(configuration)
            lines = [
                said or obstacle.message,
                f"{owner} sends it to {backend or dig(hook, 'clientConfig', 'url')}",
            ]
            lines += [dead] if dead else []
            for step in case.queued_behind(obstacle) if backend else ():
                if (
                    backend
                    and step.identity.namespace == backend.namespace
                    and step.identity.type in WORKLOADS
                ):
                    lines.append(f"{step}, which may be its backend, is still to come, at {step.where}")
            yield Finding(
                "WebhookWithoutBackend",
                f"The webhook {hook.get('name')} has no backend that answers. "
                f"That {'holds' if said else 'likely holds'} up {obstacle}.",
                tuple(lines[:6]),
                "Bring its backend up, or order the webhook after it. If it is left over, "
                f"`kubectl delete {owner.kind.lower()} {owner.name}`.",
            )


def refused_manifest(case: Analysis, obstacle: Obstacle) -> Iterator[Finding]:
    if "so its repairs are backed off" in obstacle.message:
        summary = f"Something else keeps undoing the repairs of {obstacle}."
        yield Finding(
            "DriftFight", summary, (obstacle.message,), "Stop that, or give up the field or the object."
        )
        return
    source = f", from {obstacle.step.file}," if obstacle.step else ""
    advice = (
        obstacle.advice
        or "Mend what the server names. `cvo diff` shows its answer without applying anything."
    )
    yield Finding(
        "ManifestNotApplied", f"The {obstacle}{source} could not be applied.", (obstacle.message,), advice
    )


def backend_of(hook: Json) -> Identity | None:
    service = dig(hook, "clientConfig", "service")
    return Identity(*SERVICE, service["namespace"], service["name"]) if service else None


def _why_dead(snapshot: Snapshot, backend: Identity) -> str | None:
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
