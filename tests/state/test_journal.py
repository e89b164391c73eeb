import base64
import gzip
import json
import random
from pathlib import Path

import pytest

from cvo.engine.sinks import journal
from cvo.engine.sinks.journal import MAX_ENTRIES
from tests.support.api import HOME, journal_part
from tests.support.diagnoses import findings_of
from tests.support.manifests import config_map, job, manifest, operator
from tests.support.waiting import eventually


def store(cluster, part, content, version="1"):
    packed = base64.b64encode(gzip.compress(json.dumps(content).encode())).decode()
    return cluster.apply(
        journal_part(part) | {"data": {"format": version}, "binaryData": {"json.gz": packed}}
    )


def test_it_holds_the_plan_the_inventory_and_a_timeline_across_runs(cluster, ns):
    files = {"10_app": [config_map("ours", ns), config_map("found", ns), operator("app", "1.0.0")]}
    cluster.apply(config_map("found", ns))
    first = cluster.start("1.0.0", files)
    eventually(
        lambda: cluster.get(journal_part("timeline")) and "blocked" in str(cluster.journal("timeline"))
    )
    first.stop()
    cluster.report("app", "1.0.0")
    cluster.roll("1.0.0", files)

    assert [task["name"] for task in cluster.journal("plan")["tasks"]] == ["ours", "found", "app"]
    inventory = {entry["name"]: entry for entry in cluster.journal("inventory")["objects"]}
    assert (inventory["ours"]["created"], inventory["found"]["created"]) == (True, False)
    assert inventory["ours"]["uid"] == cluster.get(config_map("ours", ns))["metadata"]["uid"]
    entries = cluster.journal("timeline")["entries"]
    assert [e["ending"] for e in entries if e["type"] == "end"] == ["interrupted", "completed"]
    assert [e["versions"] for e in entries if e["type"] == "operator"] == [{}, {"operator": "1.0.0"}]
    assert [e["time"] for e in entries] == sorted(e["time"] for e in entries)


@pytest.mark.parametrize(("count", "size"), [(MAX_ENTRIES, 1), (990, 990)], ids=["entries", "bytes"])
def test_the_timeline_forgets_its_oldest_entries(cluster, ns, count, size):
    noise = random.Random(0)
    old = [
        {"type": "old", "n": n, "text": base64.b64encode(noise.randbytes(size)).decode()}
        for n in range(count)
    ]
    store(cluster, "timeline", {"entries": old})
    assert cluster.roll("1.0.0", {"10_app": config_map("c", ns)}).warnings == ""
    entries = cluster.journal("timeline")["entries"]
    assert 0 < entries[0]["n"] < count / 2
    assert entries[-1]["type"] == "end"


@pytest.mark.parametrize(("content", "version", "why"), [({}, "2", "from a newer cvo"), ([], "1", "damaged")])
def test_a_part_that_cannot_be_read_is_left_as_it_is(cluster, ns, content, version, why):
    before = store(cluster, "timeline", content, version)
    assert why in cluster.roll("1.0.0", {"10_app": config_map("c", ns)}).warnings
    assert cluster.get(before) == before


def test_failing_to_write_it_does_not_block_an_update(cluster, ns):
    quota = manifest("v1", "ResourceQuota", "none", HOME, spec={"hard": {"configmaps": "0"}})
    cluster.apply(quota)
    try:
        eventually(lambda: not cluster.try_apply(config_map(f"probe-{random.random()}", HOME)).ok)
        run = cluster.roll("1.0.0", {"10_app": config_map("c", ns)})
    finally:
        cluster.delete(quota)
        eventually(lambda: cluster.try_apply(config_map("probe", HOME)).ok)
    assert "going on without writing the journal's cvo-journal-timeline" in run.warnings
    assert cluster.history() == [("1.0.0", "Completed")]


def test_a_job_that_succeeded_before_releases_had_ids_does_not_run_again(cluster, ns):
    migrate = job("migrate", ns)
    files = {"10_app": [migrate, operator("app", "1.0.0")]}
    run = cluster.start("1.0.0", files)
    run.blocked("app")
    run.stop()
    plan, inventory = cluster.journal("plan"), cluster.journal("inventory")
    del plan["releaseId"]
    del next(each for each in inventory["objects"] if each["kind"] == "Job")["release_id"]
    store(cluster, "plan", plan)
    store(cluster, "inventory", inventory)
    cluster.delete(migrate)
    eventually(lambda: not cluster.get(migrate))
    cluster.report("app", "1.0.0")
    assert cluster.roll("1.0.0", files).warnings == ""
    assert not cluster.get(migrate)


def test_a_journal_of_format_1_is_read_whole(cluster, ns):
    """The file is what an install, a repair and a stuck update left. It must never be made again."""
    version, *parts = json.loads((Path(__file__).parents[1] / "stored" / "journal-1.json").read_text())
    for obj in (version, *parts):
        cluster.apply(obj)
    cluster.request(
        "PUT", f"{cluster.path(version)}/status", cluster.get(version) | {"status": version["status"]}
    )
    entries, objects = cluster.journal("timeline")["entries"], cluster.journal("inventory")["objects"]

    assert json.loads(cluster.cvo("history", "--timeline", "-o", "json").stdout) == {"timeline": entries}
    text = cluster.cvo("history", "--timeline").stdout
    for words in (
        "Installing 1.0.0",
        "repaired    configmap/shop/opening-banner",
        "Updating to 1.1.0",
        "CrashLoopBackOff",
    ):
        assert words in text
    assert "its controller has not seen" not in text
    assert "manifest 13 of 29" in findings_of(cluster, "job/migrate")[0].evidence[0]

    run = cluster.roll("1.1.1", {"10_app": config_map("c", ns)})
    assert "going on without" not in run.warnings
    assert cluster.journal("timeline")["entries"][: len(entries)] == entries
    kept = {(o["kind"], o["name"]): o for o in cluster.journal("inventory")["objects"]}
    assert all(o.items() <= kept[o["kind"], o["name"]].items() for o in objects)
    assert cluster.history()[1:] == [("1.1.0", "Partial"), ("1.0.0", "Completed")]


def test_life_at_rest_does_not_push_the_update_out(cluster, ns, monkeypatch):
    monkeypatch.setattr(journal, "MAX_AT_REST", 3)
    cluster.report("app", "1.0.0")
    cluster.roll("1.0.0", {"10_app": [config_map("c", ns), config_map("dropped", ns)]})
    run = cluster.reside("1.0.1", {"10_app": config_map("c", ns)}, prune=True).at_rest()
    assert not cluster.get(config_map("dropped", ns))
    for number in range(6):
        cluster.report("app", f"2.0.{number}")
    cluster.report("app", "2.0.5", message="Only the words are new")
    run.await_event("OperatorChanged", text="Only the words")
    run.stop()
    *earlier, ending, _, _, last = cluster.journal("timeline")["entries"]
    assert (ending["type"], last["versions"]) == ("end", {"operator": "2.0.5"})
    assert ("Only the words" in str(last), sum(entry["type"] == "pass" for entry in earlier)) == (False, 2)
