"""Finds the control plane's programs, fetching them from conda-forge on first use."""

import os
import platform
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from cvo.errors import UsageError
from cvo.testenv.conda import OnProgress, Package, channel_name, fetch, find_builds

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager")
KUBERNETES_VERSION = "1.34.3"

_PINNED_FOR = ("Linux", "x86_64")
_OTHER_SUBDIRS = {
    ("Linux", "aarch64"): ("linux-aarch64",),
    ("Darwin", "x86_64"): ("osx-64",),
    ("Darwin", "arm64"): ("osx-arm64", "osx-64"),  # conda-forge has only Intel's etcd, which Rosetta runs.
}
_ETCD = Package(
    "etcd-3.4.16-ha8f183a_0.tar.bz2",
    23_939_076,
    "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
    ("etcd",),
)
_KUBECTL = Package(
    "kubernetes-client-1.34.3-h6950dcc_0.conda",
    26_335_888,
    "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
    ("kubectl",),
)
_SERVERS = {
    version: Package(f"kubernetes-server-{version}-{build}_0.conda", size, sha256, PROGRAMS[1:])
    for version, build, size, sha256 in (
        ("1.29.4", "hca7a7c1", 72923860, "5faca8d0481bde579f00d1fda0b4a97e0b33f36526a9ea1188a75a0fbfe381d3"),
        ("1.30.3", "haa56f51", 70107619, "f56586392571c56af013cdf364167ae8dc7d7ab93acc06bab90d5133f62a60f6"),
        ("1.31.4", "h6d84b8b", 64643914, "ff4ff75dcfa1b8642d89129c31eca5b10898364553d1e4a8815766a5e8a636f8"),
        ("1.32.3", "h6d84b8b", 65924878, "2eef4c59ad4505b7b42c3e5aff72bb62fffa1d1c58f8ed8c90a339ff5f58cf6d"),
        ("1.33.4", "hc050d84", 73267196, "a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9"),
        ("1.34.3", "h6950dcc", 62080794, "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907"),
    )
}
VERSIONS = {version.rpartition(".")[0]: version for version in _SERVERS}
"""Each minor, oldest first, and its pinned patch."""
PACKAGES = (_ETCD, _SERVERS[KUBERNETES_VERSION], _KUBECTL)
_USE_KIND = "Use kind instead: `cvo cluster up --provider kind`."
_VERSION_SECONDS = 30


def check_minor(text: str) -> str:
    """The minor that the text names: "1.31" for "1.31", "v1.31" or its pinned patch."""
    for minor, version in VERSIONS.items():
        if text.removeprefix("v") in (minor, version):
            return minor
    raise UsageError(f'the Kubernetes version "{text}" must be one of {", ".join(VERSIONS)}')


def find_programs(on_progress: OnProgress = lambda *_: None, *, kubernetes: str | None = None) -> Path:
    """The folder that holds them. `kubernetes` is a minor, by default the newest."""
    minor = None if kubernetes is None else check_minor(kubernetes)
    if chosen := os.environ.get("CVO_CLUSTER_BIN"):
        return _check_chosen(chosen, minor)
    version = VERSIONS[minor] if minor else KUBERNETES_VERSION
    folder, newest = _cached(version), _cached(KUBERNETES_VERSION)
    places = {_ETCD: newest, _KUBECTL: newest, _SERVERS[version]: folder}  # Every minor uses the first two.
    absent = [package for package, place in places.items() if not package.is_in(place)]
    for package, build in _builds_for_this_machine(absent).items():
        fetch([build], places[package], on_progress)
    for name in (*_ETCD.programs, *_KUBECTL.programs):
        if not (folder / name).exists():
            with suppress(FileExistsError):  # Two fetches may race.
                (folder / name).symlink_to(Path("..", newest.name, name))
    return folder


def minor_of(programs: Path) -> str | None:
    """The minor of the folder's kube-apiserver, or None if it does not say."""
    for minor, version in VERSIONS.items():
        if programs == _cached(version):  # This saves each start a second run of a large program.
            return minor
    try:
        said = subprocess.run(
            [programs / "kube-apiserver", "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_VERSION_SECONDS,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.match(rb"Kubernetes v(\d+\.\d+)", said)
    return found[1].decode() if found else None


def _cached(version: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cvo" / f"kubernetes-{version}"


def _check_chosen(chosen: str, minor: str | None) -> Path:
    if missing := [name for name in PROGRAMS if not shutil.which(name, path=chosen)]:
        raise UsageError(
            f"CVO_CLUSTER_BIN is {chosen}, which has no {', '.join(missing)}",
            "Put them there, or unset CVO_CLUSTER_BIN to have them fetched.",
        )
    folder = Path(chosen).absolute()
    if minor and (found := minor_of(folder)) != minor:
        raise UsageError(
            f"Kubernetes {minor} was asked for, but CVO_CLUSTER_BIN is {chosen}, "
            f"whose kube-apiserver is {found or 'of an unknown version'}",
            f"Set CVO_CLUSTER_BIN to a folder with {minor}, or unset it to have that fetched.",
        )
    return folder


def _builds_for_this_machine(packages: list[Package]) -> dict[Package, Package]:
    machine = (platform.system(), platform.machine())
    if not packages or machine == _PINNED_FOR:
        return {package: package for package in packages}
    problem = f"there are no control plane binaries for {platform.system()} on {platform.machine()}"
    advice = f"{_USE_KIND} Or set CVO_CLUSTER_BIN to a folder with {', '.join(PROGRAMS)}."
    if machine not in _OTHER_SUBDIRS:
        raise UsageError(problem, advice)
    builds = find_builds(packages, _OTHER_SUBDIRS[machine])
    if missing := [package.name_and_version for package in packages if package not in builds]:
        raise UsageError(f"{problem}: {channel_name()} has no build of {', '.join(missing)}", advice)
    return builds
