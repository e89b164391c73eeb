"""Two writers never interleave."""

import pytest

from cvo.errors import RefusedError
from cvo.kube.lease import LeaseLostError
from cvo.times import now, timestamp
from tests.support.api import LEASE
from tests.support.manifests import config_map, operator


def test_a_second_writer_is_told_who_is_live_and_applies_nothing(cluster, ns):
    first = cluster.start("1.0.0", {"10_gate": operator("gate", "1.0.0")})
    first.blocked("gate")
    holder = cluster.get(LEASE)["spec"]["holderIdentity"]
    second = cluster.start("1.0.1", {"10_app": config_map("c", ns)})
    second.await_event("Noted", text=f"{holder} holds the Lease")
    with pytest.raises(RefusedError, match=holder):
        second.wait()
    assert (cluster.get(config_map("c", ns)), cluster.history()) == (None, [("1.0.0", "Partial")])
    cluster.report("gate", "1.0.0")
    first.wait()
    assert cluster.get(LEASE)["spec"]["holderIdentity"] == ""


def test_a_dead_holder_s_lease_is_taken_when_it_expires(cluster, ns):
    renewed = timestamp(now(), "microseconds")
    cluster.apply(
        LEASE | {"spec": {"holderIdentity": "dead", "leaseDurationSeconds": 1, "renewTime": renewed}}
    )
    run = cluster.roll("1.0.0", {"10_app": config_map("c", ns)})
    assert "dead holds the Lease" in run.of("Noted")[0]["message"]


def test_a_writer_whose_lease_is_taken_stops(cluster, ns):
    run = cluster.start("1.0.0", {"10_gate": [operator("gate", "1.0.0"), config_map("c", ns)]})
    run.blocked("gate")
    cluster.patch(LEASE, {"spec": {"holderIdentity": "usurper"}})
    with pytest.raises(LeaseLostError, match="usurper"):
        run.wait()
    assert cluster.get(LEASE)["spec"]["holderIdentity"] == "usurper"
