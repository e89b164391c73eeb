"""Stores the journal's three parts, each as gzipped JSON in a ConfigMap."""

import asyncio
import base64
import gzip
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import orjson

from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import CONFIG_MAPS
from cvo.kube.retry import retry_transient
from cvo.objects import Json, dig
from cvo.state import inventory, plan, shapes
from cvo.state.install import HOME

FORMAT = 1
PLAN, INVENTORY, TIMELINE = "plan", "inventory", "timeline"
MAX_STORED = 1_000_000
"""A ConfigMap holds 1 MiB."""

_KEY = "json.gz"
_MAX_UNPACKED = 64 * 2**20


PARSERS: dict[str, tuple[Any, Callable[[Json], Any]]] = {
    PLAN: (shapes.PLAN, plan.from_json),
    INVENTORY: (shapes.INVENTORY, inventory.from_json),
    TIMELINE: (shapes.TIMELINE, lambda stored: stored["entries"]),
}


class DamagedError(ValueError):
    pass


class TooLargeError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Journal:
    plan: plan.Plan | None
    inventory: inventory.Inventory
    timeline: list[Json]
    unreadable: dict[str, str] = field(default_factory=dict)
    """Why, for each part that exists and cannot be read. Such a part is never overwritten."""


def name_of(part: str) -> str:
    return f"cvo-journal-{part}"


async def read_journal(client: Client) -> Journal:
    unreadable: dict[str, str] = {}

    async def read(part: str) -> Any:
        try:
            stored = await retry_transient(lambda: client.get(CONFIG_MAPS, name_of(part), HOME))
            return parse(part, _unpack(stored)) if stored else None
        except (ApiError, _FormatError) as error:
            unreadable[part] = str(error)
        except (ValueError, KeyError, TypeError, zlib.error):
            unreadable[part] = "it is damaged; delete it to start a new one"
        return None

    stored_plan, objects, entries = await asyncio.gather(*map(read, PARSERS))
    return Journal(stored_plan, objects or {}, entries or [], unreadable)


def parse(part: str, stored: Json) -> Any:
    shape, parser = PARSERS[part]
    if not shapes.fits(stored, shape) or (part == PLAN and not plan.is_whole(stored)):
        raise DamagedError
    return parser(stored)


async def write_part(client: Client, part: str, value: Json) -> None:
    packed = gzip.compress(orjson.dumps(value), compresslevel=3, mtime=0)
    if len(packed) > MAX_STORED:
        raise TooLargeError(f"it would take {len(packed)} bytes, and a ConfigMap holds {MAX_STORED}")
    body = CONFIG_MAPS.new(name_of(part), HOME, labels={"cvo/journal": part}) | {
        "data": {"format": str(FORMAT)},
        "binaryData": {_KEY: base64.b64encode(packed).decode()},
    }
    await client.apply(CONFIG_MAPS, body)


class _FormatError(Exception):
    pass


def _unpack(config_map: Json) -> Json:
    version = int(dig(config_map, "data", "format"))
    if version > FORMAT:
        raise _FormatError(f"it has format {version}, from a newer cvo; this one reads format {FORMAT}")
    packed = base64.b64decode(config_map["binaryData"][_KEY])
    stored: Json = orjson.loads(zlib.decompressobj(wbits=31).decompress(packed, _MAX_UNPACKED))
    return stored
