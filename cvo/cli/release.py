"""`cvo release`, and its command `new`"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from cvo.cli import images, options, sign
from cvo.cli.output import print_warning
from cvo.errors import UsageError
from cvo.text import one_line

app = typer.Typer(help="Build, push and sign a release.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def new(
    components: Annotated[
        list[str],
        typer.Argument(
            metavar="[NAME=]FOLDER...", help="Components' manifests. NAME defaults to the repository's."
        ),
    ],
    version: Annotated[str, typer.Option(metavar="X.Y.Z", help="Replaces 0.0.1-snapshot.")],
    to: Annotated[Path, typer.Option(metavar="PATH", help="A new folder, .tar or .tar.gz.")],
    add: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]PATH", help="A further file, folder or glob for that component."),
    ] = None,
    image: Annotated[
        list[str] | None, typer.Option(metavar="NAME=PULLSPEC", help="Replaces an image of image-references.")
    ] = None,
    component_version: Annotated[
        list[str] | None, typer.Option(metavar="NAME=X.Y.Z", help="Replaces 0.0.1-snapshot-NAME.")
    ] = None,
    previous: Annotated[
        list[str] | None, typer.Option(metavar="X.Y.Z", help="A version that may update to this one.")
    ] = None,
) -> None:
    """Make a release from components' manifests/ folders. Equal input gives equal bytes."""
    from cvo.payload import assembly
    from cvo.payload.contents import choose
    from cvo.payload.inclusion import Selection

    folders: dict[str, Path] = {}
    for text in components:
        name, _, folder = (
            text.partition("=") if "=" in text else (assembly.component_name(Path(text)), "", text)
        )
        if folders.setdefault(name, Path(folder)) != Path(folder):
            raise UsageError(f'two components are named "{name}"', "Name them with NAME=FOLDER.")
    extra: dict[str, list[str]] = {name: [] for name in folders}
    for text in add or ():
        name, _, path = text.partition("=") if "=" in text or len(folders) > 1 else (*folders, "", text)
        if name not in extra or not path:
            raise UsageError(f'--add "{text}" must read NAME=PATH, where NAME is one of {", ".join(folders)}')
        extra[name].append(path)
    parts = [
        assembly.read_component(name, assembly.manifests_in(folders[name]), extra[name])
        for name in sorted(folders)
    ]
    pullspecs, versions = (
        options.pairs("--image", image),
        options.pairs("--component-version", component_version),
    )
    release = assembly.publish(assembly.assemble(version, parts, pullspecs, versions, previous or ()), to)
    warnings = release.warnings
    with suppress(UsageError):  # The release may be wholly for another profile.
        warnings = choose(release, Selection()).warnings
    for warning in (*(warning for part in parts for warning in part.warnings), *warnings):
        print_warning(warning)
    print(
        one_line(
            f"Wrote release {version} to {to}: {len(release.manifests)} manifests from {', '.join(folders)}"
        )
    )


app.command()(images.push)
app.command()(sign.sign)
