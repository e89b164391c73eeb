"""An update reads its unchanged objects together, and still sees what was done to them."""

import pytest

from cvo.engine import read_ahead
from tests.support.manifests import config_map, crd, manifest, namespace, operator
from tests.support.waiting import LIMIT, eventually

NAMES = [f"map-{number}" for number in range(20)]


@pytest.fixture(autouse=True)
def fresh_on_a_slow_machine(monkeypatch):
    monkeypatch.setattr(read_ahead, "_FRESH_SECONDS", LIMIT)


@pytest.mark.parametrize("in_one_chain", [False, True])
def test_what_is_done_during_a_wait_is_undone_in_the_object_s_turn(cluster, ns, name, in_one_chain):
    def files(version):
        first = [config_map("first", ns), operator(name, version)]
        maps = [config_map(each, ns, data={"k": "ours"}) for each in NAMES]
        return {"10_app": first + maps} if in_one_chain else {"10_gate": first, "20_app": maps}

    cluster.report(name, "1.0.0")
    cluster.roll("1.0.0", files("1.0.0"))
    run = cluster.start("1.0.1", files("1.0.1"))
    run.blocked(name)
    cluster.patch(config_map("map-3", ns), {"data": {"k": "theirs"}})
    cluster.delete(config_map("map-4", ns))
    cluster.report(name, "1.0.1")
    run.wait()
    expected = dict.fromkeys(NAMES, "unchanged") | {"map-3": "configured", "map-4": "created"}
    assert ({each: run.outcome(each) for each in NAMES}, run.warnings) == (expected, "")


def test_unchanged_objects_take_no_request_each(cluster, ns):
    files = {"10_app": [config_map(each, ns) for each in NAMES]}
    cluster.roll("1.0.0", files)
    before = cluster.requests("GET", "configmaps")
    cluster.roll("1.0.1", files)
    assert cluster.requests("GET", "configmaps") - before < len(NAMES)


def test_a_crd_is_sent_again_if_it_was_edited_but_not_for_its_status(cluster, group):
    files = {"10_app": (definition := crd(group, labels={"tier": "ours"}))}

    def writes():
        return sum(path.endswith(f"widgets.{group}") for _, path in cluster.writes())

    for version in ("1.0.0", "1.0.1"):
        cluster.roll(version, files)
    assert writes() == 1
    cluster.patch(definition, {"metadata": {"labels": {"tier": "theirs"}}})
    assert cluster.roll("1.0.2", files).changes == {f"widgets.{group}": "configured"}


def test_a_new_namespace_takes_no_reads_and_what_is_there_already_is_not_cvos(cluster, name):
    account = manifest("v1", "ServiceAccount", "default", name, labels={"a": "b"})
    files = {"10_base": [namespace(name), operator(name, "1.0.0")]}
    files["20_app"] = [account, *(config_map(each, name) for each in NAMES)]
    run = cluster.start("1.0.0", files, install_by_levels=True)
    run.blocked(name)
    eventually(lambda: cluster.get(account))
    before = cluster.requests("GET", "configmaps")
    cluster.report(name, "1.0.0")
    assert (run.wait().outcome("default"), run.outcome("map-0")) == ("configured", "created")
    assert cluster.requests("GET", "configmaps") - before < len(NAMES)
