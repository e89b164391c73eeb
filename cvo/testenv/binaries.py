"""Finds the control plane's programs, fetching pinned builds from conda-forge on first use."""

import asyncio
import hashlib
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from cvo.errors import CvoError, UsageError

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager")
KUBERNETES_VERSION = "1.34.3"

OnProgress = Callable[[str, int, int], None]
"""A package's name, the bytes so far, and its size."""


class Package(NamedTuple):
    file: str
    size: int
    sha256: str
    programs: tuple[str, ...]


_PLATFORM = "linux-64"
PACKAGES = (
    Package(
        "etcd-3.4.16-ha8f183a_0.tar.bz2",
        23_939_076,
        "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
        ("etcd",),
    ),
    Package(
        f"kubernetes-server-{KUBERNETES_VERSION}-h6950dcc_0.conda",
        62_080_794,
        "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        ("kube-apiserver", "kube-controller-manager"),
    ),
    Package(
        "kubernetes-client-1.34.3-h6950dcc_0.conda",
        26_335_888,
        "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        ("kubectl",),
    ),
)
_USE_KIND = "Use kind instead: `cvo cluster up --provider kind`."


def find_programs(on_progress: OnProgress = lambda *_: None) -> Path:
    """The folder that holds them."""
    if chosen := os.environ.get("CVO_CLUSTER_BIN"):
        if missing := [name for name in PROGRAMS if not shutil.which(name, path=chosen)]:
            raise UsageError(
                f"CVO_CLUSTER_BIN is {chosen}, which has no {', '.join(missing)}",
                "Put them there, or unset CVO_CLUSTER_BIN to have them fetched.",
            )
        return Path(chosen).absolute()
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise UsageError(
            f"there are no control plane binaries for {platform.system()} on {platform.machine()}",
            f"{_USE_KIND} Or set CVO_CLUSTER_BIN to a folder with {', '.join(PROGRAMS)}.",
        )
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cvo"
    folder = cache / f"kubernetes-{KUBERNETES_VERSION}"
    fetch(PACKAGES, folder, on_progress)
    return folder


def fetch(packages: Iterable[Package], folder: Path, on_progress: OnProgress = lambda *_: None) -> None:
    """Puts the packages' programs in `folder`, unless they are there."""
    if absent := [p for p in packages if not all((folder / name).exists() for name in p.programs)]:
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
    from rattler import Channel
    from rattler.networking import Client
    from rattler.package_streaming import download_to_writer, extract

    channel = Channel(os.environ.get("CVO_CONDA_CHANNEL") or "conda-forge").base_url.rstrip("/")
    url, archive = f"{channel}/{_PLATFORM}/{package.file}", scratch / package.file
    with archive.open("wb") as file:

        class Counting:
            def write(self, chunk: bytes) -> None:
                file.write(chunk)
                on_progress(package.file, file.tell(), package.size)

        try:
            await download_to_writer(Client(), url, Counting())
        except Exception as error:  # The library has no base class for its errors.
            raise CvoError(
                f"cannot fetch {url}: {error}",
                f"Try again, set CVO_CONDA_CHANNEL to a mirror, or set CVO_CLUSTER_BIN to a folder with "
                f"{', '.join(PROGRAMS)}.",
            ) from None
    with archive.open("rb") as downloaded:
        if hashlib.file_digest(downloaded, "sha256").hexdigest() != package.sha256:
            raise CvoError(f"{url} does not have its pinned SHA-256 digest, so it was not used")
    unpacked = scratch / package.programs[0]
    extract(archive, unpacked)
    for name in package.programs:
        # A rename is atomic, so a program in the cache is whole even if two fetches race.
        (unpacked / "bin" / name).replace(folder / name)
