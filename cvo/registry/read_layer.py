"""Reads what one layer changes in the payload's folders. No name from a layer reaches the disk here."""

import gzip
import io
import posixpath
import re
import sys
import tarfile
import threading
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, cast

from cvo.payload.sources import FOLDERS, MAX_ARCHIVE_SIZE, MAX_FILE_SIZE, MAX_FILES
from cvo.payload.tar import MALFORMED, MAX_HEADER_SIZE, BoundedTarFile, HeaderTooLargeError
from cvo.registry.errors import RegistryError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

WHITEOUT = ".wh."
OPAQUE = ".wh..wh..opq"
MAX_PATH_LENGTH = 1024
MAX_DEPTH = 16
# A frame of data, or a skippable frame.
_ZSTD_MAGIC = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")

Name = tuple[str, ...]
"""The parts of a path, from the image's root."""


@dataclass(frozen=True, slots=True)
class Limits:
    payload_bytes: int = MAX_ARCHIVE_SIZE
    payload_entries: int = MAX_FILES
    file_bytes: int = MAX_FILE_SIZE
    image_bytes: int = 8 * 2**30
    image_entries: int = 2_000_000


@dataclass(frozen=True, slots=True)
class LayerFile:
    stored: Path
    size: int


@dataclass(frozen=True, slots=True)
class Folder:
    pass


@dataclass(frozen=True, slots=True)
class LayerLink:
    target: str
    hard: bool


@dataclass(frozen=True, slots=True)
class Special:
    """A device or a pipe."""


Entry = LayerFile | Folder | LayerLink | Special


@dataclass(slots=True)
class Changes:
    """Removals apply to lower layers only, wherever they stand in the archive."""

    removed: set[Name] = field(default_factory=set)
    emptied: set[Name] = field(default_factory=set)
    added: list[tuple[Name, Entry]] = field(default_factory=list)

    def hides(self, folder: str) -> bool:
        """Whether nothing that lower layers have in that top folder is left."""
        return (folder,) in self.removed or not self.emptied.isdisjoint({(), (folder,)})


class LayerReader:
    """Applies one set of limits to all of an image's layers, and keeps their files in `store`, by number."""

    def __init__(self, store: Path, limits: Limits | None = None) -> None:
        self.limits = limits or Limits()
        self.stop = threading.Event()
        self._store = store
        self._image_bytes = self._image_entries = self._payload_bytes = self._payload_entries = 0

    def read(self, blob: IO[bytes]) -> Changes:
        changes = Changes()
        try:
            stream = _Stream(_decompressed(blob, self), self)
            if stream.is_empty():
                return changes
            with BoundedTarFile(fileobj=cast(IO[bytes], stream), encoding="utf-8") as archive:
                while member := archive.next():
                    self._add_member(member, stream, changes)
            if any(stream.last_read):  # tarfile takes a cut in a header for the end.
                raise tarfile.ReadError
        except HeaderTooLargeError:
            raise RegistryError(f"a layer has a header of more than {MAX_HEADER_SIZE // 2**10} KiB") from None
        except zstd.ZstdError as error:
            raise RegistryError(
                f"a layer cannot be decompressed: {error}",
                "If it was compressed with a window of more than 128 MiB, compress it with a smaller one.",
            ) from None
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, *MALFORMED):
            raise RegistryError("a layer is not a whole tar archive, plain, gzip or zstd") from None
        return changes

    def count(self, size: int) -> None:
        if self.stop.is_set():
            raise RegistryError("the pull was cancelled")
        self._image_bytes += size
        _check_limit(self._image_bytes, self.limits.image_bytes, "the layers unpack to", "bytes")

    def _add_member(self, member: tarfile.TarInfo, stream: "_Stream", changes: Changes) -> None:
        self._image_entries += 1
        _check_limit(self._image_entries, self.limits.image_entries, "the layers hold", "entries")
        name = tuple(part for part in member.name.split("/") if part not in ("", "."))
        if ".." in name:
            raise RegistryError(f'a layer has the entry "{member.name[:200]}", with .. in its path')
        if not name or not (name[0].removeprefix(WHITEOUT) in FOLDERS or name == (OPAQUE,)):
            return
        self._payload_entries += 1
        _check_limit(self._payload_entries, self.limits.payload_entries, "the payload holds", "entries")
        if len(name) > MAX_DEPTH or max(len(member.name), len(member.linkname)) > MAX_PATH_LENGTH:
            raise RegistryError(f"the path or link of {member.name[:200]} is too long or too deep")
        if "\0" in member.name or "\\" in member.name:
            raise RegistryError(f'a layer has the entry "{member.name}", which is not a valid path')
        if any(part.startswith(WHITEOUT) for part in name[:-1]):
            return
        if name[-1] == OPAQUE:
            changes.emptied.add(name[:-1])
        elif name[-1].startswith(WHITEOUT):
            changes.removed.add((*name[:-1], name[-1].removeprefix(WHITEOUT)))
        else:
            changes.added.append((name, self._entry(member, stream)))

    def _entry(self, member: tarfile.TarInfo, stream: "_Stream") -> Entry:
        if member.isdir():
            return Folder()
        if member.issym() or member.islnk():
            return LayerLink(member.linkname, hard=member.islnk())
        if not member.isfile() or member.issparse():
            return Special()
        if member.size < 0:
            raise tarfile.ReadError
        _check_limit(member.size, self.limits.file_bytes, f"{posixpath.normpath(member.name)} holds", "bytes")
        self._payload_bytes += member.size
        _check_limit(self._payload_bytes, self.limits.payload_bytes, "the payload holds", "bytes")
        stored = self._store / str(self._payload_entries)
        with stored.open("xb") as file:
            stream.advance(member.size, file)
        return LayerFile(stored, member.size)


