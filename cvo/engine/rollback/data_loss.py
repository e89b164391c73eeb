"""Finds the objects that cannot go back, or could only by losing data."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from cvo.apply import schemas
from cvo.apply.schema_check import unknown_fields
from cvo.engine.manifest_dry_run import Action, Change
from cvo.engine.preflight import CheckedRelease
from cvo.kube.client import Client
from cvo.kube.errors import KubeError
from cvo.kube.resources import STATEFUL_SETS, Resource
from cvo.objects import CLAIM, STATEFUL_SET, FieldPath, Identity, Json, dig, mappings
from cvo.payload.field_paths import spelled
from cvo.payload.task import Task
from cvo.status.stored_versions import removed_stored_versions


class Obstacle(NamedTuple):
    task: Task
    why: str


async def obstacles(
    client: Client, release: CheckedRelease, changes: Sequence[Change], crds: Mapping[Task, Json]
) -> list[Obstacle]:
    """`crds` are those that the rollback changes, as the cluster has them."""
    found = {task: why for task, live in crds.items() if (why := await _by_crd(client, release, task, live))}
    for change in changes:
        task = change.task
        # Other failures may be the abandoned release's doing, such as its webhook's, and end with it.
        if change.action is Action.FAIL and (change.immutable or change.refused or task.type == CLAIM):
            found.setdefault(task, change.why)
        elif change.action is Action.UPDATE and task.type == STATEFUL_SET:
            live = await client.get(STATEFUL_SETS, task.name, task.namespace)
            if live and loses_claims(live, release.payload.body(task)):
                found[task] = "it would be scaled down, and whenScaled: Delete would delete its claims"
    return [Obstacle(*pair) for pair in found.items()]


def loses_claims(live: Json, body: Json) -> bool:
    policy = dig(body, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled")
    replicas = dig(body, "spec", "replicas")
    is_smaller = isinstance(replicas, int) and replicas < live["spec"]["replicas"]
    return is_smaller and policy == "Delete" and bool(dig(live, "spec", "volumeClaimTemplates"))


async def _by_crd(client: Client, release: CheckedRelease, task: Task, live: Json) -> str:
    body = release.payload.body(task)
    if removed := removed_stored_versions(live, body):
        return f"it lacks {', '.join(removed)}, in which objects may be stored"
    # The release's own objects go back with it, or are pruned.
    own = {identity for identity, entry in release.inventory.items() if entry.abandoned} | {
        *release.plan.applying
    }
    try:
        async for obj in _objects(client, live, body):
            if Identity.of(obj) not in own and (lost := list(lost_fields(obj, live, body))):
                return f"its schema lacks {spelled(lost[0])}, which would be dropped from {Identity.of(obj)}"
    except KubeError as error:
        return f"its objects cannot be read, so they may have fields that its schema lacks: {error}"
    return ""


async def _objects(client: Client, live: Json, body: Json) -> AsyncIterator[Json]:
    """In the version in which `body` would store them."""
    spec, served = live["spec"], {each["name"] for each in live["spec"]["versions"] if each["served"]}
    wanted = sorted(mappings(body, "spec", "versions"), key=lambda each: not each.get("storage"))
    for version in [each["name"] for each in wanted if each.get("name") in served][:1]:
        names = spec["names"]
        resource = Resource(f"{spec['group']}/{version}", names["kind"], names["plural"], False)
        async for page in client.pages(resource):
            for obj in page["items"]:
                yield obj


def lost_fields(obj: Json, live_crd: Json, crd: Json) -> Iterator[FieldPath]:
    """Those that `crd` would drop. Its operator writes a status again, and a default was never anyone's."""
    version = obj["apiVersion"].rpartition("/")[2]
    if schema := schemas.in_crd(crd, version):
        for path, _ in unknown_fields(obj, schema):
            if path[0] not in ("status", "metadata"):
                value, present = _at(obj, schemas.in_crd(live_crd, version), path)
                if not _is_default(value, present):
                    yield path


def _at(value: Any, schema: Any, path: FieldPath) -> tuple[Any, Any]:
    for step in path:
        named, others = schemas.fields(schema)
        value, schema = (
            value[step],
            named.get(step, others) if isinstance(step, str) else schemas.of_items(schema),
        )
    return value, schema


def _is_default(value: Any, schema: Any) -> bool:
    default = dig(schema, "default")
    if isinstance(value, dict) and isinstance(default, dict):
        named = schemas.fields(schema)[0]
        return all(
            item == default.get(key) or _is_default(item, named.get(key)) for key, item in value.items()
        )
    return bool(value == default)
