"""`cvo pause` and `cvo resume`."""

import json

import pytest

from cvo.errors import RefusedError
from cvo.times import now, parse_timestamp, timestamp
from tests.support.api import CLUSTER_VERSION, LEASE
from tests.support.manifests import config_map, operator
from tests.support.readers import read
from tests.support.waiting import eventually


def files(version, ns):
    return {"10_gate": operator("gate", version), "20_app": config_map("c", ns, data={"version": version})}


def version_in(cluster, ns):
    return cluster.get(config_map("c", ns))["data"]["version"]


def entries(cluster, *types):
    return [entry for entry in cluster.journal("timeline")["entries"] if entry["type"] in types]


def test_a_paused_operator_reports_health_and_repairs_nothing_until_it_is_resumed(cluster, ns):
    cluster.report("gate", "1.0.0")
    run = cluster.reside("1.0.0", files("1.0.0", ns)).at_rest()
    assert "Would pause" in read(cluster, "pause", "--dry-run").stdout
    for changed in (True, False):
        said = json.loads(read(cluster, "pause", "-o", "json").stdout)
        assert (said["changed"], cluster.condition("Paused")["reason"]) == (changed, "Requested")
    assert read(cluster, "status").exit_code == 0

    cluster.patch(config_map("c", ns), {"data": {"version": "edited"}})
    cluster.report("gate", "1.0.0", Degraded=True)
    cluster.await_condition("Failing", "gate is degraded")
    cluster.delete(CLUSTER_VERSION)
    cluster.report("gate", "1.0.0")
    eventually(lambda: cluster.condition("Failing").get("status") == "False")
    assert (version_in(cluster, ns), cluster.condition("Paused")["status"]) == ("edited", "True")

    assert read(cluster, "resume").exit_code == 0
    run.at_rest(2)
    assert (version_in(cluster, ns), cluster.condition("Paused")) == ("1.0.0", {})


def test_a_pause_outlives_a_restart_and_stops_the_clocks(cluster, ns):
    cluster.report("gate", "1.0.0")
    cluster.roll("1.0.0", files("1.0.0", ns))
    first = cluster.reside("1.0.1", files("1.0.1", ns))
    first.blocked("gate")
    assert read(cluster, "pause").exit_code == 0
    assert first.stop().ending["result"] == "paused"
    with pytest.raises(RefusedError, match="is paused"):
        cluster.roll("1.0.1", files("1.0.1", ns))
    explained = read(cluster, "explain")
    assert (explained.exit_code, explained.stdout.split("\n")[0]) == (0, "Updating 1.0.0 to 1.0.1, paused.")

    second = cluster.reside("1.0.1", files("1.0.1", ns))
    second.await_event("Milestone", text="Paused")
    cluster.report("gate", "1.0.0", Available=False)
    cluster.await_condition("Failing", "gate is not available")
    assert second.modes == []
    read(cluster, "resume")
    before, after = eventually(lambda: len(found := entries(cluster, "blocked")) > 1 and found)[:2]
    moved = parse_timestamp(after["since"]) - parse_timestamp(before["since"])
    paused, resumed = (parse_timestamp(entry["time"]) for entry in entries(cluster, "pause", "resume"))
    assert moved > resumed - paused
    started = second.of("TaskStarted", "gate")[0]["time"]
    assert parse_timestamp(after["since"]) < parse_timestamp(started)
    cluster.report("gate", "1.0.1")
    second.at_rest()
    assert (version_in(cluster, ns), cluster.history()[0]) == ("1.0.1", ("1.0.1", "Completed"))


def test_a_pause_is_not_called_done_while_a_writer_may_be_at_work(cluster, ns):
    assert read(cluster, "pause").exit_code == 2
    run = cluster.start("1.0.0", files("1.0.0", ns))
    run.blocked("gate")
    assert read(cluster, "pause").exit_code == 3
    run.stop()
    assert "No resident operator is running" in read(cluster, "pause").stdout

    silent = {
        "holderIdentity": "silent",
        "leaseDurationSeconds": 137,
        "renewTime": timestamp(now(), "microseconds"),
    }
    cluster.patch(LEASE, {"spec": silent})
    waited = read(cluster, "pause", "--timeout", "1s")
    assert (waited.exit_code, "silent has not confirmed" in waited.error) == (1, True)
    assert "has not confirmed" in read(cluster, "status").stdout
