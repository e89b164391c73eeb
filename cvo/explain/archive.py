"""A snapshot as one file: a gzipped tar of snapshot.json, and of explain.txt for people."""

import io
import lzma
import tarfile
import zlib
from dataclasses import fields
from pathlib import Path

import orjson

from cvo.errors import UsageError
from cvo.explain.analysis import Analysis
from cvo.explain.diagnosis import diagnose
from cvo.explain.overview import headline, overview
from cvo.explain.snapshot import Snapshot, moment
from cvo.payload.tar import Archive
from cvo.state.journal import INVENTORY, PLAN, TIMELINE, parse

FORMAT = 1
MAX_SIZE = 256 * 2**20

_SNAPSHOT = "snapshot.json"


def pack(snapshot: Snapshot, explanation: str) -> bytes:
    stored = {"format": FORMAT} | {field.name: getattr(snapshot, field.name) for field in fields(Snapshot)}
    members = {
        _SNAPSHOT: orjson.dumps(stored, option=orjson.OPT_INDENT_2),
        "explain.txt": explanation.encode(),
    }
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=6) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), int(snapshot.taken.timestamp())
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def read_archive(path: Path) -> Snapshot:
    """Nothing is unpacked to disk."""
    try:
        with Archive.open(path) as archive:
            member = archive.next()
            if (
                not member
                or member.name != _SNAPSHOT
                or not (file := member.isfile() and archive.extractfile(member))
            ):
                raise tarfile.ReadError
            if member.size > MAX_SIZE:
                raise UsageError(f"{path}: its {_SNAPSHOT} is larger than {MAX_SIZE // 2**20} MiB")
            stored = orjson.loads(file.read())
        if stored["format"] > FORMAT:
            raise UsageError(
                f"{path} has format {stored['format']}, from a newer cvo; this one reads format {FORMAT}",
                "Update cvo.",
            )
        known = {field.name: stored[field.name] for field in fields(Snapshot) if field.name in stored}
        known["taken"] = moment(stored["taken"])
        snapshot = Snapshot(**known)
        _try_out(snapshot)
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError):
        raise UsageError(f"{path} is not a whole archive from `cvo gather`") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UsageError(f"{path}: its {_SNAPSHOT} is damaged") from None
    return snapshot


def _try_out(snapshot: Snapshot) -> None:
    """Its objects have passed no API server on the way back in, so the test of their shape is to use them."""
    parts = {INVENTORY: {"objects": snapshot.inventory}, TIMELINE: {"entries": snapshot.timeline}}
    for part, stored in (parts | ({} if snapshot.plan is None else {PLAN: snapshot.plan})).items():
        parse(part, stored)
    case = Analysis(snapshot)
    snapshot.taken.timestamp()
    snapshot.operator("")
    "".join([snapshot.context, *snapshot.gaps, *snapshot.logs.values(), headline(case)])
    overview(case)
    diagnose(case)
