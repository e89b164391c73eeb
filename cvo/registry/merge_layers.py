"""Stacks layers' changes in memory, and writes the result as nothing but folders and regular files."""

import posixpath
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from cvo.payload.sources import FOLDERS
from cvo.registry.errors import RegistryError
from cvo.registry.read_layer import Changes, Folder, LayerFile, LayerLink, LayerReader, Name, Special

_MAX_LINK_DEPTH = 16

Tree = dict[str, "Node"]
Node = Tree | LayerFile | LayerLink | Special


def stack(layers: Iterable[Changes]) -> dict[Name, LayerFile]:
    """The files that are left, given the lowest layer first. A link stands for the file that it names."""
    root: Tree = {}
    for changes in layers:
        for name in changes.removed:
            if isinstance(parent := _find(root, name[:-1]), dict):
                parent.pop(name[-1], None)
        for name in changes.emptied:
            if isinstance(folder := _find(root, name), dict):
                folder.clear()
        for name, entry in changes.added:
            parent = _parent(root, name)
            if isinstance(entry, Folder):
                if not isinstance(parent.get(name[-1]), dict):
                    parent[name[-1]] = {}
            elif isinstance(entry, LayerLink) and entry.hard:
                # It keeps the content that its target has now.
                target = _find(root, _parts(entry.target))
                parent[name[-1]] = target if isinstance(target, LayerFile | LayerLink) else entry
            else:
                parent[name[-1]] = entry
    for top, node in root.items():
        if not isinstance(node, dict):
            raise RegistryError(f"/{top} is not a folder")
    return {name: _file(root, name) for name in _leaves(root, ())}


def write(files: dict[Name, LayerFile], root: Path, reader: LayerReader) -> None:
    # Links multiply what the layers held.
    if sum(file.size for file in files.values()) > (limit := reader.limits.payload_bytes):
        raise RegistryError(f"the payload holds more than {limit // 2**20} MiB, counting its links")
    for folder in FOLDERS:
        (root / folder).mkdir(parents=True)
    placed: dict[LayerFile, Path] = {}
    for name, file in files.items():
        reader.count(0)
        path = root.joinpath(*name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            raise RegistryError(f"this filesystem cannot tell {'/'.join(name)} from another file's name")
        if file in placed:
            shutil.copyfile(placed[file], path)
        else:
            placed[file] = file.stored.rename(path)


def _parts(path: str) -> Name:
    return tuple(filter(None, posixpath.normpath(f"/{path}").split("/")))


def _find(root: Tree, name: Name) -> Node | None:
    node: Node | None = root
    for part in name:
        node = node.get(part) if isinstance(node, dict) else None
    return node


def _parent(root: Tree, name: Name) -> Tree:
    folder = root
    for part in name[:-1]:
        if not isinstance(child := folder.setdefault(part, {}), dict):
            raise RegistryError(f"{'/'.join(name)} lies beneath {part}, which is not a folder")
        folder = child
    return folder


def _leaves(folder: Tree, at: Name) -> Iterator[Name]:
    for part, node in folder.items():
        if isinstance(node, dict):
            yield from _leaves(node, (*at, part))
        else:
            yield (*at, part)


def _file(root: Tree, name: Name) -> LayerFile:
    at = name
    for _ in range(_MAX_LINK_DEPTH):
        node = _find(root, at)
        if isinstance(node, LayerFile):
            return node
        if isinstance(node, Special):
            raise RegistryError(f"{'/'.join(at)} is not a regular file")
        if not isinstance(node, LayerLink) or node.hard:
            break
        at = _parts(posixpath.join("/", *at[:-1], node.target))
    raise RegistryError(f"{'/'.join(name)} links to something that is not a file of the payload")
