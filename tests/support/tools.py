"""Other projects' programs, by which cvo is judged. Run as a module, it fetches those that tests need."""

import fcntl
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from cvo.errors import CvoError
from cvo.testenv.binaries import VERSIONS, find_programs
from cvo.testenv.conda import Package, fetch

_FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cvo" / "tools"
_CONDA = {
    "oc": Package(
        "openshift-cli-4.20.2-hfc2019e_0.conda",
        107_321_457,
        "8ba453cb89a23fc27d8b712c406e7ad06ad9e65b2a9b6a11b6a5b91527a648fc",
        ("oc",),
    ),
    "helm": Package(
        "kubernetes-helm-4.2.0-h519d9b9_0.conda",
        14_583_884,
        "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
        ("helm",),
    ),
}
# conda-forge's build of Prometheus has no promtool.
_PROMETHEUS = ("promtool", "prometheus")
# Each program's Debian packages. Those of gpg bring the agent that it needs for secret keys.
_DEBIAN = {"docker-registry": ("docker-registry",), "skopeo": ("skopeo",), "gpg": ("gpg", "gpg-agent")}


def tool(name: str) -> Path:
    """From the cache or from PATH, else fetched. Nothing is installed, since that would start servers."""
    if name in _CONDA and (sys.platform, platform.machine()) == ("linux", "x86_64"):
        folder = _FOLDER / _CONDA[name].file.removesuffix(".conda")
        fetch([_CONDA[name]], folder)
        return folder / name
    if (_FOLDER / name).exists():
        return _FOLDER / name
    if (installed := shutil.which(name)) and (name != "gpg" or shutil.which("gpg-agent")):
        return Path(installed)
    if name in (*_PROMETHEUS, *_DEBIAN) and shutil.which("apt-get"):
        _FOLDER.mkdir(parents=True, exist_ok=True)
        with (_FOLDER / ".lock").open("w") as lock, tempfile.TemporaryDirectory(dir=_FOLDER) as scratch:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (_FOLDER / name).exists():
                _unpack_prometheus(scratch) if name in _PROMETHEUS else _unpack(name, scratch)
    if not (_FOLDER / name).exists():
        raise CvoError(f"the tests need {name}, and cannot fetch it here. Put it on PATH.")
    return _FOLDER / name


def _apt(scratch, *args):
    """Its output, or None when it fails even with fresh lists."""
    for command in (args, ("update",), args):
        result = subprocess.run(["apt-get", "-qq", *command], cwd=scratch, capture_output=True, text=True)
        if result.returncode == 0 and command is args:
            return result.stdout
    return None


def _extract(scratch, folder):
    for package in Path(scratch).glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)


def _unpack_prometheus(scratch):
    _apt(scratch, "download", "prometheus")
    _extract(scratch, scratch)
    if not Path(scratch, "usr/bin/promtool").exists():  # A package of its own from Debian 13 on.
        _apt(scratch, "download", "promtool")
        _extract(scratch, scratch)
    for name in _PROMETHEUS:
        if (program := Path(scratch, "usr/bin", name)).exists():
            program.replace(_FOLDER / name)


def _unpack(name, scratch):
    """With the libraries that this machine lacks, behind a script that finds them."""
    plan = _apt(scratch, "install", "--simulate", "--no-install-recommends", *_DEBIAN[name]) or ""
    libraries = re.findall(r"^Inst (lib\S+|gpgconf) ", plan, re.MULTILINE)
    if _apt(scratch, "download", *_DEBIAN[name], *libraries) is None:
        return
    root = _FOLDER / f"{name}.d"
    _extract(scratch, root)
    folders = ":".join(sorted({str(library.parent) for library in root.rglob("lib*.so*")}))
    command = [root / "usr/bin" / name]
    if name == "gpg":
        command += ["--agent-program", root / "usr/bin/gpg-agent"]
    script = Path(scratch, "script")
    setting = f"export LD_LIBRARY_PATH={shlex.quote(folders)}\n" if folders else ""
    script.write_text(f'#!/bin/sh\n{setting}exec {shlex.join(map(str, command))} "$@"\n')
    script.chmod(0o755)
    script.replace(_FOLDER / name)


if __name__ == "__main__":
    for wanted in ("oc", "promtool", *_DEBIAN):
        try:
            tool(wanted)
        except CvoError as error:
            print(f"warning: {error}", file=sys.stderr)
    try:
        find_programs(kubernetes=min(VERSIONS))
    except CvoError as error:
        print(f"warning: {error}", file=sys.stderr)
