"""Whether an updated cluster's objects equal those of a fresh install."""

import asyncio
from collections.abc import Collection, Iterator
from typing import Any

from cvo.kube.discovery import Discovery
from cvo.objects import CLUSTER_OPERATOR, SECRET, Identity, Json, mappings
from cvo.payload.manifests import DELETE
from cvo.redact import MASK, Redactor
from cvo.testing.runtime.session import Session

LiveObjects = dict[Identity, Json | None]

# What the server or a controller generates anew in every cluster.
_GENERATED_FIELDS = {
    "caBundle",
    "clusterIP",
    "clusterIPs",
    "healthCheckNodePort",
    "nodePort",
    "service-ca.crt",
    "volumeName",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
}
_MAX_VALUE_LENGTH = 80


async def snapshot(session: Session, leave_out: Collection[Identity] = ()) -> LiveObjects:
    """The objects of the last release, create-only ones aside."""
    discovery = Discovery(session.client)
    manifests = {
        task.identity: task.api_version
        for task in session.payloads[-1].tasks
        if task.applies and not task.create_only and task.type != CLUSTER_OPERATOR
    }
    chosen = [identity for identity in manifests if identity not in leave_out]
    found = await asyncio.gather(*(discovery.locate(i, manifests[i], "default") for i in chosen))
    return {identity: each and _comparable(each[1]) for identity, each in zip(chosen, found, strict=True)}


async def leftovers(session: Session) -> list[str]:
    """The objects of the first release that the last one neither keeps nor deletes."""
    discovery = Discovery(session.client)
    named = {task.identity for task in session.payloads[-1].tasks}
    return [
        f'{task.identity} is left behind. To remove it, keep its manifest, annotated {DELETE}: "true"'
        for task in session.payloads[0].tasks
        if task.applies
        and task.identity not in named
        and await discovery.locate(task.identity, task.api_version, "default")
    ]


def _comparable(live: Json) -> Json:
    metadata = {key: live["metadata"].get(key) or {} for key in ("labels", "annotations")}
    fields = {key: value for key, value in live.items() if key != "status"} | {"metadata": metadata}
    if live.get("type") == "kubernetes.io/service-account-token":
        fields = {"type": live["type"]}
    if mappings(live, "aggregationRule", "clusterRoleSelectors"):
        fields.pop("rules", None)
    return fields


def differences(updated: LiveObjects, fresh: LiveObjects, redactor: Redactor) -> list[str]:
    def shown(value: Any, identity: Identity) -> str:
        if value is None:
            return "absent"
        return MASK if identity.type == SECRET else redactor.text(repr(value))[:_MAX_VALUE_LENGTH]

    return [
        f"{identity}: {path or 'it'} is {shown(one, identity)} after the update, "
        f"and {shown(other, identity)} when fresh"
        for identity in updated
        for path, one, other in _walk("", updated[identity], fresh.get(identity))
    ]


def _walk(path: str, one: Any, other: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(one, dict) and isinstance(other, dict):
        for key in sorted((one.keys() | other.keys()) - _GENERATED_FIELDS):
            yield from _walk(f"{path}.{key}".lstrip("."), one.get(key), other.get(key))
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for index, pair in enumerate(zip(one, other, strict=True)):
            yield from _walk(f"{path}[{index}]", *pair)
    elif one != other:
        yield path, one, other
