"""The harness's API, as an operator's author uses it."""

import base64
import json
import shutil
from dataclasses import replace

import pytest
from cryptography import x509

from cvo.testing import (
    Cluster,
    ContractError,
    RefusedError,
    Release,
    RolloutError,
    StandInWarning,
    UsageError,
)
from cvo.testing.api.cluster import harness_of
from tests.support.api import CLUSTER_VERSION, HOME
from tests.support.examples import EXAMPLES, RUNS
from tests.support.manifests import (
    config_map,
    deployment,
    manifest,
    namespace,
    operator,
    secret,
    service,
    widget,
    write_files,
)
from tests.support.waiting import eventually

MANIFESTS = EXAMPLES / "operator" / "manifests"
COMMAND = RUNS["shop.invalid/operator"].words


def web(version):
    return Release.from_folder(MANIFESTS, version)


@pytest.mark.slow
def test_the_real_ingress_operator_s_manifests_install_and_update(cvo_cluster, reference):
    payload = reference / "releases" / "4.22.0.tar.xz"
    old, new = (Release.from_folder(payload, v, only="*ingress-operator_*") for v in ("4.22.0", "4.22.1"))
    cvo_cluster.script("ingress")
    cvo_cluster.install(old)
    cvo_cluster.update(new)
    assert cvo_cluster.status("ingress")["versions"] == [{"name": "operator", "version": "4.22.1"}]
    assert [entry["state"] for entry in cvo_cluster.history()] == ["Completed", "Completed"]


def test_scripted_neighbours(cvo_cluster):
    def release(version):
        return Release.from_objects([config_map("c", data={"v": "0.0.1-snapshot"})], version).with_neighbour(
            "etcd", 20
        )

    cvo_cluster.install(release("1.0.0"))
    cvo_cluster.script("etcd", not_upgradeable="Take a backup first.")
    with pytest.raises(RefusedError, match="Take a backup first"):
        cvo_cluster.update(release("1.1.0"))

    cvo_cluster.script("etcd", stuck=True)
    update = cvo_cluster.start_update(release("1.1.0"))
    cvo_cluster.wait_for("Progressing", message="waiting on etcd")
    cvo_cluster.script("etcd", degraded="A member is down.")
    cvo_cluster.wait_for("Progressing", message="waiting up to 40 minutes on etcd")
    cvo_cluster.script("etcd", unavailable="No quorum")
    assert cvo_cluster.wait_for("Failing")["reason"] == "ClusterOperatorNotAvailable"
    assert (update.done, cvo_cluster.get("v1", "ConfigMap", "c", "default")["data"]) == (
        False,
        {"v": "1.0.0"},
    )
    cvo_cluster.script("etcd")
    update.wait()

    cvo_cluster.script("etcd", delay=600)
    update = cvo_cluster.start_update(release("1.1.1"))
    cvo_cluster.wait_for("Progressing", operator="etcd", message="Working towards 1.1.1")
    update.stop()
    assert cvo_cluster.history()[0]["state"] == "Partial"
    with pytest.raises(UsageError, match="no operator has really run"):
        cvo_cluster.check_contract()


