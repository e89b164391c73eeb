"""Each cause, brought about in a real cluster, is the only finding."""

import asyncio
import gzip

import pytest

from cvo.explain.archive import pack
from cvo.explain.gather import take_snapshot
from cvo.kube.connection_config import ConnectionOptions
from cvo.times import now, timestamp
from tests.support.api import CLUSTER_VERSION, HOME, journal_part
from tests.support.diagnoses import await_finding, findings_of, text_of
from tests.support.manifests import (
    config_map,
    crd,
    deployment,
    job,
    manifest,
    namespace,
    operator,
    secret,
    webhook_for_secrets,
    widget,
)
from tests.support.waiting import eventually

ONLY_IN_ORDER = {"install_by_levels": True}


def stall(cluster, files, name, text="", version="1.0.0"):
    run = cluster.start(version, files, **ONLY_IN_ORDER)
    run.blocked(name, text)
    return run.stop()


def forget_journal(cluster):
    for part in ("plan", "inventory", "timeline"):
        cluster.delete(journal_part(part))


def mounting(ns, volume, name="web", **fields):
    mounts = [{"name": "v", "mountPath": "/v"}]
    return deployment(name, ns, pod={"volumes": [{"name": "v"} | volume]}, volumeMounts=mounts, **fields)


def test_a_healthy_cluster_and_a_moving_update_give_nothing(cluster, ns):
    assert findings_of(cluster) == []
    unused = config_map("ca", ns, labels={"config.openshift.io/inject-trusted-cabundle": "true"})
    web = mounting(ns, {"configMap": {"name": "ca"}})
    cluster.report("app", "1.0.0")
    cluster.report("network", "1.0.0")

    def files(version):
        return {"10_app": [unused, web, operator("app", version)], "70_network": operator("network", version)}

    cluster.roll("1.0.0", files("1.0.0"))
    assert findings_of(cluster) == []
    cluster.report("app", "1.0.0", Progressing=True)
    run = cluster.start("1.0.1", files("1.0.1"))
    cluster.await_condition("Progressing", "waiting on app")
    assert findings_of(cluster) == []
    run.stop()
    cluster.report("app", "1.0.1")
    await_finding(cluster, "NoWriter", "nothing is applying it")


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ({"simulate": "crash"}, "keeps crashing"),
        ({"simulate": "no-image"}, "cannot get its image"),
        ({"pod": {"serviceAccountName": "absent"}}, 'serviceaccount "absent" not found'),
    ],
)
def test_a_stuck_workload(cluster, ns, template, words):
    stall(cluster, {"10_app": [deployment("web", ns, **template), operator("app", "1.0.0")]}, "web")
    assert f'deployment "{ns}/web"' in await_finding(cluster, "StuckWorkload", words)
    forget_journal(cluster)
    await_finding(cluster, "StuckWorkload", words)


def test_a_pod_that_cannot_be_scheduled(cluster, ns):
    stall(cluster, {"10_app": deployment("web", ns, simulate="ignore")}, "web")
    pod = eventually(lambda: cluster.pods(ns))[0] | {"apiVersion": "v1", "kind": "Pod"}
    refusal = {
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": "Insufficient cpu",
    }
    cluster.patch(pod, {"status": {"conditions": [refusal]}}, "status")
    assert "Insufficient cpu" in await_finding(cluster, "StuckWorkload", "cannot be scheduled")


@pytest.mark.parametrize("workload", [deployment, job])
def test_a_quota(cluster, ns, workload):
    quota = manifest("v1", "ResourceQuota", "none", ns, spec={"hard": {"pods": "0"}})
    cluster.apply(quota)
    eventually(lambda: cluster.get(quota)["status"].get("used"))
    stall(cluster, {"10_app": workload("web", ns)}, "web")
    assert "describe resourcequota" in await_finding(cluster, "StuckWorkload", "exceeded quota: none")


def test_a_pod_that_crashes_after_its_gate_has_passed(cluster, ns):
    cluster.roll("1.0.0", {"10_app": deployment("web", ns)})
    cluster.simulate(cluster.pods(ns)[0], "crash")
    await_finding(cluster, "StuckWorkload", "keeps crashing")


def test_a_failed_job(cluster, ns):
    cluster.fail("1.0.0", {"10_app": job("migrate", ns, simulate="crash")})
    assert "delete job migrate" in await_finding(cluster, "StuckWorkload", "has failed")
    cluster.delete(job("migrate", ns))
    await_finding(cluster, "NoWriter")


