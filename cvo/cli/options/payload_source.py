"""Finds what `--payload` names, and pulls it if it is in a registry."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import click

from cvo.errors import UsageError
from cvo.payload.sources import MAX_FILE_SIZE
from cvo.text import public_url

OCI = "oci://"


class Located(NamedTuple):
    path: Path
    image: str | None = None
    """By digest, if it was pulled as a release image."""
    is_chart: bool = False
    """It was pulled as a chart."""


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


def locate(payload: str, version: str | None = None) -> Located:
    """Where the payload is on disk. `version` chooses the tag of a chart that is named with none."""
    if not payload.startswith(OCI):
        if not payload or "://" in payload:
            raise UsageError(
                f'--payload "{public_url(payload)}" is not a folder or a tar archive',
                f"For a release image or a chart, write {OCI}HOST/REPOSITORY:TAG.",
            )
        if re.fullmatch(r"[\w.:-]+/.+[:@][^/]+", payload) and not Path(payload).exists():
            raise UsageError(
                f"the payload {payload} does not exist", f"For a release image, write {OCI}{payload}."
            )
        return Located(Path(payload))

    return _pull(payload, version, only_chart=False)


def pin(payload: str) -> str:
    """The name by digest of the image at `oci://`. Only a tag needs the registry."""
    import asyncio

    from cvo.registry import charts
    from cvo.registry.connection_settings import RegistryAccess
    from cvo.registry.errors import RegistryError
    from cvo.registry.pulling import resolve

    try:
        reference = charts.parse(payload.removeprefix(OCI))
        digest = reference.digest or asyncio.run(resolve(str(reference), RegistryAccess.from_environment()))
    except RegistryError as error:
        raise UsageError(f"--keyring cannot verify the payload: {error}", error.advice) from None
    return str(reference.at(digest))


def pull_chart(reference: str, version: str | None) -> Path:
    """For a component's `chart`."""
    return _pull(reference, version, only_chart=True).path


def _pull(source: str, version: str | None, *, only_chart: bool) -> Located:
    # Imported here so that `plan` and `lint` of a folder do not wait for aiohttp to load.
    import asyncio

    from cvo.registry import charts
    from cvo.registry.cache import hold
    from cvo.registry.connection_settings import RegistryAccess
    from cvo.registry.errors import RegistryError

    name = source.removeprefix(OCI)
    try:
        access = RegistryAccess.from_environment()
        found = asyncio.run(charts.pull_chart_or_image(name, version, access, only_chart=only_chart))
    except RegistryError as error:
        raise UsageError(str(error), error.advice) from None
    # A resident operator reads it again for as long as it runs.
    if isinstance(found, Path):
        hold(found.parent)
        return Located(found, is_chart=True)
    hold(found.folder)
    return Located(found.folder, str(charts.parse(name).at(found.digest)))
