"""An update that the released code left half done is finished by the current code."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.api import LEASE, journal_part
from tests.support.manifests import config_map, job, operator, secret
from tests.support.waiting import eventually

RELEASED = "073c602"


@pytest.fixture
def released_code(tmp_path):
    def git(*args):
        return subprocess.run(["git", *args], cwd=Path(__file__).parents[2], capture_output=True)

    if not shutil.which("git") or git("cat-file", "-e", f"{RELEASED}^{{commit}}").returncode:
        pytest.skip(f"this needs git and the commit {RELEASED}")
    subprocess.run(["tar", "-x"], input=git("archive", RELEASED, "cvo").stdout, cwd=tmp_path, check=True)
    return tmp_path


def timeline(cluster):
    return json.loads(cluster.cvo("history", "--timeline", "-o", "json").stdout)["timeline"]


@pytest.mark.parametrize(("command", "flags"), [("apply", []), ("start", ["--listen="])])
def test_a_half_done_update_is_resumed_and_pruned(cluster, ns, released_code, monkeypatch, command, flags):
    kept, last, migration = config_map("kept", ns), config_map("last", ns), job("migrate", ns)
    dropped = [config_map("dropped", ns), secret("dropped-too", ns)]

    def release(version, *more):
        migrate = job("migrate", ns, f"app.invalid/job:{version}", annotations={"cvo/recreate": "true"})
        files = {"10_base": kept, "20_job": migrate, "30_gate": operator("ledger", version)}
        return cluster.release(version, files | {"40_more": list(more)})

    def is_recorded():
        entries = cluster.journal("timeline")["entries"] if cluster.get(journal_part("timeline")) else []
        waits = any(entry["type"] == "blocked" and "ledger" in entry["object"] for entry in entries)
        (stored,) = (each for each in cluster.journal("inventory")["objects"] if each["kind"] == "Job")
        return waits and stored["succeeded"] and stored["release"] == cluster.status()["desired"]["image"]

    new = release("1.1.0", last)
    cluster.report("ledger", "1.0.0")
    with monkeypatch.context() as patch:
        patch.chdir(released_code)
        patch.setenv("PYTHONPATH", str(released_code))
        where = subprocess.check_output([sys.executable, "-c", "import cvo; print(cvo.__file__)"], text=True)
        assert Path(where.strip()).samefile(released_code / "cvo/__init__.py")
        cluster.spawn(release("1.0.0", *dropped)).wait()
        killed = cluster.spawn(new)
        killed.blocked("ledger")
        eventually(is_recorded)
        killed.stop()
        old_entries = timeline(cluster)
    assert cluster.history() == [("1.1.0", "Partial"), ("1.0.0", "Completed")]
    assert all(map(cluster.get, dropped))

    cluster.report("ledger", "1.0.0", Degraded=True)
    explained = cluster.cvo("explain", "-o", "json")
    assert explained.returncode == 1, explained.stderr
    assert "ledger" in json.dumps(json.loads(explained.stdout)["findings"])
    assert json.loads(explained.stdout)["gaps"] == []

    no_way_back = cluster.cvo("rollback")
    assert (no_way_back.returncode, "cvo apply --payload" in no_way_back.stderr) == (2, True)
    assert "no stored payload of 1.0.0: an earlier cvo stored none" in no_way_back.stderr

    cluster.delete(migration)  # Now only the old journal says that it has run.
    cluster.patch(LEASE, {"spec": {"leaseDurationSeconds": 1}})  # The dead holder is waited out sooner.
    run = cluster.spawn(new, "--prune", *flags, command=command)
    run.blocked("ledger")
    steps = {"apply": "Resuming the update to 1.1.0", "start": "Starting with 1.1.0"}
    assert run.of("Announced")[0]["step"] == steps[command]
    assert (run.mode, run.of("PassStarted")[0]["attempt"]) == ("update", 1)
    cluster.report("ledger", "1.1.0")
    assert run.await_event("Ended")["result"] == "completed"
    if command == "apply":
        run.wait()

    eventually(lambda: len(run.of("Pruned")) >= 2, lambda: run.events[-3:])
    pruned = {event["object"]["name"]: event["outcome"] for event in run.of("Pruned")}
    assert pruned == {"dropped": "deleted", "dropped-too": "deleted"}
    changes = {name: outcome for name, outcome in run.changes.items() if name != "ledger"}
    assert (changes, run.warnings) == ({"last": "created"}, "")
    assert [obj for obj in (kept, last, migration, *dropped) if cluster.get(obj)] == [kept, last]

    eventually(lambda: cluster.history() == [("1.1.0", "Completed"), ("1.0.0", "Completed")])
    history = json.loads(cluster.cvo("history", "-o", "json").stdout)["history"]
    assert [(entry["version"], entry["state"]) for entry in history] == cluster.history()
    eventually(lambda: sum(entry["type"] == "prune" for entry in cluster.journal("timeline")["entries"]) == 2)
    entries = timeline(cluster)
    assert entries[: len(old_entries)] == old_entries
    passes = [(entry["version"], entry["attempt"]) for entry in entries if entry["type"] == "pass"]
    assert passes[:3] == [("1.0.0", 0), ("1.1.0", 0), ("1.1.0", 1)]
    assert "1.0.0" in cluster.cvo("history", "--timeline").stdout
    page = released_code / "report.html"
    assert cluster.cvo("report", "-o", page).returncode == 0
    assert all(word in page.read_text() for word in ("1.0.0", "1.1.0", "migrate", "ledger"))