def test_holds(cvo_cluster):
    def operand_versions():
        latest = {
            e.name: e.data
            for e in cvo_cluster.timeline().of("pod")
            if e.data["workload"] == "deployment/shop/web"
        }
        return sorted(
            pod["images"][0][-5:] for pod in latest.values() if pod["running"] and not pod.get("deleted")
        )

    cvo_cluster.run("shop-operator", COMMAND)
    cvo_cluster.install(web("1.0.0").with_neighbour("later", 70))
    faults = cvo_cluster.faults
    level, rollout, old_pod = faults.hold_level(70), faults.hold_rollout(), faults.keep_old_pod("web")
    update = cvo_cluster.start_update(web("1.1.0").with_neighbour("later", 70))
    with pytest.raises(UsageError, match="still running"):
        cvo_cluster.check_contract()
    with old_pod:
        old_pod.wait()
        assert "1.1.0" not in cvo_cluster.logs("web")  # The old pod still leads.
    with rollout:
        rollout.wait()
        cvo_cluster.wait_for("Progressing", operator="web")
        assert operand_versions() == ["1.0.0"]
    with level:
        level.wait()
        assert (operand_versions(), cvo_cluster.status("later")["versions"][0]["version"]) == (
            ["1.1.0"],
            "1.0.0",
        )
    update.wait()
    assert cvo_cluster.check_contract().verdict("web", "C4").outcome == "passed"

    faults.kill_operator("web")
    with faults.hold_rollout("deployment/shop/web-operator"):
        faults.kill_operator("web")  # The test itself keeps it down.
    eventually(
        lambda: all(pod["status"]["phase"] == "Running" for pod in cvo_cluster.list("v1", "Pod", "shop"))
    )
    no_pods = {"hard": {"pods": "0"}}
    full = no_pods | {"used": {"pods": "0"}}
    cvo_cluster.given(manifest("v1", "ResourceQuota", "no-pods", "shop", spec=no_pods, status=full))
    session = harness_of(cvo_cluster).session
    session.thresholds = replace(session.thresholds, finish=1, settle=1)
    with pytest.raises(AssertionError, match='1s after the operator "web" was killed, no new pod runs: none'):
        faults.kill_operator("web")


def test_an_operator_that_ran_is_never_quietly_scripted(cvo_cluster, tmp_path):
    # Its Deployment and its gate are at different levels, too.
    split = shutil.copytree(MANIFESTS, tmp_path / "web")
    rest, _, gate = (split / "03_operator.yaml").read_text().rpartition("---\n")
    (split / "03_operator.yaml").write_text(rest)
    (split / "0000_60_web_gate.yaml").write_text(gate)
    cvo_cluster.run("shop-operator", COMMAND, version="1.0.0")
    cvo_cluster.install(Release.from_folder(split, "1.0.0"))
    with pytest.raises(UsageError, match='"web" ran before'):
        cvo_cluster.update(web("1.1.0"))

    cvo_cluster.run("shop-operator", COMMAND)
    (split / "00_bad.json").write_text(json.dumps(config_map("Bad")))
    update = cvo_cluster.start_update(Release.from_folder(split, "1.1.0"))
    eventually(lambda: update.done)
    with pytest.raises(RolloutError, match=f"Correct {split}/00_bad.json:1"):
        cvo_cluster.check_contract()


def test_what_operators_need_of_openshift_is_there(cvo_cluster, tmp_path):
    gates = {"featureGates": [{"version": "any", "enabled": [{"name": "Quartz"}]}]}
    (tmp_path / "given.json").write_text(json.dumps(widget("example.com", "new", status={"ready": True})))
    cvo_cluster.given(tmp_path, manifest("config.openshift.io/v1", "FeatureGate", "cluster", status=gates))
    objects = [
        service(
            "metrics",
            "openshift-config",
            [{"port": 1}],
            annotations={"service.beta.openshift.io/serving-cert-secret-name": "tls"},
        ),
        config_map("ca", annotations={"service.beta.openshift.io/inject-cabundle": "true"}),
        manifest("operator.openshift.io/v1", "Etcd", "cluster"),
        manifest("monitoring.coreos.com/v1", "ServiceMonitor", "a", "default"),
    ]
    with pytest.warns(StandInWarning, match="etcds.operator.openshift.io") as warned:
        cvo_cluster.install(Release.from_objects(objects, "1.0.0"))
    cvo_cluster.update(Release.from_objects(objects, "1.1.0"))

    def status(kind):
        return cvo_cluster.get("config.openshift.io/v1", kind, "cluster").get("status", {})

    assert len([w for w in warned if w.category is StandInWarning]) == 1
    assert status("Infrastructure")["controlPlaneTopology"] == "HighlyAvailable"
    assert (status("Network")["serviceNetwork"], status("Proxy")) == (["10.96.0.0/16"], {})
    enabled = {entry["version"]: entry["enabled"] for entry in status("FeatureGate")["featureGates"]}
    assert enabled["1.0.0"] == enabled["1.1.0"] == [{"name": "Quartz"}]
    assert cvo_cluster.get("example.com/v1", "Widget", "one", "new")["status"] == {"ready": True}
    minted = eventually(lambda: cvo_cluster.get("v1", "Secret", "tls", "openshift-config"))
    certificate = x509.load_pem_x509_certificate(base64.b64decode(minted["data"]["tls.crt"]))
    assert "metrics.openshift-config.svc" in str(certificate.extensions)
    authority = eventually(lambda: cvo_cluster.get("v1", "ConfigMap", "ca", "default").get("data"))[
        "service-ca.crt"
    ]
    certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(authority.encode()))


