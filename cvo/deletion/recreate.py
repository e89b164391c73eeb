"""Replaces an object that cannot be changed, and puts the old one back if the new one is refused."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

from cvo.apply import live_object
from cvo.apply.errors import BusyError, ManifestError, RefusedWriteError, is_denial
from cvo.apply.managed_fields import held_by
from cvo.apply.result import Applied, ApplyResult
from cvo.apply.server_side import ImmutableError
from cvo.deletion.claims import keys_of_others
from cvo.deletion.guard import DeleteGuard, Purpose
from cvo.deletion.put_back import put_back
from cvo.kube.client import Client
from cvo.kube.errors import ApiError, KubeError
from cvo.kube.resources import Resource
from cvo.kube.retry import retry_transient
from cvo.objects import JOB, POD, SERVICE, Identity, Json, dig
from cvo.payload.manifests import RECREATE
from cvo.state.backups import Backup, Backups

Send = Callable[[], Awaitable[Applied]]

_RUN = (JOB, POD)
_PAUSES = (0.02, 0.05, 0.1, 0.2, 0.5, 1)
_SECONDS = 5
"""How long a busy server may keep the new object out before the old one is put back."""


class Recreator:
    def __init__(self, client: Client, guard: DeleteGuard, backups: Backups) -> None:
        self._client, self._guard, self._backups = client, guard, backups
        self._refused: dict[Identity, RefusedWriteError] = {}
        """A resident retries for ever, and each try would take the object away again."""

    async def apply(self, resource: Resource, body: Json, send: Send, *, may_recreate: bool) -> Applied:
        """If `send` meets an immutable field, recreates the object, or says whether that is safe."""
        found = await self._client.get(resource, *live_object.place(body)) if may_recreate else None
        if may_recreate and not found:
            return await self._create(Identity.of(body), send)
        try:
            if found and _would_stay_headless(found, body, self._client.manager):
                raise ImmutableError("spec.clusterIP: a headless Service cannot be given an address", found)
            return await send()
        except ImmutableError as error:
            change, live = str(error), error.live
        try:
            await (self.remove if may_recreate else self._check)(resource, live, body)
        except RefusedWriteError as refusal:
            problem = f"{change}. It is not recreated: {refusal}"
            if may_recreate:
                raise RefusedWriteError(problem, refusal.advice) from None
            raise ImmutableError(problem, live, refusal.advice) from None
        if not may_recreate:
            advice = f'To have it deleted and created again, annotate the manifest {RECREATE}: "true".'
            raise ImmutableError(change, live, advice)
        applied = await self._create(Identity.of(body), send)
        return replace(applied, outcome=ApplyResult.RECREATED, immutable=change)

    async def _check(self, resource: Resource, live: Json, body: Json) -> None:
        """Raises RefusedWriteError if the object must not be recreated."""
        if refusal := self._refused.get(Identity.of(live)):
            raise refusal
        await self._guard.check(live, Purpose.RECREATE)
        if keys := keys_of_others(live, body, self._client.manager):
            problem = f"it would lose the keys {', '.join(keys)}, which the release did not set"
            raise RefusedWriteError(problem, "Add them to the manifest, or give the object a new name.")
        try:
            # The server refuses an immutable field before it asks admission, so a freeze has not shown yet.
            await self._client.try_replace(resource, _touched(live))
        except ApiError as error:
            if is_denial(error):
                advice = "cvo never deletes an object to get past admission. Ask the owner of that rule."
                raise RefusedWriteError(f"admission lets nobody change it: {error}", advice) from None
            if error.transient:
                raise

    async def remove(self, resource: Resource, live: Json, body: Json) -> None:
        """Returns once the object is gone."""
        await self._check(resource, live, body)
        if resource.type in _RUN:  # Its pods must not overlap the next run's. To put it back would run it.
            await self._guard.delete(resource, live, Purpose.RECREATE, propagationPolicy="Foreground")
        else:
            if not self._client.dry_run:
                name, uid = live["metadata"]["name"], live["metadata"]["uid"]
                await self._backups.save(Backup(resource, live, resource, name, uid))
            await self._guard.delete(resource, live, Purpose.RECREATE)
        for pause in _PAUSES:
            if await self._client.get(resource, *live_object.place(live)) is None:
                return
            await asyncio.sleep(pause)
        raise BusyError("it is being deleted, to be created again")

    async def _create(self, identity: Identity, send: Send) -> Applied:
        """For an object that may have been removed, by this process or an earlier one."""
        if self._client.dry_run or identity.type in _RUN:
            return await send()
        try:
            applied = await retry_transient(send, seconds=_SECONDS)
        except (ApiError, ManifestError) as error:
            if (backup := await self._backups.find(identity)) is None:
                raise
            raise await self._undo(backup, error) from None
        await self._backups.discard(identity)
        return applied

    async def _undo(self, backup: Backup, error: Exception) -> Exception:
        identity = Identity.of(backup.object)
        problem = f"it was deleted to be created again, but the server refused the new one: {error}"
        try:
            if not await retry_transient(
                lambda: put_back(self._client, self._backups, backup), seconds=_SECONDS
            ):
                return error
        except KubeError as second:
            return RefusedWriteError(
                f"{problem}. It refused the old one too: {second}",
                f"The old one is in {self._backups.place(identity)}. The next rollout tries to put it back.",
            )
        refusal = RefusedWriteError(f"{problem}. The old one was put back", "Correct the manifest.")
        return self._refused.setdefault(identity, refusal)


def _would_stay_headless(live: Json, body: Json, manager: str) -> bool:
    """The server accepts a Service that no longer sets `clusterIP: None`, and changes nothing."""
    is_headless = Identity.of(body).type == SERVICE and dig(live, "spec", "clusterIP") == "None"
    wants_address = not dig(body, "spec", "clusterIP") and dig(body, "spec", "type") != "ExternalName"
    return is_headless and wants_address and ("f:spec", "f:clusterIP") in held_by(live, manager)


def _touched(live: Json) -> Json:
    annotations = (live["metadata"].get("annotations") or {}) | {"cvo/dry-run": "true"}
    metadata = {key: value for key, value in live["metadata"].items() if key != "managedFields"}
    return live | {"metadata": metadata | {"annotations": annotations}}