def test_an_operand_is_only_a_likely_cause(cluster, ns):
    cluster.apply(deployment("operand", ns, simulate="crash"))
    cluster.report("app", "1.0.0", Degraded=True)
    related = [{"group": "", "resource": "namespaces", "name": ns}]
    stall(cluster, {"10_app": operator("app", "1.0.0")}, "app")
    await_finding(cluster, "OperatorUnhealthy", "Degraded=True")
    cluster.patch(operator("app", ""), {"status": {"relatedObjects": related}}, "status")
    await_finding(cluster, "StuckWorkload", "keeps crashing. That is likely what holds up the operator app")


def test_of_a_related_object_only_the_status_is_kept(cluster, ns, group):
    definition = crd(group)
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-preserve-unknown-fields"] = (
        True
    )
    cluster.apply(definition)
    updating = {"conditions": [{"type": "Updating", "status": "True", "message": "1 of 3"}]}
    cluster.apply(widget(group, ns, {"key": "private"}, annotations={"a": "private"}, status=updating))
    cluster.report("app", "1.0.0", Degraded=True)
    stall(cluster, {"10_app": [deployment("web", ns), operator("app", "1.0.0")]}, "app")
    await_finding(cluster, "StaleCondition")
    related = [{"group": group, "resource": "widgets", "namespace": ns, "name": "one"}]
    cluster.patch(operator("app", ""), {"status": {"relatedObjects": related}}, "status")
    await_finding(cluster, "RelatedObjectUnhealthy", "1 of 3")
    snapshot = asyncio.run(take_snapshot(ConnectionOptions(cluster.kubeconfig)))
    assert b"private" not in gzip.decompress(pack(snapshot, ""))


def test_a_silent_operator(cluster, ns):
    gate, web = operator("app", "1.0.0"), deployment("web", ns)
    stall(cluster, {"0000_10_app_1.yaml": gate, "0000_10_app_2.yaml": web}, "app")
    await_finding(cluster, "SilentOperator", "Move 0000_10_app_2.yaml ahead of 0000_10_app_1.yaml")
    stall(cluster, {"10_app": [web, gate]}, "app")
    await_finding(cluster, "SilentOperator", f"--as system:serviceaccount:{ns}:default")


def test_a_secret_that_a_later_level_defines(cluster, ns):
    files = {
        "10_app": mounting(ns, {"secret": {"secretName": "s"}}, simulate="unready"),
        "20_late": secret("s", ns),
    }
    stall(cluster, files, "web")
    assert "likely" not in await_finding(cluster, "WaitsOnLaterLevel", "0000_20_late_x.yaml defines it")


def test_a_missing_namespace_or_api(cluster, ns, group):
    stall(cluster, {"10_app": config_map("c", "nowhere")}, "c")
    await_finding(cluster, "MissingNamespace", 'namespace "nowhere" does not exist')
    forget_journal(cluster)
    await_finding(cluster, "MissingNamespace", 'namespace "nowhere" does not exist')
    cluster.fail(
        "1.0.0", {"10_app": config_map("c", f"{ns}-x"), "20_late": namespace(f"{ns}-x")}, **ONLY_IN_ORDER
    )
    await_finding(cluster, "MissingNamespace", "Move 0000_20_late_x.yaml ahead of 0000_10_app_x.yaml")
    stall(cluster, {"10_app": widget(group, ns)}, "one")
    await_finding(cluster, "MissingAPI", f"does not serve Widget at {group}/v1")


def test_a_webhook_with_no_backend(cluster, ns):
    configuration = webhook_for_secrets(ns)
    cluster.apply(configuration)
    try:
        eventually(lambda: not cluster.try_apply(secret("probe", ns)).ok)
        stall(cluster, {"10_app": secret("s", ns), "20_checker": deployment("checker", ns)}, "s")
        text = await_finding(cluster, "WebhookWithoutBackend", f'service "{ns}/checker" does not exist')
        assert "is still to come, at run level 20 (checker)" in text
        forget_journal(cluster)
        reported = f'Could not update secret "{ns}/s" (1 of 2): the server is reporting an internal error'
        as_upstream(cluster, "UpdatePayloadClusterError", reported)
        await_finding(cluster, "WebhookWithoutBackend", "That is likely what holds up")
    finally:
        cluster.delete(configuration)


