"""Leading, standing by and handing over."""

import signal

import pytest

from cvo.kube.lease import LeaseLostError
from cvo.times import now, parse_timestamp
from tests.support.api import LEASE
from tests.support.manifests import config_map, operator
from tests.support.relay import Relay
from tests.support.waiting import eventually


def holder(cluster):
    return cluster.get(LEASE)["spec"]["holderIdentity"]


def test_sigterm_writes_the_last_status_and_hands_over_at_once(cluster, ns):
    files = {"10_gate": [operator("gate", "1.0.0"), config_map("c", ns)]}
    first = cluster.spawn(cluster.release("1.0.0", files, previous=()), "--listen=", command="start")
    first.blocked("gate")
    assert cluster.get(LEASE)["spec"]["leaseDurationSeconds"] == 137
    first.process.send_signal(signal.SIGTERM)
    first.wait(0)
    assert (holder(cluster), cluster.condition("Failing")["reason"]) == ("", "ClusterOperatorNotAvailable")
    assert cluster.journal("timeline")["entries"][-1]["ending"] == "interrupted"

    second = cluster.reside("1.0.0", files)
    second.blocked("gate")
    third = cluster.reside("1.0.0", files)
    third.await_event("Noted", text=f"Standing by: {holder(cluster)}")
    assert third.modes == []
    second.stop()
    cluster.report("gate", "1.0.0")
    third.at_rest()  # The test would give up long before the Lease expired.
    assert cluster.history() == [("1.0.0", "Completed")]


def test_a_leader_that_is_cut_off_stops_writing_before_its_lease_ends(cluster, ns, tmp_path):
    files = {"10_app": config_map("c", ns, data={"a": "1"})}
    with Relay(cluster, tmp_path) as relay:
        first = cluster.reside("1.0.0", files, kubeconfig=relay.kubeconfig, lease_duration=4).at_rest()
        second = cluster.reside("1.0.1", {"10_app": config_map("c", ns, data={"a": "2"})})
        second.await_event("Noted", text="Standing by")
        relay.part()
        renewed = parse_timestamp(cluster.get(LEASE)["spec"]["renewTime"])
        second.at_rest()
        assert (parse_timestamp(cluster.get(LEASE)["spec"]["acquireTime"]) - renewed).total_seconds() >= 4
        relay.heal()  # What the old leader now sees looks like drift.
        with pytest.raises(LeaseLostError):
            first.wait()
    assert (first.of("Repaired"), second.of("Repaired"), cluster.get(files["10_app"])["data"]) == (
        [],
        [],
        {"a": "2"},
    )


def test_a_leader_that_was_cut_off_goes_on_if_the_lease_is_still_its_own(cluster, ns, tmp_path):
    with Relay(cluster, tmp_path) as relay:
        files = {"10_app": config_map("c", ns)}
        run = cluster.reside("1.0.0", files, kubeconfig=relay.kubeconfig, lease_duration=2).at_rest()
        relay.part()
        cluster.delete(config_map("c", ns))
        lease = cluster.get(LEASE)["spec"]
        eventually(lambda: (now() - parse_timestamp(lease["renewTime"])).total_seconds() > 2)
        count = len(cluster.writes())
        relay.heal()
        run.await_event("Repaired", "c")
        run.stop()
    assert cluster.writes()[count][1].endswith("/leases/version")


def test_a_leader_sees_at_once_that_its_lease_is_deleted_or_taken(cluster, ns):
    run = cluster.reside("1.0.0", {"10_app": config_map("c", ns)}, lease_duration=3600).at_rest()
    before = holder(cluster)
    cluster.delete(LEASE)
    assert eventually(lambda: cluster.get(LEASE))["spec"]["holderIdentity"] == before
    cluster.patch(LEASE, {"spec": {"holderIdentity": "usurper"}})
    with pytest.raises(LeaseLostError, match="usurper"):
        run.wait()
    assert holder(cluster) == "usurper"


def test_apply_is_refused_by_a_live_resident_and_told_what_to_do(cluster, ns):
    run = cluster.reside("1.0.0", {"10_app": config_map("c", ns)}, lease_duration=3600).at_rest()
    result = cluster.cvo("apply", "--payload", cluster.release("1.0.1", {"10_app": config_map("new", ns)}))
    assert result.returncode == 3
    assert "a resident operator keeps this cluster" in result.stderr
    assert "scale deployment/cvo --replicas=0" in result.stderr
    assert (cluster.get(config_map("new", ns)), run.is_over()) == (None, False)
