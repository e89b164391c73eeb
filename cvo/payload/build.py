"""Makes a release from components' `manifests/` folders, by the rules of `oc adm release new`."""

import glob
import gzip
import json
import posixpath
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cvo.errors import UsageError
from cvo.payload.components import chart_files, config, detect, kustomize
from cvo.payload.errors import LineError, PayloadError, Problem
from cvo.payload.layout import EXTENSIONS
from cvo.payload.metadata import KIND, is_version, read_images
from cvo.payload.options import LoadOptions
from cvo.payload.release import LoadedRelease
from cvo.payload.sources import IMAGE_REFERENCES, METADATA, read_file
from cvo.payload.tar import make_tar
from cvo.payload.yaml_documents import to_text

PLACEHOLDER = "0.0.1-snapshot"
FOLDER = "release-manifests"

_NAME = re.compile(r"[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*")
_VERSIONS = re.compile(rf"(?<!\w){re.escape(PLACEHOLDER)}([-a-z0-9]*)")
_LOCATOR = r"(?::\w[\w.-]*|@\w+:[0-9a-fA-F]+)?"


@dataclass(frozen=True, slots=True)
class BuiltFile:
    path: str
    """Its path in the release."""
    origin: str
    text: str


@dataclass(frozen=True, slots=True)
class BuiltComponent:
    files: tuple[BuiltFile, ...]
    images: Mapping[str, str] = field(default_factory=dict)
    """From its image-references: each short name, and the pullspec that its manifests use for it."""
    warnings: tuple[str, ...] = ()


def manifests_in(folder: Path) -> Path:
    """The `manifests/` of a checkout, or else the folder itself."""
    return folder / "manifests" if (folder / "manifests").is_dir() else folder


def is_manifests_folder(path: Path) -> bool:
    """Not a release of components. A checkout's `manifests/` counts, whatever else the checkout has."""
    if not path.is_dir():
        return False
    folder = manifests_in(path)
    try:
        names = {file.name for file in folder.iterdir()}
    except OSError as error:
        raise UsageError(f"cannot read {folder}: {error.strerror}") from None
    has_manifests = any(name.endswith(EXTENSIONS) for name in names)
    if folder != path and has_manifests:
        return True
    if names.isdisjoint((config.FILE, chart_files.FILE, *kustomize.FILES[:2])) and has_manifests:
        return True
    return not detect.is_unfrozen(path)


def split_new_name(pattern: str) -> tuple[str, str]:
    """`PATH:NAME.yaml` adds a file under another name, as a Dockerfile's COPY can."""
    path, _, name = pattern.rpartition(":")
    return (
        (path, name)
        if path and "/" not in name and name.endswith(EXTENSIONS) and not Path(pattern).exists()
        else (pattern, "")
    )


def component_name(folder: Path) -> str:
    """The repository's name, for a folder such as `manifests`."""
    folder = folder.resolve()
    name = folder.parent.name if folder.name in ("manifests", "install") else folder.name
    return "-".join(re.findall(r"[a-zA-Z0-9]+", name)) or "component"


def place(component: str, file_name: str, level: str = "50") -> str:
    if not _NAME.fullmatch(component):
        raise UsageError(f'the component name "{component}" must be letters and digits, joined by -')
    prefix = "" if file_name.startswith("0000_") else f"0000_{level}_{component}_"
    return f"{FOLDER}/{prefix}{file_name}"


