"""Decides which of a payload's files are read, in what order, and at which run level."""

import os
import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass

from cvo.payload.sources import IMAGE_REFERENCES, METADATA, looks_like_payload_file

EXTENSIONS = (".yaml", ".yml", ".json")
_RELEASE_NAME = re.compile(r"0000_([0-9]+)_([a-zA-Z0-9]+(?:-[a-zA-Z0-9]+)*)_")
_PLAIN_NAME = re.compile(r"([0-9]*)[-_. ]*(.*)\.\w+", re.DOTALL)

UNNUMBERED = "last"
"""The run level of a plain folder's files that start with no number."""


@dataclass(frozen=True, slots=True)
class File:
    path: str
    level: str | None
    """None for a file of a release that is not named 0000_LEVEL_COMPONENT_."""
    component: str
    templated: bool = False
    namespace: str = ""
    """Its component's, for the objects that name none."""
    chart: str = ""
    """If a chart has rendered it, a digest of that chart and its values."""
    first: bool = False
    """It is from a chart's `crds/`, which come even before its hooks."""

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


@dataclass(frozen=True, slots=True)
class Layout:
    files: tuple[File, ...]
    plain: bool
    metadata: str
    image_references: str
    warnings: tuple[str, ...]
    paths: tuple[str, ...]
    """Every file, read or not."""


def detect_layout(paths: Collection[str]) -> Layout:
    tops = {path.partition("/")[0] for path in paths if "/" in path}
    loose = any("/" not in path and path.endswith(EXTENSIONS) for path in paths)
    image_root = "release-manifests" in tops or ("manifests" in tops and not loose)
    folders = ("manifests", "release-manifests") if image_root else ("",)
    chosen = [
        path
        for folder in folders
        for path in sorted(paths, key=os.fsencode)
        if posixpath.dirname(path) == folder and path.endswith(EXTENSIONS)
    ]
    plain = not any(_RELEASE_NAME.match(posixpath.basename(path)) for path in chosen)
    files = _plain_files(chosen) if plain else [_release_file(path) for path in chosen]
    metadata, references = (posixpath.join(folders[-1], name) for name in (METADATA, IMAGE_REFERENCES))
    if metadata not in paths and METADATA in paths:
        metadata = METADATA
    unread = set(paths) - {*chosen, metadata, references, f"manifests/{IMAGE_REFERENCES}"}
    return Layout(tuple(files), plain, metadata, references, _warnings(unread, folders), tuple(sorted(paths)))


def _release_file(path: str) -> File:
    name = posixpath.basename(path)
    match = _RELEASE_NAME.match(name)
    level, component = (match[1], match[2]) if match else (None, name.rpartition(".")[0])
    return File(path, level, component, templated=path.startswith("manifests/"))


def _plain_files(paths: list[str]) -> list[File]:
    numbered: list[tuple[float, File]] = []
    for path in paths:
        name = posixpath.basename(path)
        match = _PLAIN_NAME.fullmatch(name)
        number, component = (match[1], match[2]) if match else ("", name)
        level = str(int(number)) if number else UNNUMBERED
        file = File(path, level, component or name, templated=path.startswith("manifests/"))
        numbered.append((int(number) if number else float("inf"), file))
    return [file for _, file in sorted(numbered, key=lambda pair: pair[0])]


def _warnings(unread: set[str], folders: tuple[str, ...]) -> tuple[str, ...]:
    warnings: list[str] = []
    elsewhere: dict[str, list[str]] = {}
    for path in sorted(filter(looks_like_payload_file, unread)):
        if (folder := posixpath.dirname(path)) not in folders:
            elsewhere.setdefault(folder, []).append(path)
        else:
            warnings.append(f"{path} is not read: a manifest's name must end in .yaml, .yml or .json")
    where = "manifests/ and release-manifests/" if folders[0] else "the payload's folder, not in a subfolder"
    for first, *others in elsewhere.values():
        subject = f"{first} and {len(others)} more beside it are" if others else f"{first} is"
        warnings.append(f"{subject} not read: manifests must sit directly in {where}")
    return tuple(warnings)
