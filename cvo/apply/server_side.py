"""Brings one object to what its manifest says, by server-side apply."""

import asyncio
import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import orjson

from cvo.apply import kept_fields, managed_fields
from cvo.apply.errors import BusyError, ManifestError, StaleSchemaError, invalid_fields
from cvo.apply.ssa_fixups import fix_up
from cvo.apply.unknown_fields import drop_unknown
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import Resource
from cvo.kube.transport import Reply
from cvo.objects import CRD, NAMESPACE, SECRET, STATEFUL_SET, Json, Kind, dig
from cvo.payload.manifests import RECREATE

# Deleting one of these deletes data.
HOLDS_DATA = (CRD, NAMESPACE, Kind("", "PersistentVolume"), Kind("", "PersistentVolumeClaim"))
_FIXED_IN_STATEFUL_SETS = ("podManagementPolicy", "selector", "serviceName", "volumeClaimTemplates")
_MALFORMED = "failed to create typed patch object"
_GO_VALUE = re.compile(r"&value\.value\w+\{Value:([^{}]*)\}")
_STALE_VERSION = "request to convert CR to an invalid group/version"


class ApplyResult(StrEnum):
    CREATED = "created"
    CONFIGURED = "configured"
    RECREATED = "recreated"
    UNCHANGED = "unchanged"
    DELETED = "deleted"


class ImmutableError(ManifestError):
    """The manifest is valid, but the live object cannot be changed to it."""


class LastApplied(NamedTuple):
    """Proof that a live object still is what a body made it, so that the body need not be sent."""

    uid: str
    resource_version: str
    digest: str


@dataclass(frozen=True, slots=True)
class Applied:
    outcome: ApplyResult
    live: Json
    digest: str = ""
    """Empty where the body must be sent again next time."""
    dropped: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    immutable: str = ""
    """The change for which the object was recreated."""
    pending: tuple[str, ...] = ()
    """Fields that the release's CRD names, and that the server does not keep yet."""

    @property
    def last_applied(self) -> LastApplied:
        return LastApplied(
            self.live["metadata"]["uid"], self.live["metadata"]["resourceVersion"], self.digest
        )


async def create_if_absent(
    client: Client, resource: Resource, body: Json, required: Collection[str] = ()
) -> Applied:
    """It is never updated, so it is not created while the server would prune a `required` field."""
    if live := await _read(client, resource, body):
        return Applied(ApplyResult.UNCHANGED, live)
    try:
        reply = await client.create(resource, body, strict=bool(required))
    except ApiError as error:
        if required and (unknown := kept_fields.unknown_in(error)):
            if pending := kept_fields.among(unknown, required):
                raise StaleSchemaError(pending) from None
            return await create_if_absent(client, resource, body)
        if error.code in (400, 413, 422):
            raise ManifestError(invalid_fields(error)) from None
        raise
    return Applied(ApplyResult.CREATED, reply.body, warnings=reply.warnings)


async def apply(
    client: Client,
    resource: Resource,
    body: Json,
    *,
    last_applied: LastApplied | None = None,
    recreate: bool = False,
) -> Applied:
    # A digest of a short password, kept where anyone may read it, would give the password away.
    digest = "" if resource.type == SECRET else hashlib.sha256(orjson.dumps(body)).hexdigest()[:16]
    live = await _read(client, resource, body)
    if (
        live
        and digest
        and (unchanged := Applied(ApplyResult.UNCHANGED, live, digest)).last_applied == last_applied
    ):
        return unchanged

    request = _ApplyRequest(client, resource, body)
    outcome, immutable = ApplyResult.CONFIGURED, ""
    try:
        reply = await (request.over(live) if live else request.send())
    except ApiError as error:
        if not _refuses_manifest(error):
            raise
        if not live or not await request.valid_if_new(error):
            raise _manifest_error(error) from None
        refusal = _immutable_error(error, resource, live, body)
        if not recreate or resource.type in HOLDS_DATA:
            raise refusal from None
        reply, outcome, immutable = await request.instead_of(live), ApplyResult.RECREATED, str(refusal)
    _check_not_terminating(reply.body)
    if outcome is ApplyResult.CONFIGURED and reply.code == 201:
        outcome = ApplyResult.CREATED
    elif live and content(live) == content(reply.body):
        outcome = ApplyResult.UNCHANGED
    return Applied(
        outcome,
        reply.body,
        "" if request.dropped else digest,
        tuple(request.dropped),
        reply.warnings,
        immutable,
    )


