import json
import os
import tempfile

import pytest

from cvo.registry import credentials
from cvo.registry.auth_files import AuthFile
from cvo.registry.cache import Cache
from cvo.registry.connection_settings import RegistryAccess
from cvo.registry.errors import RegistryError
from cvo.registry.pushing import destination
from cvo.registry.references import Reference
from tests.support.manifests import write_files

DIGEST = "sha256:" + "a" * 64


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("a/b:1", ("", "a/b", "1", "")),
        ("localhost/a", ("localhost", "a", "", "")),
        (f"[::1]:5000/a/b:v1@{DIGEST}", ("[::1]:5000", "a/b", "v1", DIGEST)),
    ],
)
def test_a_reference_is_split_and_written_back(text, parts):
    assert Reference.parse(text) == Reference(*parts)
    assert str(Reference(*parts)) == text


@pytest.mark.parametrize("text", ["", "r.invalid/A", "r.invalid/../a", "r.invalid/a:", "a@sha256:ab"])
def test_a_bad_reference_is_refused(text):
    with pytest.raises(RegistryError, match="not an image reference"):
        Reference.parse(text)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("bob:hunter2@r.invalid/a", "...@r.invalid/a"),
        ("bob:hunter2@r.invalid", "...@r.invalid"),
        (f"docker://bob:hun/t@er2@r.invalid/a@{DIGEST}", f"docker://...@r.invalid/a@{DIGEST}"),
        pytest.param(f"bob:{'x' * 400}@r.invalid/a", "...@r.invalid/a", id="long"),
        ("r.invalid/a@sha256:ab", "r.invalid/a@sha256:ab"),
    ],
)
def test_a_password_in_a_reference_is_not_repeated(text, shown):
    with pytest.raises(RegistryError) as caught:
        Reference.parse(text)
    assert str(caught.value).startswith(f'"{shown}" is not')


@pytest.mark.parametrize(
    ("image", "key"),
    [
        ("r.invalid/team/a", "r.invalid/team"),
        ("r.invalid/teams/a", "https://r.invalid/v1/"),
        ("other.invalid/a", "*.invalid"),
        ("r.invalid:5000/a", None),
        ("deep.r.invalid/a", None),
    ],
)
def test_the_most_specific_credentials_win(image, key):
    keys = ("r.invalid/team", "https://r.invalid/v1/", "*.invalid")
    found = credentials.configured(
        {k: {"username": k, "password": "p"} for k in keys}, Reference.parse(image)
    )
    assert (found and found.user) == key


async def test_credentials_come_from_the_files_in_order_and_then_from_a_helper(tmp_path, monkeypatch):
    docker = {"auths": {"a.invalid": {"auth": "b2xkOnA="}, "b.invalid": {}}, "credsStore": "test"}
    files = {
        "config.json": json.dumps(docker),
        "first.json": json.dumps({"auths": {"a.invalid": {"auth": "bmV3OnA6cQ"}}}),
        "docker-credential-test": """#!/bin/sh\necho '{"Username": "helped", "Secret": "s"}'\n""",
    }
    (write_files(tmp_path, files) / "docker-credential-test").chmod(0o755)
    for name in ("DOCKER_CONFIG", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(tmp_path / "first.json"))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    access = RegistryAccess.from_environment()
    found = [(await credentials.find(access, Reference(f"{host}.invalid", "x"))).found for host in "ab"]
    assert [(each.user, each.password) for each in found] == [("new", "p:q"), ("helped", "s")]


@pytest.mark.parametrize("key", ["https://index.docker.io/v1/", "index.docker.io", "docker.io"])
async def test_docker_hub_s_helper_is_found_under_any_of_its_names(tmp_path, monkeypatch, key):
    script = """#!/bin/sh\nread server\necho '{"Username": "'$server'", "Secret": "s"}'\n"""
    (write_files(tmp_path, {"docker-credential-hub": script}) / "docker-credential-hub").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    access = RegistryAccess(auth_files=(AuthFile("config.json", helpers={key: "hub"}),))
    search = await credentials.find(access, Reference("docker.io", "a/b"))
    assert search.found.user == "https://index.docker.io/v1/"


@pytest.mark.parametrize(
    ("output", "said"),
    [
        ("", "failed: exit code 3"),
        ('{"Username": "a", "Secret": "hunter2"}', 'failed: {"Username": "a", '),
        ("refused Bearer abcdefghijklmnopq", "failed: refused Bearer ***"),
    ],
)
async def test_a_failing_helper_is_heard_but_its_secret_is_not(tmp_path, monkeypatch, capfd, output, said):
    script = f"#!/bin/sh\necho 'run vault login' >&2\necho '{output}'\nexit 3\n"
    (write_files(tmp_path, {"docker-credential-bad": script}) / "docker-credential-bad").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    access = RegistryAccess(auth_files=(AuthFile("config.json", store="bad"),))
    search = await credentials.find(access, Reference("r.invalid", "a"))
    assert search.problems == (f"credsStore in config.json: docker-credential-bad {said}",)
    assert capfd.readouterr().err == "run vault login\n"


def test_a_later_pull_secret_wins_however_it_spells_the_host():
    access = RegistryAccess()
    for key in ("r.invalid", "https://r.invalid/v1/"):
        access = access.with_docker_config(json.dumps({key: {"username": key, "password": "p"}}))
    assert credentials.configured(access.auths, Reference("r.invalid", "a")).user == "https://r.invalid/v1/"


@pytest.mark.parametrize("text", ["r.invalid/a", "a:1", f"r.invalid/a:1@{DIGEST}"])
def test_a_push_needs_a_registry_and_a_tag_and_no_digest(text):
    with pytest.raises(RegistryError, match="must read HOST/REPOSITORY:TAG"):
        destination(text)


def test_with_no_usable_home_the_cache_is_a_private_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(write_files(tmp_path, {"file": ""}) / "file"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    root = Cache.open(None).root
    assert root.parent == tmp_path
    root.chmod(0o777)
    with pytest.raises(RegistryError, match="open to other users"):
        Cache.open(None)
