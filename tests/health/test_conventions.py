"""The health of kinds that nobody has written a rule for."""

import hashlib
import json
import lzma
import random

import pytest

from cvo.health.check_types import Observed
from cvo.health.checks_by_kind import health_of
from cvo.health.conventions import declares_health
from cvo.health.in_files import Entry, judge_all
from tests.support.manifests import claim_of, manifest, storage_class
from tests.support.shapes import anything


def conditions(*texts):
    """Each as `Type=Status/Reason@generation`."""
    result = []
    for text in texts:
        text, _, generation = text.partition("@")
        name, _, rest = text.partition("=")
        status, _, reason = rest.partition("/")
        result.append({"type": name, "status": status, "reason": reason})
        result[-1] |= {"observedGeneration": int(generation)} if generation else {}
    return {"conditions": result}


def thing(status, kind="Thing", **spec):
    live = manifest("example.com/v1", kind, "one", "shop", spec=spec, status=status)
    live["metadata"]["generation"] = 2
    return live


@pytest.mark.parametrize(
    ("status", "state"),
    [
        (conditions("Ready=True"), "Current"),
        (conditions("Ready=False/Creating"), "InProgress"),
        (conditions("Ready=Unknown"), "InProgress"),
        (conditions("Ready=False/ReconcileError"), "Failed"),
        (conditions("Ready=False/NoErrors"), "InProgress"),
        (conditions("Ready=True", "Stalled=True"), "Failed"),
        (conditions("Ready=True", "Reconciling=True"), "InProgress"),
        (conditions("Ready=True", "Synced=False/ReconcileError"), "Failed"),
        (conditions("Ready=True", "BackupConfigured=False", "Warning=True"), "Current"),
        (conditions("Available=True", "Degraded=True"), "Failed"),
        (conditions("Available=True", "Progressing=True/NewReplicaSetAvailable"), "Current"),
        (conditions("Available=True", "Progressing=True/ReplicaSetUpdated"), "InProgress"),
        (conditions("Available=True", "Progressing=False/ProgressDeadlineExceeded"), "Failed"),
        (conditions("Deployed=True", "PodsHealthy=False"), "InProgress"),
        (conditions("Deployed=True", "Paused=False", "Upgradeable=False"), "Current"),
        (conditions("Running=False", "Succeeded=True"), "Current"),
        (conditions("NotReady=True"), "InProgress"),
        (conditions("FailedCreatePod=True"), "Failed"),
        (conditions("SourcesUnhealthy=False", "example.com/Installed=True"), "Current"),
        (conditions("Ready=False", "Ready=True"), "Current"),
        (conditions("Sparkling=True"), "Unknown"),
        ({"conditions": {"Ready": {"status": False}}}, "InProgress"),
        # The generation before.
        (conditions("Ready=True") | {"observedGeneration": 1}, "InProgress"),
        (conditions("Ready=True") | {"observedGeneration": "1"}, "InProgress"),
        (conditions("Ready=True") | {"lastReconciledGeneration": 1}, "InProgress"),
        (conditions("Ready=True") | {"observedGeneration": "5f6d8c"}, "Current"),
        (conditions("Ready=True@1"), "InProgress"),
        (conditions("Ready=False/Error@1"), "InProgress"),
        (conditions("Ready=True@1", "Other=True@2"), "InProgress"),
        (conditions("Ready=True@2", "Stalled=True@1"), "Current"),
        ({"parents": [conditions("Accepted=True@2", "ResolvedRefs=True@2")]}, "Current"),
        ({"parents": [conditions("Accepted=True"), conditions("ResolvedRefs=False")]}, "InProgress"),
        ({"ancestors": [conditions("Accepted=True@1")]}, "InProgress"),
        ({"phase": "Running"}, "Current"),
        ({"phase": "Cluster in healthy state"}, "Current"),
        ({"phase": "Setting up primary"}, "InProgress"),
        ({"state": "UPDATE_FAILED"}, "Failed"),
        ({"state": "NotReady"}, "InProgress"),
        ({"health": "red"}, "Failed"),
        ({"sync": {"status": "OutOfSync"}}, "InProgress"),
        ({"clusterStatus": "Upgrading", "desiredState": "Running"}, "InProgress"),
        ({"phase": "Ready", "lastState": "Failed"}, "Current"),
        (conditions("Ready=True") | {"phase": "Upgrading"}, "InProgress"),
        (conditions("Ready=True") | {"phase": "ScalingUp"}, "Current"),
        (conditions("Ready=True@2") | {"phase": "pending"}, "Current"),
        ({"ready": False}, "InProgress"),
        ({"phase": "Provisioned", "failureMessage": "no quota"}, "Failed"),
        ({"replicas": 3, "readyReplicas": 2}, "InProgress"),
        ({"expectedNodes": 2, "availableNodes": 2}, "Current"),
        ("Ready", "Current"),
        ({"phase": "Mauve"}, "Unknown"),
        ({"conditions": [None, 3, {"type": []}]}, "Unknown"),
        (None, "Unknown"),
    ],
)
def test_a_status(status, state):
    health = health_of(Observed(thing(status)))
    assert (health.state, bool(health.why)) == (state, True), health


