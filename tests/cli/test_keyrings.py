"""`--keyring`, with the real command, a real registry and a real cluster."""

import asyncio
import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from cvo.cli.options.keyrings import KeyringFlags, SignatureCheck
from cvo.cli.options.manifest_selection import ContentFlags
from cvo.engine.bus import EventBus
from cvo.engine.verify_image import verify_image
from cvo.errors import RefusedError, UsageError
from cvo.kube.client import Client, connect
from cvo.kube.connection_config import ConnectionOptions, load_credentials
from cvo.kube.transport import Transport
from cvo.signatures import configmaps
from cvo.signatures.trust import given_trust
from cvo.state.names import DEFAULT_REF
from tests.support.api import CLUSTER_VERSION
from tests.support.images import put_index
from tests.support.manifests import config_map, namespace, write_files, write_release
from tests.support.registry import closed_port, running_registry
from tests.support.runs import CVO
from tests.support.signing import Signer, web_store
from tests.support.tools import tool
from tests.support.waiting import LIMIT

NOT_CHECKED = "was not checked"
DIGEST = "sha256:" + "a" * 64
IMAGE = f"registry.invalid/release@{DIGEST}"


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def signer(tmp_path):
    return Signer(tmp_path)


@pytest.fixture
def keyring(signer, tmp_path):
    (tmp_path / "release.pub").write_text(signer.public_key)
    return tmp_path / "release.pub"


@pytest.fixture
def store(tmp_path):
    (tmp_path / "a store").mkdir()
    return tmp_path / "a store"


@pytest.fixture
def push(registry, ns, tmp_path):
    """Moves the tag `ns`:stable to a new release."""

    def push(version):
        files = {"10_a": config_map("a", ns, data={"version": version})}
        return registry.push(write_release(tmp_path / version, version, files), f"{ns}:stable")

    return push


def head(cluster):
    entry = cluster.status()["history"][0]
    return entry["image"], entry["verified"]


def test_apply_says_when_it_has_not_checked_and_records_when_it_has(
    cluster, registry, ns, push, signer, keyring, store, cache
):
    first, tag = push("1.0.0"), f"oci://{registry.address}/{ns}:stable"
    flags = ("--keyring", keyring, "--signature-store", store)
    assert cluster.spawn(tag).wait().warnings.count(NOT_CHECKED) == 1
    assert head(cluster) == (first, False)

    # It is in the cache and in the history by now, and neither stands in for a signature.
    (error,) = cluster.spawn(f"oci://{first}", *flags, "--force").wait(3).events
    assert (error["event"], error["exitCode"]) == ("Error", 3)
    assert "has no signature for this digest" in error["message"]
    signature = signer.sign(first, store)
    assert NOT_CHECKED not in cluster.spawn(tag, *flags).wait().warnings
    assert head(cluster) == (first, True)

    second, cached, status = push("1.0.1"), set(cache.rglob("*")), cluster.status()
    shutil.copytree(signature.parent, store / second.partition("@")[2].replace(":", "="))
    for command in ("apply", "diff"):
        refused = cluster.cvo(command, "--payload", tag, *flags)
        assert refused.returncode == 3 and "it is for another digest" in refused.stderr
    assert (set(cache.rglob("*")), cluster.status()) == (cached, status)
    assert cluster.get(config_map("a", ns))["data"] == {"version": "1.0.0"}


async def test_start_verifies_an_index_by_the_cluster_s_config_map(cluster, registry, push, signer, keyring):
    image = push("1.0.0")
    index = await put_index(registry, ("linux/amd64", image), ("linux/arm64", image))
    digest = index.partition("@")[2]
    mirrored = f"registry.invalid/release@{digest}"
    flags = ("--keyring", keyring, "--listen=", "--release-image", mirrored)
    cluster.apply(namespace(configmaps.NAMESPACE))
    cluster.apply(held := configmaps.holding("of-an-index", digest, [signer.signature(image)]))
    try:
        assert "another digest" in cluster.spawn(f"oci://{index}", *flags, command="start").wait(3).stderr
        cluster.apply(configmaps.holding("of-an-index", digest, [signer.signature(index)]))
        assert NOT_CHECKED not in cluster.spawn(f"oci://{index}", *flags, command="start").at_rest().warnings
    finally:
        cluster.delete(held)
    assert head(cluster) == (mirrored, True)


def test_a_tag_that_moves_after_the_check_is_not_followed(
    cluster, registry, ns, push, signer, keyring, store
):
    signer.sign(signed := push("1.0.0"), store)
    content = ContentFlags(f"oci://{registry.address}/{ns}:stable")
    check = KeyringFlags((keyring,), (str(store),)).check(
        content, ConnectionOptions(cluster.kubeconfig), None, None
    )
    push("1.0.1")
    release = check.load_options().load()
    assert (release.version, release.image, check.verified_image) == ("1.0.0", signed, signed)


def test_a_piped_kubeconfig_and_keyring_serve_both_the_check_and_the_rollout(
    cluster, push, signer, keyring, store
):
    signer.sign(image := push("1.0.0"), store)
    script = '"${@:3}" --kubeconfig <(cat "$1") --keyring <(cat "$2")'
    command = [*CVO, "apply", "--payload", f"oci://{image}", "--signature-store", store]
    done = subprocess.run(
        ["bash", "-c", script, "bash", cluster.kubeconfig, keyring, *command],
        capture_output=True,
        timeout=LIMIT,
    )
    assert done.returncode == 0, done.stderr
    assert head(cluster) == (image, True)


