"""Loads every manifest of a release, before any of them is included or excluded."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from cvo.errors import UsageError
from cvo.payload import templates, tool_files
from cvo.payload.cluster_facts import ClusterFacts
from cvo.payload.errors import LineError, PayloadError, Problem
from cvo.payload.layout import File, Layout, detect_layout
from cvo.payload.manifests import Manifest, read_manifests
from cvo.payload.metadata import Metadata, is_version, read_date, read_images, read_metadata, without_v
from cvo.payload.sources import Tree, looks_like_payload_file, read_tree
from cvo.payload.unread_files import find_unread, is_empty
from cvo.payload.yaml_documents import MAX_DOCUMENTS, to_text

DEFAULT_PROFILE = "self-managed-high-availability"
DEFAULT_VERSION = "0.0.0"
CONTENT_IMAGE = "payload.invalid/release"

MAX_TEXT = MAX_DECODED = 256 * 2**20

T = TypeVar("T")


class Components(Protocol):
    """What a release of components is made from. Its manifests depend on the cluster."""

    digest: str

    @property
    def namespaces(self) -> Mapping[str, str | None]:
        """By the name of each component."""

    @property
    def fixed_namespace(self) -> str | None:
        """For the components that name none, if freezing has fixed it."""

    @property
    def has_charts(self) -> bool: ...

    def release(self, facts: ClusterFacts | None) -> "LoadedRelease":
        """With no `facts`, charts are left out. Raises PayloadError."""


@dataclass(frozen=True, slots=True)
class LoadedRelease:
    source: str
    metadata: Metadata
    image: str
    layout: Layout
    manifests: tuple[Manifest, ...]
    warnings: tuple[str, ...]
    profile: str
    """The profile that the templates were rendered for."""
    date: float
    texts: Mapping[str, str]
    """For components, or with `keep_texts`: each file of manifests, with its templates rendered."""
    unread: tuple[str, ...] = ()
    """A sentence about each file that looks like a manifest, and gives none."""
    components: Components | None = None
    """None for a numbered layout."""
    installing: frozenset[str] = frozenset()
    """The components whose charts and hooks are as for an install."""
    namespace: str = ""
    """What the components that name none were rendered for."""
    name: str = ""
    """The one that its cvo.toml gives it."""
    is_stored: bool = False
    """It was read from a cluster, as it was once rendered."""

    @property
    def version(self) -> str:
        return self.metadata.version

    @property
    def origin(self) -> object:
        """The same for all that one load has given, whichever cluster it was rendered for."""
        return self.components or self


def checked_version(flag: str | None) -> str | None:
    if flag is not None and not is_version(without_v(flag)):
        raise UsageError(f'--version "{flag}" is not a semantic version', "Write it like 1.2.3.")
    return flag and without_v(flag)


def load_release(
    source: Path,
    *,
    tree: Tree | None = None,
    version: str | None = None,
    image: str | None = None,
    profile: str = DEFAULT_PROFILE,
    keep_texts: bool = False,
) -> LoadedRelease:
    """For a numbered layout. `tree` has its files, if known. Raises PayloadError with every problem."""
    version = checked_version(version)
    reader = _Reader(read_tree(source) if tree is None else tree)
    layout = detect_layout(reader.tree)
    declared = reader.parse(layout.metadata, read_metadata)
    if declared and version not in (None, declared.version):
        raise UsageError(f"--version is {version}, but {layout.metadata} says {declared.version}")
    metadata = declared or Metadata(version or DEFAULT_VERSION)
    images = reader.parse(
        layout.image_references, lambda text: read_images(text, declared.version if declared else None)
    )
    for file in layout.files:
        reader.parse(file.path, str)
    empty = [f"{file.path} is empty" for file in layout.files if is_empty(reader.texts.get(file.path, ""))]
    unread = dict(find_unread(reader.tree, layout.paths, reader.texts))
    # The layout warns of those that it knows by their names.
    skipped = (*layout.warnings, *(why for path, why in unread.items() if not looks_like_payload_file(path)))
    image = image or _content_image(metadata.version, reader.texts)
    values = templates.Values(image, profile, images or {})
    manifests = [manifest for file in layout.files for manifest in reader.manifests(file, values)]
    if tool_files.KUSTOMIZATION_FILE in reader.tree:
        reader.problems.append(Problem(tool_files.KUSTOMIZATION_FILE, 0, tool_files.KUSTOMIZATION))
    if reader.problems:
        raise PayloadError(str(source), reader.problems)
    if not manifests:
        raise _no_manifests_error(source, (*skipped, *reader.warnings))
    warnings = (*skipped, *reader.warnings, *empty, *metadata.warnings)
    date = reader.parse(layout.image_references, read_date) or 0
    texts = {file.path: reader.texts[file.path] for file in layout.files if keep_texts}
    lacking = (*unread.values(), *empty)
    return LoadedRelease(
        str(source), metadata, image, layout, tuple(manifests), warnings, profile, date, texts, lacking
    )


class _Reader:
    """Reads files, and collects their problems so that one does not hide the next."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.texts: dict[str, str] = {}
        self.problems: list[Problem] = []
        self.warnings: list[str] = []
        self._text = self._decoded = self._documents = 0

    def parse(self, path: str, parser: Callable[[str], T]) -> T | None:
        if path not in self.tree:
            return None
        try:
            path.encode()
            self.texts[path] = to_text(self.tree[path]())
            self._text += len(self.texts[path])
            _check_limit(self._text, MAX_TEXT, path, f"its files hold more than {MAX_TEXT // 2**20} MiB")
            return parser(self.texts[path])
        except UnicodeEncodeError:
            self.problems.append(Problem(ascii(path), 0, "the file's name is not UTF-8"))
        except OSError as error:
            self.problems.append(Problem(path, 0, f"cannot be read: {error.strerror or error}"))
        except LineError as error:
            self.problems.append(Problem(path, error.line, str(error)))
        return None

    def manifests(self, file: File, values: templates.Values) -> list[Manifest]:
        text = self.texts.get(file.path, "")
        if other := tool_files.recognise(file.name, text) if text.strip() else None:
            if other.refused:
                self.problems.append(Problem(file.path, 0, other.text))
            else:
                self.warnings.append(f"{file.path} is not a manifest, and is ignored: {other.text}")
            return []
        if file.templated:
            rendered = templates.render(text, values)
            self.problems += [Problem(file.path, error.line, str(error)) for error in rendered.errors]
            text = self.texts[file.path] = "" if rendered.errors else rendered.text
        results = []
        for result in read_manifests(file, text):
            results.append(result)
            self._documents += 1
            self._decoded += len(result.encoded) if isinstance(result, Manifest) else 0
            _check_limit(
                self._documents, MAX_DOCUMENTS, file.path, f"it has more than {MAX_DOCUMENTS:,} documents"
            )
            _check_limit(
                self._decoded, MAX_DECODED, file.path, f"it decodes to more than {MAX_DECODED // 2**20} MiB"
            )
        self.problems += [result for result in results if isinstance(result, Problem)]
        return [result for result in results if isinstance(result, Manifest)]


def _check_limit(amount: int, limit: int, path: str, problem: str) -> None:
    if amount > limit:
        raise UsageError(f"the payload is too large: by {path}, {problem}")


def _content_image(version: str, texts: dict[str, str]) -> str:
    """A name that the same content gets from any folder or archive, in any encoding."""
    digest = hashlib.sha256(version.encode())
    for path, text in sorted(texts.items()):
        digest.update(f"\0{path}\0{text}".encode())
    return f"{CONTENT_IMAGE}@sha256:{digest.hexdigest()}"


def _no_manifests_error(source: Path, warnings: tuple[str, ...]) -> UsageError:
    return UsageError(
        "\n  ".join([f"the payload {source} holds no manifests", *warnings]),
        "A payload is a folder of .yaml, .yml or .json files, or one that holds release-manifests/. "
        "To read subfolders too, pass -R.",
    )
