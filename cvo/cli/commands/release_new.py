"""`cvo release new`"""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import click

from cvo.cli.options import parse_values
from cvo.cli.options.manifest_selection import ContentFlags, component_options
from cvo.cli.options.payload_source import OCI
from cvo.cli.options.types import (
    PATH,
    PATH_TEXT,
    SometimesRequiredArgument,
    SometimesRequiredOption,
    bundle,
    missing,
)
from cvo.cli.render.printing import print_warning
from cvo.errors import UsageError
from cvo.payload import build
from cvo.payload.components import detect
from cvo.payload.components.frozen.freeze import DEFAULT_KUBERNETES, Target, freeze
from cvo.payload.components.model import Source
from cvo.payload.exclusion_rules import Selection
from cvo.payload.metadata import is_version, without_v
from cvo.payload.release import checked_version
from cvo.payload.selected_payload import select
from cvo.text import comma_separated, counted, one_line


@dataclass(frozen=True)
class FreezeFlags:
    payload: str | None
    recursive: bool
    values: tuple[Path, ...]
    sets: tuple[str, ...]
    release_name: str | None
    namespace: str | None
    kubernetes: str | None
    api_versions: tuple[str, ...]


@click.command()
@click.argument(
    "components",
    type=PATH_TEXT,
    cls=SometimesRequiredArgument,
    nargs=-1,
    required=True,
    metavar="SOURCE | [NAME=]FOLDER...",
)
@click.option(
    "--version",
    cls=SometimesRequiredOption,
    required=True,
    metavar="X.Y.Z",
    help="Required unless SOURCE states one. In a FOLDER, it replaces 0.0.1-snapshot.",
)
@click.option("--to", type=PATH, required=True, metavar="PATH", help="A new folder, .tar or .tar.gz.")
@click.option(
    "--add",
    type=PATH_TEXT,
    multiple=True,
    metavar="[NAME=]PATH",
    help="A further file, folder or glob for that component.",
)
@click.option(
    "--image", multiple=True, metavar="NAME=PULLSPEC", help="Replaces an image of image-references."
)
@click.option(
    "--component-version", multiple=True, metavar="NAME=X.Y.Z", help="Replaces 0.0.1-snapshot-NAME."
)
@click.option("--previous", multiple=True, metavar="X.Y.Z", help="A version that may update to this one.")
@bundle(
    "flags",
    FreezeFlags,
    click.option("--payload", type=PATH_TEXT, metavar="SOURCE", help="In place of the argument."),
    *component_options,
    click.option(
        "--namespace", "-n", metavar="NAME", help="For components with none. Default for a chart: default."
    ),
    click.option(
        "--kubernetes",
        "--kube-version",
        metavar="X.Y",
        help=f"The version that charts are rendered for. Default: {DEFAULT_KUBERNETES}.",
    ),
    click.option(
        "--api-versions",
        multiple=True,
        metavar="GROUP/VERSION[/KIND]",
        help="A further API that charts see. May be repeated.",
    ),
)
def new(
    components: tuple[str, ...],
    version: str | None,
    to: Path,
    add: tuple[str, ...],
    image: tuple[str, ...],
    component_version: tuple[str, ...],
    previous: tuple[str, ...],
    flags: FreezeFlags,
) -> None:
    """Freeze a release of components, or make one from manifests/ folders. Equal input gives equal bytes.

    SOURCE is a folder with cvo.toml, a chart, a kustomization, a file, -, or a folder with -R. The result
    needs neither helm nor kustomize.

    Each FOLDER holds a component's manifests. NAME defaults to the repository's.
    """
    sources = (*components, *([] if flags.payload is None else [flags.payload]))
    if not sources:
        raise missing("components")
    if any(value not in (None, False, ()) for value in vars(flags).values()) or _is_source(sources, version):
        if sources[1:]:
            raise UsageError("only one source can be frozen", "To join several, list them in a cvo.toml.")
        if add or image or component_version:
            raise UsageError(
                "--add, --image and --component-version are for folders of manifests, not for freezing",
                "Use cvo.toml and its values.",
            )
        _freeze(sources[0], version, to, previous, flags)
    elif version is None:
        raise missing("version")
    else:
        _build(components, version, to, add, image, component_version, previous)