def _check_limit(amount: int, limit: int, what: str, unit: str) -> None:
    if amount > limit:
        shown = f"{limit // 2**20:,} MiB" if unit == "bytes" and limit >= 2**20 else f"{limit:,} {unit}"
        raise RegistryError(f"{what} more than {shown}")


def _decompressed(blob: IO[bytes], reader: LayerReader) -> IO[bytes]:
    """By content, as container runtimes do: media types are often wrong."""
    magic = blob.read(4)
    blob.seek(0)
    if _ZSTD_MAGIC.match(magic):
        return cast(IO[bytes], zstd.ZstdFile(_Cancellable(blob, reader)))
    if magic.startswith(b"\x1f\x8b"):
        return cast(IO[bytes], gzip.GzipFile(fileobj=_Cancellable(blob, reader), mode="rb"))
    return blob


class _Cancellable(io.BufferedIOBase):
    """A decompressor may pass any number of empty frames before it returns a byte."""

    def __init__(self, blob: IO[bytes], reader: LayerReader) -> None:
        self._blob = blob
        self._reader = reader

    def read(self, size: int | None = -1) -> bytes:
        self._reader.count(0)
        return self._blob.read(-1 if size is None else size)

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._blob.seek(offset, whence)


class _Stream:
    """What tarfile reads headers from. It only goes forward, and counts every byte."""

    def __init__(self, source: IO[bytes], reader: LayerReader) -> None:
        self._source = source
        self._reader = reader
        self._position = 0
        self.last_read = b""

    def is_empty(self) -> bool:
        empty = not self._source.read(1)
        self._source.seek(0)
        return empty

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        self.advance(position - self._position)

    def read(self, size: int) -> bytes:
        self.last_read = self._next(size)
        return self.last_read

    def advance(self, size: int, into: IO[bytes] | None = None) -> None:
        while size:
            if size < 0 or not (chunk := self._next(min(size, 2**18))):
                raise tarfile.ReadError
            size -= len(chunk)
            if into:
                into.write(chunk)

    def _next(self, size: int) -> bytes:
        chunk = self._source.read(size)
        self._position += len(chunk)
        self._reader.count(len(chunk))
        return chunk
