"""Images that are named on the command line."""

import os
import time

import pytest
from pysequoia import Tsk

from cvo.cli.commands import release_sign
from cvo.cli.options import payload_source
from cvo.errors import UsageError
from cvo.registry import cache
from tests.support.manifests import config_map, write_release
from tests.support.registry import running_registry
from tests.support.runs import cvo


def empty_home(folder):
    """An environment with no registry credentials and an empty cache."""
    names = ("DOCKER_CONFIG", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "XDG_CACHE_HOME", "REGISTRY_AUTH_FILE")
    names += ("HELM_REGISTRY_CONFIG",)
    return {name: str(folder / name) for name in names}


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (release_sign._digest, "bob:hunter2@r.invalid/a:1"),
        (payload_source.locate, "docker://bob:hunter2@r.invalid/a:1"),
    ],
)
def test_a_password_is_not_repeated(read, text):
    with pytest.raises(UsageError, match=r"r\.invalid/a:1") as caught:
        read(text)
    assert "hunter2" not in str(caught.value)


def test_signing_passes_on_the_registry_s_advice(tmp_path):
    key = tmp_path / "key"
    key.write_bytes(bytes(Tsk.generate("Signer")))
    with running_registry(tmp_path / "registry", password=True) as registry:
        image = f"{registry.address}/a:1"
        result = cvo("release", "sign", image, "--key", key, "--configmap", env=empty_home(tmp_path))
    assert result.returncode == 2
    assert "denies access" in result.stderr and "Log in with docker or podman" in result.stderr


def test_a_payload_stays_in_the_cache_while_its_process_lives(tmp_path, monkeypatch):
    for name, value in empty_home(tmp_path).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(cache, "MAX_ENTRIES", 0)
    payload = write_release(tmp_path / "payload", "1.0.0", {"10_a": config_map("c")})
    with running_registry(tmp_path / "registry") as registry:
        image = registry.push(payload, "a:1")
        entry, name, _ = payload_source.locate(f"oci://{registry.address}/a:1")
    store = cache.Cache.open(None)
    assert (entry.parent, name) == (store.root, image)
    os.utime(entry, (0, 0))
    store.trim(time.time())
    assert entry.is_dir()
