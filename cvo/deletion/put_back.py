"""Creates objects again from their backups."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from cvo.apply import managed_fields
from cvo.apply.live_object import place
from cvo.apply.request_body import SET_BY_SERVER
from cvo.deletion.dependents import resource_of
from cvo.kube.client import Client
from cvo.kube.errors import ApiError, KubeError
from cvo.kube.resources import CRDS, Resource
from cvo.kube.retry import backoff, retry_transient
from cvo.objects import Identity, Json, is_terminating
from cvo.payload.kinds import is_built_in
from cvo.state.backups import Backup, Backups

_UNTIL_SERVED = 8
"""How often a create is tried while a new CRD is not served yet."""
_SECONDS = 10


async def put_back_all(
    client: Client, backups: Backups, warn: Callable[[str], None], deleted_uid: str = ""
) -> list[Identity]:
    """Finishes the replacement of that object, or else of any. Returns what it has created."""
    created, found = [], await retry_transient(backups.all)
    wanted = [backup for backup in found if deleted_uid in ("", backup.deleted_uid)]
    for backup in sorted(wanted, key=lambda each: each.resource != CRDS):
        identity = Identity.of(backup.object)
        try:
            if await retry_transient(partial(put_back, client, backups, backup), seconds=_SECONDS):
                created.append(identity)
        except KubeError as error:
            warn(f"could not put back {identity}: {error}. Its copy stays in {backups.place(identity)}")
    return created


async def put_back(client: Client, backups: Backups, backup: Backup) -> bool:
    """Whether it has created the object. The backup goes once it is not needed."""
    old = await _what_is_left(client, backup)
    if old and is_terminating(old):
        return False
    is_needed = not old and not await client.get_metadata(backup.resource, *place(backup.object))
    if is_needed:
        backups.on_put_back(backup.object, await _create(client, backup.resource, backup.object))
    await backups.discard(Identity.of(backup.object))
    return is_needed


async def _what_is_left(client: Client, backup: Backup) -> Json | None:
    """Of the object that was to be deleted. If that is a CRD on its way out, this waits until it is gone."""
    while old := await client.get(backup.deleted_resource, backup.deleted_name, place(backup.object)[1]):
        if old["metadata"]["uid"] != backup.deleted_uid:
            return None
        if backup.deleted_resource != CRDS or not is_terminating(old):
            return old
        with suppress(ApiError):  # It may have gone just now.
            for obj in await client.list(resource := resource_of(old)):
                # The copy has its finalizers. No operator is to clean up after an object that comes back.
                await client.patch(resource, obj, {"metadata": {"finalizers": None}})
        await asyncio.sleep(0.1)
    return None


async def _create(client: Client, resource: Resource, obj: Json) -> Json:
    body = obj | {"metadata": {k: v for k, v in obj["metadata"].items() if k not in SET_BY_SERVER}}
    if resource == CRDS:
        return (await client.apply(CRDS, body)).body
    for tries in range(1, _UNTIL_SERVED + 1):
        try:
            live = (await client.create(resource, body)).body
            break
        except ApiError as error:
            if error.code not in (404, 405) or tries == _UNTIL_SERVED:
                raise
            await asyncio.sleep(backoff(tries))
    if obj.get("status") and not is_built_in(resource.type):
        with suppress(ApiError):  # The kind may have no status of its own, and then the create has kept it.
            await client.patch(resource, live, {"status": obj["status"]}, "status")
    if owners := managed_fields.at_version(obj, resource.api_version):
        await client.patch(resource, live, {"metadata": {"managedFields": owners}})
    return live
