"""Other projects' programs, by which tests judge cvo. Run as a module, it fetches them all."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from cvo.cluster.binaries import Package, fetch
from cvo.errors import CvoError

_FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cvo" / "tools"
_CONDA = {
    "oc": Package(
        "openshift-cli-4.20.2-hfc2019e_0.conda",
        107_321_457,
        "8ba453cb89a23fc27d8b712c406e7ad06ad9e65b2a9b6a11b6a5b91527a648fc",
        ("oc",),
    ),
}
# conda-forge's build of Prometheus has no promtool.
_DEBIAN = ("promtool", "prometheus")


def tool(name: str) -> Path:
    """`oc`, `promtool` or `prometheus`: from the cache, or from PATH where it cannot be fetched."""
    if name in _CONDA and (sys.platform, platform.machine()) == ("linux", "x86_64"):
        folder = _FOLDER / _CONDA[name].file.removesuffix(".conda")
        fetch([_CONDA[name]], folder)
        return folder / name
    if (_FOLDER / name).exists():
        return _FOLDER / name
    if installed := shutil.which(name):
        return Path(installed)
    if name in _DEBIAN and shutil.which("apt-get"):
        _unpack_prometheus()
    if not (_FOLDER / name).exists():
        raise CvoError(f"the tests need {name}, and cannot fetch it here. Put it on PATH.")
    return _FOLDER / name


def _unpack_prometheus():
    """Not installed, since that would start a server."""
    _FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=_FOLDER) as scratch:

        def apt(*args):
            return subprocess.run(["apt-get", "-qq", *args], cwd=scratch, capture_output=True).returncode == 0

        if not apt("download", "prometheus"):
            apt("update")
            apt("download", "prometheus")
        apt("download", "promtool")  # A package of its own from Debian 13 on.
        for package in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, scratch], check=True)
        for name in _DEBIAN:
            if (program := Path(scratch, "usr/bin", name)).exists():
                program.replace(_FOLDER / name)


if __name__ == "__main__":
    for wanted in ("oc", "promtool"):
        try:
            tool(wanted)
        except CvoError as error:
            print(f"warning: {error}", file=sys.stderr)