@pytest.mark.cvo_thresholds(finish=6)
def test_mistakes_are_explained(cvo_cluster):
    with pytest.raises(UsageError, match='nothing would report for the ClusterOperator "web"'):
        cvo_cluster.install(web("1.0.0"))
    with pytest.raises(UsageError, match='no operator "wbe"'):
        cvo_cluster.faults.kill_operator("wbe")
    cvo_cluster.script("wbe")
    with pytest.raises(UsageError, match='"wbe" is scripted, but the operators are: web'):
        cvo_cluster.install(web("1.0.0"))
    cvo_cluster.run("shop.invalid/operatr", COMMAND, version="0.9.0")
    with pytest.raises(UsageError, match="operatr matches no image"):
        cvo_cluster.install(web("0.9.0"))

    cvo_cluster.run("shop.invalid/operator", [*COMMAND, "--colour"])
    with pytest.raises(RolloutError) as caught:
        cvo_cluster.install(web("1.0.0"))
    text = str(caught.value)
    assert "unrecognized arguments: --colour" in text[text.index("The log of") :]
    assert "FAILED web B1" in text
    with pytest.raises(ContractError, match="B1"):
        cvo_cluster.check_contract()


def test_an_existing_cluster_is_left_as_it_was_found(own_cluster, monkeypatch):
    def inventory():
        paths = (
            "/api/v1/namespaces",
            "/api/v1/configmaps",
            "/apis/apps/v1/deployments",
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            f"/apis/{own_cluster.policy_api()}/validatingadmissionpolicies",
        )
        return [
            [item["metadata"]["name"] for item in own_cluster.request("GET", path).json().get("items", ())]
            for path in paths
        ]

    monkeypatch.setenv("KUBECONFIG", str(own_cluster.kubeconfig))
    own_cluster.apply(config_map("theirs"))
    before = inventory()
    with Cluster("context:cvo-cluster") as cluster, cluster.faults.hold_rollout():
        cluster.script("app")
        objects = [
            namespace("app"),
            config_map("theirs"),
            config_map("ours"),
            deployment("app"),
            operator("app", "1.0.0"),
        ]
        cluster.install(Release.from_objects(objects, "1.0.0"))
        with pytest.raises(UsageError, match="already has a release"):
            Cluster("context:cvo-cluster")
        assert own_cluster.get(CLUSTER_VERSION)
    assert inventory() == before


def test_a_name_in_cvo_toml_has_no_effect_and_the_stored_payloads_are_removed(
    cluster, ns, tmp_path, monkeypatch
):
    def stored():
        return [cluster.list(each("", HOME), labelSelector="cvo/payloads") for each in (config_map, secret)]

    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    toml = 'name = "shop"\nversion = "1.0.0"\n[[component]]\nname = "app"\npath = "app.json"'
    folder = write_files(tmp_path / "shop", {"cvo.toml": toml, "app.json": json.dumps(config_map("app", ns))})
    with Cluster("context:cvo-cluster") as harness:
        harness.install(Release.from_payload(folder))
        assert cluster.history() == [("1.0.0", "Completed")] and all(stored())
    assert not any(stored())
