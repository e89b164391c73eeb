"""One list stands in for many reads, and never hides a change."""

import time

import pytest

from cvo.engine import census
from cvo.kube.transport import Transport
from tests.support.manifests import config_map, operator
from tests.support.waiting import LIMIT


@pytest.fixture
def reads(ns, monkeypatch):
    """The names of the test's ConfigMaps that cvo has read one by one. A list reads as `configmaps`."""
    names, request = [], Transport.request

    def noted(self, method, path, *args, **options):
        if method == "GET" and f"/namespaces/{ns}/configmaps" in path:
            names.append(path.rpartition("/")[2])
        return request(self, method, path, *args, **options)

    monkeypatch.setattr(Transport, "request", noted)
    monkeypatch.setattr(census, "FRESH_SECONDS", LIMIT)
    return names


def maps(ns, **data):
    return [config_map(name, ns, data={"v": data.get(name, "1")}) for name in "abcdef"]


def test_only_objects_that_differ_from_their_receipts_are_read(cluster, ns, reads):
    cluster.roll("1.0.0", {"10_app": maps(ns)})
    assert reads == ["configmaps"]
    cluster.patch(config_map("b", ns), {"data": {"v": "edited"}})
    cluster.delete(config_map("c", ns))
    run = cluster.roll("1.0.1", {"10_app": maps(ns, d="2")})
    assert run.changes == {"b": "configured", "c": "created", "d": "configured"}
    assert reads == ["configmaps", "configmaps", "b", "d"]


def test_a_listed_object_is_still_adopted(cluster, ns, reads):
    cluster.apply(config_map("e", ns, data={"stale": "yes"}), manager="kubectl")
    cluster.roll("1.0.0", {"10_app": maps(ns)})
    assert cluster.get(config_map("e", ns))["data"] == {"v": "1"}
    assert reads == ["configmaps", "e"]


def test_a_crowded_namespace_is_listed_once_and_not_believed(cluster, ns, reads, monkeypatch):
    monkeypatch.setattr(census, "_MOST", 2)
    cluster.roll("1.0.0", {"10_app": maps(ns)})
    reads.clear()
    assert cluster.roll("1.0.1", {"10_app": maps(ns)}).changes == {}
    assert reads == ["configmaps", *"abcdef"]


def test_a_list_from_before_a_long_wait_is_not_believed(cluster, ns, monkeypatch):
    monkeypatch.setattr(census, "FRESH_SECONDS", 0.3)
    first, *rest = maps(ns)
    cluster.roll("1.0.0", {"10_app": [first, *rest]})
    run = cluster.start("1.0.1", {"10_app": [first, operator("gate", "1.0.1"), *rest]})
    run.blocked("gate")
    cluster.patch(rest[-1], {"data": {"v": "edited"}})
    time.sleep(census.FRESH_SECONDS)
    cluster.report("gate", "1.0.1")
    assert run.wait().outcome("f") == "configured"


def test_an_object_that_a_pass_writes_twice_ends_as_its_last_manifest_says(cluster, ns, reads):
    cluster.roll("1.0.0", {"10_app_1": maps(ns)})
    cluster.roll("1.0.1", {"10_app_0": maps(ns, a="between"), "10_app_1": maps(ns)[:1]})
    assert cluster.get(config_map("a", ns))["data"] == {"v": "1"}
