"""Which programs each platform fetches. They come from a channel on loopback, and are never run."""

import hashlib
import io
import json
import os
import platform
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from click.testing import CliRunner

from cvo.cli.app import app
from cvo.errors import CvoError, UsageError
from cvo.testenv import binaries, control_plane

SERVER = ("kubernetes-server", "1.34.3", ["kube-apiserver", "kube-controller-manager"])
CLIENT = ("kubernetes-client", "1.34.3", ["kubectl"])
ETCD = ("etcd", "3.4.16", ["etcd"])


def publish(folder, *packages):
    """Each program holds its platform and version."""
    folder.mkdir()
    index = {}
    for name, version, programs in packages:
        path, text = folder / f"{name}-{version}-h0_0.tar.bz2", f"{folder.name} {version}".encode()
        with tarfile.open(path, "w:bz2") as tar:
            for program in programs:
                entry = tarfile.TarInfo(f"bin/{program}")
                entry.size, entry.mode = len(text), 0o755
                tar.addfile(entry, io.BytesIO(text))
        index[path.name] = {
            "name": name,
            "version": version,
            "build": "h0_0",
            "build_number": 0,
            "depends": [],
            "subdir": folder.name,
            "size": path.stat().st_size,
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        }
    (folder / "repodata.json").write_text(json.dumps({"info": {"subdir": folder.name}, "packages": index}))


@pytest.fixture
def channel(tmp_path, monkeypatch):
    (folder := tmp_path / "channel").mkdir()
    publish(folder / "noarch")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("CVO_CONDA_CHANNEL", f"http://127.0.0.1:{server.server_port}/channel")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.delenv("CVO_CLUSTER_BIN", raising=False)
        yield folder
        server.shutdown()


@pytest.fixture
def be_on(monkeypatch):
    def be_on(system, machine):
        monkeypatch.setattr(platform, "system", lambda: system)
        monkeypatch.setattr(platform, "machine", lambda: machine)

    return be_on


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("system", "machine", "subdir"),
    [("Linux", "aarch64", "linux-aarch64"), ("Darwin", "x86_64", "osx-64"), ("Darwin", "arm64", "osx-arm64")],
)
def test_a_platform_gets_its_own_builds_of_the_pinned_versions(channel, be_on, system, machine, subdir):
    for each in ("linux-aarch64", "osx-64", "osx-arm64"):
        publish(channel / each, SERVER, CLIENT, ETCD, ("etcd", "3.9.0", ["etcd"]))
    be_on(system, machine)
    assert set(contents(binaries.find_programs()).values()) == {f"{subdir} 1.34.3", f"{subdir} 3.4.16"}


def test_apple_silicon_takes_intel_s_etcd_and_then_needs_no_channel(channel, be_on):
    publish(channel / "osx-arm64", SERVER, CLIENT, ("kubernetes-server", "1.31.4", SERVER[2]))
    publish(channel / "osx-64", ETCD)
    be_on("Darwin", "arm64")
    folder = binaries.find_programs(kubernetes="1.31")
    assert contents(folder) == {
        "etcd": "osx-64 3.4.16",
        "kubectl": "osx-arm64 1.34.3",
        "kube-apiserver": "osx-arm64 1.31.4",
        "kube-controller-manager": "osx-arm64 1.31.4",
    }
    channel.rename(channel.with_name("gone"))
    assert binaries.find_programs(kubernetes="1.31") == folder


def test_what_a_channel_lacks_is_named_before_anything_is_fetched(channel, be_on, tmp_path):
    publish(channel / "osx-64", ETCD, CLIENT, ("kubernetes-server", "1.24.3", SERVER[2]))
    be_on("Darwin", "x86_64")
    with pytest.raises(
        UsageError, match=r"Darwin on x86_64: .* no build of kubernetes-server 1.34.3$"
    ) as caught:
        binaries.find_programs()
    assert "--provider kind" in caught.value.advice
    assert not (tmp_path / "cache").exists()


def test_a_package_that_differs_from_the_index_is_not_used(channel, be_on, tmp_path):
    publish(channel / "osx-64", SERVER, CLIENT, ETCD)
    with next(channel.glob("osx-64/etcd-*")).open("ab") as file:
        file.write(b"more")
    be_on("Darwin", "x86_64")
    with pytest.raises(CvoError, match=r"etcd-3.4.16-h0_0.tar.bz2 does not have the SHA-256 digest"):
        binaries.find_programs()
    assert not list(tmp_path.glob("cache/**/etcd"))


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_a_broken_mirror_is_an_error_without_its_password(channel, be_on, monkeypatch, machine):
    (channel / "linux-aarch64").mkdir()
    (channel / "linux-aarch64" / "repodata.json").write_text("not JSON")
    address = os.environ["CVO_CONDA_CHANNEL"]
    monkeypatch.setenv("CVO_CONDA_CHANNEL", address.replace("//", "//me:hunter2@"))
    be_on("Linux", machine)
    with pytest.raises(CvoError, match=r"cannot (fetch|read the index of) http://127") as caught:
        binaries.find_programs()
    assert "CVO_CONDA_CHANNEL" in caught.value.advice
    assert "hunter2" not in str(caught.value)


def test_another_platform_is_pointed_to_kind(channel, be_on):
    be_on("Linux", "riscv64")
    with pytest.raises(UsageError, match=r"no control plane binaries for Linux on riscv64$") as caught:
        binaries.find_programs()
    assert "kind" in caught.value.advice


@pytest.mark.parametrize(
    ("machine", "settings"), [("x86_64", {}), ("aarch64", {"ETCD_UNSUPPORTED_ARCH": "arm64"})]
)
def test_etcd_gets_no_setting_but_the_one_that_lets_it_start_on_arm(be_on, monkeypatch, machine, settings):
    be_on("Linux", machine)
    monkeypatch.setenv("ETCD_DATA_DIR", "mine")
    environment = control_plane.program_environment()
    assert {name: value for name, value in environment.items() if name.startswith("ETCD_")} == settings


def test_isolation_on_a_mac_is_refused_with_the_command_s_own_flag(be_on):
    be_on("Darwin", "arm64")
    error = CliRunner().invoke(app, ["cluster", "up", "--run", "a=sh", "--isolate"]).exception
    assert str(error) == "an isolated pod needs Linux, and this is Darwin"
    assert error.advice.startswith("Leave out --isolate")
