"""Plans a container's file system: the host's, with the pod's volumes at their paths. It only reads.

A mount point is never made in a folder of the host. Where one is missing, the container gets a tmpfs in
place of that folder, and each of the folder's entries is mounted in it.
"""

# A folder may have thousands of entries, and pathlib is slow and raises for closed ones.
# ruff: noqa: PTH112, PTH114, PTH115, PTH208

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Step = tuple[Literal["folder", "file", "link", "tmpfs", "host", "volume", "read-only"], str, str]
"""What to make or mount, its path in the container, and its source."""


@dataclass(frozen=True, slots=True)
class Mount:
    source: Path
    read_only: bool = False


def plan_mounts(mounts: Mapping[str, Mount], needed: Iterable[str], homes: Iterable[str]) -> list[Step]:
    """No volume hides a `needed` path of the host, or what is in one of the `homes`."""
    folders = {os.path.realpath(path) for path in homes}
    paths = {form(path) for path in (*needed, *homes) for form in (os.path.normpath, os.path.realpath)}
    return list(_Planner(_resolved(mounts), set(filter(os.path.exists, paths)), folders).copy_folder(""))


def _resolved(mounts: Mapping[str, Mount]) -> dict[str, Mount]:
    """Follows the host's links, such as /var/run, but not those that a volume hides."""
    found = {}
    for path, mount in mounts.items():
        outer = min((other for other in mounts if f"{path}/".startswith(f"{other}/")), key=len)
        found[os.path.realpath(outer) + path.removeprefix(outer)] = mount
    return found


def _next_names(folder: str, paths: Iterable[str]) -> set[str]:
    """The entries of `folder` that lead to one of `paths`."""
    inside = (path.removeprefix(f"{folder}/") for path in paths if path.startswith(f"{folder}/"))
    return {path.partition("/")[0] for path in inside} - {""}


def _entries(folder: str | Path) -> set[str]:
    with suppress(OSError):
        return set(os.listdir(folder))
    return set()


def _has_content(path: Path) -> bool:
    """The mount points of an earlier run have none."""
    return bool(path.stat().st_size if path.is_file() else _entries(path))


@dataclass(frozen=True, slots=True)
class _Planner:
    mounts: Mapping[str, Mount]
    needed: set[str]
    homes: set[str]

    def copy_folder(self, path: str) -> Iterator[Step]:
        for name in sorted(_entries(path or "/") | _next_names(path, [*self.mounts, *self.needed])):
            yield from self._create(f"{path}/{name}", from_host=True)

    def _create(self, path: str, *, from_host: bool) -> Iterator[Step]:
        """Its parent is the pod's own: a tmpfs or a volume."""
        below = sorted(_next_names(path, self.mounts))
        if path in self.mounts:
            yield "folder" if self._is_folder(path) else "file", path, ""
            yield from self._volume(path)
        elif below and not (from_host and os.path.isdir(path)):
            yield "folder", path, ""
            for name in below:
                yield from self._create(f"{path}/{name}", from_host=False)
        elif os.path.islink(path) and not below:
            with suppress(OSError):
                yield "link", path, os.readlink(path)
        else:
            yield "folder" if os.path.isdir(path) else "file", path, ""
            if self._has_mount_points(path):
                yield "host", path, path
            yield from self._on_host(path)

    def _on_host(self, path: str) -> Iterator[Step]:
        """It exists, and may be the host's own, so nothing is made in it."""
        if path in self.mounts:
            yield from self._volume(path)
        elif self._has_mount_points(path):
            for name in sorted(_next_names(path, self.mounts)):
                yield from self._on_host(f"{path}/{name}")
        else:
            yield "tmpfs", path, ""
            yield from self.copy_folder(path)

    def _volume(self, path: str) -> Iterator[Step]:
        mount = self.mounts[path]
        yield "volume", path, str(mount.source)
        shown = _entries(path) if path in self.homes else _next_names(path, self.needed)
        shown = {name for name in shown if not _has_content(mount.source / name)}
        for name in sorted(shown | _next_names(path, self.mounts)):
            yield from self._create(f"{path}/{name}", from_host=name in shown)
        if mount.read_only:
            yield "read-only", path, ""

    def _is_folder(self, path: str) -> bool:
        return path not in self.mounts or self.mounts[path].source.is_dir()

    def _has_mount_points(self, folder: str) -> bool:
        paths = [f"{folder}/{name}" for name in _next_names(folder, self.mounts)]
        return all(
            not os.path.islink(path) and (os.path.isdir if self._is_folder(path) else os.path.isfile)(path)
            for path in paths
        )
