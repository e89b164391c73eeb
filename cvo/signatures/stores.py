"""Stores laid out as `<base>/<algo>=<hex>/signature-<n>`, on the web or on disk."""

import asyncio
import os
import stat
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit, urlunsplit

from cvo.digests import is_digest
from cvo.errors import UsageError
from cvo.net import http
from cvo.net.errors import StatusError, WebError
from cvo.signatures.packets import MAX_SIGNATURE_BYTES

_NUMBERS = range(1, 10)
# Nine of these fit in the time that a verification has.
_REQUEST_SECONDS = 12.0


class Found(NamedTuple):
    place: str
    signature: bytes


def is_file_url(url: object) -> bool:
    if not isinstance(url, str) or not url.isprintable():
        return False
    try:
        parts = urlsplit(url)
        return parts.scheme == "file" and parts.netloc in ("", "localhost") and parts.path.startswith("/")
    except ValueError:
        return False


async def read_store(url: str, digest: str, egress: http.EgressConfig) -> AsyncIterator[Found | str]:
    """Each signature, or else what went wrong. No password or query of the URL is shown."""
    base = urlsplit(url)
    root = base.path.rstrip("/")
    shown = ("file://" if base.scheme == "file" else http.origin(url)) + root
    for number in _NUMBERS:
        name = _name(digest, number)
        try:
            if base.scheme == "file":
                signature = await asyncio.to_thread(_read_file, Path(unquote(root) or "/", name))
            else:
                address = urlunsplit(base._replace(path=f"{root}/{name}"))
                signature = await http.get(
                    address, egress, limit=MAX_SIGNATURE_BYTES, seconds=_REQUEST_SECONDS
                )
        except (WebError, OSError, ValueError) as error:
            if isinstance(error, FileNotFoundError) or (
                isinstance(error, StatusError) and error.status == 404
            ):
                if number == 1:
                    yield f"{shown} has no signature for this digest"
                return
            yield f"{shown}: {getattr(error, 'strerror', None) or error}"
        else:
            yield Found(f"{shown} signature-{number}", signature)


def add_to_store(folder: Path, digest: str, signature: bytes) -> Path:
    """Takes the first free number, since readers stop at a gap."""
    for number in _NUMBERS:
        path = folder / _name(digest, number)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if _create(path, signature):
                return path
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
    raise UsageError(
        f"{path.parent} already has {len(_NUMBERS)} signatures, and no more are read",
        "Delete one that is no longer needed.",
    )


def _name(digest: str, number: int) -> str:
    if not is_digest(digest):
        raise ValueError(f"not a digest: {digest!r}")
    return f"{digest.replace(':', '=')}/signature-{number}"


def _create(path: Path, content: bytes) -> bool:
    try:
        file = path.open("xb")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(content)
    except OSError:
        path.unlink()
        raise
    return True


def _read_file(path: Path) -> bytes:
    """One byte past the limit, so that the excess is noticed. Opening a pipe must not block."""
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise OSError(f"{path.name} is not a regular file")
        return file.read(MAX_SIGNATURE_BYTES + 1)
