"""Releases as tests describe them."""

import fnmatch
import json
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cvo.errors import UsageError
from cvo.objects import POD_SPECS, Kind, containers, dig, mappings
from cvo.payload import build
from cvo.payload.build import PLACEHOLDER, BuiltComponent, BuiltFile
from cvo.payload.components.detect import ComponentOptions
from cvo.payload.exclusion_rules import PROFILE_PREFIX
from cvo.payload.image_patterns import repository
from cvo.payload.layout import EXTENSIONS, detect_layout
from cvo.payload.metadata import is_version, read_images
from cvo.payload.options import LoadOptions
from cvo.payload.release import DEFAULT_PROFILE, LoadedRelease, load_release
from cvo.payload.sources import METADATA, read_tree
from cvo.payload.yaml_documents import Document, decode, to_text
from cvo.testing.release_sources import ComponentRelease, components_in, rendered_offline

StrPath = str | os.PathLike[str]


@dataclass(frozen=True, eq=False, repr=False)
class Release:
    """Make one with a `from_` method. The `with_` methods give a changed copy."""

    version: str
    _components: tuple[BuiltComponent, ...] = ()
    _objects: tuple[tuple[str, str], ...] = ()
    """Each one's path in the release, and its JSON."""
    _neighbours: tuple[str, ...] = ()
    _chosen_images: Mapping[str, str] = field(default_factory=dict)
    _previous: tuple[str, ...] = ()
    _as_built: bool = False
    """It was a payload already, so its images are those of its version."""
    _source: ComponentRelease | None = None
    """For a chart, a kustomization or any other release of components. The other parts are added to it."""
    _namespace: str | None = None

    def __post_init__(self) -> None:
        if not is_version(self.version):
            raise UsageError(f'the release\'s version "{self.version}" must be like 1.2.3')

    def __repr__(self) -> str:
        return f"<Release {self.version}>"

    @classmethod
    def from_folder(
        cls,
        folder: StrPath,
        version: str | None = None,
        *,
        extra: Iterable[StrPath] | StrPath = (),
        only: str = "*",
    ) -> "Release":
        """From a component's `manifests/`, or from a built payload, which needs no `version`.

        `extra` are further files, folders or globs. `only` is a glob that chooses files by name.
        """
        return read_release(LoadOptions(Path(folder)), version, extra=extra, only=only)

    @classmethod
    def from_payload(
        cls,
        path: StrPath,
        version: str | None = None,
        *,
        namespace: str | None = None,
        values: Iterable[StrPath] | StrPath = (),
        set: Mapping[str, object] | None = None,
        recursive: bool = False,
        release_name: str | None = None,
    ) -> "Release":
        """From any path that `cvo apply --payload` takes, with that command's flags."""
        sets = tuple(f"{key}={json.dumps(v) if isinstance(v, bool) else v}" for key, v in (set or {}).items())
        given = ComponentOptions(recursive, tuple(map(Path, as_list(values))), sets, release_name)
        return read_release(LoadOptions(Path(path), namespace=namespace, components=given), version)

    @classmethod
    def from_objects(
        cls, objects: Iterable[Mapping[str, Any]], version: str, *, name: str = "operator", level: int = 50
    ) -> "Release":
        return cls(version).with_objects(objects, name=name, level=level)

    def with_folder(
        self,
        folder: StrPath,
        *,
        name: str | None = None,
        extra: Iterable[StrPath] | StrPath = (),
        only: str = "*",
    ) -> "Release":
        """Adds a component's `manifests/`, or the checkout that holds it."""
        if components_in(LoadOptions(Path(folder))):
            raise UsageError(
                f"{folder} is a release of components, so it cannot be added to another release",
                "Make the release from it, and add the rest to that.",
            )
        source = build.manifests_in(Path(folder))
        paths = as_list(extra)
        component = build.read_component(name or build.component_name(source), source, paths)
        return replace(self, _components=(*self._components, _only(component, only, source)))

    def with_objects(self, objects: Iterable[Mapping[str, Any]], *, name: str, level: int = 50) -> "Release":
        """Adds objects, in order, as the component `name`."""
        added = (
            (build.place(name, f"{index:04}.json", level_name(level)), json.dumps(obj))
            for index, obj in enumerate(objects, len(self._objects))
        )
        return replace(self, _objects=(*self._objects, *added))

    def with_neighbour(self, name: str, level: int) -> "Release":
        """Adds a ClusterOperator that the harness simulates. `Cluster.script` changes how."""
        gate = {
            "apiVersion": "config.openshift.io/v1",
            "kind": "ClusterOperator",
            "metadata": {"name": name},
            "status": {"versions": [{"name": "operator", "version": PLACEHOLDER}]},
        }
        return replace(
            self.with_objects([gate], name=name, level=level), _neighbours=(*self._neighbours, name)
        )

    def with_image(self, image: str, pullspec: str) -> "Release":
        """Uses `pullspec` for an image, named as in the manifests or in image-references."""
        matching = [original for original in self._images if self._is(original, image)]
        if not matching:
            raise UsageError(
                f"release {self.version} has no image {image}; it has: {', '.join(self._images)}"
            )
        return replace(self, _chosen_images={**self._chosen_images, **dict.fromkeys(matching, pullspec)})

    @cached_property
    def _parts(self) -> tuple[BuiltComponent, ...]:
        by_profile = any(PROFILE_PREFIX in file.text for part in self._components for file in part.files)
        added = (
            BuiltFile(path, posixpath.basename(path), _in_profile(text) if by_profile else text)
            for path, text in self._objects
        )
        return (*self._components, BuiltComponent(tuple(added)))

    @cached_property
    def _images(self) -> dict[str, str]:
        """Each pullspec that the manifests use, with its short name."""
        files = [file for part in self._parts for file in part.files]
        text = "".join(file.text for file in files)
        listed = {image: name for part in self._parts for name, image in part.images.items() if image in text}
        objects = [document for file in files for document in _documents_with_pods(file.text)]
        if self._source:
            rendered = rendered_offline(self._source.load(self.version, (), {}), self._namespace)
            objects += [each.body() for each in rendered.manifests if each.identity.type in POD_SPECS]
        found = (image for obj in objects for image in _images_in(obj))
        others = (image for image in found if repository(image) not in listed)
        return {image: repository(image).rpartition("/")[2] for image in others} | listed

    def _is(self, original: str, image: str) -> bool:
        names = (
            original,
            original.replace(PLACEHOLDER, self.version),
            repository(original),
            self._images[original],
        )
        return image in names


