"""Diffs, masking and the local merge, with no cluster."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from cvo.apply.diff import unified, yaml_lines
from cvo.apply.merge import merged
from cvo.redact import without_values_of
from tests.support.manifests import config_map, secret

TEXT = st.text(max_size=8) | st.text("ab:#-\n\t '\"1", max_size=8) | st.sampled_from(["on", "No", "a: b"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
)


@given(st.dictionaries(TEXT, VALUES, max_size=3))
def test_the_yaml_reads_back_as_the_object(value):
    assert yaml.safe_load("".join(f"{text}\n" for _, text in yaml_lines(value))) == value


def test_a_diff_names_the_field_and_leaves_out_what_the_server_keeps():
    before = config_map("c", data={"file": "a\nb\nc\nd\ne\n"}, status={"a": 1})
    before["metadata"] |= {"uid": "1", "resourceVersion": "2", "generation": 3, "managedFields": [{}]}
    assert unified(before, config_map("c", data=before["data"])) == ""
    after = config_map("c", data={"file": "a\nb\nc\nd\nE\n"})
    assert unified(before, after).split("\n")[:6] == [
        "@@ -5,7 +5,7 @@ data.file",
        *("     b", "     c", "     d", "-    e", "+    E"),
    ]


def test_a_secret_shows_which_keys_change_and_no_value():
    copy = json.dumps({"stringData": {"old": "hunter0"}})
    notes = {"kubectl.kubernetes.io/last-applied-configuration": copy, "note": "it is hunter1"}
    before = secret("s", "n", annotations=notes, data={"a": "aHVudGVyMQ==", "b": "c2FtZQ==", "c": "Z29uZQ=="})
    after = secret("s", "n", data={"a": "aHVudGVyMg==", "b": "c2FtZQ=="}, stringdata={"d": "hunter3"})
    diff = unified(before, after)
    assert {'-  a: "*** (before)"', '+  a: "*** (after)"', '   b: "***"', '-  c: "***"'} < set(
        diff.split("\n")
    )
    everything = (
        diff + unified(None, before) + without_values_of("denied: hunter1, aHVudGVyMg==", before, after)
    )
    assert not [text for text in ("hunter", "aHVud", "c2FtZQ", "Z29uZQ") if text in everything]


@pytest.mark.parametrize(
    ("value", "note"),
    [
        ("hunter2\n", "it is hunter2"),
        ('a"hunter2', json.dumps({"word": 'a"hunter2'})),
        ("\xe9hunter2", json.dumps({"word": "\xe9hunter2"})),
        ("a&hunter2", '{"word":"a\\u0026hunter2"}'),
        ("other", '{"data": ["hunter2"]}'),
        ("other", '{"data": "Z"}'),
    ],
)
def test_an_annotation_repeats_no_value_in_any_form(value, note):
    diff = unified(None, secret("s", "n", annotations={"note": note}, stringData={"a": value}))
    assert "hunter2" not in diff and "Z" not in diff


A, B = 'k:{"name":"a"}', 'k:{"name":"b"}'
TCP, UDP = ({"port": 53, "protocol": protocol} for protocol in ("TCP", "UDP"))
PORTS = {f"k:{json.dumps(port)}": {".": {}, "f:port": {}} for port in (UDP, TCP)}


@pytest.mark.parametrize(
    ("live", "ours", "theirs", "body", "result"),
    [
        ({"a": 1, "b": 2, "c": 3}, {"f:a": {}, "f:b": {}}, {"f:b": {}}, {"d": 4}, {"b": 2, "c": 3, "d": 4}),
        ({"atomic": {"a": 1}}, {"f:atomic": {}}, {}, {"atomic": {"b": 2}}, {"atomic": {"b": 2}}),
        ({"l": [1, 2]}, {"f:l": {}}, {}, {"l": [3]}, {"l": [3]}),
        ({"l": ["x", "y"]}, {"f:l": {'v:"x"': {}}}, {"f:l": {'v:"y"': {}}}, {"l": ["z"]}, {"l": ["y", "z"]}),
        (
            {"l": [{"name": "a", "old": 1, "default": 2}, {"name": "b"}]},
            {"f:l": {A: {".": {}, "f:name": {}, "f:old": {}}, B: {".": {}, "f:name": {}}}},
            {},
            {"l": [{"name": "a", "new": 3}]},
            {"l": [{"name": "a", "default": 2, "new": 3}]},
        ),
        ({"l": [TCP, UDP]}, {"f:l": PORTS}, {}, {"l": [{"port": 53}]}, {"l": [TCP]}),
    ],
)
def test_a_merge_removes_only_what_cvo_alone_owns(live, ours, theirs, body, result):
    entries = [
        {"manager": "cvo", "operation": "Apply", "fieldsV1": {"f:spec": ours}},
        {"manager": "other", "operation": "Update", "fieldsV1": {"f:spec": theirs}},
    ]
    assert (
        merged({"metadata": {"managedFields": entries}, "spec": live}, {"spec": body}, "cvo")["spec"]
        == result
    )
