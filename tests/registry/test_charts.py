"""Charts that the real Helm has pushed to a real registry."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from cvo.cli.options.manifest_selection import ContentFlags
from cvo.cli.options.payload_source import locate, pull_chart
from cvo.errors import UsageError
from cvo.payload.components.detect import ComponentOptions
from cvo.payload.options import LoadOptions
from cvo.registry import packing, pushing
from cvo.registry.errors import RegistryError
from cvo.registry.pulling import pull
from tests.support.components import frozen
from tests.support.manifests import config_map, write_files, write_release
from tests.support.registry import PASSWORD, USER, closed_port, running_registry
from tests.support.runs import cvo
from tests.support.tools import tool

TEMPLATE = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: '{{ .Release.Name }}-settings'}\n"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def registry(home):
    """Helm has logged in to it, and has pushed two versions of `charts/web`."""

    def helm(*args):
        env = os.environ | {"HOME": str(home), "XDG_CONFIG_HOME": str(home), "DOCKER_CONFIG": str(home)}
        subprocess.run([tool("helm"), *args], cwd=home, env=env, check=True, capture_output=True)

    with running_registry(home / "registry", password=True) as running:
        helm("registry", "login", running.address, "--plain-http", "-u", USER, "-p", PASSWORD)
        for version in ("1.0.0+a", "v2.0.0"):
            about = f"apiVersion: v2\nname: web\nversion: {version}\n"
            write_files(home / "web", {"Chart.yaml": about, "templates/a.yaml": TEMPLATE})
            if version.startswith("1"):  # A pulled chart is a chart, whatever else it holds.
                write_files(home / "web", {"cvo.toml": "="})
            helm("package", "web")
            (home / "web/cvo.toml").unlink(missing_ok=True)
            helm("push", f"web-{version}.tgz", f"oci://{running.address}/charts", "--plain-http")
        yield running


@pytest.fixture(autouse=True)
def environment(home, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", f"{tool('helm').parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def web(registry):
    return f"oci://{registry.address}/charts/web"


@pytest.mark.parametrize(
    ("tag", "version", "wanted"),
    [
        (":1.0.0_a", None, "1.0.0+a"),
        (":1.0.0+a", None, "1.0.0+a"),
        ("", "1.0.0+a", "1.0.0+a"),
        ("", "2.0.0", "v2.0.0"),
    ],
)
def test_a_tag_or_a_version_chooses_the_chart(web, home, tag, version, wanted):
    found = locate(web + tag, version)
    assert (found.image, found.is_chart) == (None, True)
    assert found.path.read_bytes() == (home / f"web-{wanted}.tgz").read_bytes()
    assert pull_chart(web + tag, version) == found.path


def test_a_chart_comes_from_a_mirror_by_its_version(registry, home, tmp_path, monkeypatch):
    with closed_port() as source:
        with pytest.raises(UsageError, match="cannot connect") as caught:
            pull_chart(f"oci://{source}/web", "2.0.0")
        assert "name the mirror in ~/.config/containers/registries.conf" in caught.value.advice
        conf = f'[[registry]]\nlocation = "{source}"\nmirror = [{{location = "{registry.address}/charts"}}]'
        monkeypatch.setenv("CONTAINERS_REGISTRIES_CONF", str(write_files(tmp_path, {"r": conf}) / "r"))
        pulled = pull_chart(f"oci://{source}/web", "2.0.0")
    assert pulled.read_bytes() == (home / "web-v2.0.0.tgz").read_bytes()


def test_a_pulled_chart_is_planned_as_a_chart(web):
    result = cvo("plan", "--payload", web, "--version", "1.0.0+a", "--release-name", "shop", "-o", "json")
    assert "shop-settings" in result.stdout, result.stderr


def test_a_pulled_chart_freezes_as_it_does_from_disk(web, home, tmp_path):
    result = cvo("release", "new", web, "--version", "2.0.0", "--to", tmp_path / "pulled.tar")
    assert result.returncode == 0, result.stderr
    local = frozen(home / "web-v2.0.0.tgz", to=tmp_path / "local.tar")
    assert local.read_bytes() == (tmp_path / "pulled.tar").read_bytes()


def test_a_component_s_chart_is_the_same_release_from_a_registry_as_from_disk(web, home, tmp_path):
    def load(chart):
        write_files(tmp_path / "stack", {"cvo.toml": f'[[component]]\nname = "shop"\n{chart}\n'})
        options = LoadOptions(tmp_path / "stack", components=ComponentOptions(pull_chart=pull_chart))
        release = options.load_offline(installing=True)
        return release.image, [manifest.identity.name for manifest in release.manifests]

    pulled = load(f'chart = "{web}"\nversion = "1.0.0+a"')
    assert pulled == load(f'chart = "{home}/web-1.0.0+a.tgz"') and pulled[1] == ["shop-settings"]
    with pytest.raises(UsageError, match=r"cvo.toml:3: cannot pull .*: it has no tag 9.0.0"):
        load(f'chart = "{web}"\nversion = "9.0.0"')


@pytest.mark.parametrize(
    ("read", "tag", "version", "said"),
    [
        (locate, "", None, "it has no tag latest"),
        (locate, "", "9.0.0", "no chart with the tag 9.0.0"),
        (pull_chart, "", None, "it has no version"),
        (pull_chart, "", "^1.0", "not one exact version"),
        (pull_chart, ":v2.0.0", "1.0.0+a", "its tag differs"),
    ],
)
def test_a_chart_needs_one_version_that_exists(web, read, tag, version, said):
    with pytest.raises(UsageError, match=said):
        read(web + tag, version)


def test_without_helm_s_login_access_is_denied(web, tmp_path, monkeypatch):
    monkeypatch.setenv("HELM_REGISTRY_CONFIG", str(tmp_path / "none"))
    with pytest.raises(UsageError, match="there are no credentials"):
        locate(f"{web}:v2.0.0")


async def test_the_resident_s_pull_refuses_a_chart_even_from_the_cache(registry, web, tmp_path):
    link = "docker/registry/v2/repositories/charts/web/_manifests/tags/v2.0.0/current/link"
    name = f"{web}@{(registry.storage / link).read_text()}"
    assert cvo("plan", "--payload", name).returncode == 0
    assert list(Path(tmp_path, "cache/cvo/images").glob("*/chart.tgz"))
    with pytest.raises(RegistryError, match="it is a Helm chart, not an image"):
        await pull(name.removeprefix("oci://"), registry.access)


def test_a_release_image_is_no_chart_and_its_version_is_no_tag(registry, tmp_path):
    def push(version, tag):
        return registry.push(write_release(tmp_path / tag, version, {"10_a": config_map("c")}), f"shop:{tag}")

    latest, _ = push("2.0.0", "latest"), push("1.0.0", "1.0.0")
    assert locate(f"oci://{registry.address}/shop", "1.0.0").image == latest
    with pytest.raises(UsageError, match="it is an image, not a Helm chart"):
        pull_chart(f"oci://{latest}", None)


@pytest.mark.parametrize("folder", ["", "release-manifests/", "manifests/"])
def test_a_cvo_toml_in_an_image_is_not_read(registry, web, tmp_path, monkeypatch, folder):
    files = {"release-manifests/a.yaml": json.dumps(config_map("own"))}
    files[f"{folder}cvo.toml"] = f'[[component]]\nname = "shop"\nchart = "{web}:v2.0.0"'
    release, _ = packing.pack(write_release(tmp_path / "r", "1.0.0", {"10_a": config_map("c")}), None)
    layer = packing._layer((), {name: text.encode() for name, text in files.items()}, "")
    monkeypatch.setattr(pushing, "pack", lambda *_: (release, layer))
    loaded = ContentFlags(f"oci://{registry.push(tmp_path, 'odd:1')}").load_options().load()
    assert (loaded.components, [each.identity.name for each in loaded.manifests]) == (None, ["own"])
