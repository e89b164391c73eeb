"""Verifying and pulling, with a real API server and a real registry."""

import asyncio
import json
from contextlib import ExitStack, asynccontextmanager

import pytest

from cvo.cli.commands.release_sign import sign
from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.operator.verify_and_pull import RetrievalError, Retriever
from cvo.payload.release import load_release
from cvo.signatures import configmaps
from cvo.status.spec import Request
from tests.support.api import HOME
from tests.support.manifests import config_map, namespace, payload_of, secret, write_release
from tests.support.registry import PASSWORD, USER, running_registry
from tests.support.signing import Signer

MANAGED = config_map(configmaps.MANAGED, configmaps.NAMESPACE)


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch, control_plane, registry):
    monkeypatch.setenv("CVO_INSECURE_REGISTRIES", registry.address)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def signer(tmp_path):
    return Signer(tmp_path)


@pytest.fixture
def push(registry, tmp_path, name):
    def push(version="2.0.0"):
        folder = write_release(tmp_path / version, version, {"10_app": config_map(name)})
        return registry.push(folder, f"{name}:{version}")

    return push


@pytest.fixture
def start(cluster, signer, tmp_path):
    """A new retriever, whose store is `tmp_path`."""
    own = payload_of(
        write_release(tmp_path / "own", "1.0.0", {"10_keys": signer.config_map(tmp_path.as_uri())})
    )

    @asynccontextmanager
    async def start(allow_unsigned=False):
        async with connect(ConnectionOptions(cluster.kubeconfig)) as client:
            yield Retriever(client, own, allow_unsigned=allow_unsigned)

    return start


@pytest.fixture
def retrieve(start):
    async def retrieve(image, force=False, **options):
        async with start(**options) as retriever:
            return await retriever.retrieve(Request("2.0.0", image, force), {})

    return retrieve


async def test_a_release_signed_by_its_tag_is_retrieved_by_digest_only(
    push, retrieve, signer, tmp_path, capsys
):
    image = push()
    tag = image.partition("@")[0] + ":2.0.0"
    await asyncio.to_thread(sign.callback, tag, signer.key_file, tmp_path)
    assert f"Signing the digest that it has now, {image.partition('@')[2]}" in capsys.readouterr().err
    retrieved = await retrieve(image)
    assert (retrieved.verified, retrieved.risk, load_release(retrieved.folder).version) == (True, "", "2.0.0")
    with pytest.raises(RetrievalError, match="not accessed via digest"):
        await retrieve(tag)


async def test_an_unsigned_release_is_not_pulled_unless_forced_or_allowed(push, retrieve, tmp_path):
    image = push()
    why = f"unable to verify {image.partition('@')[2]} against keyrings: verifier-public-key-test\n* "
    why += f"{tmp_path.as_uri()} has no signature for this digest"
    with pytest.raises(RetrievalError) as caught:
        await retrieve(image)
    assert str(caught.value) == f"The update cannot be verified: {why}"
    assert not (tmp_path / "cache").exists()
    forced, allowed = await retrieve(image, force=True), await retrieve(image, allow_unsigned=True)
    opening = (
        f'Target release version="2.0.0" image="{image}" cannot be verified, but continuing anyway because'
    )
    assert (forced.verified, forced.risk) == (False, f"{opening} the update was forced: {why}")
    assert not allowed.verified
    assert allowed.risk == f"{opening} the operator was started with --allow-unsigned: {why}"


async def test_signatures_are_kept_in_the_cluster_across_restarts(cluster, push, retrieve, signer, tmp_path):
    cluster.apply(namespace(configmaps.NAMESPACE))
    cluster.delete(MANAGED)
    first, second = push(), push("2.0.1")
    path = signer.sign(first, tmp_path)
    supplied = configmaps.holding("supplied", second.partition("@")[2], [signer.signature(second)])
    cluster.apply(supplied)
    assert (await retrieve(first)).verified and (await retrieve(second)).verified
    path.unlink()
    cluster.delete(supplied)
    assert (await retrieve(first)).verified and (await retrieve(second)).verified
    keys = {image.partition("@")[2].replace(":", "-") + "-0" for image in (first, second)}
    assert set(cluster.get(MANAGED)["binaryData"]) == keys
    cluster.delete(MANAGED)


async def test_a_tampered_layer_is_refused_though_signed_and_forced(
    push, retrieve, registry, signer, tmp_path
):
    image = push()
    signer.sign(image, tmp_path)
    layer = registry.blob(registry.manifest(image)["layers"][-1]["digest"])
    content = bytearray(layer.read_bytes())
    content[4] ^= 1  # In gzip's timestamp, so that only the digest can tell.
    layer.write_bytes(content)
    with pytest.raises(RetrievalError, match=r"^Unable to download and prepare the update: .*digest"):
        await retrieve(image, force=True)


async def test_a_release_of_the_history_is_fetched_unverified(push, start, registry):
    async with start() as retriever:
        assert load_release(await retriever.fetch(push())).version == "2.0.0"
        for image in (f"{registry.address}/absent@sha256:{'0' * 64}", "not an image"):
            with pytest.raises(RetrievalError, match=r"^Unable to download and prepare the update: "):
                await retriever.fetch(image)


async def test_the_cluster_s_authorities_and_pull_secrets_are_used(cluster, start, tmp_path):
    def pull_secret(name, ns, password):
        config = {"auths": {private.address: {"username": USER, "password": password}}}
        return secret(name, ns, stringData={".dockerconfigjson": json.dumps(config) if password else "hush"})

    def put(obj):
        cluster.apply(namespace(obj["metadata"]["namespace"]))
        cluster.apply(obj)
        stack.callback(cluster.delete, obj)

    async def refused(cause):
        with pytest.raises(RetrievalError, match=cause) as caught:
            await retriever.fetch(image)
        assert "hush" not in str(caught.value)

    with running_registry(tmp_path / "private", tls=True, password=True) as private, ExitStack() as stack:
        image = private.push(write_release(tmp_path / "new", "2.0.0", {"10_app": config_map("c")}), "shop:2")
        async with start() as retriever:
            await refused("is not trusted.*CVO_REGISTRY_CA")
            bundle = {"ca-bundle.crt": (tmp_path / "private/ca.crt").read_text()}
            put(config_map("trusted-ca-bundle", configmaps.NAMESPACE, data=bundle))
            put(pull_secret("pull-secret", "openshift-config", PASSWORD))
            put(pull_secret("cvo-pull-secret", HOME, None))
            await refused(f"the Secret {HOME}/cvo-pull-secret is unusable")
            put(pull_secret("cvo-pull-secret", HOME, "hush"))
            await refused("credentials")
            cluster.delete(secret("cvo-pull-secret", HOME))
            assert load_release(await retriever.fetch(image)).version == "2.0.0"
