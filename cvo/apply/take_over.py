"""Applies a manifest over a live object, whose fields others may own. docs/ownership.md has the rule."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from cvo.apply import managed_fields
from cvo.apply.autoscalers import replicas_to_keep
from cvo.apply.conflicts import Trial, fewest, may_be_conflict
from cvo.apply.field_sets import ABSENT, Steps, names, value_at, without
from cvo.apply.filled_values import leave_filled
from cvo.apply.ignored_values import leave_ignored, with_live_values
from cvo.apply.live_object import despite_status, place
from cvo.apply.merge import merged
from cvo.apply.validation import ValidatedRequest
from cvo.kube.errors import ApiError
from cvo.kube.transport import Reply
from cvo.objects import Json
from cvo.payload.ignored_fields import IgnoredField

_STALE_VERSION = "request to convert CR to an invalid group/version"
_TRIES = 5

_Claim = Callable[..., list[Json] | None]


async def apply_over(
    request: ValidatedRequest,
    live: Json,
    autoscaled: Callable[[], bool],
    ignored_fields: Sequence[IgnoredField],
    *,
    is_shared: bool = False,
) -> Reply:
    """`autoscaled` says whether the release has an autoscaler for the object."""
    client, manifest = request.client, request.body
    ignored = leave_ignored(live, manifest, ignored_fields)
    filled = leave_filled(live, ignored.body, client.manager)
    keep = [*filled.omitted, *await replicas_to_keep(client, request.resource, live, manifest, autoscaled)]
    is_adopted = managed_fields.was_applied(live, client.manager)
    # What another release ignores must not pass for something that this one has stopped ignoring.
    left = [*ignored.omitted, *(managed_fields.held_by(live, managed_fields.IGNORER) if is_shared else ())]
    claim = partial(managed_fields.claim, body=filled.body, manager=client.manager, ignored=left)
    first_claim = partial(claim, is_adopted=is_adopted)
    request.body = filled.body
    try:
        fixed = await _fixed_leftovers(request, live, keep, first_claim, is_adopted=is_adopted)
        if fixed is None:
            # Nothing is taken from a deploy tool until the server accepts the manifest.
            request.body = with_live_values(live, filled.body, ignored_fields)
            live, fixed = (await request.send()).body, []
            request.body = filled.body
        live = await _own(request, live, partial(first_claim, keep=keep + fixed))
        reply = await _send(request, live, claim, is_pinned=bool(filled.copied) or ignored.has_live_values)
    finally:
        request.body = manifest
    if filled.copied and not client.dry_run:
        reply = replace(reply, body=await _mark_as_filled(request, reply.body, filled.copied))
    if fixed:
        fields = ", ".join(".".join(names(path)) for path in fixed)
        warning = f"it refuses to remove {fields}, which an earlier deploy tool set, so that stays"
        reply = replace(reply, warnings=(*reply.warnings, warning))
    return reply


async def _fixed_leftovers(
    request: ValidatedRequest, live: Json, keep: list[Steps], claim: _Claim, *, is_adopted: bool
) -> list[Steps] | None:
    """What deploy tools left and the server will not let go. None if it refuses the manifest either way."""
    client, body = request.client, request.body

    async def is_accepted(kept: Sequence[Steps]) -> bool:
        entries = claim(live, keep=[*keep, *kept]) or managed_fields.entries_of(live)
        claimed = live | {"metadata": live["metadata"] | {"managedFields": entries}}
        result = merged(claimed, body, client.manager)
        return await Trial(client, request.resource, result, body).enough() is not None

    omitted = managed_fields.leftovers(live, body, is_adopted=is_adopted)
    leftovers = [path for path in omitted if value_at(live, path) is not ABSENT]
    if not leftovers or await is_accepted([]):
        return []
    return await fewest(leftovers, is_accepted) if await is_accepted(leftovers) else None


async def _send(request: ValidatedRequest, live: Json, claim: _Claim, *, is_pinned: bool) -> Reply:
    """A pinned body holds values of `live`, so it must not be applied over a later version."""
    client, body = request.client, request.body

    async def send_over(current: Json) -> Reply:
        if is_pinned:
            version = {"resourceVersion": current["metadata"]["resourceVersion"]}
            request.body = body | {"metadata": body["metadata"] | version}
        return await request.send()

    try:
        return await send_over(live)
    except ApiError as error:
        if has_stale_owners(error):
            relabelled = partial(managed_fields.at_version, api_version=body["apiVersion"])
            return await send_over(await _own(request, live, relabelled))
        if not may_be_conflict(error):
            raise
        faulty = await Trial(client, request.resource, merged(live, body, client.manager), body).at_fault()
        if faulty is None:
            raise

    async def resolve(latest: Json) -> Json:
        return await client.replace(request.resource, without(merged(latest, body, client.manager), faulty))

    live = await despite_status(client, request.resource, live, resolve)
    return await send_over(await _own(request, live, claim))


async def _mark_as_filled(request: ValidatedRequest, live: Json, paths: list[Steps]) -> Json:
    """cvo now owns these atomic values. The next apply must not take them for an earlier manifest's."""

    def marked(latest: Json) -> list[Json] | None:
        if managed_fields.held_by(latest, managed_fields.KEEPER).issuperset(paths):
            return None
        return managed_fields.with_kept(managed_fields.entries_of(latest), paths, latest["apiVersion"])

    for _ in range(_TRIES):
        try:
            return await _own(request, live, marked)
        except ApiError as error:
            if error.code != 409:
                raise
        live = await request.client.get(request.resource, *place(live)) or live
    return live


async def _own(
    request: ValidatedRequest, live: Json, entries_for: Callable[[Json], list[Json] | None]
) -> Json:
    """Replaces the object's managedFields, unless `entries_for` gives None."""

    async def write(latest: Json) -> Json:
        if (entries := entries_for(latest)) is None:
            return latest
        metadata = {"resourceVersion": latest["metadata"]["resourceVersion"], "managedFields": entries}
        return await request.client.patch(request.resource, latest, {"metadata": metadata})

    return await despite_status(request.client, request.resource, live, write)


def has_stale_owners(error: ApiError) -> bool:
    """The object's managedFields name an API version that is no longer served."""
    return _STALE_VERSION in str(error)
