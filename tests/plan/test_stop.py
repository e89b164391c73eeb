"""Which manifests `--until` lets through."""

import json

import pytest

from cvo.errors import UsageError
from cvo.payload.exclusion_rules import Selection
from cvo.payload.release import load_release
from cvo.payload.selected_payload import select
from cvo.plan.graph import Mode
from cvo.plan.model import Plan
from cvo.plan.stop import stop_at
from tests.support.manifests import config_map, job, write_files

FLAT = "0000_00_a_ 0000_05_b_ 0000_05_job_ 0000_10_c_ z"
IMAGE = "manifests/0000_00_a_ manifests/0000_90_b_ manifests/c release-manifests/0000_10_d_ "
IMAGE += "release-manifests/0000_90_e_"


def plan_of(folder, paths):
    """Each file has one object, named by the file's last word."""
    files = {}
    for path in paths.split():
        name = path.rpartition("/")[2].strip("0123456789_-")
        files[f"{path}.json"] = json.dumps(job(name, "ns") if name == "job" else config_map(name))
    return Plan.of(select(load_release(write_files(folder, files)), Selection()), Mode.UPDATE)


@pytest.mark.parametrize(
    ("paths", "until", "level", "applied"),
    [
        (FLAT, "0", "00", "a"),
        (FLAT, "5", "05", "a b job"),
        (FLAT, "005", "05", "a b job"),
        (FLAT, "10", "10", "a b job c"),
        (IMAGE, "00", "00", "a"),
        (IMAGE, "10", "10", "a d"),
        (IMAGE, "90", "90", "a b c d e"),
        ("5-a 10-b c", "05", "5", "a"),
        ("5-a 10-b c", "10", "10", "a b"),
        ("5-a 10-b c", "last", "last", "a b c"),
    ],
)
def test_nothing_of_a_later_level_runs(tmp_path, paths, until, level, applied):
    stop = stop_at(plan := plan_of(tmp_path, paths), until)
    in_graph = [task.name for node in stop.plan.graph.nodes for task in node.tasks]
    assert (stop.level, in_graph, [task.name for task in stop.plan.applied]) == (
        level,
        *[applied.split()] * 2,
    )
    assert {*stop.tasks, *stop.held} == set(plan.tasks)


@pytest.mark.parametrize("until", ["7", "", "-5", "last", "5.0"])
def test_an_unknown_level_lists_those_that_exist(tmp_path, until):
    with pytest.raises(UsageError, match="has no run level") as raised:
        stop_at(plan_of(tmp_path, FLAT), until)
    assert raised.value.advice == "Its levels: 00, 05, 10."


def test_no_manifest_overtakes_a_job(tmp_path):
    plan = plan_of(tmp_path, "manifests/0000_90_job_ release-manifests/0000_10_a_")
    with pytest.raises(UsageError, match='ordered after job "ns/job"'):
        stop_at(plan, "10")