def read_component(name: str, folder: Path, extra: Iterable[str] = ()) -> BuiltComponent:
    """`extra` are further files, folders or glob patterns."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder of manifests")
    component, references = read_files(name, [str(folder), *extra]), folder / IMAGE_REFERENCES
    try:
        return replace(component, images=read_images(_read(references), None) if references.exists() else {})
    except LineError as error:
        raise UsageError(f"{references}:{error.line}: {error}") from None


def read_files(name: str, patterns: Iterable[str]) -> BuiltComponent:
    files: dict[Path, BuiltFile] = {}
    warnings: list[str] = []
    for pattern, new_name in map(split_new_name, patterns):
        found = [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern))  # noqa: PTH207
        paths = [
            file
            for path in map(Path, found)
            for file in (sorted(path.iterdir()) if path.is_dir() else [path])
        ]
        if not any(path.name.endswith(EXTENSIONS) for path in paths):
            raise UsageError(f"there is no .yaml, .yml or .json file at {pattern}")
        for path in paths:
            if path.name.endswith(EXTENSIONS):
                files[path.resolve()] = BuiltFile(place(name, new_name or path.name), str(path), _read(path))
            elif path.name.lower().endswith(EXTENSIONS):
                warnings.append(f"{path} is not read: a manifest's name must end in .yaml, .yml or .json")
            elif path.is_dir() and any(inner.name.endswith(EXTENSIONS) for inner in path.iterdir()):
                warnings.append(f"{path} is not read: manifests must not sit in a subfolder")
    return BuiltComponent(tuple(files.values()), warnings=tuple(warnings))


def _read(path: Path) -> str:
    try:
        return to_text(read_file(path))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
    except LineError as error:
        raise UsageError(f"{path}:{error.line}: {error}") from None


def assemble(
    version: str,
    components: Sequence[BuiltComponent],
    images: Mapping[str, str],
    versions: Mapping[str, str],
    previous: Iterable[str] = (),
) -> list[BuiltFile]:
    """`images` overrides pullspecs by short name. `versions` fills the `0.0.1-snapshot-NAME` placeholders."""
    for text in (version, *previous):
        if not is_version(text):
            raise UsageError(f'"{text}" is not a semantic version', "Write it like 1.2.3.")
    merged = _merged_images(components, images)
    files: dict[str, BuiltFile] = {}
    problems: list[Problem] = []
    for component in components:
        replacements = {source: merged[name] for name, source in component.images.items()}
        for file in component.files:
            text = _with_versions(file, swap_images(file.text, replacements), version, versions, problems)
            path, (stem, extension), count = file.path, posixpath.splitext(file.path), 1
            while path in files:
                path = f"{stem}_{(count := count + 1)}{extension}"
            files[path] = replace(file, path=path, text=text)
    if problems:
        raise PayloadError(version, problems)
    pullspecs = {name: image.replace(PLACEHOLDER, version) for name, image in sorted(merged.items())}
    tags = [
        {"name": name, "from": {"kind": "DockerImage", "name": image}} for name, image in pullspecs.items()
    ]
    stream = {"apiVersion": "image.openshift.io/v1", "kind": "ImageStream", "metadata": {"name": version}}
    documents = {
        METADATA: {"kind": KIND, "version": version, "previous": sorted(set(previous))},
        IMAGE_REFERENCES: stream | {"spec": {"tags": tags}},
    }
    metadata_files = (
        BuiltFile(f"{FOLDER}/{n}", n, json.dumps(d, indent=2) + "\n") for n, d in documents.items()
    )
    return sorted((*files.values(), *metadata_files), key=lambda file: file.path)


def _merged_images(components: Sequence[BuiltComponent], overrides: Mapping[str, str]) -> dict[str, str]:
    merged: dict[str, str] = {}
    for name, source in (pair for component in components for pair in component.images.items()):
        if not source:
            raise UsageError(f'the image "{name}" of an image-references has no from.name')
        if merged.setdefault(name, source) != source and name not in overrides:
            raise UsageError(
                f'components disagree on the image "{name}": {merged[name]} and {source}',
                f"Choose with --image {name}=PULLSPEC.",
            )
    if unknown := sorted(overrides.keys() - merged.keys()):
        known = f"They name: {', '.join(sorted(merged))}." if merged else ""
        raise UsageError(f"no component's image-references names the image {', '.join(unknown)}", known)
    return merged | dict(overrides)


def swap_images(text: str, replacements: Mapping[str, str]) -> str:
    """A source with no tag or digest matches any image of its repository."""
    if not replacements:
        return text
    sources = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(
        rf"""(?<![\w./-])({sources}){_LOCATOR}(?=[\s"',\]}}]|$)""", lambda m: replacements[m[1]], text
    )


def version_names(text: str) -> set[str]:
    """The NAME of each `0.0.1-snapshot-NAME`."""
    return {suffix[1:] for suffix in _VERSIONS.findall(text) if suffix.startswith("-")}


def _with_versions(
    file: BuiltFile, text: str, version: str, versions: Mapping[str, str], problems: list[Problem]
) -> str:
    def value(match: re.Match[str]) -> str:
        if not match[1]:
            return version.partition("+")[0]
        name = match[1].removeprefix("-")
        if name != match[1] and name not in versions:
            message = f"{match[0]} has no value; give it with --component-version {name}=X.Y.Z"
            problems.append(Problem(file.origin, text.count("\n", 0, match.start()) + 1, message))
        return versions.get(name, match[0]) if name != match[1] else match[0]

    return _VERSIONS.sub(value, text)


def write_folder(files: Sequence[BuiltFile], folder: Path) -> LoadedRelease:
    """Loads what it has written. A problem is reported against the source file."""
    for file in files:
        (folder / file.path).parent.mkdir(parents=True, exist_ok=True)
        (folder / file.path).write_bytes(file.text.encode())
    try:
        return LoadOptions(folder).load()
    except PayloadError as error:
        origins = {file.path: file.origin for file in files}
        problems = [
            problem._replace(path=origins.get(problem.path, problem.path)) for problem in error.problems
        ]
        raise PayloadError("being assembled", problems) from None


def publish(files: Sequence[BuiltFile], target: Path) -> LoadedRelease:
    """Writes a new folder, `.tar` or `.tar.gz`, whole or not at all."""
    try:
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise UsageError(f"{target} already exists", "Remove it, or name another.")
        if target.suffix in (".xz", ".bz2", ".zip", ".zst"):
            raise UsageError(f"cannot write {target}: an archive's name must end in .tar or .tar.gz")
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".cvo-") as scratch:
            made = Path(scratch, "release")
            release = write_folder(files, made)
            if target.name.endswith((".tar", ".tar.gz", ".tgz")):
                made = Path(scratch, "archive")
                data = make_tar({file.path: file.text.encode() for file in files})
                made.write_bytes(data if target.suffix == ".tar" else gzip.compress(data, mtime=0))
            made.replace(target)
    except OSError as error:
        raise UsageError(f"cannot write {target}: {error.strerror}") from None
    return release
