"""One table judges each kind, for the gates, the resident, `status`, `explain` and `diff` alike."""

import json

import pytest

from cvo.health.check_types import Blocker, Observed, Severity
from cvo.health.checks_by_kind import CHECKS, HealthCheck, judge, waits_for_pods
from cvo.objects import Identity, Kind
from cvo.plan.graph import Mode
from cvo.plan.model import Plan
from cvo.status.release_health import unhealthy_operators
from tests.support.diagnoses import findings_of
from tests.support.manifests import (
    config_map,
    crd,
    deployment,
    job,
    operator,
    payload_of,
    widget,
    write_release,
)
from tests.support.waiting import eventually


def saying(obj, **conditions):
    listed = [{"type": name, "status": str(status)} for name, status in conditions.items()]
    return obj | {"status": obj.get("status", {}) | {"conditions": listed}}


def rolled(**status):
    web = deployment("web")
    return web | {
        "metadata": web["metadata"] | {"generation": 2},
        "status": {"observedGeneration": 2} | status,
    }


@pytest.mark.parametrize(
    ("live", "reason", "terminal"),
    [
        (config_map("c"), None, False),
        (saying(crd("g.example"), Established=True), None, False),
        (saying(crd("g.example")), "CustomResourceDefinitionPending", False),
        (saying(crd("g.example"), NamesAccepted=False), "UpdatePayloadFailed", False),
        (saying(job("j"), Complete=True), None, False),
        (saying(job("j")), "JobRunning", False),
        (saying(job("j"), Failed=True), "UpdatePayloadFailed", True),
        (rolled(replicas=1, updatedReplicas=1, availableReplicas=1), None, False),
        (rolled(replicas=2, updatedReplicas=1, availableReplicas=1), "WorkloadRollingOut", False),
        (rolled(observedGeneration=1, updatedReplicas=1, availableReplicas=1), "WorkloadRollingOut", False),
        (saying(rolled(), Available=False, Progressing=False), "WorkloadNotAvailable", False),
        (saying(operator("o", "1"), Available=True, Degraded=False), None, False),
        (saying(operator("o", "1"), Available=True, Degraded="Unknown"), "ClusterOperatorDegraded", False),
        (saying(operator("o", "1"), Available=False), "ClusterOperatorNotAvailable", False),
    ],
)
def test_each_kind_is_judged_by_its_own_status(live, reason, terminal):
    blocker = judge(Observed(live))
    assert (blocker and blocker.reason, bool(blocker and blocker.terminal)) == (reason, terminal)


@pytest.mark.parametrize(
    ("body", "waits"),
    [
        (deployment("d"), True),
        (job("j"), True),
        (deployment("d", spec={"replicas": 0}), False),
        (deployment("d", spec={"paused": True}), False),
        (crd("g.example"), False),
        (config_map("c"), False),
    ],
)
def test_which_gates_wait_for_pods(body, waits):
    assert waits_for_pods(Identity.of(body).type, body) == waits


def healthy(name, version):
    return saying(operator(name, version), Available=True, Degraded=False)


@pytest.mark.parametrize(
    ("live", "journal", "unhealthy"),
    [
        ([healthy("db", "7"), healthy("outsider", "0")], "current", {}),
        ([healthy("db", "6")], "current", {"db": "ClusterOperatorUpdating"}),
        ([], "current", {"db": "ClusterOperatorNotAvailable"}),
        ([healthy("db", "1.0.0")], "none", {}),
        ([healthy("db", "7")], "none", {"db": "ClusterOperatorUpdating"}),
        ([healthy("db", "1.0.0")], "of another release", {}),
        ([healthy("db", "7")], "unreadable", {}),
    ],
)
def test_status_expects_the_versions_that_the_gates_do(tmp_path, live, journal, unhealthy):
    plan = Plan.of(payload_of(write_release(tmp_path, "1.0.0", {"10_db": operator("db", "7")})), Mode.UPDATE)
    desired = {"version": "1.0.0", "image": "another" if journal == "of another release" else plan.image}
    stored = None if journal in ("none", "unreadable") else plan
    found = unhealthy_operators(
        {"status": {"desired": desired}}, live, stored, plan_unreadable=journal == "unreadable"
    )
    assert {name: blocker.reason for name, blocker in found.items()} == unhealthy


@pytest.mark.parametrize(
    ("version", "conditions", "words"),
    [("1.0.0", {"Degraded": "Unknown"}, "Unknown"), ("0.9.0", {}, "operator is 0.9.0, not 1.0.0")],
)
def test_status_and_the_gate_agree_on_an_operator(cluster, version, conditions, words):
    files = {"10_db": operator("db", "1.0.0")}
    cluster.report("db", "1.0.0")
    cluster.roll("1.0.0", files)
    assert cluster.cvo("status").returncode == 0
    cluster.report("db", version, **conditions)
    status = cluster.cvo("status")
    assert (status.returncode, words in status.stdout) == (1, True)
    assert json.loads(cluster.cvo("status", "-o", "json").stdout)["healthy"] is False
    cluster.start("1.0.0", files).blocked("db", words)


def test_a_new_kind_needs_only_a_row_in_the_table(cluster, ns, group, monkeypatch):
    def ready(widget):
        if not widget.live.get("spec", {}).get("ready"):
            ref = widget.identity.ref
            return Blocker("WidgetNotReady", Severity.FAIL, ref, f"{ref} is not ready")
        return None

    monkeypatch.setitem(
        CHECKS, Kind(group, "Widget"), HealthCheck(ready, "until ready", after_completion=ready)
    )
    thing, later = widget(group, ns, {"size": 1}), config_map("later", ns)
    files = {"10_app": [crd(group), thing], "20_later": later}
    run = cluster.reside("1.0.0", files, install_by_levels=True)
    assert run.blocked("one")["reason"] == "WidgetNotReady"
    assert not cluster.get(later)
    cluster.patch(thing, {"spec": {"ready": True}})
    run.at_rest()
    cluster.patch(thing, {"spec": {"ready": False}})
    cluster.await_condition("Failing", f"widget/{ns}/one is not ready")
    assert f"widget/{ns}/one is not ready" in str(findings_of(cluster))

    # A resident that starts with the CRD gone restores it, and goes on judging the kind.
    run.stop()
    cluster.delete(crd(group))
    eventually(lambda: not cluster.get(crd(group)))
    cluster.reside("1.0.0", files).at_rest().blocked("one")
    assert eventually(lambda: cluster.get(crd(group)))
