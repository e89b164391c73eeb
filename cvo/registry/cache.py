"""Unpacked payloads, and charts, by digest. One rename adds or removes an entry, so writers need no lock."""

import os
import re
import shutil
import stat
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cvo.payload.metadata import own_architecture
from cvo.registry.errors import RegistryError

if sys.platform != "win32":
    import fcntl

MAX_ENTRIES = 8
MAX_SIZE = 2**30
IN_USE_SECONDS = 60
"""For this long after a pull, its caller may still be reading the entry."""
_ABANDONED_SECONDS = 6 * 3600
_SCRATCH = ".partial-"
_ENTRY = re.compile(r"sha(256|512)-[0-9a-f]{64,128}-\w*")


@dataclass(frozen=True, slots=True)
class Cache:
    root: Path
    of_charts: bool = False
    """Their entries have other names, so that a chart is never found where an image is asked for."""

    @classmethod
    def open(cls, root: Path | None) -> "Cache":
        if root:
            root.mkdir(parents=True, exist_ok=True)
            return cls(root)
        with suppress(OSError, RuntimeError):  # The user may have no home, or a read-only one.
            root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cvo", "images")
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if os.access(root, os.W_OK):
                return cls(root)
        return cls(_private_folder())

    def find(self, digest: str) -> Path | None:
        """Marks it as used."""
        entry = self._entry(digest)
        with suppress(OSError):
            os.utime(entry)
        return entry if entry.is_dir() else None

    def scratch(self) -> Path:
        return Path(tempfile.mkdtemp(prefix=_SCRATCH, dir=self.root))

    def keep(self, digest: str, folder: Path) -> Path:
        entry = self._entry(digest)
        os.utime(folder)
        try:
            folder.rename(entry)
        except OSError:
            if not self.find(digest):  # Otherwise another process was first, with the same content.
                raise
        self.trim(time.time())
        return entry

    def trim(self, now: float) -> None:
        """Evicts the least recently used entries that are not locked, and abandoned scratch folders."""
        entries: list[tuple[float, Path, int]] = []
        for path in self.root.iterdir():
            with suppress(OSError):
                age = now - path.stat().st_mtime
                if _ENTRY.fullmatch(path.name):
                    entries.append((age, path, sum(file.stat().st_size for file in path.rglob("*"))))
                elif path.name.startswith(_SCRATCH) and age > _ABANDONED_SECONDS:
                    shutil.rmtree(path)
        total = 0
        for count, (_, path, size) in enumerate(sorted(entries), 1):
            total += size
            with suppress(OSError):
                if (count > MAX_ENTRIES or total > MAX_SIZE) and now - path.stat().st_mtime > IN_USE_SECONDS:
                    with _unless_held(path):
                        shutil.rmtree(path.rename(self.root / f"{_SCRATCH}{uuid.uuid4().hex}"))

    def _entry(self, digest: str) -> Path:
        # An index unpacks differently on machines that may share a home.
        return self.root / f"{digest.replace(':', '-')}-{'chart' if self.of_charts else own_architecture()}"


def hold(entry: Path) -> None:
    """Keeps an entry from being trimmed until this process ends, where the system has locks."""
    if sys.platform != "win32":
        with suppress(OSError):
            fcntl.flock(os.open(entry, os.O_RDONLY), fcntl.LOCK_SH)


@contextmanager
def _unless_held(entry: Path) -> Iterator[None]:
    """Raises BlockingIOError if it is held. A file system that has no locks must still be trimmed."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            stack.callback(os.close, descriptor := os.open(entry, os.O_RDONLY))
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                if isinstance(error, BlockingIOError):
                    raise
        yield


def _private_folder() -> Path:
    """Cached content is trusted, so no other user may be able to write to this folder."""
    folder = Path(tempfile.gettempdir(), f"cvo-images-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o002:
        raise RegistryError(f"the cache {folder} is open to other users", "Remove it, or set XDG_CACHE_HOME.")
    return folder
