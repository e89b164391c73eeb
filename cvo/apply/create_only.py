"""Creates the object of a create-only manifest."""

from collections.abc import Collection

from cvo.apply import kept_fields, live_object
from cvo.apply.errors import ManifestError, StaleSchemaError, invalid_fields
from cvo.apply.result import Applied, ApplyResult
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import Resource
from cvo.objects import Json


async def create_if_absent(
    client: Client, resource: Resource, body: Json, required: Collection[str] = ()
) -> Applied:
    """It is never updated, so it is not created while the server would prune a `required` field."""
    if live := await live_object.read(client, resource, body):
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