def read_release(
    options: LoadOptions,
    version: str | None,
    *,
    otherwise: str | None = None,
    extra: Iterable[StrPath] | StrPath = (),
    only: str = "*",
) -> Release:
    """The release has `version`, else its own, else `otherwise`."""
    path, namespace = options.source, options.namespace
    source = components_in(options)
    if source is None and is_payload(path):
        built = load_release(path)
        whole = _only(_payload_component(path, built.version, version or built.version), only, path)
        added = (build.read_files("extra", [each]) for each in as_list(extra))
        return Release(
            version or built.version,
            (whole, *added),
            _previous=built.metadata.previous,
            _as_built=version in (None, built.version),
            _namespace=namespace,
        )
    if not (version := version or (source and source.version) or otherwise):
        raise UsageError(f"{path} has no release-metadata, so the release needs a version")
    if source is None:
        return Release(version, _namespace=namespace).with_folder(path, extra=extra, only=only)
    if only != "*":
        raise UsageError(f"`only` chooses among files, and {path} is a release of components")
    parts = tuple(build.read_files("extra", [each]) for each in as_list(extra))
    return Release(version, parts, _source=ComponentRelease(source, str(path)), _namespace=namespace)


def is_payload(source: Path) -> bool:
    return (source.is_file() and not source.name.endswith(EXTENSIONS)) or any(
        (source / place / METADATA).exists() for place in ("", build.FOLDER)
    )


def as_list(items: Iterable[StrPath] | StrPath) -> list[str]:
    """A single string or path counts as one item."""
    return [os.fspath(item) for item in ([items] if isinstance(items, str | os.PathLike) else items)]


def level_name(level: int) -> str:
    if level not in range(100):
        raise UsageError(f"the run level {level!r} must be from 0 to 99, since levels compare as text")
    return f"{level:02}"


def warnings_of(release: Release) -> list[str]:
    return [warning for component in release._components for warning in component.warnings]


