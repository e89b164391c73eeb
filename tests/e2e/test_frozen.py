"""Frozen releases on a real control plane, and through a real registry."""

import pytest

from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.kube.discovery import Discovery
from cvo.objects import Kind
from cvo.payload.components.frozen.built_in_apis import served_by
from cvo.payload.components.frozen.freeze import DEFAULT_KUBERNETES
from cvo.payload.kinds import is_built_in
from tests.support.api import CLUSTER_VERSION
from tests.support.clusters import needs_kubernetes
from tests.support.components import frozen, hook, put_renderers_on_path, start, write_chart
from tests.support.manifests import config_map, secret
from tests.support.registry import running_registry
from tests.support.runs import Resident
from tests.support.signing import Signer

SECRET = """{{- $old := lookup "v1" "Secret" .Release.Namespace "db" }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data:
  password: {{ dig "data" "password" (b64enc .Values.password) $old }}
  user: {{ b64enc .Chart.Version }}
"""


@pytest.fixture(autouse=True)
def renderers(monkeypatch):
    put_renderers_on_path(monkeypatch)


@needs_kubernetes("1.34")
def test_an_update_runs_its_own_hooks_and_keeps_a_secret_that_the_chart_looks_up(cluster, ns, tmp_path):
    def apply(version, *flags):
        hooks = hook(config_map("first", None), "pre-install"), hook(config_map("next", None), "pre-upgrade")
        chart = write_chart(tmp_path / version, SECRET, *hooks, version=version)
        payload = frozen(chart, "-n", ns, "--set", f"password={version}", *flags, to=f"{version}.tar")
        return start(cluster, payload, None).wait()

    install = apply("1.0.0")
    assert ("first" in install.changes, "next" in install.changes) == (True, False)
    assert "was frozen" not in install.warnings
    update = apply("3.0.0", "--kubernetes", "1.30")
    assert ("first" in update.changes, "next" in update.changes) == (False, True)
    assert "was frozen for Kubernetes 1.30" in update.warnings
    assert cluster.get(secret("db", ns))["data"] == {"password": "MS4wLjA=", "user": "My4wLjA="}


def test_a_resident_takes_a_signed_image_by_the_keys_in_its_frozen_chart(cluster, ns, tmp_path, monkeypatch):
    signer = Signer(tmp_path)

    def release(version):
        keys = signer.config_map(tmp_path.as_uri())
        keys["metadata"]["namespace"] = ns
        chart = write_chart(tmp_path / version, keys, config_map(f"v{version[0]}", None), version=version)
        return frozen(chart, "-n", ns, to=f"frozen-{version}")

    own, following = release("1.0.0"), release("2.0.0")
    with running_registry(tmp_path / "registry") as registry:
        image = registry.push(following, "shop:2.0.0")
        signer.sign(image, tmp_path)
        for name, value in {"PATH": "", "XDG_CACHE_HOME": str(tmp_path / "cache")}.items():
            monkeypatch.setenv(name, value)
        resident = cluster._track(Resident(cluster.kubeconfig, own)).at_rest()
        cluster.patch(CLUSTER_VERSION, {"spec": {"desiredUpdate": {"version": "2.0.0", "image": image}}})
        resident.at_rest(2)
    head = cluster.status()["history"][0]
    assert (head["image"], head["state"], head["verified"]) == (image, "Completed", True)
    assert cluster.get(config_map("v2", ns))


@needs_kubernetes("1.34")
async def test_charts_are_told_of_the_apis_that_kubernetes_serves(cluster):
    async with connect(ConnectionOptions(cluster.kubeconfig)) as client:
        served = await Discovery(client).served()
    built_in = {api for api in served if is_built_in(Kind(api.partition("/")[0], ""))}
    assert served_by(int(DEFAULT_KUBERNETES.partition(".")[2])) == built_in