def test_what_runs_to_an_end_is_not_done_while_it_runs():
    assert health_of(Observed(thing({"phase": "Running"}, "NightlyBackup"))).state == "InProgress"


def test_a_parent_that_the_spec_no_longer_names_does_not_count():
    parents = [
        conditions(text) | {"parentRef": {"name": name}}
        for name, text in (("old", "Accepted=False@1"), ("new", "Accepted=True@2"))
    ]
    assert health_of(Observed(thing({"parents": parents}, parentRefs=[{"name": "new"}]))).state == "Current"


def test_what_is_being_deleted_is_in_progress():
    live = thing(conditions("Ready=True"))
    live["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    assert health_of(Observed(live)) == ("InProgress", "it is being deleted")


@pytest.mark.parametrize(
    ("fields", "declares"),
    [
        ({"conditions": {"type": "array"}}, True),
        ({"phase": {"type": "string"}}, True),
        ({"parents": {"items": {"properties": {"conditions": {"type": "array"}}}}}, True),
        ({"state": {"type": "object"}}, False),
        ({"url": {"type": "string"}, "observedGeneration": {"type": "integer"}}, False),
    ],
)
def test_whether_a_schema_promises_a_report(fields, declares):
    assert declares_health({"properties": fields}) is declares


@pytest.mark.parametrize(
    ("phase", "mode", "selected", "state"),
    [
        ("Bound", None, False, "Current"),
        ("Lost", None, False, "Failed"),
        ("Pending", None, False, "InProgress"),
        ("Pending", "Immediate", False, "InProgress"),
        ("Pending", "WaitForFirstConsumer", False, "Current"),
        ("Pending", "WaitForFirstConsumer", True, "InProgress"),
    ],
)
def test_a_claim(phase, mode, selected, state):
    live = claim_of("fast", "data", "shop") | {"status": {"phase": phase}}
    live["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": "a"} if selected else {}
    classes = {"fast": storage_class("fast", mode)} if mode else {}
    assert health_of(Observed(live, storage_classes=classes)).state == state


CRASHING = {"containerStatuses": [{"name": "a", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]}


@pytest.mark.parametrize(
    ("api_version", "kind", "status", "state"),
    [
        ("v1", "Pod", {"phase": "Running"} | conditions("Ready=True"), "Current"),
        ("v1", "Pod", {"phase": "Succeeded"} | conditions("Ready=False/PodCompleted"), "Current"),
        ("v1", "Pod", {"phase": "Running"} | conditions("Ready=False"), "InProgress"),
        ("v1", "Pod", {"phase": "Running"} | CRASHING, "Failed"),
        ("v1", "Pod", {"phase": "Failed"}, "Failed"),
        ("apiregistration.k8s.io/v1", "APIService", conditions("Available=True"), "Current"),
        ("apiregistration.k8s.io/v1", "APIService", conditions("Available=False"), "InProgress"),
        ("apiregistration.k8s.io/v1", "APIService", None, "InProgress"),
        ("apps/v1", "DaemonSet", None, "InProgress"),
        ("v1", "ConfigMap", None, "Current"),
    ],
)
def test_a_built_in_kind(api_version, kind, status, state):
    assert (
        health_of(Observed(manifest(api_version, kind, "one", "shop", spec={}, status=status))).state == state
    )


def test_a_status_of_any_shape_gets_an_answer():
    lots = random.Random(1)
    states = {
        health_of(Observed(thing(anything(lots), parentRefs=anything(lots)))).state for _ in range(3000)
    }
    assert states == {"Current", "InProgress", "Failed", "Unknown"}


def test_a_built_in_object_of_any_shape_does_not_hide_the_next():
    lots, kinds = (
        random.Random(2),
        ["apps/v1 Deployment", "apps/v1 StatefulSet", "batch/v1 Job", "v1 Pod", "v1 PersistentVolumeClaim"],
    )
    for _ in range(1000):
        odd = manifest(*lots.choice(kinds).split(), "one", spec=anything(lots), status=anything(lots))
        entries = [Entry("f:1", value) for value in (odd, anything(lots), thing(conditions("Ready=True")))]
        assert [each.health.state for each in judge_all(entries)][1:] == ["Unknown", "Current"]


@pytest.mark.parametrize(
    ("aside", "least_stopped", "most_stopped"), [(False, 0.70, 0.05), (True, 0.65, 0.06)]
)
def test_real_custom_resources(reference, aside, least_stopped, most_stopped):
    """With `aside`, only a third of the API groups, chosen by a hash of the name."""
    with lzma.open(reference / "health" / "samples.json.xz") as file:
        samples = [each for each in json.load(file) if each["object"].get("status")]
    stopped = {True: [], False: []}
    for sample in samples:
        group = sample["object"].get("apiVersion", "").rpartition("/")[0]
        if not aside or hashlib.sha256(group.encode()).digest()[0] % 3 == 0:
            (judged,) = judge_all([Entry("", sample["object"])])
            stopped[sample["label"] == "Healthy"].append(judged.health.state in ("InProgress", "Failed"))
    shares = {healthy: sum(results) / len(results) for healthy, results in stopped.items()}
    print(shares)
    assert shares[False] >= least_stopped
    assert shares[True] <= most_stopped


ROLLED = {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"}
ROLLING = ROLLED | {"reason": "ReplicaSetUpdated"}


@pytest.mark.parametrize(
    ("kind", "generation", "status", "expected"),
    [
        ("Deployment", 1, {}, "Current"),
        ("Deployment", 3, {"availableReplicas": 1}, "InProgress"),
        ("Deployment", 2, {"availableReplicas": 1, "replicas": 2, "conditions": [ROLLED]}, "InProgress"),
        ("Deployment", 2, {"conditions": [ROLLING]}, "InProgress"),
        ("Deployment", 2, {"conditions": [ROLLED]}, "Current"),
        ("Deployment", 2, {"conditions": [{"type": "ReplicaFailure", "status": "True"}]}, "Failed"),
        ("StatefulSet", 2, {"currentRevision": "a", "updateRevision": "b"}, "InProgress"),
        ("StatefulSet", 2, {"currentRevision": "b", "updateRevision": "b"}, "Current"),
        ("DaemonSet", 2, {"desiredNumberScheduled": 2, "updatedNumberScheduled": 1}, "InProgress"),
        ("DaemonSet", 2, {"desiredNumberScheduled": 0}, "Current"),
    ],
)
def test_a_ready_resource_is_held_only_by_an_update_of_its_own_workload(kind, generation, status, expected):
    owner, bystander = thing(conditions("Ready=True")), thing(conditions("Ready=True"))
    owner["metadata"]["uid"] = "1"
    status = {"observedGeneration": 2, "replicas": 1, "updatedReplicas": 1} | status
    pods = manifest("apps/v1", kind, "db", spec={}, status=status)
    pods["metadata"] |= {"generation": generation, "ownerReferences": [{"uid": "1"}]}
    judged = judge_all([Entry("f:1", each) for each in (owner, bystander, pods)])
    assert [each.health.state for each in judged[:2]] == [expected, "Current"]
