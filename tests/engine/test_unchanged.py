"""An object is sent only if it, or its manifest, has changed since cvo last applied it."""

from tests.support.manifests import config_map, operator


def maps(ns, **data):
    return [config_map(name, ns, data={"v": data.get(name, "1")}) for name in "abcdef"]


def test_only_objects_that_differ_from_what_was_last_applied_are_sent(cluster, ns):
    cluster.roll("1.0.0", {"10_app": maps(ns)})
    cluster.patch(config_map("b", ns), {"data": {"v": "edited"}})
    cluster.delete(config_map("c", ns))
    before = len(cluster.writes())
    run = cluster.roll("1.0.1", {"10_app": maps(ns, d="2")})
    assert run.changes == {"b": "configured", "c": "created", "d": "configured"}
    assert {path[-1] for _, path in cluster.writes()[before:] if f"/{ns}/" in path} == {"b", "c", "d"}
    assert cluster.roll("1.0.2", {"10_app": maps(ns, d="2")}).changes == {}


def test_an_object_that_kubectl_applied_is_adopted(cluster, ns):
    cluster.apply(config_map("e", ns, data={"stale": "yes"}), manager="kubectl")
    cluster.roll("1.0.0", {"10_app": maps(ns)})
    assert cluster.get(config_map("e", ns))["data"] == {"v": "1"}


def test_an_edit_just_before_an_object_s_turn_is_seen(cluster, ns):
    first, *rest = maps(ns)
    cluster.roll("1.0.0", {"10_app": [first, *rest]})
    run = cluster.start("1.0.1", {"10_app": [first, operator("gate", "1.0.1"), *rest]})
    run.blocked("gate")
    cluster.patch(rest[-1], {"data": {"v": "edited"}})
    cluster.report("gate", "1.0.1")
    assert run.wait().outcome("f") == "configured"


def test_an_object_that_is_written_twice_ends_as_its_last_manifest_says(cluster, ns):
    cluster.roll("1.0.0", {"10_app_1": maps(ns)})
    cluster.roll("1.0.1", {"10_app_0": maps(ns, a="between"), "10_app_1": maps(ns)[:1]})
    assert cluster.get(config_map("a", ns))["data"] == {"v": "1"}
