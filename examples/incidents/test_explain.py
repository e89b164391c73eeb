"""Each incident, replayed and then diagnosed from the cluster alone."""

import json
import re
import subprocess
import sys
import time

import pytest

from examples.incidents.releases import MONITOR, POOL, WORKER, releases_for, thing

pytestmark = pytest.mark.cvo_thresholds(finish=90)


def cvo(*args):
    return subprocess.run([sys.executable, "-m", "cvo", *map(str, args)], capture_output=True, text=True)


@pytest.fixture
def diagnose(cvo_cluster, tmp_path):
    """Stops the update, and returns the findings, on which the cluster and an archive of it must agree."""

    def run(update, waiting_on, *subject):
        cvo_cluster.wait_for("Progressing", message=waiting_on)
        update.stop()
        live, archive = ("--kubeconfig", cvo_cluster.kubeconfig), tmp_path / "gathered.tar.gz"
        assert cvo("gather", *live, "-o", archive).returncode == 0
        results = [cvo("explain", *subject, *source, "-o", "json") for source in (live, ("--from", archive))]
        assert [result.returncode for result in results] == [1, 1], results
        findings, again = (json.loads(result.stdout)["findings"] for result in results)
        assert [finding["code"] for finding in findings] == [finding["code"] for finding in again]
        return [finding["code"] for finding in findings], " ".join(
            [findings[0]["summary"], *findings[0]["evidence"]]
        )

    return run


def test_waiting_on_a_later_level(cvo_cluster, diagnose):
    old, new = releases_for(cvo_cluster, {"credentials": 50, "network": 70})
    cvo_cluster.install(old)
    with cvo_cluster.faults.hold_level(70):
        update = cvo_cluster.start_update(new)
        cvo_cluster.wait_for("Degraded", operator="credentials")
    codes, text = diagnose(update, "waiting up to 40 minutes on credentials")
    assert codes == ["WaitsOnLaterLevel"]
    for words in (
        "likely",
        '"credentials/trusted-ca", which is empty',
        "run level 70 (network)",
        "2 of 5 credentials",
    ):
        assert words in text


def test_no_leader_election(cvo_cluster, diagnose):
    old, new = releases_for(cvo_cluster, {"samples": 50}, last=[thing("v1", "Namespace", "last")])
    cvo_cluster.install(old)
    with cvo_cluster.faults.hold_level(90), cvo_cluster.faults.keep_old_pod("samples"):
        update = cvo_cluster.start_update(new)
        deadline = time.monotonic() + 90
        while "went back" not in cvo("history", "--timeline", "--kubeconfig", cvo_cluster.kubeconfig).stdout:
            assert time.monotonic() < deadline
    codes, text = diagnose(update, "waiting on samples")
    assert codes == ["VersionRegressed"]
    assert "reached 1.1.0 and went back to 1.0.0" in text
    assert re.findall(r"Alive then: samples/operator-\S+ \(\S+(1\.\d\.0)", text) in (
        ["1.0.0", "1.1.0"],
        ["1.1.0", "1.0.0"],
    )


def test_a_stale_condition(cvo_cluster, diagnose):
    old, new = releases_for(cvo_cluster, {"authentication": 50})
    cvo_cluster.install(old)
    cvo_cluster.faults.plant_condition("authentication", "RouteHealthDegraded", message="etcd timed out")
    cvo_cluster.wait_for("Degraded", operator="authentication")
    update = cvo_cluster.start_update(new)
    codes, text = diagnose(update, "waiting up to 40 minutes on authentication")
    assert codes == ["StaleCondition"]
    assert "RouteHealthDegraded=True of authentication is older than the running operator" in text


def test_a_stuck_pool(cvo_cluster, diagnose):
    cvo_cluster.given(POOL)
    old, new = releases_for(cvo_cluster, {"pool": 80})
    cvo_cluster.install(old)
    update = cvo_cluster.start_update(new)
    cvo_cluster.wait_for("Progressing", operator="pool", message="pool master is not ready")
    codes, text = diagnose(update, "waiting on pool")
    assert codes == ["RelatedObjectUnhealthy"]
    for words in (
        'machineconfigpool "master" is NodeDegraded=True',
        "master-0 cannot read",
        "still be moving",
    ):
        assert words in text


def test_blaming_the_wrong_operator(cvo_cluster, diagnose):
    cvo_cluster.given(WORKER)
    old, new = releases_for(cvo_cluster, {"ingress": 50, "reboots": 80}, last=[MONITOR])
    cvo_cluster.install(old)
    update = cvo_cluster.start_update(new)
    cvo_cluster.wait_for("Progressing", operator="reboots", message="waiting for worker-0")
    codes, text = diagnose(update, "waiting on reboots", "servicemonitor/ingress", "-n", "ingress")
    assert codes == ["NotReachedYet", "NodeNotReady"]
    for words in (
        "manifest 11 of 11",
        'queued behind clusteroperator "reboots"',
        'node "worker-0" is Ready=Unknown',
    ):
        assert words in text
    assert diagnose(update, "waiting on reboots")[0] == ["NodeNotReady"]
