"""Finds known objects of one kind, at a cost that follows their number, however many others there are.

The API cannot select a set of names. So one list is as narrow as they allow, and is given up if it is long.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Collection
from contextlib import aclosing, suppress
from typing import NamedTuple

from cvo.kube.client import METADATA_LIST, Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import Resource
from cvo.objects import Json

Key = tuple[str, str]
"""Namespace and name."""

_WORTH_A_LIST = 4
_AT_ONCE = 16


class Scope(NamedTuple):
    namespace: str
    selectors: dict[str, str]


def key_of(obj: Json) -> Key:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def named(name: str) -> dict[str, str]:
    """Selectors for one object."""
    return {"fieldSelector": "metadata.name=" + re.sub(r"([\\,=])", r"\\\1", name)}


def scope_of(keys: Collection[Key]) -> Scope:
    """The narrowest list or watch that has them all."""
    namespaces, names = (set(part) for part in zip(*keys, strict=True))
    namespace = namespaces.pop() if len(namespaces) == 1 else ""
    return Scope(namespace, named(names.pop()) if len(names) == 1 else {})


async def read_metadata(client: Client, resource: Resource, keys: Collection[Key]) -> dict[Key, Json]:
    """Those that exist, as they are now."""
    found: dict[Key, Json] = {}
    async with client.kinds_at_once:
        if len(keys) >= _WORTH_A_LIST:
            with suppress(ApiError):  # It may still be allowed to get each one.
                async for page in _first_pages(client, resource, keys, METADATA_LIST):
                    found |= {key_of(item): item for item in page["items"]}
                if not page["metadata"].get("continue"):
                    return found
        for batch in _batches([key for key in keys if key not in found]):
            answers = await asyncio.gather(*(client.get_metadata(resource, name, ns) for ns, name in batch))
            found |= {key: answer for key, answer in zip(batch, answers, strict=True) if answer}
    return found


async def pages_with(
    client: Client, resource: Resource, keys: Collection[Key], accept: str
) -> AsyncIterator[Json]:
    """Pages with those that exist and no others, all at one resourceVersion, from which a watch can go on."""
    unread = set(keys)
    async for page in _first_pages(client, resource, keys, accept):
        unread -= set(map(key_of, page["items"]))
        yield page
    if page["metadata"].get("continue"):
        then = {"resourceVersion": page["metadata"]["resourceVersion"], "resourceVersionMatch": "Exact"}
        for batch in _batches(sorted(unread)):
            lists = (client.page(resource, ns, named(name) | then, accept) for ns, name in batch)
            for one in await asyncio.gather(*lists):
                yield one


async def _first_pages(
    client: Client, resource: Resource, keys: Collection[Key], accept: str
) -> AsyncIterator[Json]:
    """It stops when it has them all, or has met over twice as many of others' as it is looking for."""
    ours = others = 0
    async with aclosing(client.pages(resource, *scope_of(keys), accept)) as pages:
        async for page in pages:
            listed = len(page["items"])
            page["items"] = [item for item in page["items"] if key_of(item) in keys]
            ours, others = ours + len(page["items"]), others + listed - len(page["items"])
            yield page
            if ours == len(keys) or others > len(keys) * 2:
                return


def _batches(keys: list[Key]) -> list[list[Key]]:
    return [keys[start : start + _AT_ONCE] for start in range(0, len(keys), _AT_ONCE)]
