import sys
from pathlib import Path

import pytest

from cvo.testing import ContractError, Outcome, Release

HERE = Path(__file__).parent
AFTER_THE_UPDATE = [
    "idle",
    "replace-operand-pod",
    "kill-operator",
    "restart-api-server",
    "plant-condition",
    "edit-related-objects",
    "delete-cluster-operator",
]

# Generous holds, so that each fault shows even on a busy machine.
pytestmark = pytest.mark.cvo_thresholds(finish=15, settle=10, hold=2.5, overlap=4)


def thing(api_version, kind, name, namespace=None, labels=None, **fields):
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def operator(name, mended):
    """The manifests of one operator, in a namespace of its name. It may mount the ConfigMap `trusted-ca`."""
    env = {
        "MENDED": "yes" if mended else "",
        "PYTHONPATH": str(HERE.parent / "operator"),
        "RELEASE_VERSION": "0.0.1-snapshot",
        "OPERATOR_IMAGE": "incidents.invalid/operator",
        "OPERAND_IMAGE": "incidents.invalid/operand",
        "POD_NAMESPACE": name,
        "CA_BUNDLE": "/etc/trusted-ca/ca-bundle.crt",
    }
    pod_name = {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    container = {
        "name": "operator",
        "image": "incidents.invalid/operator",
        "args": [f"--component={name}"],
        "env": [pod_name, *({"name": key, "value": value} for key, value in env.items())],
        "volumeMounts": [{"name": "ca", "mountPath": "/etc/trusted-ca"}],
    }
    pod = {"containers": [container], "volumes": [{"name": "ca", "configMap": {"name": "trusted-ca"}}]}
    labels = {"app": "operator"}
    rollout = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    admin = {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": name}],
    }
    versions = [{"name": "operator", "version": "0.0.1-snapshot"}]
    return [
        thing("v1", "Namespace", name),
        thing("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", name, **admin),
        thing("v1", "ConfigMap", "trusted-ca", name, {"config.openshift.io/inject-trusted-cabundle": "true"}),
        thing("apps/v1", "Deployment", "operator", name, spec=rollout),
        thing("config.openshift.io/v1", "ClusterOperator", name, status={"versions": versions}),
    ]


@pytest.fixture(params=["faulty", "mended"])
def mended(request):
    return request.param == "mended"


@pytest.fixture
def examine(cvo_cluster, mended):
    """Updates operators at the given run levels. Returns the verdict on one rule, and any failure's text."""

    def run(levels, culprit, rule, last=(), **options):
        cvo_cluster.run("incidents.invalid/operator", [sys.executable, HERE / "operators.py"])
        releases = [
            Release.from_objects(last, version, name="last", level=90) for version in ("1.0.0", "1.1.0")
        ]
        for name, level in levels.items():
            releases = [r.with_objects(operator(name, mended), name=name, level=level) for r in releases]
        if mended:
            report, text = cvo_cluster.exercise(*releases, skip=AFTER_THE_UPDATE, **options), ""
        else:
            with pytest.raises(ContractError) as caught:
                cvo_cluster.exercise(*releases, skip=AFTER_THE_UPDATE, **options)
            report, text = caught.value.report, str(caught.value)
            assert {verdict.operator for verdict in report.failures} == {culprit}, text
        verdict = report.verdict(culprit, rule)
        assert verdict.outcome is (Outcome.PASSED if mended else Outcome.FAILED), text or str(verdict)
        return verdict.detail, text

    return run


def test_waiting_on_a_later_level(examine, mended):
    detail, text = examine({"credentials": 50, "network": 70}, "credentials", "C13")
    assert mended or ("70/network" in detail and "2 of 5 credentials requests" in text)


def test_no_leader_election(examine, mended):
    detail, _ = examine({"samples": 50}, "samples", "C11")
    assert mended or "reached 1.1.0 and went back to 1.0.0" in detail


def test_a_stale_condition(examine, mended):
    plant = {"authentication": ["RouteHealthDegraded"]}
    detail, _ = examine({"authentication": 50}, "authentication", "C12", plant=plant)
    assert mended or "RouteHealthDegraded was never cleared" in detail


def test_a_stuck_pool(cvo_cluster, examine, mended):
    nodes = [{"name": f"master-{number}", "reads": reads} for number, reads in enumerate((2, 3, 3))]
    pool = thing("machineconfiguration.openshift.io/v1", "MachineConfigPool", "master", spec={"nodes": nodes})
    cvo_cluster.given(pool)
    detail, _ = examine({"pool": 80}, "pool", "C5")
    assert mended or "pool master is not ready. status: (total: 3, updated: 0, unavailable: 1)" in detail


def test_blaming_the_wrong_operator(cvo_cluster, examine, mended):
    cvo_cluster.given(thing("v1", "Node", "worker-0", labels={"pool": "worker"}))
    monitor = thing("monitoring.coreos.com/v1", "ServiceMonitor", "ingress", "ingress")
    detail, text = examine({"ingress": 50, "reboots": 80}, "reboots", "C5", last=[monitor])
    assert mended or "waiting for worker-0 to reboot" in detail
    assert mended or 'not reached, starting with servicemonitor "ingress/ingress"' in text
