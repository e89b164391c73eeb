"""Chains of several links, in a real cluster. Each gives one finding, which leads with the cause."""

import asyncio
import gzip

import pytest
import yaml

from cvo.explain.archive import pack
from cvo.explain.gather import take_snapshot
from cvo.kube.connection_config import ConnectionOptions
from tests.support.diagnoses import await_finding, findings_of
from tests.support.manifests import (
    claim_of,
    config_map,
    deployment,
    job,
    manifest,
    namespace,
    operator,
    owned,
    ready,
    reporting_crd,
    secret,
    using_claim,
    webhook_for_secrets,
    widget,
    workload,
)
from tests.support.runs import cvo
from tests.support.waiting import eventually

ALL = {"wait_for_all": True, "install_by_levels": True}


@pytest.fixture
def awaited(cluster, group, ns):
    """Starts a rollout that waits for a widget, and has that say it is not ready."""

    def start(spec=None, message="", before=()):
        run = cluster.start(
            "1.0.0", {"10_db": [reporting_crd(group), *before, widget(group, ns, spec)]}, **ALL
        )
        run.blocked("one")
        cluster.patch(widget(group, ns), {"status": ready(False, "Creating", message)}, "status")
        cluster.await_condition("Progressing", "widget/")
        eventually(lambda: "Creating" in str(cluster.journal("timeline")))
        return run, cluster.get(widget(group, ns))

    return start


def archive_of(cluster):
    return gzip.decompress(
        pack(asyncio.run(take_snapshot(ConnectionOptions(cluster.kubeconfig))), "")
    ).decode()


def test_from_a_custom_resource_to_the_class_of_its_claim(cluster, ns, awaited):
    _, live = awaited({"password": "private"})
    assert findings_of(cluster) == []
    cluster.apply(deployment("bystander", ns, simulate="crash"))
    cluster.apply(claim_of("fast", "data", ns))
    cluster.apply(owned(workload("StatefulSet", "db", ns, pod=using_claim("data")), live))
    text = await_finding(cluster, "StuckWorkload", f'pod "{ns}/db-0" needs persistentvolumeclaim "{ns}/data"')
    assert text.startswith(f'The storageclass "fast" does not exist. That holds up the widget "{ns}/one".')
    archive = archive_of(cluster)
    assert ("db-0" in archive, "bystander" in archive, "private" in archive) == (True, False, False)


def test_workloads_that_share_a_cause_are_one_finding(cluster, ns):
    files = {
        f"10_{name}": [claim_of("fast", name, ns), deployment(name, ns, pod=using_claim(name))]
        for name in "ab"
    }
    cluster.start("1.0.0", files)
    await_finding(cluster, "StuckWorkload", f'holds up the deployment "{ns}/a", the deployment "{ns}/b".')


def test_a_reference_to_nothing(cluster, ns, awaited):
    run, _ = awaited(
        {"auth": {"passwordSecretRef": {"name": "login", "key": "k"}}, "secretName": "made-later"}
    )
    assert findings_of(cluster) == []  # Its controller may be about to make it.
    run.stop()
    text = await_finding(cluster, "MissingReference", "correct spec.auth.passwordSecretRef")
    assert text.startswith(f'The secret "{ns}/login" does not exist. That is likely')
    cluster.apply(secret("login", ns))
    await_finding(cluster, "ObjectNotReady", "Creating")


def test_a_name_in_a_message_is_followed(cluster, ns, awaited):
    awaited(message='secrets "login" not found')
    await_finding(cluster, "MissingReference", f'The secret "{ns}/login" does not exist. That holds up')


def test_a_workload_that_the_operator_could_not_make_is_a_symptom(cluster, ns, awaited):
    message = f'statefulset {ns}/db-one not found; storage class "fast" does not exist'
    awaited({"storageClassName": "fast"}, message)
    text = await_finding(cluster, "MissingReference", 'The storageclass "fast" does not exist.')
    assert (len(findings_of(cluster)), "A claim cannot" in text) == (1, False)


def test_a_workload_that_the_spec_names_is_a_cause(cluster, ns, awaited):
    awaited({"scaleTargetRef": {"name": "web"}}, 'deployments.apps "web" not found')
    await_finding(cluster, "MissingReference", f'The deployment "{ns}/web" does not exist.')


def test_a_reference_to_another_custom_resource_and_a_cycle_of_owners(cluster, group, ns, awaited):
    cluster.apply(reporting_crd(group, kind="Issuer"))
    _, live = awaited({"issuerRef": {"name": "ca"}})
    issuer = cluster.apply(
        owned(manifest(f"{group}/v1", "Issuer", "ca", ns, spec={"widgetRef": {"name": "one"}}), live)
    )
    cluster.patch(live, {"metadata": owned(widget(group, ns), issuer)["metadata"]})
    cluster.patch(issuer, {"status": ready(False, "KeyInvalid", "it has expired")}, "status")
    assert await_finding(cluster, "ObjectNotReady", "it has expired").startswith(
        f'The issuer "{ns}/ca" is unhealthy.'
    )


