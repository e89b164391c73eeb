"""The list of a release's stored payloads, with the digest of each. Pure."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
from msgspec.structs import replace

from cvo.objects import Json, dig
from cvo.state.journal_format import UnreadableError

FORMAT = 1
KEPT = 5
"""And the last that completed, if none of those did."""


class IndexEntry(msgspec.Struct, frozen=True, rename="camel"):
    version: str
    image: str
    release_id: str
    version_hash: str
    digest: str
    """The SHA-256 of its parts, joined."""
    parts: Annotated[int, msgspec.Meta(ge=1, le=1000)]
    visit: int
    """The Plan's, when it was stored."""
    completed: bool = False
    """It is known to have completed. This is noted when the next payload is stored."""


def with_entry(entries: Sequence[IndexEntry], new: IndexEntry, completed: str) -> list[IndexEntry]:
    """Newest first. `completed` is the ID of a release that has completed, or empty."""
    done = {completed, *(each.release_id for each in entries if each.completed)}
    others = (each for each in entries if each.release_id != new.release_id)
    ordered = [replace(each, completed=each.release_id in done) for each in (new, *others)]
    way_back = next((each for each in ordered[1:] if each.completed), None)
    return [each for number, each in enumerate(ordered) if number < KEPT or each is way_back]


def pack(entries: Sequence[IndexEntry]) -> Json:
    """The content of a ConfigMap."""
    return {"data": {"format": str(FORMAT), "payloads.json": msgspec.json.encode(entries).decode()}}


def unpack(config_map: Json) -> list[IndexEntry]:
    try:
        if (version := int(dig(config_map, "data", "format"))) <= FORMAT:
            return msgspec.json.decode(config_map["data"]["payloads.json"], type=list[IndexEntry])
    except (ValueError, LookupError, TypeError):
        raise UnreadableError("it is damaged; delete it to start a new one") from None
    raise UnreadableError(f"it has format {version}, from a newer cvo; this one reads format {FORMAT}")
