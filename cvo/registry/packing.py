"""Turns a payload into image layers. Equal input gives equal bytes."""

import gzip
import io
import json
import posixpath
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from cvo.digests import digest_of
from cvo.errors import UsageError
from cvo.payload.build import FOLDER, assemble
from cvo.payload.components.detect import is_frozen, is_unfrozen
from cvo.payload.components.frozen.read import read_frozen
from cvo.payload.errors import LineError
from cvo.payload.layout import detect_layout
from cvo.payload.metadata import read_images
from cvo.payload.options import LoadOptions
from cvo.payload.release import LoadedRelease, load_release
from cvo.payload.sources import FOLDERS, IMAGE_REFERENCES, MAX_ARCHIVE_SIZE, METADATA, Tree, read_tree
from cvo.payload.tar import make_tar
from cvo.payload.yaml_documents import Document, decode, to_text
from cvo.registry.read_layer import WHITEOUT


@dataclass(frozen=True, slots=True)
class Layer:
    content: bytes
    diff_id: str
    """The digest of the tar archive, before compression."""
    comment: str


def pack(payload: Path, version: str | None) -> tuple[LoadedRelease, Layer]:
    """Only files that a load reads are packed. Raises UsageError for a payload that would not load."""
    release = load_for_image(payload, version)
    tree = read_tree(payload)
    files = _frozen_files(release, tree) if release.components else _numbered_files(release, tree, version)
    if sum(map(len, files.values())) > MAX_ARCHIVE_SIZE:
        raise UsageError(f"the payload {payload} holds more than {MAX_ARCHIVE_SIZE // 2**20} MiB")
    return release, _layer(FOLDERS, files, f"Release {release.version}")


def load_for_image(payload: Path, version: str | None) -> LoadedRelease:
    if is_unfrozen(payload):
        raise not_frozen(str(payload))
    if not is_frozen(payload):
        return load_release(payload, version=version)
    options = LoadOptions(payload, version)
    options.load_offline(installing=False)
    return options.load_offline(installing=True)


def not_frozen(payload: str) -> UsageError:
    return UsageError(
        f"the payload {payload} is a release of components, and only a frozen one can be pushed",
        f"Run `cvo release new --payload {shlex.quote(payload)} --to FOLDER`, then push that folder.",
    )


def _frozen_files(release: LoadedRelease, tree: Tree) -> dict[str, bytes]:
    described = assemble(release.version, [], {}, {}, release.metadata.previous)
    own = {f"{FOLDER}/{posixpath.basename(path)}": tree[path]() for path in read_frozen(tree)[1]}
    return own | {file.path: file.text.encode() for file in described}


def _numbered_files(release: LoadedRelease, tree: Tree, version: str | None) -> dict[str, bytes]:
    layout = detect_layout(tree)
    if layout.metadata not in tree and version is None:
        raise UsageError(
            f"the payload {release.source} has no {METADATA}", "Give its version with --version X.Y.Z."
        )
    files = {file.path: file.text.encode() for file in assemble(release.version, [], {}, {})}
    for path in filter(tree.__contains__, (layout.metadata, layout.image_references)):
        files[f"{FOLDER}/{posixpath.basename(path)}"] = _as_json(tree[path]())
    try:
        read_images(files[f"{FOLDER}/{IMAGE_REFERENCES}"].decode(), release.version)
    except LineError as error:
        raise UsageError(f"{layout.image_references}: {error}") from None
    for file in layout.files:
        if file.name.startswith(WHITEOUT) or "\\" in file.name:
            raise UsageError(f"{file.path} cannot be in an image under that name", "Rename it.")
        files[file.path if "/" in file.path else f"{FOLDER}/{file.path}"] = tree[file.path]()
    return files


def clearing_layer() -> Layer:
    """Hides what a base has in the payload's folders, so that a pull need not read the base.

    Opaque markers in the payload's own layer would do the same, but `oc` takes them for files of the release.
    """
    return _layer((), {f"{WHITEOUT}{folder}": b"" for folder in FOLDERS}, "Remove the base's payload")


def _as_json(content: bytes) -> bytes:
    """cvo reads YAML here too, but `oc` does not."""
    try:
        json.loads(content.decode())
    except ValueError:
        document = next(found for found in decode(to_text(content)) if isinstance(found, Document))
        return json.dumps(document.value, indent=2).encode() + b"\n"
    return content


def _layer(folders: Iterable[str], files: Mapping[str, bytes], comment: str) -> Layer:
    tar = make_tar(dict(sorted(files.items())), folders=folders)
    compressed = io.BytesIO()
    # gzip.compress writes a header that differs between versions of Python.
    with gzip.GzipFile(fileobj=compressed, mode="wb", compresslevel=6, mtime=0) as file:
        file.write(tar)
    return Layer(compressed.getvalue(), digest_of(tar), comment)
