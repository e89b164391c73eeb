"""Looks packages up in conda-forge, and takes programs out of them."""

import asyncio
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cvo.errors import CvoError
from cvo.text import public_url

if TYPE_CHECKING:
    from rattler import Channel

OnProgress = Callable[[str, int, int], None]
"""A package's name, the bytes so far, and its size."""

_ADVICE = (
    "Try again, set CVO_CONDA_CHANNEL to a mirror, or set CVO_CLUSTER_BIN to a folder with "
    "etcd, kube-apiserver and kube-controller-manager."
)


class Package(NamedTuple):
    file: str
    size: int
    sha256: str
    programs: tuple[str, ...]
    subdir: str = "linux-64"
    """conda's name for a platform."""

    @property
    def name_and_version(self) -> str:
        name, version, _build = self.file.rsplit("-", 2)
        return f"{name} {version}"

    def is_in(self, folder: Path) -> bool:
        return all((folder / name).exists() for name in self.programs)


def channel_name() -> str:
    return public_url(_channel_setting())


def _channel_setting() -> str:
    return os.environ.get("CVO_CONDA_CHANNEL") or "conda-forge"


def _channel() -> "Channel":
    from rattler import Channel

    return Channel(_channel_setting())


def find_builds(packages: Sequence[Package], subdirs: Sequence[str]) -> dict[Package, Package]:
    """The same version of each package, for the first of `subdirs` that has it. Others are left out.

    Their digests are those of the channel's index.
    """
    from rattler import Gateway, Subdir

    specs = [package.name_and_version.replace(" ", " ==") for package in packages]
    with tempfile.TemporaryDirectory() as cache:
        try:
            found = asyncio.run(
                Gateway(Path(cache)).query([_channel()], map(Subdir, subdirs), specs, recursive=False)
            )
        except Exception as error:  # The library has no base class for its errors.
            raise CvoError(f"cannot read the index of {channel_name()}: {error}", _ADVICE) from None
    records = [record for of_subdir in found for record in of_subdir]
    records.sort(key=lambda record: (subdirs.index(record.subdir), -record.build_number))
    builds = {}
    for package in packages:
        for record in records:
            if record.sha256 and f"{record.name.normalized} {record.version}" == package.name_and_version:
                builds[package] = Package(
                    record.file_name, record.size or 0, record.sha256.hex(), package.programs, record.subdir
                )
                break
    return builds


def fetch(packages: Iterable[Package], folder: Path, on_progress: OnProgress = lambda *_: None) -> None:
    """Puts the packages' programs in `folder`, unless they are there."""
    if absent := [package for package in packages if not package.is_in(folder)]:
        asyncio.run(_fetch_all(absent, folder, on_progress))


async def _fetch_all(packages: list[Package], folder: Path, on_progress: OnProgress) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix="fetching-") as scratch:
            for package in packages:
                await _fetch(package, Path(scratch), folder, on_progress)
    except OSError as error:
        raise CvoError(f"cannot store the control plane in {folder}: {error}") from None


async def _fetch(package: Package, scratch: Path, folder: Path, on_progress: OnProgress) -> None:
    from rattler.networking import Client
    from rattler.package_streaming import download_to_writer, extract

    url = f"{_channel().base_url.rstrip('/')}/{package.subdir}/{package.file}"
    archive = scratch / Path(package.file).name  # The name may come from an index.
    with archive.open("wb") as file:

        class Counting:
            def write(self, chunk: bytes) -> None:
                file.write(chunk)
                on_progress(package.file, file.tell(), package.size)

        try:
            await download_to_writer(Client(), url, Counting())
        except Exception as error:  # The library has no base class for its errors.
            raise CvoError(f"cannot fetch {public_url(url)}: {error}", _ADVICE) from None
    with archive.open("rb") as downloaded:
        if hashlib.file_digest(downloaded, "sha256").hexdigest() != package.sha256:
            problem = (
                f"{public_url(url)} does not have the SHA-256 digest {package.sha256}, so it was not used"
            )
            raise CvoError(problem, _ADVICE)
    unpacked = scratch / package.programs[0]
    extract(archive, unpacked)
    for name in package.programs:
        # A rename is atomic, so a program in the cache is whole even if two fetches race.
        (unpacked / "bin" / name).replace(folder / name)
