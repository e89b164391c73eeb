"""Finds what `--payload` names, and pulls it if it is an image."""

import os
import re
from pathlib import Path

import click

from cvo.errors import UsageError
from cvo.payload.sources import MAX_FILE_SIZE
from cvo.text import public_url

OCI = "oci://"


def read_pipe(payload: str) -> bytes | None:
    """What is in standard input, or in a pipe such as the shell's `<(...)`. None for any other source."""
    if payload != "-" and not (os.path.exists(payload) and Path(payload).is_fifo()):  # noqa: PTH110
        return None
    with click.open_file(payload, "rb") as stream:
        if stream.isatty():
            raise UsageError("--payload - reads manifests from standard input, and that is a terminal")
        data: bytes = stream.read(MAX_FILE_SIZE + 1)
    if len(data) > MAX_FILE_SIZE:
        raise UsageError(f"standard input holds more than {MAX_FILE_SIZE // 2**20} MiB", "Use a folder.")
    return data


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
