"""Reads the present metadata of many objects of one kind, with few requests."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from cvo.kube.client import METADATA_LIST, Client
from cvo.kube.errors import ApiError
from cvo.kube.informer import Key, key_of
from cvo.kube.resources import Resource
from cvo.objects import Json

_WORTH_A_LIST = 4
_AT_ONCE = 16


async def read_metadata(client: Client, resource: Resource, keys: Collection[Key]) -> dict[Key, Json]:
    """Those that exist. Only one page is listed, however many objects others have of this kind."""
    async with client.kinds_at_once:
        return await _read(client, resource, keys)


async def _read(client: Client, resource: Resource, keys: Collection[Key]) -> dict[Key, Json]:
    found: dict[Key, Json] = {}
    if len(keys) >= _WORTH_A_LIST:
        first, *others = {namespace for namespace, _ in keys}
        with suppress(ApiError):  # It may still be allowed to get each one.
            page = await client.first_page(resource, "" if others else first, METADATA_LIST)
            found = {key_of(item): item for item in page["items"] or () if key_of(item) in keys}
            if not page["metadata"].get("continue"):
                return found
    unread = [key for key in keys if key not in found]
    for start in range(0, len(unread), _AT_ONCE):
        batch = unread[start : start + _AT_ONCE]
        answers = await asyncio.gather(*(client.get_metadata(resource, name, ns) for ns, name in batch))
        found |= {key: answer for key, answer in zip(batch, answers, strict=True) if answer}
    return found
