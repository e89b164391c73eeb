"""A snapshot as one file: a gzipped tar of snapshot.json, and of explain.txt for people."""

import gzip
import lzma
import tarfile
import zlib
from dataclasses import fields
from pathlib import Path

import msgspec
import orjson

from cvo.errors import UsageError
from cvo.explain.detector_context import Analysis
from cvo.explain.overview_text import headline, overview
from cvo.explain.run_detectors import diagnose
from cvo.explain.snapshot import Snapshot, parse_time
from cvo.objects import POD, Json
from cvo.payload.tar import Archive, make_tar
from cvo.state import inventory, plan
from cvo.state.journal_format import INVENTORY, PLAN, TIMELINE, parse

FORMAT = 1
MAX_SIZE = 256 * 2**20

_SNAPSHOT = "snapshot.json"


def pack(snapshot: Snapshot, explanation: str) -> bytes:
    stored = {"format": FORMAT} | {field.name: getattr(snapshot, field.name) for field in fields(Snapshot)}
    stored |= {
        PLAN: snapshot.plan and plan.to_json(snapshot.plan),
        INVENTORY: inventory.to_json(snapshot.inventory)["objects"],
        TIMELINE: snapshot.timeline.entries,
    }
    members = {
        _SNAPSHOT: orjson.dumps(stored, default=list, option=orjson.OPT_INDENT_2),
        "explain.txt": explanation.encode(),
    }
    return gzip.compress(make_tar(members, mtime=int(snapshot.taken.timestamp())), compresslevel=6)


def read_archive(path: Path) -> Snapshot:
    """Nothing is unpacked to disk."""
    try:
        with Archive.open(path) as archive:
            member = archive.next()
            file = archive.extractfile(member) if member and member.isfile() else None
            if not (member and file and member.name == _SNAPSHOT):
                raise tarfile.ReadError
            if member.size > MAX_SIZE:
                raise UsageError(f"{path}: its {_SNAPSHOT} is larger than {MAX_SIZE // 2**20} MiB")
            stored = orjson.loads(file.read())
        if stored["format"] > FORMAT:
            raise UsageError(
                f"{path} has format {stored['format']}, from a newer cvo; this one reads format {FORMAT}",
                "Update cvo.",
            )
        return _parse(stored)
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError):
        raise UsageError(f"{path} is not a whole archive from `cvo gather`") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise UsageError(f"{path}: its {_SNAPSHOT} is damaged") from None


def _parse(stored: Json) -> Snapshot:
    converted = {
        "taken": parse_time(stored["taken"]),
        PLAN: None if stored.get(PLAN) is None else parse(PLAN, stored[PLAN]),
        INVENTORY: parse(INVENTORY, {"objects": stored.get(INVENTORY, [])}),
        TIMELINE: parse(TIMELINE, {"entries": stored.get(TIMELINE, [])}),
    }
    snapshot = msgspec.convert(stored | converted, Snapshot)
    # No API server has validated its objects, so their shape is checked by using them.
    snapshot.of(POD)
    analysis = Analysis(snapshot)
    headline(analysis)
    overview(analysis)
    diagnose(analysis)
    return snapshot
