"""Reads a payload's files from a folder or a tar archive, with nothing unpacked to disk."""

import lzma
import os
import posixpath
import tarfile
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from cvo.errors import UsageError
from cvo.payload.tar import Archive

MAX_FILE_SIZE = 32 * 2**20
MAX_ARCHIVE_SIZE = 512 * 2**20
MAX_FILES = 100_000
METADATA = "release-metadata"
IMAGE_REFERENCES = "image-references"
FOLDERS = ("manifests", "release-manifests")

_LINK_DEPTH = 2
"""A link to a folder is followed only this near the top, so that a loop of links ends."""
# Git's and a filesystem's own, and the copies that the kubelet keeps in a mounted volume.
_NOT_SEARCHED = (".git", "lost+found")
_VOLUME_COPY = ".."

Tree = dict[str, Callable[[], bytes]]
"""Each file's relative path, and a function that reads it or raises OSError.

A path that ends in / is a folder that could not be searched.
"""


class FileTooLargeError(OSError):
    pass


def looks_like_payload_file(path: str) -> bool:
    """By its name alone, and so not in a folder such as .github."""
    *folders, name = path.lower().rstrip().split("/")
    named = name.endswith((".yaml", ".yml", ".json")) or name in (METADATA, IMAGE_REFERENCES)
    return named and not any(folder.startswith(".") for folder in folders)


def read_tree(source: Path) -> Tree:
    try:
        if source.is_dir():
            return {path: partial(read_file, source / path) for path in _walk(source)}
        with source.open("rb") as file:
            return read_archive(file)
    except FileNotFoundError:
        raise UsageError(f"the payload {source} does not exist") from None
    except tarfile.ReadError:
        raise UsageError(
            f"the payload {source} is neither a folder nor a whole tar archive",
            "Give --payload the folder that holds the manifests, or a .tar, .tar.gz or .tar.xz of it. "
            "A single file's name must end in .yaml, .yml or .json.",
        ) from None
    except (OSError, EOFError, tarfile.TarError, lzma.LZMAError, zlib.error) as error:
        raise UsageError(f"cannot read the payload {source}: {error}") from None


def _walk(root: Path) -> Iterator[str]:
    """Subfolders are searched only to notice manifests that will not be read."""
    waiting, count = deque([""]), 0
    while waiting:
        prefix = waiting.popleft()
        is_read = prefix.rstrip("/") in ("", *FOLDERS)
        try:
            if count > MAX_FILES and not is_read:
                raise OSError
            with os.scandir(root / prefix) as scan:
                entries = list(scan)
        except OSError:
            if is_read:
                raise
            yield prefix
            continue
        count += len(entries)
        for entry in entries:
            if not prefix and root == Path("/") and entry.name not in FOLDERS:
                continue  # The rest of a container's filesystem is not the payload's.
            if not os.path.isdir(entry):  # noqa: PTH112  The others raise for a link that loops.
                yield prefix + entry.name
            elif entry.name in _NOT_SEARCHED or entry.name.startswith(_VOLUME_COPY):
                continue
            elif entry.is_symlink() and prefix.count("/") >= _LINK_DEPTH:
                yield f"{prefix}{entry.name}/"
            else:
                waiting.append(f"{prefix}{entry.name}/")


def read_file(path: Path) -> bytes:
    if not path.is_file():
        raise OSError("it is a broken link, or not a regular file")
    with path.open("rb") as file:
        return _within_limit(file.read(MAX_FILE_SIZE + 1))


def _within_limit(data: bytes) -> bytes:
    if len(data) > MAX_FILE_SIZE:
        raise FileTooLargeError(f"it is larger than {MAX_FILE_SIZE // 2**20} MiB")
    return data


def read_archive(source: BinaryIO) -> Tree:
    contents: dict[str, bytes] = {}
    links: dict[str, str] = {}
    with Archive.open(fileobj=source) as archive:
        for count, member in enumerate(iter(archive.next, None)):
            if archive.offset > MAX_ARCHIVE_SIZE or count >= MAX_FILES:
                raise OSError(f"it holds more than {MAX_ARCHIVE_SIZE // 2**20} MiB or {MAX_FILES} files")
            path = _normal(member.name)
            if posixpath.basename(path).startswith("._"):
                continue  # macOS tar stores each file's extended attributes under such a name.
            if member.issym():
                links[path] = _normal(posixpath.join(posixpath.dirname(path), member.linkname))
            elif member.islnk():
                links[path] = _normal(member.linkname)
            elif member.isfile() and (file := archive.extractfile(member)):
                contents[path] = file.read(MAX_FILE_SIZE + 1)
        # tarfile takes a cut in or before a header for the end.
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError

    def read(path: str) -> bytes:
        if (target := links.get(path, path)) not in contents:
            raise OSError("it links to something that is not a file of the archive")
        return _within_limit(contents[target])

    return _unwrap({path: partial(read, path) for path in (*contents, *links)})


def _normal(name: str) -> str:
    return posixpath.normpath(name).lstrip("/")


def _unwrap(tree: Tree) -> Tree:
    """Drops the folders that enclose everything, as in an archive made by `tar cf x.tar release/`."""
    while len(tops := {path.partition("/")[0] for path in tree}) == 1:
        top = tops.pop()
        if top in tree or top in FOLDERS:
            break
        tree = {path.partition("/")[2]: read for path, read in tree.items()}
    return tree
