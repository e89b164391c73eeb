"""Writes reproducible tar archives, and reads untrusted ones in bounded memory."""

import io
import tarfile
from collections.abc import Iterable, Mapping
from typing import Any, Self

MAX_HEADER_SIZE = 64 * 2**10
"""For all the headers of one member. tarfile would read them whole, whatever size they claim."""

MALFORMED = (ValueError, IndexError, OverflowError, RecursionError)
"""What tarfile raises for a bad archive, besides its own errors."""


class HeaderTooLargeError(tarfile.ReadError):
    pass


class _Member(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.InvalidHeaderError:  # type: ignore[attr-defined]
            # After the first member, tarfile would take it for the end.
            raise tarfile.ReadError from None


class BoundedTarFile(tarfile.TarFile):
    """Raises ReadError for any bad header. It keeps no list of members, so call `next` and do not iterate."""

    tarinfo = _Member

    def next(self) -> tarfile.TarInfo | None:
        unlimited = self.fileobj
        self.fileobj = _HeaderReader(unlimited)
        try:
            return super().next()
        except MALFORMED:
            raise tarfile.ReadError from None
        finally:
            self.fileobj, self.pax_headers = unlimited, {}
            self.members.clear()  # type: ignore[attr-defined]


class Archive(BoundedTarFile):
    """Also rejects sparse members and negative sizes, so that any member is safe to extract."""

    def next(self) -> tarfile.TarInfo | None:
        member = super().next()
        if member and (member.size < 0 or member.issparse()):
            raise tarfile.ReadError
        return member


class _HeaderReader:
    def __init__(self, file: Any) -> None:
        self._file, self._left = file, MAX_HEADER_SIZE

    def read(self, size: int, /) -> bytes:
        if not 0 <= size <= self._left:
            raise HeaderTooLargeError
        self._left -= size
        return bytes(self._file.read(size))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


def make_tar(files: Mapping[str, bytes], *, folders: Iterable[str] = (), mtime: int = 0) -> bytes:
    """An uncompressed archive of the folders and then the files, in the order given."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.PAX_FORMAT, encoding="utf-8") as archive:
        for folder in folders:
            entry = tarfile.TarInfo(folder)
            entry.type, entry.mode, entry.mtime = tarfile.DIRTYPE, 0o755, mtime
            archive.addfile(entry)
        for path, content in files.items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mtime = len(content), mtime
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()
