"""Gives a placeholder CRD the names, scope and versions of the real one, and carries its objects over.

The real CRD is then applied over it. So no schema or webhook can refuse an object on its way.
"""

from collections import Counter
from collections.abc import Callable

from cvo.apply.errors import RefusedWriteError
from cvo.apply.placeholder_crds import reshaped
from cvo.deletion.dependents import resource_of
from cvo.deletion.guard import DeleteGuard, Purpose
from cvo.deletion.put_back import put_back_all
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import CRDS, Resource
from cvo.objects import Identity, Json, is_terminating, mappings
from cvo.state.backups import Backup, Backups


async def reshape(
    client: Client,
    guard: DeleteGuard,
    backups: Backups,
    placeholder: Json,
    real: Json,
    warn: Callable[[str], None],
) -> None:
    if not is_terminating(placeholder):
        try:
            await client.create(CRDS, real, dry_run=True)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
        await guard.check(placeholder, Purpose.STAND_IN)
        crd, olds = reshaped(real), await client.list(resource_of(placeholder))
        objects = _carried([obj for obj in olds if not is_terminating(obj)], resource_of(crd))
        if not client.dry_run:
            name, uid = placeholder["metadata"]["name"], placeholder["metadata"]["uid"]
            await backups.save(Backup(CRDS, crd, CRDS, name, uid))
            for obj in objects:
                await backups.save(Backup(resource_of(crd), obj, CRDS, name, uid))
        await guard.delete(CRDS, placeholder, Purpose.STAND_IN)
    if not client.dry_run:
        await put_back_all(client, backups, warn, placeholder["metadata"]["uid"])


def _carried(objects: list[Json], resource: Resource) -> list[Json]:
    uids, result = {obj["metadata"]["uid"] for obj in objects}, []
    for obj in objects:
        metadata = {key: value for key, value in obj["metadata"].items() if key != "namespace"}
        if resource.namespaced:
            metadata["namespace"] = obj["metadata"].get("namespace") or "default"
        # An owner comes back with another UID, and the garbage collector would take the object.
        owners = mappings(metadata, "ownerReferences")
        metadata["ownerReferences"] = [owner for owner in owners if owner["uid"] not in uids]
        result.append(obj | {"apiVersion": resource.api_version, "metadata": metadata})
    if clashes := [identity for identity, count in Counter(map(Identity.of, result)).items() if count > 1]:
        problem = (
            f'its kind has no namespaces, and its stand-in has several objects named "{clashes[0].name}"'
        )
        raise RefusedWriteError(problem, "Save what you need of those, and delete all but one.")
    return result