def test_a_custom_resource_whose_operator_does_not_run(cluster, ns, awaited):
    awaited(before=[deployment("operator", ns, spec={"replicas": 0})])
    await_finding(cluster, "StuckWorkload", f'The deployment "{ns}/operator" is scaled to zero.')


def test_a_kind_that_may_not_be_read_is_a_gap(cluster, group, ns, awaited, tmp_path):
    run, _ = awaited({"secretRef": {"name": "login"}})
    run.stop()
    rbac = "rbac.authorization.k8s.io"
    rules = [
        {
            "apiGroups": [group, "config.openshift.io", "coordination.k8s.io"],
            "resources": ["*"],
            "verbs": ["get", "list"],
        },
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list"]},
    ]
    role, subjects = (
        {"apiGroup": rbac, "kind": "ClusterRole", "name": ns},
        [{"kind": "ServiceAccount", "name": "guest", "namespace": ns}],
    )
    cluster.apply(manifest(f"{rbac}/v1", "ClusterRole", ns, rules=rules))
    cluster.apply(manifest(f"{rbac}/v1", "ClusterRoleBinding", ns, roleRef=role, subjects=subjects))
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": cluster.token("guest", ns)}
    (kubeconfig := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    said = eventually(lambda: cvo("explain", "--kubeconfig", kubeconfig).stdout)
    finding, _, gaps = said.partition("Could not read:")
    assert ("1. ObjectNotReady" in finding, "does not exist" in finding, "forbidden" in gaps) == (
        True,
        False,
        True,
    ), said


def test_a_terminating_namespace_leads_to_the_finalizer(cluster, ns):
    held = config_map("held", ns)
    held["metadata"]["finalizers"] = ["example.com/clean-up"]
    cluster.apply(held)
    cluster.delete(namespace(ns))
    try:
        for files in ({"10_app": [namespace(ns), config_map("c", ns)]}, {"10_app": config_map("c", ns)}):
            cluster.forget_release()
            run = cluster.start("1.0.0", files)
            found = eventually(
                lambda: [f for f in findings_of(cluster) if "example.com/clean-up" in f.summary]
            )
            assert found[0].summary.startswith(f'The configmap "{ns}/held" is being deleted')
            assert len(findings_of(cluster)) == 1
            run.stop()
    finally:
        cluster.patch(held, {"metadata": {"finalizers": None}})


def test_from_a_webhook_to_the_pod_behind_its_service(cluster, ns):
    configuration = webhook_for_secrets(ns)
    cluster.apply(deployment("backend", ns, simulate="crash"))
    cluster.apply(
        manifest(
            "v1", "Service", "checker", ns, spec={"ports": [{"port": 443}], "selector": {"app": "backend"}}
        )
    )
    cluster.apply(configuration)
    try:
        eventually(lambda: not cluster.try_apply(secret("probe", ns)).ok)
        cluster.start("1.0.0", {"10_app": secret("s", ns)})
        text = await_finding(cluster, "WebhookWithoutBackend", "keeps crashing")
        assert text.startswith(f'The deployment "{ns}/backend" keeps crashing. That holds up the secret')
        assert f'service "{ns}/checker", which has no ready endpoint' in text
    finally:
        cluster.delete(configuration)


def test_from_an_operator_by_a_node_to_a_budget(cluster, ns):
    notes = {"state": "Degraded", "reason": "failed to drain node after 1 hour"}
    node = manifest(
        "v1",
        "Node",
        f"{ns}-node",
        annotations={f"machineconfiguration.openshift.io/{k}": v for k, v in notes.items()},
    )
    cluster.apply(node)
    try:
        cluster.patch(node, {"status": ready()}, "status")
        cluster.apply(deployment("web", ns, pod={"nodeName": f"{ns}-node"}))
        pod = eventually(lambda: cluster.pods(ns))[0] | {"apiVersion": "v1", "kind": "Pod"}
        cluster.patch(pod, {"status": ready() | {"phase": "Running"}}, "status")
        spec = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "web"}}}
        cluster.apply(manifest("policy/v1", "PodDisruptionBudget", "strict", ns, spec=spec))
        cluster.report("machines", "1.0.0", message=f"waiting for {ns}-node", Degraded=True)
        cluster.start("1.0.0", {"10_app": operator("machines", "1.0.0")})
        text = await_finding(cluster, "DisruptionBudget", "failed to drain")
        assert text.startswith(f'The poddisruptionbudget "{ns}/strict" allows no pod to be evicted.')
    finally:
        cluster.delete(node)


def test_an_object_that_is_queued_behind_its_job(cluster, ns):
    run = cluster.start("1.0.0", {"10_app": [job("patch", ns, simulate="unready"), config_map("target", ns)]})
    queued = f'configmap "{ns}/target" is later in 0000_10_app_x.yaml, and so is queued behind the Job'
    assert queued in run.blocked("patch")["advice"]
    run.stop()
    await_finding(cluster, "SlowRollout", queued)