def load(release: Release, images: Mapping[str, str], folder: Path) -> tuple[LoadedRelease, dict[str, str]]:
    """With the file that the author wrote for each that is put in `folder`. See `_files_of` for `images`."""
    if release._source:
        added = (file for part in release._parts for file in part.files)
        return release._source.load(release.version, added, images), {}
    files = _files_of(release, images)
    return build.write_folder(files, folder), {file.path: file.origin for file in files}


def has_components(release: Release) -> bool:
    return release._source is not None


def namespace_of(release: Release) -> str | None:
    return release._namespace


def neighbours(release: Release) -> tuple[str, ...]:
    return release._neighbours


def images_matching(release: Release, image: str) -> list[str]:
    return [original for original in release._images if release._is(original, image)]


def image_names(release: Release) -> dict[str, tuple[str, str]]:
    """For each pullspec in the manifests: its real name, and one that differs from any other version's."""
    names = {}
    for index, original in enumerate(release._images):
        real = release._chosen_images.get(original) or original.replace(PLACEHOLDER, release.version)
        tag = re.sub(r"[^\w.-]", "_", f"cvo-{release.version}")
        if sum(repository(other) == repository(original) for other in release._images) > 1:
            tag += f"-{index}"
        names[original] = real, real if release._as_built or real != original else f"{repository(real)}:{tag}"
    return names


def _files_of(release: Release, images: Mapping[str, str]) -> list[BuiltFile]:
    """`images` gives the final name of each pullspec in the manifests."""
    parts = [
        BuiltComponent(
            tuple(replace(file, text=build.swap_images(file.text, images)) for file in part.files),
            {name: images.get(image, image) for name, image in part.images.items()},
        )
        for part in release._parts
    ]
    names = {name for part in parts for file in part.files for name in build.version_names(file.text)}
    return build.assemble(
        release.version, parts, {}, dict.fromkeys(names, release.version), release._previous
    )


def _payload_component(source: Path, own_version: str, version: str) -> BuiltComponent:
    tree = read_tree(source)
    layout = detect_layout(tree)
    own = re.compile(rf"(?<![\w.]){re.escape(own_version)}(?![\w.])")
    files = []
    for file in layout.files:
        text = to_text(tree[file.path]())
        path = file.path if file.templated else f"{build.FOLDER}/{file.name}"
        files.append(
            BuiltFile(
                path, f"{source}/{file.path}", text if version == own_version else own.sub(PLACEHOLDER, text)
            )
        )
    references = tree.get(layout.image_references)
    return BuiltComponent(tuple(files), read_images(to_text(references()), None) if references else {})


def _only(component: BuiltComponent, pattern: str, source: Path) -> BuiltComponent:
    chosen = [file for file in component.files if fnmatch.fnmatch(posixpath.basename(file.origin), pattern)]
    if not chosen:
        raise UsageError(f"no manifest of {source} matches {pattern}")
    return replace(component, files=tuple(chosen))


def _in_profile(text: str) -> str:
    obj = json.loads(text)
    obj.setdefault("metadata", {}).setdefault("annotations", {}).setdefault(
        PROFILE_PREFIX + DEFAULT_PROFILE, "true"
    )
    return json.dumps(obj)


def _documents_with_pods(text: str) -> list[Any]:
    """A CRD is slow to decode, and its schema may well speak of containers."""
    may_have = "containers" in text and ("openAPIV3Schema" not in text or "apps/v1" in text)
    return [each.value for each in (decode(text) if may_have else ()) if isinstance(each, Document)]


def _images_in(obj: Any) -> Iterator[str]:
    """Those of containers, and those that an operator finds in its environment."""
    kind = Kind(str(dig(obj, "apiVersion")).rpartition("/")[0], str(dig(obj, "kind")))
    pod = dig(obj, *POD_SPECS[kind]) if kind in POD_SPECS else None
    for _, container in containers((), pod or {}):
        from_env: Sequence[Any] = [
            e.get("value") for e in mappings(container, "env") if "IMAGE" in str(e.get("name"))
        ]
        for image in (container.get("image"), *(value for value in from_env if "/" in str(value))):
            if isinstance(image, str) and re.fullmatch(r"\w[-\w.:/@]*", image):
                yield image
