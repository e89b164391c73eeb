"""Reads a tar archive that anyone may have made: a bad header is a ReadError, and takes little memory."""

import tarfile
from typing import Any

MAX_HEADER_SIZE = 64 * 2**10
"""All that describes one member, which tarfile would read whole however long it claims to be."""

MALFORMED = (ValueError, IndexError, OverflowError, RecursionError)
"""What tarfile lets out, besides its own errors."""


class Archive(tarfile.TarFile):
    """It forgets each member, so call `next` and do not iterate."""

    def next(self) -> tarfile.TarInfo | None:
        whole = self.fileobj
        self.fileobj = _Rationed(whole)
        try:
            member = super().next()
        except MALFORMED:
            raise tarfile.ReadError from None
        finally:
            self.fileobj, self.pax_headers = whole, {}
            self.members.clear()  # type: ignore[attr-defined]
        if member and (member.size < 0 or member.issparse()):
            raise tarfile.ReadError
        return member


class _Rationed:
    def __init__(self, file: Any) -> None:
        self._file, self._left = file, MAX_HEADER_SIZE

    def read(self, size: int, /) -> bytes:
        if not 0 <= size <= self._left:
            raise tarfile.ReadError
        self._left -= size
        return bytes(self._file.read(size))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)
