"""Tells a release of components from one in a numbered layout, and reads the former."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from cvo.errors import UsageError
from cvo.payload.components import chart_files, config, from_config, implied, kustomize
from cvo.payload.components.contents import ProblemsError, Root, is_chart, kustomization_in
from cvo.payload.components.frozen.read import index_in, read_frozen
from cvo.payload.components.model import Source, Text
from cvo.payload.errors import PayloadError
from cvo.payload.layout import EXTENSIONS
from cvo.payload.sources import FOLDERS, METADATA, Tree, read_tree

STANDARD_INPUT = "standard input"


def _no_registry(reference: str, version: str | None) -> Path:
    raise UsageError(f"cannot pull {reference} here")


@dataclass(frozen=True, slots=True)
class ComponentOptions:
    """What only a release of components takes."""

    recursive: bool = False
    values: tuple[Path, ...] = ()
    sets: tuple[str, ...] = ()
    """Each `KEY=VALUE`."""
    release_name: str | None = None
    piped: bytes | None = field(default=None, repr=False)
    """The manifests, if the source can be read only once."""
    is_image: bool = False
    """The source was pulled from a registry as a release image."""
    is_chart: bool = False
    """The source was pulled from a registry as a chart."""
    pull_chart: Callable[[str, str | None], Path] = _no_registry


def read_source(path: Path, version: str | None, options: ComponentOptions) -> Source | Tree:
    """The files themselves, for a numbered layout."""
    try:
        found = _read(path, options)
    except ProblemsError as error:
        problems = (each._replace(path=each.path or str(path)) for each in error.problems)
        raise PayloadError(str(path), problems) from None
    if not isinstance(found, Source):
        return found
    if found.version and version not in (None, found.version):
        raise UsageError(f"--version is {version}, but the payload says {found.version}")
    return replace(found, version=found.version or version)


def is_frozen(path: Path) -> bool:
    return not _is_one_file(path) and bool(index_in(read_tree(path)))


def is_unfrozen(path: Path) -> bool:
    """Whether it is read as components with no flag, and is not frozen. It renders nothing."""
    if _is_one_file(path):
        return True
    if index_in(tree := read_tree(path)):
        return False
    is_rendered = _is_lone_chart(path, tree) or bool(kustomization_in(tree))
    return config.FILE in tree or (is_rendered and not _is_built(tree))


def _is_one_file(path: Path) -> bool:
    is_named = (
        path.suffix == ".toml" or path.name in kustomize.FILES or path.name.lower().endswith(EXTENSIONS)
    )
    return is_named and os.path.isfile(path)  # noqa: PTH113


def _is_built(tree: Tree) -> bool:
    return any(name.startswith(f"{FOLDERS[1]}/") for name in tree)


def _is_lone_chart(path: Path, tree: Tree) -> bool:
    return is_chart(tree) and (path.is_dir() or (path.suffix == ".tgz" and METADATA not in tree))


def _read(path: Path, options: ComponentOptions) -> Source | Tree:
    if options.piped is not None:
        _refuse_values(options)
        files = Root(path).files("", {STANDARD_INPUT: lambda: options.piped or b""}, any_name=True)
        return implied.lone(files, STANDARD_INPUT)
    if options.is_chart:
        return _lone_chart(path, options)
    if os.path.isfile(path):  # noqa: PTH113  The other raises for a name that is too long.
        if path.suffix == ".toml":
            return _from_config(Root(path.parent), path.name, options)
        if path.name in (chart_files.FILE, *kustomize.FILES) and _is_rendered(read_tree(path.parent)):
            return _read(path.parent, options)
        if path.name.lower().endswith(EXTENSIONS):
            _refuse_values(options)
            return implied.lone(Root(path.parent).files("", _alone(path), any_name=True), path.name)
    tree = read_tree(path)
    if index_in(tree):
        return _frozen(tree, options)
    root = Root(path, None if path.is_dir() and not options.is_image else tree)
    is_built = _is_built(tree) or options.is_image
    if config.FILE in tree:
        return _from_config(root, config.FILE, options)
    if not is_built and _is_lone_chart(path, tree):
        return _lone_chart(path, options)
    _refuse_values(options)
    if not is_built and (name := kustomization_in(tree)):
        return implied.with_metadata(implied.lone(root.manifests("."), name).components, tree)
    if options.recursive and is_built:
        raise UsageError("-R is for a folder of manifests, and this is a built release", "Leave it out.")
    return implied.with_metadata(implied.recursive(root, tree), tree) if options.recursive else tree


def _frozen(tree: Tree, options: ComponentOptions) -> Source:
    if flag := _flag_for_values(options) or ("-R" if options.recursive else ""):
        raise UsageError(f"{flag} cannot change a frozen release", "Give it to `cvo release new`.")
    return read_frozen(tree)[0]


def _lone_chart(path: Path, options: ComponentOptions) -> Source:
    return implied.lone_chart(Root(path), ".", options.release_name, _value_files(options), options.sets)


def _is_rendered(tree: Tree) -> bool:
    return is_chart(tree) or bool(kustomization_in(tree))


def _alone(path: Path) -> Tree:
    return {path.name: Root(path.parent).file(path.name).text.encode}


def _from_config(root: Root, name: str, options: ComponentOptions) -> Source:
    if options.release_name:
        raise UsageError(f"--release-name is for a lone chart. In {name}, a component's name is Helm's")
    return from_config.read(root, root.file(name), _value_files(options), options.sets, options.pull_chart)


def _value_files(options: ComponentOptions) -> list[Text]:
    try:
        return [Root(Path()).file(str(path)) for path in options.values]
    except ProblemsError as error:
        raise ProblemsError(
            *(each._replace(path=each.path or "--values") for each in error.problems)
        ) from None


def _flag_for_values(options: ComponentOptions) -> str:
    given = {"--values": options.values, "--set": options.sets, "--release-name": options.release_name}
    return next((flag for flag, value in given.items() if value), "")


def _refuse_values(options: ComponentOptions) -> None:
    if flag := _flag_for_values(options):
        raise UsageError(f"{flag} is for a chart or a {config.FILE}, and this payload is neither")
