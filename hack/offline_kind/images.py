"""Writes the images that kubeadm runs, as one archive in `docker save` format.

Arguments: a Debian tree to take libraries from, the folder of programs, and the archive.
"""

import hashlib
import io
import json
import subprocess
import sys
import tarfile
from pathlib import Path

from cvo.testenv.binaries import KUBERNETES_VERSION

Files = dict[str, Path | str]
"""By path in the image: a file to copy, or the target of a link."""

_LIBRARIES = "usr/lib/x86_64-linux-gnu"


def _layer(files: Files) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as layer:
        for path, source in files.items():
            if isinstance(source, Path):
                layer.add(source, path, recursive=False)
            else:
                link = tarfile.TarInfo(path)
                link.type, link.linkname = tarfile.SYMTYPE, source
                layer.addfile(link)
    return buffer.getvalue()


def _shared_libraries(tree: Path, *patterns: str) -> Files:
    found = (path for pattern in patterns for path in (tree / _LIBRARIES).glob(pattern))
    return {str(path.relative_to(tree)): path for path in found}


def _base(tree: Path) -> Files:
    busybox = tree / "bin/busybox"
    applets = subprocess.run([busybox, "--list"], capture_output=True, text=True, check=True).stdout.split()
    return {
        "tmp": tree / "tmp",
        **{f"bin/{name}": "busybox" for name in applets},
        "bin/busybox": busybox,
        "lib64/ld-linux-x86-64.so.2": tree / _LIBRARIES / "ld-linux-x86-64.so.2",
        **_shared_libraries(tree, "libc.so.6", "libresolv.so.2", "libpthread.so.0", "libdl.so.2"),
    }


def _iptables(tree: Path) -> Files:
    names = (f"{family}tables{verb}" for family in ("ip", "ip6") for verb in ("", "-save", "-restore"))
    return {
        "etc/protocols": tree / "etc/protocols",
        "usr/sbin/xtables-nft-multi": tree / "usr/sbin/xtables-nft-multi",
        **{f"usr/sbin/{name}": "xtables-nft-multi" for name in names},
        **_shared_libraries(
            tree, "libm.so.6", "libmnl.so.0", "libnftnl.so.11", "libxtables.so.12", "xtables/*"
        ),
    }


def main(tree: Path, programs: Path, output: Path) -> None:
    version = f"v{KUBERNETES_VERSION}"
    corefile: Files = {"Corefile": Path(__file__).with_name("Corefile")}
    images: dict[str, tuple[str, Files, list[str]]] = {
        **{f"kube-{part}": (version, {}, []) for part in ("apiserver", "controller-manager", "scheduler")},
        "kube-proxy": (version, _iptables(tree), []),
        "etcd": ("3.5.16-0", {}, []),
        # kubeadm's Corefile is too new for this build, so its arguments are ignored.
        "coredns": ("v1.8.4", corefile, ["sh", "-c", "exec coredns -conf /Corefile"]),
        "pause": ("local", {}, ["pause"]),
    }
    with tarfile.open(output, "w") as archive:

        def store(content: bytes, name: str = "") -> str:
            entry = tarfile.TarInfo(name or hashlib.sha256(content).hexdigest())
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
            return entry.name

        base, manifest = store(_layer(_base(tree))), []
        for name, (tag, files, entrypoint) in images.items():
            layers = [base, store(_layer({f"usr/local/bin/{name}": programs / name, **files}))]
            config = {
                "os": "linux",
                "architecture": "amd64",
                "config": {"Env": ["PATH=/usr/local/bin:/usr/sbin:/bin"], "Entrypoint": entrypoint},
                "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}" for digest in layers]},
            }
            tags = [f"offline.invalid/{name}:{tag}"]
            manifest.append(
                {"Config": store(json.dumps(config).encode()), "RepoTags": tags, "Layers": layers}
            )
        store(json.dumps(manifest).encode(), "manifest.json")


main(*map(Path, sys.argv[1:]))
