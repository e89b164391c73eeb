"""Reads from the cluster the schema of each kind."""

from contextlib import suppress

import msgspec

from cvo.apply import schemas
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import ApiError, NotServedError
from cvo.kube.resources import CRDS, Resource, version_path
from cvo.objects import Json
from cvo.payload.kinds import is_built_in


async def read_schemas(
    client: Client, discovery: Discovery, api_version: str, kinds: set[str]
) -> dict[str, Json | None]:
    """For each of the kinds that is served. None where the server does not describe it."""
    found: dict[str, Json | None] = {}
    for kind in kinds:
        with suppress(NotServedError):
            found[kind] = await _in_its_crd(client, await discovery.resolve(api_version, kind))
    if rest := [kind for kind, schema in found.items() if schema is None]:
        # An aggregated API need not publish a document, nor a valid one.
        with suppress(msgspec.DecodeError):
            document = schemas.OpenApi(await _document(client, api_version), api_version)
            found |= {kind: document.schema(kind) for kind in rest}
    return found


async def _in_its_crd(client: Client, resource: Resource) -> Json | None:
    """The OpenAPI document trails a CRD, and holds every other kind of the group too."""
    if is_built_in(resource.type):
        return None
    crd = await client.get(CRDS, f"{resource.plural}.{resource.type.group}")
    return schemas.in_crd(crd, resource.api_version.rpartition("/")[2]) if crd else None


async def _document(client: Client, api_version: str) -> bytes:
    try:
        return await client.transport.read(f"/openapi/v3{version_path(api_version)}", {})
    except ApiError as error:
        if error.code in (403, 404):
            return b"{}"
        raise
