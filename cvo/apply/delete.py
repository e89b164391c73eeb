"""Finds the live object that a delete is about."""

from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.resources import Resource
from cvo.objects import Identity, Json


async def locate(
    client: Client, discovery: Discovery, identity: Identity, api_version: str, default_namespace: str = ""
) -> tuple[Resource, Json] | None:
    """The live object, at whatever version is served. A kind that is not served has none."""
    resource = await discovery.find(api_version, identity.kind)
    live = resource and await client.get(resource, identity.name, identity.namespace or default_namespace)
    return (resource, live) if resource and live else None
