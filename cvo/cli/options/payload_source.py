"""Finds what `--payload` names, and pulls it if it is an image."""

import re
from pathlib import Path

from cvo.errors import UsageError
from cvo.text import public_url

OCI = "oci://"


def locate(payload: str) -> tuple[Path, str | None]:
    """Where the payload is on disk, once pulled if it is an image, and then that image's name by digest."""
    if not payload.startswith(OCI):
        if not payload or "://" in payload:
            raise UsageError(
                f'--payload "{public_url(payload)}" is not a folder or a tar archive',
                f"For a release image, write {OCI}HOST/REPOSITORY:TAG.",
            )
        if re.fullmatch(r"[\w.:-]+/.+[:@][^/]+", payload) and not Path(payload).exists():
            raise UsageError(
                f"the payload {payload} does not exist", f"For a release image, write {OCI}{payload}."
            )
        return Path(payload), None

    # Imported here so that `plan` and `lint` of a folder do not wait for aiohttp to load.
    import asyncio

    from cvo.registry.cache import hold
    from cvo.registry.connection_settings import RegistryAccess
    from cvo.registry.errors import RegistryError
    from cvo.registry.pulling import pull
    from cvo.registry.references import Reference

    image = payload.removeprefix(OCI)
    try:
        pulled = asyncio.run(pull(image, RegistryAccess.from_environment()))
    except RegistryError as error:
        raise UsageError(str(error), error.advice) from None
    hold(pulled.folder)  # A resident operator reads it again for as long as it runs.
    return pulled.folder, str(Reference.parse(image).at(pulled.digest))