async def test_the_timeout_holds_when_the_cluster_goes_away_before_the_check(keyring, tmp_path):
    with closed_port() as address:
        config = {
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": f"http://{address}"}}],
        }
        (kubeconfig := tmp_path / "kubeconfig").write_text(json.dumps(config))
        options = ConnectionOptions(kubeconfig, "a")
        client = Client(Transport(options, load_credentials(options)))
        with pytest.raises(UsageError, match="cannot connect"):
            async with asyncio.timeout(10):
                await verify_image(client, DIGEST, given_trust([keyring], []), DEFAULT_REF, 0.1)
        await client.transport.close()


async def verify(kubeconfig, keyrings, stores=()):
    async with connect(ConnectionOptions(kubeconfig)) as client:
        await verify_image(client, DIGEST, given_trust(keyrings, stores), DEFAULT_REF, None)


async def test_each_keyring_needs_a_signature_and_the_cluster_s_stores_are_the_default(
    cluster, ns, signer, keyring, store, tmp_path
):
    other, second = Signer(tmp_path), tmp_path / "second.pub"
    second.write_text(other.public_key)
    signer.sign(IMAGE, store)
    with pytest.raises(RefusedError, match="no store was named"):
        await verify(cluster.kubeconfig, [keyring])
    cluster.roll("1.0.0", {"10_a": config_map("a", ns)})
    with web_store(store) as web:
        cluster.patch(CLUSTER_VERSION, {"spec": {"signatureStores": [{"url": web.url}]}})
        await verify(cluster.kubeconfig, [keyring])
        with pytest.raises(RefusedError, match=f"against keyrings: {second}\n"):
            await verify(cluster.kubeconfig, [keyring, second])
        with pytest.raises(RefusedError, match="has no signature"):
            await verify(cluster.kubeconfig, [keyring], [str(tmp_path)])
        other.sign(IMAGE, store)
        await verify(cluster.kubeconfig, [keyring, second])


async def test_stores_are_searched_by_a_user_who_may_not_list_config_maps(
    cluster, ns, signer, keyring, store, tmp_path
):
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": cluster.token("nobody", ns)}
    (kubeconfig := tmp_path / "kubeconfig").write_text(json.dumps(config))
    with pytest.raises(RefusedError, match="cannot list the ConfigMaps"):
        await verify(kubeconfig, [keyring], [str(store)])
    signer.sign(IMAGE, store)
    await verify(kubeconfig, [keyring], [str(store)])


@pytest.mark.parametrize(
    ("keyrings", "stores", "content", "problem"),
    [
        (["release.pub"], [], {"payload": "."}, "needs a release image at oci://"),
        (["release.pub"], [], {"payload": "-"}, "needs a release image at oci://"),
        ([], ["."], {}, "checks nothing without --keyring"),
        (["absent"], [], {}, "cannot read --keyring absent: No such file"),
        (["empty"], [], {}, "not an OpenPGP public keyring"),
        (["secret"], [], {}, "cannot use --keyring secret"),
        (["release.pub"], ["absent"], {}, "is not a folder"),
        (["release.pub"], [""], {}, "is not a folder"),
        (["release.pub"], ["ftp://bob:hunter2@store.invalid"], {}, '"ftp://store.invalid" is not'),
        (["release.pub"], [], {"release_image": "registry.invalid/release:1"}, "must name the digest"),
    ],
)
def test_flags_that_could_verify_nothing_are_an_error(
    signer, keyring, tmp_path, monkeypatch, keyrings, stores, content, problem
):
    monkeypatch.chdir(tmp_path)
    Path("empty").touch()
    signer.key_file.rename("secret")
    flags = KeyringFlags(tuple(map(Path, keyrings)), tuple(stores))
    content = ContentFlags(**{"payload": f"oci://{IMAGE}"} | content)
    with pytest.raises(UsageError, match=problem):
        flags.check(content, ConnectionOptions(tmp_path / "absent"), None, None)


def test_a_chart_is_said_to_be_unchecked_and_never_passes_for_verified(registry, keyring, tmp_path):
    write_files(tmp_path / "web", {"Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n"})
    for args in (("package", "web"), ("push", "web-1.0.0.tgz", f"oci://{registry.address}", "--plain-http")):
        env = {"HOME": str(tmp_path)}
        subprocess.run([tool("helm"), *args], cwd=tmp_path, env=env, check=True, capture_output=True)
    content = ContentFlags(f"oci://{registry.address}/web:1.0.0")
    with pytest.raises(UsageError, match="it is a Helm chart"):
        KeyringFlags((keyring,)).check(content, ConnectionOptions(tmp_path / "absent"), None, None)
    # Named by digest, it is known to be a chart only after someone's signature of it has been accepted.
    with pytest.raises(UsageError, match="it is a chart"):
        SignatureCheck(content, IMAGE).load_options()
    heard, unchecked = [], SignatureCheck(content)
    unchecked.report(EventBus(heard.append), unchecked.load_options())
    assert [NOT_CHECKED in event.message for event in heard] == [True]
