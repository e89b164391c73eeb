"""Namespaces and CRDs that several releases have."""

import pytest

from cvo.engine.ownership.shared import Step, judge_crd
from tests.engine.test_named_releases import ANT, BEE, refusal
from tests.support.api import CLUSTER_VERSION
from tests.support.manifests import DELETE, config_map, crd, namespace, widget


def with_fields(group, *names, versions=("v1",), **text):
    fields = {name: {"type": "string", **text} for name in names}
    return crd(group, {"type": "object", "properties": fields}, versions)


def fields(cluster, definition):
    schema = cluster.get(definition)["spec"]["versions"][-1]["schema"]["openAPIV3Schema"]
    return "".join(sorted(schema["properties"]["spec"]["properties"]))


def of(*names, **options):
    return with_fields("example.com", *names, **options)


@pytest.mark.parametrize(
    ("live", "body", "first_time", "update"),
    [
        (of("a"), of("a"), Step.WRITE, Step.WRITE),
        (of("a"), of("a", "b"), Step.WRITE, Step.WRITE),
        (of("a", "b"), of("a"), Step.LEAVE, Step.LEAVE),
        (of("a", "b"), of("a", "c"), Step.CONFLICT, Step.CONFLICT),
        (of("a"), of("a", description="new"), Step.LEAVE, Step.WRITE),
        (of("a", enum=["x"]), of("a", enum=["x", "y"]), Step.WRITE, Step.WRITE),
        (of("a", enum=["x", "y"]), of("a", enum=["x"]), Step.LEAVE, Step.LEAVE),
        (of("a"), of("a", versions=("v1", "v2")), Step.WRITE, Step.WRITE),
        (of("a", versions=("v1", "v2")), of("a"), Step.LEAVE, Step.LEAVE),
        (of("a", versions=("v1beta1", "v1")), of("a", versions=("v1", "v1beta1")), Step.LEAVE, Step.LEAVE),
        (of("a", versions=("v1", "v1beta1")), of("a", versions=("v1beta1", "v1")), Step.WRITE, Step.WRITE),
    ],
)
def test_a_shared_crd_only_moves_forward(live, body, first_time, update):
    assert judge_crd(live, body, is_update=False, is_edited=False).step is first_time
    assert judge_crd(live, body, is_update=True, is_edited=False).step is update
    if first_time is Step.WRITE and live != body:  # Or two resident operators would take turns.
        assert judge_crd(body, live, is_update=False, is_edited=False).step is Step.LEAVE


def test_the_release_that_is_behind_leaves_a_crd_and_still_updates(cluster, ns, group):
    old, new = with_fields(group, "a"), with_fields(group, "a", "b", versions=("v1", "v2"))
    old["metadata"]["labels"], new["metadata"]["labels"] = {"bundle": "1"}, {"bundle": "2"}
    one = widget(group, ns, {"a": "1", "b": "2"}, "v2")
    cluster.roll("1.0.0", {"10_a": old}, ref=ANT)
    assert not cluster.roll("1.0.0", {"10_a": old}, ref=BEE).warnings
    cluster.roll("1.0.1", {"10_a": [new, one]}, ref=ANT)
    run = cluster.roll("1.0.1", {"10_a": old}, ref=BEE)
    assert 'is shared with the release "ant", and is left as it is' in run.warnings

    cluster.delete(CLUSTER_VERSION | {"metadata": {"name": "ant"}})
    cluster.patch(old, {"metadata": {"labels": {"touched": "yes"}}})
    assert "is left as it is" in cluster.roll("1.0.2", {"10_a": old}, ref=BEE).warnings
    assert cluster.get(one)["spec"] == one["spec"] and cluster.get(old)["metadata"]["labels"]["bundle"] == "2"


def test_crds_that_have_grown_apart_need_a_choice_and_then_block_nobody(cluster, group):
    old, new, less = with_fields(group, "a", "b"), with_fields(group, "a", "c"), with_fields(group, "a")
    for ref in (ANT, BEE):
        cluster.roll("1.0.0", {"10_a": old}, ref=ref)
    said = refusal(cluster, "1.0.1", {"10_a": new}, ref=ANT)
    assert "spec.b in v1 was removed" in said and "--take-from bee" in said and fields(cluster, old) == "ab"
    assert "is replaced" in cluster.roll("1.0.1", {"10_a": new}, ref=ANT, take_from=("bee",)).warnings
    assert "is left as it is" in cluster.roll("1.0.1", {"10_a": old}, ref=BEE).warnings
    cluster.roll("1.0.2", {"10_a": less}, ref=ANT)
    assert fields(cluster, old) == "ac"
    cluster.roll("1.0.2", {"10_a": less}, ref=BEE)
    assert fields(cluster, old) == "a"


def test_two_residents_with_different_contents_come_to_rest(cluster, name, group):
    def files(ref, *names):
        space = namespace(name, labels={"both": ref.name, ref.name: "yes"})
        return {"10_a": [space, with_fields(group, *names), config_map(ref.name, name, data={"a": "1"})]}

    first = cluster.reside("1.0.0", files(ANT, "a"), ref=ANT).at_rest()
    second = cluster.reside("1.0.0", files(BEE, "a", "b"), ref=BEE).at_rest()
    first.await_event("Warned", text="is left as it is")
    assert "whose value stays for both" in second.warnings
    cluster.patch(namespace(name), {"metadata": {"labels": {"bee": "no"}}})
    second.await_event("Repaired", name)
    labels = cluster.get(namespace(name))["metadata"]["labels"]
    assert (labels["both"], labels["ant"], labels["bee"]) == ("ant", "yes", "yes")
    assert cluster.get(crd(group))["metadata"]["generation"] == 2 and not first.of("Repaired")


def test_a_delete_annotation_takes_effect_only_for_the_last_owner(cluster, name, group):
    for ref in (ANT, BEE):
        cluster.roll("1.0.0", {"10_a": [namespace(name), crd(group)]}, ref=ref)
    marked = [namespace(name, annotations=DELETE), crd(group, annotations=DELETE)]
    run = cluster.roll("1.0.1", {"10_a": marked}, ref=ANT)
    assert run.warnings.count('is not deleted, since it is shared with the release "bee"') == 2
    assert not any(cluster.get(each)["metadata"].get("deletionTimestamp") for each in marked)
    assert set(cluster.roll("1.0.1", {"10_a": marked}, ref=BEE).changes.values()) == {"deleted"}
