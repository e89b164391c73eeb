"""`cvo release push`"""

import asyncio

import click

from cvo.cli import options
from cvo.cli.options.payload_source import OCI, locate
from cvo.cli.render.printing import print_warning
from cvo.errors import UsageError
from cvo.registry import pushing
from cvo.registry.connection_settings import RegistryAccess
from cvo.registry.errors import RegistryError
from cvo.registry.packing import load_for_image, not_frozen
from cvo.registry.references import Reference


@click.command()
@options.payload
@click.option("--to", required=True, metavar="IMAGE", help="HOST/REPOSITORY:TAG")
@click.option("--base", metavar="IMAGE", help="The image to build on, such as the operator's.")
@click.option("--version", metavar="X.Y.Z", help="For a payload with no release-metadata.")
def push(payload: str, to: str, base: str | None, version: str | None) -> None:
    """Push a payload as a release image, and print its name by digest."""
    to, base = to.removeprefix(OCI), base and base.removeprefix(OCI)
    try:
        pushing.destination(to)
        if base is not None and not Reference.parse(base).registry:
            raise UsageError(f'--base "{base}" names no registry', "Push it to one first.")
        access = RegistryAccess.from_environment()
    except RegistryError as error:
        raise UsageError(str(error), error.advice) from None
    folder, _, is_chart = locate(payload, version)
    if is_chart or payload == "-":
        raise not_frozen(payload)
    # The image has no trace of an unread file, so `apply --prune` would take its objects for dropped.
    for unread in load_for_image(folder, version).unread:
        print_warning(unread)
    print(asyncio.run(pushing.push(folder, to, access, base, version=version)))
