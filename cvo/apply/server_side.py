"""Brings one object to what its manifest says, by server-side apply."""

import hashlib
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import orjson

from cvo.apply import live_object
from cvo.apply.errors import ManifestError, invalid_fields, is_denial
from cvo.apply.ignored_values import with_live_values
from cvo.apply.managed_fields import has_deploy_tool
from cvo.apply.result import Applied, ApplyResult, LastApplied, WritePermit
from cvo.apply.take_over import apply_over
from cvo.apply.validation import ValidatedRequest
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import Resource
from cvo.objects import SECRET, STATEFUL_SET, Json, dig
from cvo.payload.ignored_fields import IgnoredField

_FIXED_IN_STATEFUL_SETS = ("podManagementPolicy", "selector", "serviceName", "volumeClaimTemplates")
_MALFORMED = "failed to create typed patch object"
_GO_VALUE = re.compile(r"&value\.value\w+\{Value:([^{}]*)\}")


class ImmutableError(ManifestError):
    """The manifest is valid, but the live object cannot be changed to it."""

    def __init__(self, message: str, live: Json, advice: str = "") -> None:
        super().__init__(message, advice)
        self.live = live


async def _admit_all(live: Json | None, _digest: str) -> WritePermit:
    return WritePermit(live)


async def apply(
    client: Client,
    resource: Resource,
    body: Json,
    *,
    last_applied: LastApplied | None = None,
    autoscaled: Callable[[], bool] = lambda: False,
    ignored: Sequence[IgnoredField] = (),
    before_write: Callable[[Json], None] = lambda _: None,
    admit: Callable[[Json | None, str], Awaitable[WritePermit]] = _admit_all,
    expect_absent: bool = False,
) -> Applied:
    """`before_write` is shown the live object while it still has its earlier field managers.

    `admit` is given the live object and the body's digest, and may raise or change the body.
    With `expect_absent` it reads nothing first, and fails with a conflict if the object exists.
    """
    digest = digest_of_body(resource, body, ignored)
    live = None if expect_absent else await live_object.read(client, resource, body)
    if unchanged := if_unchanged(resource, live, digest, last_applied):
        return unchanged
    live, is_left, is_shared = await admit(live, digest)
    if live and is_left:
        return Applied(ApplyResult.UNCHANGED, live, digest)
    if live:
        before_write(live)

    request = ValidatedRequest(client, resource, body)
    outcome = ApplyResult.CONFIGURED
    try:
        over = apply_over(request, live, autoscaled, ignored, is_shared=is_shared) if live else None
        reply = await (over or request.send_if_absent())
    except ApiError as error:
        if not _refuses_manifest(error):
            raise
        if not live or is_denial(error) or not await _valid_if_new(request, error):
            raise _manifest_error(error) from None
        raise ImmutableError(
            _what_is_fixed(error, resource, live, with_live_values(live, body, ignored)), live
        ) from None
    live_object.check_not_terminating(reply.body)
    if reply.code == 201:
        outcome = ApplyResult.CREATED
    elif live and content(live) == content(reply.body):
        outcome = ApplyResult.UNCHANGED
    return Applied(
        outcome,
        reply.body,
        "" if request.dropped else digest,
        tuple(request.dropped),
        reply.warnings,
        new_spec=bool(live)
        and dig(live, "metadata", "generation") != dig(reply.body, "metadata", "generation"),
    )


def digest_of_body(resource: Resource, body: Json, ignored: Sequence[IgnoredField] = ()) -> str:
    """A digest of a short password, kept where anyone may read it, would give the password away."""
    if resource.type == SECRET:
        return ""
    return hashlib.sha256(orjson.dumps(body) + " ".join(map(str, ignored)).encode()).hexdigest()[:16]


def if_unchanged(
    resource: Resource, live: Json | None, digest: str, last: LastApplied | None
) -> Applied | None:
    """The result, if the body of that digest need not be sent. The object's metadata is enough."""
    if not (live and digest):
        return None
    unchanged = Applied(ApplyResult.UNCHANGED, live, digest)
    return unchanged if unchanged.last_applied == last and not has_deploy_tool(live, resource.type) else None


async def _valid_if_new(request: ValidatedRequest, error: ApiError) -> bool:
    """A refusal does not prove that a field is immutable. A replacement that would be accepted does."""
    if _MALFORMED in str(error):
        return False
    try:
        await request.client.create(request.resource, request.body, dry_run=True)
    except ApiError as refusal:
        if refusal.transient or refusal.code == 401:
            raise  # That says nothing of the manifest.
        return refusal.reason == "AlreadyExists"  # The name is checked after all else has passed.
    return True


async def check_as_new(client: Client, resource: Resource, body: Json) -> None:
    """Raises what the server would say to the object, if there were none of that name."""
    try:
        await client.create(resource, body, dry_run=True)
    except ApiError as error:
        if error.reason != "AlreadyExists":
            raise _manifest_error(error) if _refuses_manifest(error) else error from None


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


def _what_is_fixed(error: ApiError, resource: Resource, live: Json, body: Json) -> str:
    text = invalid_fields(error)
    if resource.type == STATEFUL_SET and text.startswith("spec: Forbidden"):
        changed = [
            k for k in _FIXED_IN_STATEFUL_SETS if not _within(dig(body, "spec", k), live["spec"].get(k))
        ]
        text = "; ".join(f"spec.{key}: field is immutable" for key in changed) or text
    return text


def _within(wanted: Any, live: Any) -> bool:
    """Whether `live` is `wanted` with defaults added."""
    if isinstance(wanted, dict):
        return all(_within(item, dig(live, key)) for key, item in wanted.items())
    if isinstance(wanted, list):
        return len(wanted) == len(live or ()) and all(map(_within, wanted, live or ()))
    return wanted is None or bool(wanted == live)
