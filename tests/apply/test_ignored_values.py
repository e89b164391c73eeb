"""What an object is to hold, where some of its fields are ignored."""

import pytest

from cvo.apply.ignored_values import with_live_values
from cvo.payload.ignored_fields import IgnoredField, parse_field
from tests.support.manifests import secret, widget


def named(**values):
    return {"l": [{"name": name} | ({"v": v} if v else {}) for name, v in values.items()]}


@pytest.mark.parametrize(
    ("path", "wanted", "live", "result"),
    [
        ("a", {"a": 1, "b": 1}, {"a": 0, "b": 2}, {"a": 0, "b": 1}),
        ("a", {"a": 1, "b": 1}, {}, {"b": 1}),
        ("a.b", {}, {"a": {"b": 2, "c": 2}}, {"a": {"b": 2}}),
        ("a.b", {}, {}, {}),
        ("a.b", {"a": 1}, {"a": {"b": 2}}, {"a": 1}),
        ("l[1]", {"l": ["a", "b", "c"]}, {"l": ["x", "y", "z"]}, {"l": ["a", "y", "c"]}),
        ("l[1]", {"l": ["a"]}, {"l": ["x", "y"]}, {"l": ["a", "y"]}),
        ("l[0].v", named(a=1, b=1), named(b=3, a=2), named(a=2, b=1)),
        ("l[0].name", named(a=1), named(b=2), named(b=1)),
        ("l[*].v", named(a=1, b=1, new=1), named(old=4, b=None, a=2), named(a=2, b=None, new=1)),
        ("l[name=b].v", named(a=1, b=1), named(b=3, a=2), named(a=1, b=3)),
        ("l[name=b]", named(a=1, c=1), named(a=2, b=2, c=2), named(a=1, b=2, c=1)),
        ("l[name=b]", named(a=1, b=1), named(a=2), named(a=1)),
        (
            "l[k=8].v",
            {"l": [{"k": 8, "v": 1}]},
            {"l": [{"k": 9}, {"k": 8, "v": 2}]},
            {"l": [{"k": 8, "v": 2}]},
        ),
    ],
)
def test_an_ignored_field_is_as_in_the_cluster_unless_its_list_item_is_new(path, wanted, live, result):
    found = with_live_values(widget("g", "n", live), widget("g", "n", wanted), [parse_field(f"spec.{path}")])
    assert found["spec"] == result


@pytest.mark.parametrize(("live", "result"), [({"p": "old"}, "old"), ({"p": ""}, "new"), ({}, "new")])
def test_a_made_up_value_is_used_only_where_the_cluster_has_none(live, result):
    fields = [IgnoredField(("stringData", "p"), fill=True)]
    found = with_live_values(secret("s", "n", data=live), secret("s", "n", data={"p": "new"}), fields)
    assert found["data"] == {"p": result}


def test_cvo_s_own_annotations_are_never_ignored():
    live, body = (widget("g", "n", annotations={"a": n, "cvo/release": n}) for n in "12")
    found = with_live_values(live, body, [parse_field("metadata.annotations")])
    assert found["metadata"]["annotations"] == {"a": "1", "cvo/release": "2"}
