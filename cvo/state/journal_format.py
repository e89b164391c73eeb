"""The journal's three parts, each as gzipped JSON in a ConfigMap. Pure."""

import base64
import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import orjson

from cvo.objects import Json, dig
from cvo.plan.model import Plan
from cvo.state import inventory, plan, timeline
from cvo.state.inventory import Inventory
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


class UnreadableError(ValueError):
    pass


class TooLargeError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Journal:
    plan: Plan | None = None
    inventory: Inventory = field(default_factory=dict)
    timeline: JournalTimeline = field(default_factory=JournalTimeline)
    unreadable: dict[str, str] = field(default_factory=dict)
    """By the name of its ConfigMap, why a part that exists cannot be read. It is never overwritten."""


def parse(part: str, stored: Json) -> Any:
    with _maybe_damaged():
        return PARTS[part](stored)


def pack(value: Json) -> Json:
    """The content of a ConfigMap."""
    packed = gzip.compress(orjson.dumps(value), compresslevel=3, mtime=0)
    if len(packed) > MAX_STORED:
        raise TooLargeError(f"it would take {len(packed)} bytes, and a ConfigMap holds {MAX_STORED}")
    return {"data": {"format": str(FORMAT)}, "binaryData": {_KEY: base64.b64encode(packed).decode()}}


def unpack(part: str, config_map: Json) -> Any:
    with _maybe_damaged():
        if (version := int(dig(config_map, "data", "format"))) <= FORMAT:
            packed = base64.b64decode(config_map["binaryData"][_KEY])
            return parse(part, orjson.loads(zlib.decompressobj(wbits=31).decompress(packed, _MAX_UNPACKED)))
    raise UnreadableError(f"it has format {version}, from a newer cvo; this one reads format {FORMAT}")


@contextmanager
def _maybe_damaged() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, zlib.error):
        raise UnreadableError("it is damaged; delete it to start a new one") from None
