"""Reads a payload's files from a folder or a tar archive, with nothing unpacked to disk."""

import lzma
import os
import posixpath
import tarfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from cvo.errors import UsageError
from cvo.payload.tar import Archive

MAX_FILE_SIZE = 32 * 2**20
MAX_ARCHIVE_SIZE = 512 * 2**20
MAX_FILES = 100_000
METADATA = "release-metadata"
IMAGE_REFERENCES = "image-references"
FOLDERS = ("manifests", "release-manifests")

# Deep enough to notice manifests in a subfolder of release-manifests/.
_DEPTH = 3

Tree = dict[str, Callable[[], bytes]]
"""Each file's relative path, and a function that reads it or raises OSError."""


def looks_like_payload_file(path: str) -> bool:
    name = posixpath.basename(path).lower().rstrip()
    return name.endswith((".yaml", ".yml", ".json")) or name in (METADATA, IMAGE_REFERENCES)


def read_tree(source: Path) -> Tree:
    try:
        if source.is_dir():
            return {path: partial(read_file, source / path) for path in _walk(source, "", _DEPTH)}
        return _read_archive(source)
    except FileNotFoundError:
        raise UsageError(f"the payload {source} does not exist") from None
    except tarfile.ReadError:
        raise UsageError(
            f"the payload {source} is neither a folder nor a whole tar archive",
            "Give --payload the folder that holds the manifests, or a .tar, .tar.gz or .tar.xz of it.",
        ) from None
    except (OSError, EOFError, tarfile.TarError, lzma.LZMAError, zlib.error) as error:
        raise UsageError(f"cannot read the payload {source}: {error}") from None


def _walk(folder: Path, prefix: str, depth: int) -> Iterator[str]:
    with os.scandir(folder) as scan:
        entries = list(scan)
    for entry in entries:
        if not prefix and folder == Path("/") and entry.name not in FOLDERS:
            continue  # The rest of a container's filesystem is not the payload's.
        if not entry.is_dir():
            yield prefix + entry.name
        elif depth > 1 and not entry.name.startswith("."):
            try:
                yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", depth - 1)
            except PermissionError:
                if not prefix and entry.name in FOLDERS:
                    raise


def read_file(path: Path) -> bytes:
    if not path.is_file():
        raise OSError("it is a broken link, or not a regular file")
    with path.open("rb") as file:
        return _within_limit(file.read(MAX_FILE_SIZE + 1))


def _within_limit(data: bytes) -> bytes:
    if len(data) > MAX_FILE_SIZE:
        raise OSError(f"it is larger than {MAX_FILE_SIZE // 2**20} MiB")
    return data


def _read_archive(source: Path) -> Tree:
    contents: dict[str, bytes] = {}
    links: dict[str, str] = {}
    with Archive.open(source) as archive:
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
        # tarfile takes a cut between two members, or a damaged header, for the end.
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
