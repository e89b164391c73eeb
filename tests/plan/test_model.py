"""What a Plan says of its tasks, before and after the journal has stored it."""

import json

import pytest

from cvo.plan.graph import Mode
from cvo.plan.model import Plan
from cvo.state.plan import from_json, to_json
from tests.support.manifests import crd, deployment, operator, payload_of, secret, widget, write_release

GATE = operator("db", "1.0.0")


def plan_of(tmp_path, files, mode=Mode.UPDATE):
    return Plan.of(payload_of(write_release(tmp_path, "1.0.0", files)), mode)


@pytest.mark.parametrize(
    ("files", "own", "before"),
    [
        ({"10_a": [deployment("x"), GATE, deployment("y")], "20_a": deployment("z")}, "x y", "x"),
        ({"10_a": deployment("x"), "20_a": GATE, "30_b": deployment("db")}, "x", ""),
        ({"10_a": GATE, "10_b": [deployment("x"), deployment("db-operator")]}, "db-operator", ""),
        ({"10_a": GATE, "10_b": deployment("x")}, "", ""),
    ],
)
def test_an_operator_s_workloads_are_of_its_chain_else_its_component_else_its_name(
    tmp_path, files, own, before
):
    plan = plan_of(tmp_path, files)
    assert [task.name for task in plan.workloads_of(plan.operators["db"])] == own.split()
    assert [task.name for task in plan.workloads_before(plan.operators["db"])] == before.split()


@pytest.mark.parametrize("mode", Mode)
def test_a_stored_plan_comes_back_whole_and_holds_no_secret(tmp_path, mode):
    files = {
        "10_a": [crd("g.example"), secret("s", "ns", stringData={"a": "hunter2"})],
        "20_b": [widget("g.example", "ns"), deployment("x"), GATE],
    }
    plan = plan_of(tmp_path, files, mode)
    text = json.dumps(to_json(plan))
    stored = from_json(json.loads(text))
    assert (repr(stored), "hunter2" in text) == (repr(plan), False)
    assert stored.has_same_contents(plan)
    assert stored.schema_of(stored.tasks[2]) is stored.tasks[0]
    assert stored.graph.waits_for(stored.tasks[2], stored.tasks[0]) == (mode is Mode.UPDATE)
