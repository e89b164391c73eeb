"""Applies a manifest over a live object, whose fields others may own."""

from cvo.apply import managed_fields
from cvo.apply.ssa_fixups import fix_up
from cvo.apply.validation import ValidatedRequest
from cvo.kube.errors import ApiError
from cvo.kube.transport import Reply
from cvo.objects import Json

_STALE_VERSION = "request to convert CR to an invalid group/version"


async def apply_over(request: ValidatedRequest, live: Json) -> Reply:
    client, body = request.client, request.body
    live = await _own(request, live, managed_fields.claim(live, body, client.manager))
    try:
        return await request.send()
    except ApiError as error:
        if has_stale_owners(error):
            await _own(request, live, managed_fields.at_version(live, body["apiVersion"]))
        elif error.code == 422 and (fixed := fix_up(live, body, error)):
            try:
                live = await client.replace(request.resource, fixed)
            except ApiError as second:
                raise (error if second.code == 422 else second) from None
            await _own(request, live, managed_fields.claim(live, body, client.manager))
        else:
            raise
    return await request.send()


async def _own(request: ValidatedRequest, live: Json, entries: list[Json] | None) -> Json:
    if entries is None:
        return live
    metadata = {"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": entries}
    return await request.client.patch(request.resource, live, {"metadata": metadata})


def has_stale_owners(error: ApiError) -> bool:
    """The object's managedFields name an API version that is no longer served."""
    return _STALE_VERSION in str(error)
