"""`cvo release push`, and `--payload oci://...`"""

from typing import Annotated

import typer

from cvo.cli import options
from cvo.errors import UsageError


def push(
    payload: options.PayloadPath,
    to: Annotated[str, typer.Option(metavar="IMAGE", help="HOST/REPOSITORY:TAG")],
    base: Annotated[
        str | None,
        options.option("--base", metavar="IMAGE", help="The image to build on, such as the operator's."),
    ] = None,
    version: Annotated[
        str | None,
        options.option("--version", metavar="X.Y.Z", help="For a payload with no release-metadata."),
    ] = None,
) -> None:
    """Push a payload as a release image, and print its name by digest."""
    import asyncio

    from cvo.registry import pushing
    from cvo.registry.access import RegistryAccess
    from cvo.registry.errors import RegistryError
    from cvo.registry.references import Reference

    to, base = to.removeprefix(options.OCI), base and base.removeprefix(options.OCI)
    try:
        pushing.destination(to)
        if base is not None and not Reference.parse(base).registry:
            raise UsageError(f'--base "{base}" names no registry', "Push it to one first.")
        access = RegistryAccess.from_environment()
    except RegistryError as error:
        raise UsageError(str(error), error.advice) from None
    folder, _ = options.locate(payload)
    print(asyncio.run(pushing.push(folder, to, access, base, version=version)))
