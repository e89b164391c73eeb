"""A field that the release's own CRD names is never dropped in a run that completes."""

import pytest

from cvo.apply.kept_fields import among, fields_named, fields_of
from tests.support.manifests import CREATE_ONLY, crd, operator, widget
from tests.support.waiting import eventually

TEXT = {"type": "string"}
OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def having(**properties):
    return {"type": "object"} | ({"properties": properties} if properties else {})


@pytest.mark.parametrize(
    ("schema", "spec", "named"),
    [
        (having(a=TEXT), {"a": "1", "typo": "2"}, "a"),
        (having(a=TEXT), {"a": None}, ""),
        (having(a={"type": "array", "items": having(b=TEXT)}), {"a": [{"c": "1"}, {"b": "1"}]}, "a a.b"),
        (having(a={"type": "object", "additionalProperties": TEXT}), {"a": {"x.y": "1"}}, "a a.x.y"),
        (having(a={"type": "object", "additionalProperties": True}), {"a": {"b": {"c": 1}}}, "a a.b"),
        (having(a=OPEN), {"a": {"b": [{"c": 1}]}}, "a a.b a.b.c"),
        (having(a=OPEN | {"x-kubernetes-embedded-resource": True}), {"a": {"metadata": {"b": 1}}}, "a"),
        (OPEN | having(a=having()), {"a": {"b": 1}, "c": 1}, "a c"),
    ],
)
def test_the_fields_that_a_schema_names(schema, spec, named):
    found = fields_named(crd("g.example", schema), widget("g.example", "ns", spec))
    assert found == {"spec", *(f"spec.{field}" for field in named.split())}


def test_the_server_s_paths_are_compared_without_their_indexes():
    fields = fields_of({"metadata": {"name": "a"}, "spec": {"ports": [{"x": 1, "y": 1}]}})
    assert fields == {"spec", "spec.ports", "spec.ports.x", "spec.ports.y"}
    paths = ['spec.ports[name="a.b",port=80].x', "spec.ports[1].y", "spec.z"]
    assert among(paths, fields) == ("spec.ports.x", "spec.ports.y")


def use_schema(cluster, group, ns, schema, *, accepts):
    """Returns once the server is using it."""
    cluster.apply(crd(group, schema), "cvo")
    probe = widget(group, ns, {"new": "x"}) | {"metadata": {"name": "probe", "namespace": ns}}
    strict = {"check": False, "dryRun": "All", "fieldValidation": "Strict"}
    eventually(lambda: cluster.request("POST", cluster.collection(probe), probe, **strict).ok == accepts)


@pytest.mark.parametrize(
    ("old", "annotations"),
    [(having(a=TEXT), None), (having(), None), (having(a=TEXT), CREATE_ONLY)],
    ids=["refused", "pruned in silence", "create-only"],
)
def test_an_update_waits_for_as_long_as_the_server_has_the_old_schema(cluster, ns, group, old, annotations):
    """The test puts the old schema back after the CRD's turn, which looks as a busy server does."""
    new, thing = having(a=TEXT, new=TEXT), widget(group, ns, {"new": "x"}, annotations=annotations)
    cluster.roll("1.0.0", {"10_crd": crd(group, old)})
    files = {"10_crd": crd(group, new), "20_gate": operator("gate", "1.0.1"), "30_app": thing}
    run = cluster.start("1.0.1", files)
    run.blocked("gate")
    use_schema(cluster, group, ns, old, accepts=False)
    cluster.report("gate", "1.0.1")
    assert run.blocked("one", "does not accept spec.new yet")["reason"] == "CustomResourceSchemaPending"
    cluster.await_condition("Progressing", "does not accept spec.new yet")
    assert cluster.history()[0] == ("1.0.1", "Partial")

    use_schema(cluster, group, ns, new, accepts=True)
    assert "dropped" not in run.wait().warnings
    assert cluster.get(thing)["spec"] == {"new": "x"}


def test_a_run_that_is_stopped_with_a_field_pending_leaves_it_to_the_next(cluster, ns, group):
    cluster.apply(crd(group, having()))
    thing = widget(group, ns, {"new": "x"})
    files = {"10_crd": crd(group, having(new=TEXT), annotations=CREATE_ONLY), "20_app": thing}
    first = cluster.start("1.0.0", files)
    assert "It is create-only" in first.blocked("one", "spec.new")["advice"]
    first.stop()
    use_schema(cluster, group, ns, having(new=TEXT), accepts=True)
    cluster.roll("1.0.0", files)
    assert cluster.get(thing)["spec"] == {"new": "x"}


@pytest.mark.parametrize("annotations", [None, CREATE_ONLY])
def test_a_field_that_the_crd_does_not_name_blocks_nothing(cluster, ns, group, annotations):
    thing = widget(group, ns, {"a": "1", "typo": "2"}, annotations=annotations)
    run = cluster.roll("1.0.0", {"10_app": [crd(group, having(a=TEXT)), thing]})
    assert (cluster.get(thing)["spec"], "spec.typo" in run.warnings) == ({"a": "1"}, True)


def test_a_create_only_object_ahead_of_its_new_field_fails_and_is_not_created(cluster, ns, group):
    cluster.roll("1.0.0", {"50_crd": crd(group, having(a=TEXT))})
    thing = widget(group, ns, {"new": "x"}, annotations=CREATE_ONLY)
    blocker = cluster.fail("1.0.1", {"10_app": thing, "50_crd": crd(group, having(new=TEXT))})
    assert blocker["advice"] == "Move 0000_50_crd_x.yaml:1 ahead of 0000_10_app_x.yaml:1."
    assert not cluster.get(thing)


def test_a_field_that_the_storage_version_lacks_fails_the_run(cluster, ns, group):
    definition = crd(group, having(a=TEXT, new=TEXT), versions=("v2", "v1"))
    definition["spec"]["versions"][1] = crd(group, having(a=TEXT))["spec"]["versions"][0]
    blocker = cluster.fail("1.0.0", {"10_app": [definition, widget(group, ns, {"new": "x"}, "v2")]})
    assert blocker["detail"] == "the storage version in 0000_10_app_x.yaml:1 lacks spec.new"
