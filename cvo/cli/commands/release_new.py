"""`cvo release new`"""

from contextlib import suppress
from pathlib import Path

import click

from cvo.cli.options import parse_values
from cvo.cli.options.types import PATH
from cvo.cli.render.printing import print_warning
from cvo.errors import UsageError
from cvo.payload import build
from cvo.payload.exclusion_rules import Selection
from cvo.payload.selected_payload import select
from cvo.text import one_line


@click.command()
@click.argument("components", nargs=-1, required=True, metavar="[NAME=]FOLDER...")
@click.option("--version", required=True, metavar="X.Y.Z", help="Replaces 0.0.1-snapshot.")
@click.option("--to", type=PATH, required=True, metavar="PATH", help="A new folder, .tar or .tar.gz.")
@click.option(
    "--add", multiple=True, metavar="[NAME=]PATH", help="A further file, folder or glob for that component."
)
@click.option(
    "--image", multiple=True, metavar="NAME=PULLSPEC", help="Replaces an image of image-references."
)
@click.option(
    "--component-version", multiple=True, metavar="NAME=X.Y.Z", help="Replaces 0.0.1-snapshot-NAME."
)
@click.option("--previous", multiple=True, metavar="X.Y.Z", help="A version that may update to this one.")
def new(
    components: tuple[str, ...],
    version: str,
    to: Path,
    add: tuple[str, ...],
    image: tuple[str, ...],
    component_version: tuple[str, ...],
    previous: tuple[str, ...],
) -> None:
    """Make a release from components' manifests/ folders. Equal input gives equal bytes.

    Each FOLDER holds a component's manifests. NAME defaults to the repository's.
    """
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
