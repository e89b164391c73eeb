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
from cvo.plan.model import Plan
from cvo.state import inventory, plan, timeline
from cvo.state.inventory import Inventory
from cvo.state.names import ReleaseRef
from cvo.state.timeline import JournalTimeline

FORMAT = 1
PLAN, INVENTORY, TIMELINE = "plan", "inventory", "timeline"
MAX_STORED = 1_000_000
"""A ConfigMap holds 1 MiB."""

_KEY = "json.gz"
_MAX_UNPACKED = 64 * 2**20

PARTS: dict[str, Callable[[Json], Any]] = {
    PLAN: plan.from_json,
    INVENTORY: inventory.from_json,
    TIMELINE: timeline.from_json,
}


class DamagedError(ValueError):
    pass


class TooLargeError(Exception):
    pass


class _FormatError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Journal:
    plan: Plan | None = None
    inventory: Inventory = field(default_factory=dict)
    timeline: JournalTimeline = field(default_factory=JournalTimeline)
    unreadable: dict[str, str] = field(default_factory=dict)
    """By the name of its ConfigMap, why a part that exists cannot be read. It is never overwritten."""


async def read_journal(client: Client, ref: ReleaseRef) -> Journal:
    parts: dict[str, Any] = {}
    unreadable: dict[str, str] = {}

    async def read(part: str) -> None:
        name = ref.journal(part)
        try:
            if stored := await retry_transient(lambda: client.get(CONFIG_MAPS, name, ref.namespace)):
                parts[part] = parse(part, _unpack(stored))
        except (ApiError, _FormatError) as error:
            unreadable[name] = str(error)
        except (ValueError, KeyError, TypeError, zlib.error):
            unreadable[name] = "it is damaged; delete it to start a new one"

    await asyncio.gather(*map(read, PARTS))
    return Journal(**parts, unreadable=unreadable)


def parse(part: str, stored: Json) -> Any:
    try:
        return PARTS[part](stored)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DamagedError(str(error)) from None


async def write_part(client: Client, ref: ReleaseRef, part: str, value: Json) -> None:
    packed = gzip.compress(orjson.dumps(value), compresslevel=3, mtime=0)
    if len(packed) > MAX_STORED:
        raise TooLargeError(f"it would take {len(packed)} bytes, and a ConfigMap holds {MAX_STORED}")
    body = CONFIG_MAPS.new(ref.journal(part), ref.namespace, labels={"cvo/journal": part}) | {
        "data": {"format": str(FORMAT)},
        "binaryData": {_KEY: base64.b64encode(packed).decode()},
    }
    await client.apply(CONFIG_MAPS, body)


def _unpack(config_map: Json) -> Json:
    version = int(dig(config_map, "data", "format"))
    if version > FORMAT:
        raise _FormatError(f"it has format {version}, from a newer cvo; this one reads format {FORMAT}")
    packed = base64.b64decode(config_map["binaryData"][_KEY])
    stored: Json = orjson.loads(zlib.decompressobj(wbits=31).decompress(packed, _MAX_UNPACKED))
    return stored
