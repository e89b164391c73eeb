"""What counts as a fault in a completed release, and that `status` and `explain` both name it."""

import asyncio
import json

import pytest

from cvo.explain.gather import take_snapshot
from cvo.explain.report.page import render
from cvo.health.check_types import Observed
from cvo.kube.connection_config import ConnectionOptions
from cvo.objects import Identity
from cvo.payload.exclusion_rules import Unmanaged
from cvo.payload.layout import File
from cvo.payload.manifests import Manifest
from cvo.payload.task import Task
from cvo.plan.graph import Mode
from cvo.plan.model import Plan
from cvo.state.read_status import read_history, read_status
from cvo.status.object_health import expected, fault_of
from tests.support.diagnoses import await_finding, findings_of, text_of
from tests.support.manifests import (
    DELETE,
    config_map,
    crd,
    deployment,
    job,
    manifest,
    operator,
    payload_of,
    widget,
    workload,
    write_release,
)
from tests.support.waiting import eventually

CRASHING = {
    "metadata": {"name": "web-1", "namespace": "default"},
    "status": {"containerStatuses": [{"name": "main", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]},
}
WEB, THREE = deployment("web"), deployment("web", spec={"replicas": 3})
DOWN = "WorkloadNotAvailable"


def task_for(obj):
    return Task.of(
        Manifest(Identity.of(obj), obj["apiVersion"], {}, File("a.yaml", "1", "a"), 1, b"{}"), 1, 1
    )


def saying(name, status):
    return {"conditions": [{"type": name, "status": status}]}


@pytest.mark.parametrize(
    ("obj", "status", "pods", "reason"),
    [
        (WEB, {"availableReplicas": 1}, [], None),
        (WEB, {}, [], DOWN),
        (deployment("web", spec={"replicas": 0}), {}, [], None),
        (deployment("web", spec={"paused": True}), {}, [CRASHING], DOWN),
        (THREE, {"availableReplicas": 2}, [], None),
        (THREE, {"availableReplicas": 2}, [CRASHING], DOWN),
        (THREE, {"availableReplicas": 1} | saying("Available", "False"), [], DOWN),
        (
            workload("StatefulSet", "db", "default", spec={"updateStrategy": {"type": "OnDelete"}}),
            {},
            [],
            DOWN,
        ),
        (workload("DaemonSet", "agent", "default"), {"desiredNumberScheduled": 2}, [], DOWN),
        (workload("DaemonSet", "agent", "default"), {"desiredNumberScheduled": 0}, [], None),
        (job("migrate"), {"active": 1}, [], None),
        (job("migrate"), {"active": 1}, [CRASHING], "JobRunning"),
        (job("migrate"), saying("Complete", "True"), [CRASHING], None),
        (job("migrate"), saying("Failed", "True"), [], "UpdatePayloadFailed"),
        (job("migrate"), None, [], None),
        (WEB, None, [], "ObjectMissing"),
    ],
)
def test_what_is_a_fault(obj, status, pods, reason):
    fault = fault_of(task_for(obj), None if status is None else Observed(obj | {"status": status}, pods=pods))
    assert (fault and fault.reason) == reason


def test_only_what_a_completed_release_manages_is_expected(tmp_path):
    objects = [
        *map(config_map, ("wanted", "unmanaged", "overridden")),
        config_map("doomed", annotations=DELETE),
        config_map("disabled", annotations={"capability.openshift.io/name": "Build"}),
        config_map("excluded", annotations={"release.openshift.io/feature-set": "OKD"}),
        operator("app", "1.0.0"),
    ]
    payload = payload_of(
        write_release(tmp_path, "1.0.0", {"10_app": objects}),
        unmanaged=(Unmanaged("configmap", "default", "unmanaged"),),
        capabilities={"baselineCapabilitySet": "None"},
    )
    plan = Plan.of(payload, Mode.UPDATE)
    override = {"kind": "ConfigMap", "namespace": "default", "name": "overridden", "unmanaged": True}

    def names(state, image=plan.image):
        status = {"desired": {"image": image}, "history": [{"state": state}]}
        return [task.name for task in expected({"spec": {"overrides": [override]}, "status": status}, plan)]

    assert (names("Completed"), names("Partial"), names("Completed", "another")) == (["wanted"], [], [])


def faults(cluster):
    summary = asyncio.run(read_status(ConnectionOptions(cluster.kubeconfig), pytest.fail))
    assert summary.healthy == (not summary.faults)
    return {identity.name: fault.description for identity, fault in summary.faults.items()}


def test_status_and_explain_name_what_is_deleted(cluster, ns, group):
    web, maps = deployment("web", ns), [config_map(name, ns) for name in "abcd"]
    cluster.roll("1.0.0", {"10_app": [*maps, crd(group), widget(group, ns), job("migrate", ns), web]})
    cluster.delete(job("migrate", ns))
    assert (faults(cluster), findings_of(cluster)) == ({}, [])

    cluster.delete(web)
    status = cluster.cvo("status")
    assert (status.returncode, f'deployment "{ns}/web" is missing' in status.stdout) == (1, True)
    await_finding(cluster, "Deleted", f'The deployment "{ns}/web" was applied')
    connection = ConnectionOptions(cluster.kubeconfig)
    assert f"{ns}/web&quot; is missing" in render(asyncio.run(take_snapshot(connection)))

    cluster.patch(maps[1], {"metadata": {"finalizers": ["example.com/hold"]}})
    for obj in (*maps[:2], crd(group)):
        cluster.delete(obj)
    eventually(lambda: not cluster.get(crd(group)))
    listed = json.loads(cluster.cvo("status", "-o", "json").stdout)["unhealthyObjects"]
    assert {one["name"]: one["reason"] for one in listed} == {
        "b": "ObjectTerminating",
        **dict.fromkeys(("a", f"widgets.{group}", "one", "web"), "ObjectMissing"),
    }
    missing, leaving = map(text_of, findings_of(cluster))
    assert ("4 objects" in missing, f'widget "{ns}/one"' in missing) == (True, True)
    assert "example.com/hold" in leaving


def test_history_reads_no_object_of_the_release(cluster, ns):
    # The server counts everyone's requests, so this is a kind that no controller gets.
    cluster.roll("1.0.0", {"10_app": manifest("networking.k8s.io/v1", "NetworkPolicy", "p", ns, spec={})})
    before = cluster.requests("GET", "networkpolicies")
    assert asyncio.run(read_history(ConnectionOptions(cluster.kubeconfig), pytest.fail)).cluster_version
    assert cluster.requests("GET", "networkpolicies") == before
    assert faults(cluster) == {}
    assert cluster.requests("GET", "networkpolicies") > before


def test_status_and_explain_name_what_does_not_work_and_read_nothing_of_others(cluster, ns):
    cluster.apply(deployment("theirs", ns, simulate="crash"))
    objects = [deployment("web", ns), deployment("slow", ns, simulate="unready")]
    files = {"10_app": [*objects, job("migrate", ns, simulate="ignore")]}
    cluster.roll("1.0.0", files, wait_workloads=False)
    eventually(lambda: len(cluster.pods(ns)) == 4 and list(faults(cluster)) == ["slow"])

    cluster.patch(objects[0], {"spec": {"paused": True}})
    for name in ("web", "migrate"):
        cluster.simulate(cluster.pods(ns, labelSelector=f"app={name}")[0], "crash")
    eventually(
        lambda: "Job failed" in (now := faults(cluster)).get("migrate", "") and "web" in now, pause=0.3
    )
    assert "exited with code" in faults(cluster)["web"]
    assert [finding.summary for finding in findings_of(cluster)] == [
        f'The deployment "{ns}/web" keeps crashing.',
        f'The job "{ns}/migrate" has failed.',
        f'The deployment "{ns}/slow" (2 of 3) is not healthy, and nothing shows why.',
    ]
    snapshot = asyncio.run(take_snapshot(ConnectionOptions(cluster.kubeconfig)))
    assert "theirs" not in json.dumps(snapshot.objects)
