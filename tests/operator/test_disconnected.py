"""A resident operator whose releases are named by a registry that it cannot reach."""

import json
from contextlib import ExitStack

import pytest

from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.operator.registry_access import read_registry_access
from cvo.registry.errors import RegistryError
from cvo.registry.pulling import resolve
from tests.support.api import CLUSTER_VERSION, HOME
from tests.support.manifests import config_map, crd, manifest, namespace, secret
from tests.support.registry import PASSWORD, USER, closed_port, mirror_set, running_registry
from tests.support.signing import Signer
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("mirror"), tls=True, password=True) as running:
        yield running


@pytest.fixture
def source():
    with closed_port() as address:
        yield address


@pytest.fixture
def put(cluster, tmp_path, monkeypatch):
    """Applies an object for the length of the test, and defines its kind if it is OpenShift's."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def put(obj):
        group, _, version = obj["apiVersion"].rpartition("/")
        if group:
            definition = crd(group, versions=(version,), kind=obj["kind"], scope="Cluster")
            plural = f"{obj['kind'].lower()}s".replace("policys", "policies")
            definition["metadata"]["name"], definition["spec"]["names"]["plural"] = (
                f"{plural}.{group}",
                plural,
            )
            cluster.apply(definition)
        else:
            cluster.apply(namespace(obj["metadata"]["namespace"]))
        cluster.apply(obj)
        stack.callback(cluster.delete, obj)

    with ExitStack() as stack:
        yield put


def pull_secret(host):
    config = {"auths": {host: {"username": USER, "password": PASSWORD}}}
    return secret("cvo-pull-secret", HOME, stringData={".dockerconfigjson": json.dumps(config)})


def image_config(**spec):
    return manifest("config.openshift.io/v1", "Image", "cluster", spec=spec)


def test_it_updates_from_a_mirror_and_records_the_source(cluster, ns, mirror, source, put, tmp_path):
    signer = Signer(tmp_path)

    def files(version):
        return {"10_app": [config_map("c", ns, data={"v": version}), signer.config_map(tmp_path.as_uri())]}

    def failure(words):
        return cluster.await_condition("ReleaseAccepted", words)["message"]

    def ask(image):
        cluster.patch(CLUSTER_VERSION, {"spec": {"desiredUpdate": {"image": image}}})

    mirrored = mirror.push(cluster.release("1.0.1", files("1.0.1")), "copy/shop:1.0.1")
    image = mirrored.replace(f"{mirror.address}/copy", f"{source}/vendor")
    signer.sign(image, tmp_path)
    mirrors = [f"{mirror.address}/empty", f"{mirror.address}/copy"]
    never = {"mirrorSourcePolicy": "NeverContactSource"}
    put(mirror_set("ImageDigestMirrorSet", "vendor", f"{source}/vendor", mirrors, **never))
    authority = {mirror.address.replace(":", ".."): mirror.access.egress.more_authorities}
    put(config_map("mirror-ca", "openshift-config", data=authority))
    put(image_config(additionalTrustedCA={"name": "mirror-ca"}))
    put(pull_secret(source))
    cluster.reside("1.0.0", files("1.0.0")).at_rest()

    ask(image)
    message = failure("every place failed")
    for place in mirrors:
        assert f"[{place}/shop: {mirror.address} denies access, and there are no credentials" in message
    assert f"[{source}/vendor/shop: {source}/vendor is blocked by ImageDigestMirrorSet vendor]" in message
    assert f"in the Secret {HOME}/cvo-pull-secret" in message

    cluster.apply(pull_secret(mirror.address))
    eventually(lambda: cluster.history()[:1] == [("1.0.1", "Completed")], cluster.status)
    head = cluster.status()["history"][0]
    assert (head["image"], head["verified"]) == (image, True)
    assert cluster.get(config_map("c", ns))["data"] == {"v": "1.0.1"}


async def test_tag_sets_source_policies_and_insecure_registries_are_used(cluster, mirror, source, put):
    async def ask(locator):
        async with connect(ConnectionOptions(cluster.kubeconfig)) as client:
            return await resolve(f"{source}/app{locator}", await read_registry_access(client))

    digest = mirror.push(cluster.release("1.0.0", {"10_a": config_map("c")}), "old/app:1").partition("@")[2]
    put(pull_secret(mirror.address))
    put(mirror_set("ImageContentSourcePolicy", "old", source, [f"{mirror.address}/old"]))
    with pytest.raises(RegistryError, match=r"is not trusted.*cannot connect"):
        await ask(f"@{digest}")
    put(image_config(registrySources={"insecureRegistries": [mirror.address]}))
    assert await ask(f"@{digest}") == digest
    with pytest.raises(RegistryError, match=r":1: cannot connect"):
        await ask(":1")
    put(mirror_set("ImageTagMirrorSet", "tags", source, [f"{mirror.address}/old"]))
    assert await ask(":1") == digest
