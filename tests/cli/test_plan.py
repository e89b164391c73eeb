import json

from tests.support.manifests import config_map, job, operator, write_release
from tests.support.runs import cvo

FILES = {"10_ant": config_map("a"), "10_bee": operator("b", "1.0.0"), "20_cat": job("c")}


def test_json_has_the_documented_shape(tmp_path):
    nodes = json.loads(
        cvo("plan", "--payload", write_release(tmp_path, "1.0.0", FILES), "-o", "json").stdout
    )["nodes"]
    assert [(node["id"], node["after"]) for node in nodes] == [(0, []), (1, []), (2, [0, 1])]
    assert nodes[2]["tasks"] == [
        {"index": 3, "kind": "Job", "namespace": "default", "name": "c", "file": "0000_20_cat_x.yaml"}
    ]


def test_text_says_what_each_step_waits_for(tmp_path):
    text = cvo("plan", "--payload", write_release(tmp_path, "1.0.0", FILES)).stdout
    assert "Step 1: level 10, 2 chains side by side" in text
    assert "2  clusteroperator/b  [waits for operator=1.0.0]" in text


def test_a_name_cannot_break_out_of_a_dot_label(tmp_path):
    release = write_release(tmp_path, "1.0.0", {"10_a": config_map('a" ]; x\\')})
    assert (
        r'label="configmap default/a\" ]; x\\ (1 of 1)"'
        in cvo("plan", "--payload", release, "-o", "dot").stdout
    )