def _is_source(arguments: tuple[str, ...], version: str | None) -> bool:
    text, path = arguments[0], Path(arguments[0])
    if arguments[1:] or not os.path.exists(text):  # noqa: PTH110  It never raises.
        return not arguments[1:] and (text == "-" or text.startswith(OCI))
    if not build.is_manifests_folder(path) or detect.is_frozen(path):
        return True
    if version is None:
        return detect.is_unfrozen(path)
    with suppress(UsageError):
        if detect.is_unfrozen(path):
            print_warning(
                f"only the manifests in {build.manifests_in(path)} are used. To freeze the cvo.toml, "
                f"chart or kustomization of {path} instead, write --payload {path}"
            )
    return False


def _freeze(
    payload: str, version: str | None, to: Path, previous: tuple[str, ...], flags: FreezeFlags
) -> None:
    apis = frozenset(api for text in flags.api_versions for api in comma_separated(text))
    target = Target(
        DEFAULT_KUBERNETES if flags.kubernetes is None else flags.kubernetes, apis, flags.namespace
    )
    source = _read(payload, version, flags)
    if bad := [each for each in previous if not is_version(without_v(each))]:
        raise UsageError(f'--previous "{bad[0]}" is not a semantic version', "Write it like 1.2.3.")
    if previous:
        source = replace(
            source, previous=tuple(sorted({*(source.previous or ()), *map(without_v, previous)}))
        )
    frozen = freeze(source, payload, target)
    release = frozen.release
    files = [build.BuiltFile(f"{build.FOLDER}/{name}", name, text) for name, text in frozen.files.items()]
    files += build.assemble(release.version, [], {}, {}, release.metadata.previous)
    build.publish(sorted(files, key=lambda file: file.path), to)
    for warning in frozen.warnings:
        print_warning(warning)
    names = ", ".join(each.settings.name for each in source.components)
    report = (
        f"Wrote release {release.version} to {to}: {counted(len(release.manifests), 'manifest')} from {names}"
    )
    if any(each.contents.is_chart for each in source.components):
        report += f". Charts are rendered for Kubernetes {target.kubernetes}"
    print(one_line(report + (f'. The namespace is "{frozen.namespace}"' if frozen.namespace else "")))


def _read(payload: str, version: str | None, flags: FreezeFlags) -> Source:
    options = ContentFlags(
        payload,
        version,
        namespace=flags.namespace,
        recursive=flags.recursive,
        values=flags.values,
        sets=flags.sets,
        release_name=flags.release_name,
    ).load_options()
    source = detect.read_source(options.source, checked_version(version), options.components)
    if not isinstance(source, Source):
        raise UsageError(
            f"{payload} is not a release of components, so there is nothing to freeze",
            "Pass -R to read a folder as components. To build from a folder of manifests, give it as an "
            "argument, with no flag that is for components.",
        )
    if options.components.piped is None and detect.is_frozen(options.source):
        raise UsageError(f"{payload} is frozen already", "Freeze its source.")
    if source.version is None:
        raise UsageError(f"{payload} states no version", "Give one with --version X.Y.Z.")
    return source


def _build(
    components: tuple[str, ...],
    version: str,
    to: Path,
    add: tuple[str, ...],
    image: tuple[str, ...],
    component_version: tuple[str, ...],
    previous: tuple[str, ...],
) -> None:
    folders: dict[str, Path] = {}
    for text in components:
        name, _, folder = text.partition("=") if "=" in text else (build.component_name(Path(text)), "", text)
        if folders.setdefault(name, Path(folder)) != Path(folder):
            raise UsageError(f'two components are named "{name}"', "Name them with NAME=FOLDER.")
    extra: dict[str, list[str]] = {name: [] for name in folders}
    for text in add:
        name, _, path = text.partition("=") if "=" in text or len(folders) > 1 else (*folders, "", text)
        if name not in extra or not path:
            raise UsageError(f'--add "{text}" must read NAME=PATH, where NAME is one of {", ".join(folders)}')
        extra[name].append(path)
    parts = [
        build.read_component(name, build.manifests_in(folders[name]), extra[name]) for name in sorted(folders)
    ]
    pullspecs, versions = (
        parse_values.pairs("--image", image),
        parse_values.pairs("--component-version", component_version),
    )
    release = build.publish(build.assemble(version, parts, pullspecs, versions, previous), to)
    warnings = release.warnings
    with suppress(UsageError):  # The release may be wholly for another profile.
        warnings = select(release, Selection()).warnings
    for warning in (*(warning for part in parts for warning in part.warnings), *warnings):
        print_warning(warning)
    print(
        one_line(
            f"Wrote release {version} to {to}: {len(release.manifests)} manifests from {', '.join(folders)}"
        )
    )
