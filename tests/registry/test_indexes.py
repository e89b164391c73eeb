"""Indexes and zstd layers, as real skopeo copies them, in a real registry."""

import shutil
import subprocess
from dataclasses import replace

import pytest

from cvo.digests import digest_of
from cvo.payload.release import load_release
from cvo.registry.errors import RegistryError
from cvo.registry.manifests import DOCKER
from cvo.registry.pulling import pull, resolve
from cvo.registry.registries_conf import read_registries_conf
from tests.support.images import put_index
from tests.support.manifests import config_map, write_release
from tests.support.registry import running_registry
from tests.support.tools import tool

ATTESTATION = "unknown/unknown"
MULTI = {"release.openshift.io/architecture": "multi"}


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


def skopeo(*args):
    command = [tool("skopeo"), "--insecure-policy", *map(str, args)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def copy(source, target, *flags):
    skopeo("copy", "--src-tls-verify=false", "--dest-tls-verify=false", *flags, source, target)


class Images:
    """Fills one repository. A release's one ConfigMap is named for it."""

    def __init__(self, registry, name, folder):
        self._registry, self._name, self._folder = registry, name, folder
        self.cache = folder / "cache"

    def release(self, label, base=None, **metadata):
        folder = write_release(self._folder / label, "1.0.0", {"10_a": config_map(label)}, **metadata)
        return self._registry.push(folder, f"{self._name}:{label}", base)

    async def index(self, *entries):
        return await put_index(self._registry, *entries)

    def remove(self, image):
        """As in a mirror that was given only some architectures."""
        revisions = f"docker/registry/v2/repositories/{self._name}/_manifests/revisions/sha256"
        shutil.rmtree(self._registry.storage / revisions / image.rpartition(":")[2])

    async def read(self, image):
        """The label of the release that a pull gives."""
        pulled = await pull(image, self._registry.access, self.cache)
        assert pulled.digest == await resolve(image, self._registry.access)
        (manifest,) = load_release(pulled.folder).manifests
        return manifest.identity.name


@pytest.fixture
def images(registry, name, tmp_path):
    return Images(registry, name, tmp_path)


@pytest.fixture
def on_machine(monkeypatch):
    return lambda machine: monkeypatch.setattr("platform.machine", lambda: machine)


@pytest.mark.parametrize("compression", ["zstd", "zstd:chunked"])
async def test_zstd_layers_are_pulled_and_serve_as_a_base(registry, images, name, tmp_path, compression):
    # By way of a folder, or skopeo would keep the gzip layer that the registry has.
    flags = ("--dest-compress", f"--dest-compress-format={compression}")
    copy(f"docker://{images.release('first')}", f"dir:{tmp_path}/plain", "--dest-decompress")
    copy(f"dir:{tmp_path}/plain", f"oci:{tmp_path}/packed", *flags)
    image = f"{registry.address}/{name}-zstd:1"
    copy(f"oci:{tmp_path}/packed", f"docker://{image}", "--preserve-digests")
    (layer,) = registry.manifest(await resolve(image, registry.access))["layers"]
    frames = registry.blob(layer["digest"]).read_bytes().count(b"\x28\xb5\x2f\xfd")
    assert layer["mediaType"].endswith("+zstd") and (frames > 1) == (compression == "zstd:chunked")
    assert await images.read(image) == "first"

    based = images.release("second", base=image)
    assert registry.manifest(based)["layers"][0] == layer
    copy(f"docker://{based}", f"dir:{tmp_path}/based", "--dest-decompress")
    assert await images.read(based) == "second"


@pytest.mark.parametrize(
    ("machine", "architecture", "platforms"),
    [
        ("x86_64", "amd64", [ATTESTATION, "windows/amd64", "linux/arm64", "linux/amd64"]),
        ("x86_64", "amd64", ["linux/amd64/v3", "linux/amd64"]),
        ("x86_64", "amd64", [None, "linux/amd64"]),
        ("x86_64", "amd64", ["linux/s390x", None]),
        ("arm64", "arm64", ["linux/amd64", "linux/arm/v7", "linux/arm64/v9", "linux/arm64/v8"]),
        ("armv7l", "arm", ["linux/arm/v8", "linux/arm/v6", "linux/arm/v7"]),
    ],
)
async def test_the_image_is_the_one_that_skopeo_takes(
    registry, images, on_machine, tmp_path, machine, architecture, platforms
):
    on_machine(machine)
    entries = [(platform, images.release(f"image-{n}")) for n, platform in enumerate(platforms)]
    index = await images.index(*entries)
    variant = ["--override-variant=v7"] * (architecture == "arm")
    copy(f"docker://{index}", f"dir:{tmp_path}/theirs", f"--override-arch={architecture}", *variant)
    assert entries[-1][1].endswith(digest_of((tmp_path / "theirs/manifest.json").read_bytes()))
    assert await images.read(index) == f"image-{len(platforms) - 1}"


async def test_a_docker_list_is_cached_by_its_own_digest_for_each_machine(registry, images, name, on_machine):
    index = await images.index(("linux/amd64", images.release("amd")), ("linux/arm64", images.release("arm")))
    listed = f"{registry.address}/{name}-docker:1"
    copy(f"docker://{index}", f"docker://{listed}", "--all", "--format=v2s2")
    digest = await resolve(listed, registry.access)
    assert registry.manifest(digest)["mediaType"] == DOCKER.listing
    for machine, label in (("x86_64", "amd"), ("aarch64", "arm"), ("arm64", "arm")):
        on_machine(machine)
        assert await images.read(listed) == label
    prefix = digest.replace(":", "-")
    assert {entry.name for entry in images.cache.iterdir()} == {f"{prefix}-amd64", f"{prefix}-arm64"}


async def test_every_nested_index_is_searched(images, on_machine):
    on_machine("arm64")
    first = await images.index(("linux/amd64", images.release("amd")))
    second = await images.index((ATTESTATION, images.release("note")), ("linux/arm64", images.release("arm")))
    assert await images.read(await images.index((None, first), (None, second))) == "arm"


async def test_nested_indexes_cannot_cost_requests_without_end(images, on_machine, monkeypatch):
    on_machine("arm64")
    monkeypatch.setattr("cvo.registry.choose_image.MAX_LAYERS", 5)
    inner = await images.index(*[("linux/amd64", images.release("amd"))] * 3)
    with pytest.raises(RegistryError, match="list more than 5 images"):
        await images.read(await images.index((None, inner), (None, inner)))


async def test_another_architecture_will_do_only_if_the_release_is_the_same(registry, images, on_machine):
    on_machine("arm64")
    amd, s390x = ("linux/amd64", images.release("amd")), ("linux/s390x", images.release("s390x"))
    differing = await images.index(amd, s390x)
    with pytest.raises(RegistryError, match="no image for linux/arm64, and its other images hold different"):
        await images.read(differing)
    assert not list(images.cache.iterdir())
    assert await images.read(amd[1]) == "amd"

    pushed = images.release("same", base=differing)
    platforms = [entry["platform"]["architecture"] for entry in registry.manifest(pushed)["manifests"]]
    assert (platforms, await images.read(pushed)) == (["amd64", "s390x"], "same")
    multi = ("linux/amd64", images.release("multi", metadata=MULTI))
    assert await images.read(await images.index(multi, s390x)) == "multi"
    assert await images.read(await images.index(("windows/arm64", s390x[1]), amd)) == "amd"


async def test_a_mirror_may_hold_only_some_architectures(images, on_machine, caplog):
    on_machine("arm64")
    amd, arm = images.release("amd"), images.release("arm")
    index = await images.index(("linux/arm64", arm), ("linux/amd64", amd))
    images.remove(arm)
    assert await images.read(index) == "amd"
    assert "lacks the linux/arm64 image" in caplog.text
    images.remove(amd)
    with pytest.raises(RegistryError, match=r"none of its images \(linux/amd64, linux/arm64\)"):
        await images.read(index)
    assert images.release("arm") == arm
    assert await images.read(index) == "arm"


async def test_a_mirror_that_lacks_this_machine_s_image_is_not_passed_over(
    registry, images, name, on_machine, tmp_path, caplog
):
    on_machine("arm64")
    amd, arm = images.release("amd"), images.release("arm")
    index = await images.index(("linux/arm64", arm), ("linux/amd64", amd))
    whole = f"{registry.address}/{name}-whole"
    copy(f"docker://{index}", f"docker://{whole}:1", "--all", "--preserve-digests")
    images.remove(arm)
    conf = tmp_path / "registries.conf"
    conf.write_text(
        f'[[registry]]\nlocation = "{whole}"\n[[registry.mirror]]\nlocation = "{registry.address}/{name}"'
    )
    with pytest.raises(AssertionError, match="manifest unknown"):
        copy(
            f"docker://{whole}@{index.partition('@')[2]}",
            f"dir:{tmp_path}/theirs",
            "--override-arch=arm64",
            f"--registries-conf={conf}",
        )
    access = replace(registry.access, conf=read_registries_conf(tmp_path, conf))
    pulled = await pull(f"{whole}@{index.partition('@')[2]}", access, images.cache)
    assert [each.identity.name for each in load_release(pulled.folder).manifests] == ["amd"]
    assert "lacks the linux/arm64 image" in caplog.text


async def test_other_architectures_that_agree_do_not_hide_this_machine_s_image(images, on_machine, caplog):
    on_machine("arm64")
    other, arm = images.release("other"), images.release("arm")
    index = await images.index(("linux/arm64", arm), ("linux/amd64", other), ("linux/s390x", other))
    images.remove(arm)
    assert await images.read(index) == "other"
    assert "lacks the linux/arm64 image" in caplog.text
    assert images.release("arm") == arm
    assert await images.read(index) == "arm"