def as_upstream(cluster, reason, message):
    """OpenShift's operator leaves no journal, and does not quote the server."""
    conditions = [c for c in cluster.status()["conditions"] if c["type"] != "Failing"]
    failing = {"type": "Failing", "status": "True", "reason": reason, "message": message}
    conditions.append(failing | {"lastTransitionTime": timestamp(now())})
    cluster.patch(CLUSTER_VERSION, {"status": {"conditions": conditions}}, "status")


def test_with_no_journal_the_status_and_the_operators_still_tell(cluster, ns):
    ca = config_map("ca", ns, labels={"config.openshift.io/inject-trusted-cabundle": "true"})
    web = mounting(ns, {"configMap": {"name": "ca"}}, "credentials-operator")

    def files(version):
        return {"50_a": [ca, web, operator("credentials", version)], "70_b": operator("network", version)}

    for name in ("credentials", "network"):
        cluster.report(name, "1.0.0")
    cluster.roll("1.0.0", files("1.0.0"))
    cluster.report("credentials", "1.0.1", Degraded=True)
    stall(cluster, files("1.0.1"), "credentials", version="1.0.1")
    forget_journal(cluster)
    related = [{"group": "", "resource": "namespaces", "name": ns}]
    cluster.patch(operator("credentials", ""), {"metadata": {"annotations": None}})
    cluster.patch(operator("credentials", ""), {"status": {"relatedObjects": related}}, "status")
    as_upstream(cluster, "ClusterOperatorDegraded", "Cluster operator credentials is degraded")
    await_finding(cluster, "WaitsOnLaterLevel", "the operator network, which is still at 1.0.0")
    first = findings_of(cluster, "configmaps/later", ns)[0]
    assert (first.code, "It is not in the cluster" in text_of(first)) == ("NotReachedYet", True)


def test_a_version_that_goes_back_after_the_update_has_ended(cluster, ns):
    def files(version):
        return {"10_app": [deployment("web", ns, f"app.invalid/app:{version}"), operator("app", version)]}

    pods = []
    for version in ("1.0.0", "1.0.1"):
        cluster.report("app", version)
        cluster.roll(version, files(version))
        pods.append(cluster.pods(ns)[0]["metadata"]["name"])
    cluster.report("app", "1.0.0")
    await_finding(cluster, "VersionRegressed", f"Alive then: {ns}/{pods[0]}, perhaps")


def test_a_damaged_journal_is_a_gap_and_a_refusal_is_a_finding(cluster, ns):
    cluster.roll("1.0.0", {"10_app": config_map("c", ns)})
    assert (
        cluster.cvo(
            "apply", "--payload", cluster.release("3.0.0", {"10_app": config_map("c", ns)})
        ).returncode
        == 3
    )
    for part, version in (("plan", "1"), ("timeline", "2")):
        cluster.apply(
            config_map(f"cvo-journal-{part}", HOME, data={"format": version}, binaryData={"json.gz": "AAAA"})
        )
    result = cluster.cvo("explain")
    assert result.returncode == 1
    for words in (
        "1. ReleaseRefused",
        "cvo-journal-plan: it is damaged",
        "cvo-journal-timeline: it has format 2",
    ):
        assert words in result.stdout
    result = cluster.cvo("history", "--timeline")
    assert (result.returncode, "from a newer cvo" in result.stderr) == (1, True)


def test_an_archive_masks_a_secret_in_the_last_words_of_a_pod_whose_log_is_not_read(cluster, ns):
    value = "made-up-login-4711"
    cluster.apply(secret("login", ns, stringData={"DSN": value}))
    web = deployment("web", ns, envFrom=[{"secretRef": {"name": "login"}}])
    cluster.roll("1.0.0", {"10_app": web})
    recovered = cluster.pods(ns)[0] | {"apiVersion": "v1", "kind": "Pod"}
    cluster.simulate(recovered, "ignore")
    ended = {"terminated": {"exitCode": 1, "message": f"cannot log in with {value}"}}
    restarted = recovered["status"]["containerStatuses"][0] | {"lastState": ended}
    cluster.patch(recovered, {"status": {"containerStatuses": [restarted]}}, "status")
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "absent"}}
    cluster.patch(web, {"spec": {"template": {"spec": {"volumes": [volume]}}}})
    eventually(lambda: "Unschedulable" in str(cluster.pods(ns)))

    snapshot = asyncio.run(take_snapshot(ConnectionOptions(cluster.kubeconfig)))
    archive = gzip.decompress(pack(snapshot, "")).decode()
    assert not snapshot.logs
    assert "cannot log in with" in archive
    assert value not in archive
