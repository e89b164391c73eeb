"""Reads the workloads of custom resources that their operator is updating."""

import asyncio
from collections.abc import Collection

from cvo.health.workloads import is_updating
from cvo.kube.by_name import key_of
from cvo.kube.client import METADATA_LIST, Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import WORKLOAD_RESOURCES, Resource
from cvo.objects import Json, owner_uids

_WORTH_ONE_LIST = 4


async def updating_workloads(client: Client, owners: Collection[Json]) -> list[Json]:
    """From the server, since a watch of workloads may lag behind the watch of their owners."""
    uids = {owner["metadata"]["uid"] for owner in owners}
    namespaces = {key_of(owner)[0] for owner in owners}
    if "" in namespaces or len(namespaces) >= _WORTH_ONE_LIST:
        namespaces = {""}

    async def read(resource: Resource, namespace: str) -> list[Json]:
        try:
            pages = client.pages(resource, namespace, accept=METADATA_LIST)
            items = [item async for page in pages for item in page["items"] if owner_uids(item) & uids]
            changed = (key_of(item) for item in items if item["metadata"]["generation"] > 1)
            found = await asyncio.gather(*(client.get(resource, name, place) for place, name in changed))
        except ApiError as error:
            if error.code != 403:
                raise
            return []  # Then only the owner's own status is judged.
        return [live for live in found if live and is_updating(live)]

    reads = (read(resource, ns) for resource in WORKLOAD_RESOURCES.values() for ns in namespaces)
    return [live for found in await asyncio.gather(*reads) for live in found]