class _ApplyRequest:
    def __init__(self, client: Client, resource: Resource, body: Json) -> None:
        self._client, self._resource, self._body = client, resource, body
        self.dropped: list[str] = []

    async def send(self) -> Reply:
        while True:
            try:
                return await self._client.apply(self._resource, self._body)
            except ApiError as error:
                if not (dropped := drop_unknown(self._body, str(error))):
                    raise
                self.dropped += dropped

    async def over(self, live: Json) -> Reply:
        live = await self._own(live, managed_fields.claim(live, self._body, self._client.manager))
        try:
            return await self.send()
        except ApiError as error:
            if has_stale_owners(error):
                await self._own(live, managed_fields.at_version(live, self._body["apiVersion"]))
            elif error.code == 422 and (fixed := fix_up(live, self._body, error)):
                try:
                    live = await self._client.replace(self._resource, fixed)
                except ApiError as second:
                    raise (error if second.code == 422 else second) from None
                await self._own(live, managed_fields.claim(live, self._body, self._client.manager))
            else:
                raise
        return await self.send()

    async def valid_if_new(self, error: ApiError) -> bool:
        """A refusal does not prove that a field is immutable. A replacement that would be accepted does."""
        if _MALFORMED in str(error):
            return False
        try:
            await self._client.create(self._resource, self._body, dry_run=True)
        except ApiError as refusal:
            if refusal.transient or refusal.code == 401:
                raise  # That says nothing of the manifest.
            return refusal.reason == "AlreadyExists"  # The name is checked after all else has passed.
        return True

    async def instead_of(self, live: Json) -> Reply:
        await self._client.delete(self._resource, live)
        for pause in (0.05, 0.2, 0.5, 1):
            if await self._client.get(self._resource, *_place(live)) is None:
                return await self.send()
            await asyncio.sleep(pause)
        raise BusyError("it is being deleted, to be created again")

    async def _own(self, live: Json, entries: list[Json] | None) -> Json:
        if entries is None:
            return live
        metadata = {"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": entries}
        return await self._client.patch(self._resource, live, {"metadata": metadata})


def has_stale_owners(error: ApiError) -> bool:
    """The object's managedFields name an API version that is no longer served."""
    return _STALE_VERSION in str(error)


def _place(obj: Json) -> tuple[str, str]:
    return obj["metadata"]["name"], obj["metadata"].get("namespace", "")


async def _read(client: Client, resource: Resource, body: Json) -> Json | None:
    live = await client.get(resource, *_place(body))
    if live:
        _check_not_terminating(live)
    return live


def _check_not_terminating(live: Json) -> None:
    """An apply to an object that is being deleted succeeds, and is then lost."""
    if live["metadata"].get("deletionTimestamp"):
        finalizers = [*live["metadata"].get("finalizers", ()), *(dig(live, "spec", "finalizers") or ())]
        held = f", held by the finalizers {', '.join(map(str, finalizers))}" if finalizers else ""
        raise BusyError(f"it is being deleted{held}; it will be created again once it is gone")


def content(obj: Json) -> Json:
    """The object, less what changes when nobody edits it."""
    metadata = {k: v for k, v in obj["metadata"].items() if k not in ("managedFields", "resourceVersion")}
    return obj | {"metadata": metadata, "status": None}


def _refuses_manifest(error: ApiError) -> bool:
    text = str(error)
    if error.code in (400, 403) and "denied the request" in text:
        return "immutable" in text  # Otherwise a webhook may change its mind.
    return error.code in (400, 413, 422) or _MALFORMED in text


def _manifest_error(error: ApiError) -> ManifestError:
    text = invalid_fields(error)
    if _MALFORMED in text:
        text = " ".join(text.partition("): ")[2].removeprefix("errors:").split())
        text = _GO_VALUE.sub(r"\1", text)
    if "expected string, got" in text:
        return ManifestError(text, "Quote the value: YAML reads a bare yes, no, on or 80 as another type.")
    if "duplicate entries for key" in text:
        return ManifestError(
            text, "Server-side apply cannot merge a list that repeats a key. Keep one entry."
        )
    if "omits key field" in text or "omits all key fields" in text:
        return ManifestError(
            text, "Set that field in every item of the list, such as `protocol: TCP` in a port."
        )
    return ManifestError(text)


def _immutable_error(error: ApiError, resource: Resource, live: Json, body: Json) -> ImmutableError:
    text = invalid_fields(error)
    if resource.type == STATEFUL_SET and text.startswith("spec: Forbidden"):
        changed = [
            k for k in _FIXED_IN_STATEFUL_SETS if not _within(dig(body, "spec", k), live["spec"].get(k))
        ]
        text = "; ".join(f"spec.{key}: field is immutable" for key in changed) or text
    if resource.type in HOLDS_DATA:
        return ImmutableError(
            text, f"cvo never recreates a {resource.kind}, since its data would go with it."
        )
    return ImmutableError(
        text, f'To have it deleted and created again, annotate the manifest {RECREATE}: "true".'
    )


def _within(wanted: Any, live: Any) -> bool:
    """Whether `live` is `wanted` with defaults added."""
    if isinstance(wanted, dict):
        return all(_within(item, dig(live, key)) for key, item in wanted.items())
    if isinstance(wanted, list):
        return len(wanted) == len(live or ()) and all(map(_within, wanted, live or ()))
    return wanted is None or bool(wanted == live)
