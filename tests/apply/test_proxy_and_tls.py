"""Proxy and TLS injection."""

import json

import pytest

from cvo.apply.errors import ManifestError
from cvo.apply.proxy_and_tls import inject_proxy, inject_tls
from tests.support.manifests import config_map, crd, deployment, manifest

PROXY = {"status": {"httpProxy": "http://proxy.invalid"}}


def env(workload):
    return workload["spec"]["template"]["spec"]["containers"][0].get("env")


def test_the_cluster_s_proxy_reaches_the_named_container_and_leaves_with_it(cluster, ns):
    definition = crd("config.openshift.io", kind="Proxy", scope="Cluster")
    definition["metadata"]["name"], definition["spec"]["names"]["plural"] = (
        "proxies.config.openshift.io",
        "proxies",
    )
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-preserve-unknown-fields"] = (
        True
    )
    proxy = manifest("config.openshift.io/v1", "Proxy", "cluster", **PROXY)
    app = deployment("app", ns, annotations={"config.openshift.io/inject-proxy": "main"})
    cluster.apply(definition)
    cluster.apply(proxy)
    try:
        cluster.roll("1.0.0", {"10_app": app})
        names = [entry["name"] for entry in env(cluster.get(app))]
        assert names == ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"]
    finally:
        cluster.delete(proxy)
    cluster.roll("1.0.0", {"10_app": app})
    assert env(cluster.get(app)) is None


def test_the_cluster_s_value_replaces_the_manifest_s():
    app = deployment("app", env=[{"name": "HTTP_PROXY", "value": "old"}])
    inject_proxy(app, ["main"], PROXY)
    assert [entry["value"] for entry in env(app)] == ["http://proxy.invalid", "", ""]


def test_an_unknown_container_is_an_error_only_where_there_is_a_proxy():
    inject_proxy(deployment("app"), ["other"], {"status": {}})
    with pytest.raises(ManifestError, match='"other"'):
        inject_proxy(deployment("app"), ["other"], PROXY)


@pytest.mark.parametrize(
    ("profile", "version", "count"),
    [
        (None, "VersionTLS12", 9),
        ({"type": "Modern"}, "VersionTLS13", 3),
        (
            {"type": "Custom", "custom": {"minTLSVersion": "VersionTLS11", "ciphers": ["AES128-SHA"]}},
            "VersionTLS11",
            1,
        ),
    ],
)
def test_a_tls_profile_is_written_into_serving_configs_alone(profile, version, count):
    config = (
        "apiVersion: config.openshift.io/v1\nkind: GenericControllerConfig\nservingInfo: {bindAddress: ':1'}"
    )
    target = config_map("c", data={"config.yaml": config, "other": "a: 1"})
    inject_tls(target, {"spec": {"tlsSecurityProfile": profile}})
    serving = json.loads(target["data"]["config.yaml"])["servingInfo"]
    assert (serving["bindAddress"], serving["minTLSVersion"], len(serving["cipherSuites"])) == (
        ":1",
        version,
        count,
    )
    assert target["data"]["other"] == "a: 1"
