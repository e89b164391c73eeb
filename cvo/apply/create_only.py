"""Creates the object of a create-only manifest."""

from collections.abc import Awaitable, Callable, Collection

from cvo.apply import kept_fields, live_object
from cvo.apply.errors import ManifestError, StaleSchemaError, invalid_fields
from cvo.apply.result import Applied, ApplyResult, WritePermit
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import Resource
from cvo.objects import Json


async def create_if_absent(
    client: Client,
    resource: Resource,
    body: Json,
    required: Collection[str] = (),
    admit: Callable[[Json | None], Awaitable[WritePermit]] | None = None,
) -> Applied:
    """It is never updated, so it is not created while the server would prune a `required` field."""
    live = await live_object.read(client, resource, body)
    if live := (await admit(live)).live if admit else live:
        return Applied(ApplyResult.UNCHANGED, live)
    try:
        reply = await client.create(resource, body, strict=bool(required))
    except ApiError as error:
        if required and (unknown := kept_fields.unknown_in(error)):
            if pending := kept_fields.among(unknown, required):
                raise StaleSchemaError(pending) from None
            return await create_if_absent(client, resource, body, admit=admit)
        if error.code in (400, 413, 422):
            raise ManifestError(invalid_fields(error)) from None
        raise
    return Applied(ApplyResult.CREATED, reply.body, warnings=reply.warnings)
