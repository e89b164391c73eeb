"""Finds the replica count that a manifest leaves to an autoscaler. To remove it would scale down to one."""

from collections.abc import Callable

from cvo.apply.deploy_tools import deploy_tool
from cvo.apply.field_sets import ABSENT, Steps, paths_in, value_at
from cvo.apply.managed_fields import entries_of
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import CRDS, Resource
from cvo.objects import DEPLOYMENT, Identity, Json, dig, mappings
from cvo.payload.kinds import is_built_in
from cvo.payload.selected_payload import Payload

_HPAS = Resource("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", True)
_REPLICAS = ("f:spec", "f:replicas")


def in_release(payload: Payload, body: Json) -> bool:
    """Whether the release has an autoscaler for the object, before or after it."""
    target = Identity.of(body)
    return any(
        _scales(payload.body(task), target)
        for task in payload.tasks
        if task.applies
        and (task.type == _HPAS.type or not is_built_in(task.type))
        and target.namespace in ("", task.namespace or payload.selection.namespace)
    )


async def replicas_to_keep(
    client: Client, resource: Resource, live: Json, body: Json, autoscaled: Callable[[], bool]
) -> list[Steps]:
    """It asks the server nothing unless the apply would remove a number that may be a replica count."""
    built_in = is_built_in(resource.type)
    if built_in and (dig(live, "spec", "replicas") in (None, 1) or dig(body, "spec", "replicas") is not None):
        return []
    dropped = {
        path
        for entry in entries_of(live)
        if not entry.get("subresource")
        and (entry.get("manager") == client.manager or deploy_tool(entry.get("manager", "")))
        for path in paths_in(dig(entry, "fieldsV1", "f:spec") or {}, ("f:spec",))
        if all(step.startswith("f:") for step in path)
        and type(value_at(live, path)) is int
        and value_at(body, path) is ABSENT
        and (path == _REPLICAS or not built_in)
    }
    if not dropped or not (autoscaled() or await _in_cluster(client, Identity.of(body))):
        return []
    return list(dropped & {_REPLICAS if built_in else await _replicas_path(client, resource)})


def _scales(autoscaler: Json, target: Identity) -> bool:
    reference = dig(autoscaler, "spec", "scaleTargetRef")
    if reference is None and autoscaler.get("kind") != "VerticalPodAutoscaler":
        reference = dig(autoscaler, "spec", "targetRef")
    # KEDA lets the kind be omitted.
    return (dig(reference, "kind") or DEPLOYMENT.name, dig(reference, "name")) == (target.kind, target.name)


async def _in_cluster(client: Client, target: Identity) -> bool:
    try:
        pages = client.pages(_HPAS, target.namespace)
        return any([_scales(each, target) async for page in pages for each in page["items"]])
    except ApiError as error:
        if error.code == 403:
            return True  # There may be one, and too many pods do less harm than too few.
        raise


async def _replicas_path(client: Client, resource: Resource) -> Steps:
    crd = await client.get(CRDS, f"{resource.plural}.{resource.type.group}")
    for version in mappings(crd, "spec", "versions"):
        path = dig(version, "subresources", "scale", "specReplicasPath")
        if path and version["name"] == resource.api_version.rpartition("/")[2]:
            return tuple(f"f:{name}" for name in path.split(".")[1:])
    return _REPLICAS
