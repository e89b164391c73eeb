"""--stand-ins"""

import pytest

from cvo.apply.placeholder_crds import plural
from tests.support.manifests import DELETE, config_map, crd, manifest, namespace, widget


def is_stand_in(live):
    return live["metadata"].get("labels", {}).get("cvo/stand-in") == "true"


def test_without_them_the_wait_says_what_is_missing(cluster, name, group):
    run = cluster.start("1.0.0", {"10_a": config_map("c", name), "10_b": widget(group, "default")})
    assert f"Nothing creates the namespace {name}" in run.blocked("c")["advice"]
    assert "--stand-ins" in run.blocked("one")["advice"]
    cluster.apply(namespace(name))
    cluster.apply(crd(group))
    run.wait()


def test_they_are_labelled_and_have_a_status(cluster, name, group):
    cluster.roll("1.0.0", {"10_app": widget(group, name, {"any": "thing"})}, placeholders=True)
    assert is_stand_in(cluster.get(namespace(name)))
    assert is_stand_in(cluster.get(crd(group)))
    live = cluster.patch(widget(group, name), {"status": {"ok": True}}, "status")
    assert (live["spec"], live["status"]) == ({"any": "thing"}, {"ok": True})


def test_none_is_made_for_a_deletion_or_for_what_the_release_defines(cluster, name, group):
    files = {"10_a": [namespace(name), config_map("c", name)], "10_b": widget(group, "x", annotations=DELETE)}
    cluster.roll("1.0.0", files, placeholders=True)
    assert not is_stand_in(cluster.get(namespace(name)))
    assert not cluster.get(crd(group))
    assert not cluster.get(namespace("x"))


def test_none_is_made_in_a_built_in_group(cluster, ns):
    blocker = cluster.fail("1.0.0", {"10_a": manifest("apps/v1", "Deploymnet", "a", ns)}, placeholders=True)
    assert blocker["reason"] == "UpdatePayloadResourceTypeMissing"


@pytest.mark.parametrize("real_plural", ["widgets", "widgetry"])
def test_a_stand_in_gives_way_to_the_real_crd_and_its_objects_stay(cluster, ns, group, real_plural):
    real = crd(group)
    real["metadata"]["name"], real["spec"]["names"]["plural"] = f"{real_plural}.{group}", real_plural
    cluster.roll("1.0.0", {"20_app": widget(group, ns, {"a": 1})}, placeholders=True)
    cluster.roll("1.0.1", {"10_crd": real}, placeholders=True)
    assert not is_stand_in(cluster.get(real))
    assert cluster.request("GET", f"/apis/{group}/v1/namespaces/{ns}/{real_plural}/one").json()["spec"] == {
        "a": 1
    }


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("Route", "routes"), ("Proxy", "proxies"), ("Ingress", "ingresses"), ("DNS", "dnses"), ("Key", "keys")],
)
def test_plurals(kind, expected):
    assert plural(kind) == expected
