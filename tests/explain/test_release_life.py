"""What the commands that report say of a named release, a rollback and an unfinished uninstall."""

import json

import requests

from cvo.explain.archive import read_archive
from cvo.explain.detector_context import Analysis
from cvo.explain.overview_text import headline
from cvo.explain.report.page import render
from cvo.explain.run_detectors import diagnose
from cvo.state.names import UNINSTALLING_ANNOTATION
from tests.explain.report.journals import Journal, at
from tests.support.api import CLUSTER_VERSION
from tests.support.diagnoses import findings_of
from tests.support.manifests import config_map, job, operator
from tests.support.readers import read


def test_each_release_is_judged_by_its_own_operators(cluster, ns, tmp_path):
    cluster.report("theirs", "2.0.0")
    cluster.report("ours", "1.0.0")
    files = {"10_a": [operator("theirs", "2.0.0"), config_map("c", ns)]}
    run = cluster.spawn(
        cluster.release("2.0.0", files), "--name", ns, "--listen=127.0.0.1:0", command="start"
    )
    try:
        run.at_rest()
        assert f"--name: {ns}." in read(cluster, "status").stdout
        for command in ("status", "history", "explain", "gather", "report"):
            unknown = read(cluster, command, "--name", "unknown")
            assert (unknown.exit_code, ns in unknown.error) == (2, True)

        cluster.roll("1.0.0", {"10_a": operator("ours", "1.0.0")})
        for sick, well in (("theirs", "ours"), ("ours", "theirs")):
            cluster.report(well, "1.0.0" if well == "ours" else "2.0.0")
            cluster.report(sick, "1.0.0" if sick == "ours" else "2.0.0", Degraded=True)
            status = json.loads(read(cluster, "status", "-o", "json").stdout)
            assert ([each["name"] for each in status["operators"]], status["healthy"]) == (
                ["ours"],
                well == "ours",
            )
            assert read(cluster, "explain", "--name", ns).exit_code == (sick == "theirs")

        assert read(cluster, "pause", "--name", ns).exit_code == 0
        with requests.Session() as session:
            session.trust_env = False
            url = run.await_event("Noted", text="Serving")["message"].rpartition(" ")[2]
            series = [
                line for line in session.get(f"{url}/metrics", timeout=30).text.splitlines() if line[0] != "#"
            ]
        assert f'cvo_paused{{release="{ns}"}} 1.0' in series
        assert [line for line in series if f'release="{ns}"' not in line or '"ours"' in line] == []

        cluster.delete(config_map("c", ns))
        read(cluster, "gather", "--name", ns, "-o", tmp_path / "archive")
        assert f"`cvo resume --name {ns}`" in diagnose(Analysis(read_archive(tmp_path / "archive")))[0].advice
    finally:
        run.stop()
        cluster.delete(CLUSTER_VERSION | {"metadata": {"name": ns}})


def test_a_job_is_queued_again_when_its_release_returns_after_a_rollback(cluster, ns):
    def release(version):
        migration = job("migrate", ns, f"app.invalid/job:{version}", annotations={"cvo/recreate": "true"})
        return cluster.release(version, {"10_gate": operator("gate", version), "20_job": migration})

    old, new = release("1.0.0"), release("1.0.1")
    for version, payload in (("1.0.0", old), ("1.0.1", new)):
        cluster.report("gate", version)
        assert read(cluster, "apply", "--payload", payload).exit_code == 0
    cluster.report("gate", "1.0.0")
    assert read(cluster, "rollback").exit_code == 0
    run = cluster.spawn(new)
    run.blocked("gate")
    run.stop()
    assert findings_of(cluster, "job/migrate", ns)[0].code == "NotReachedYet"


def unfinished():
    journal = Journal()
    journal.manifest(10, "base", "first", 0, 8)
    journal.manifest(20, "last", "later")
    return journal


def test_an_unfinished_rollback_is_finished_by_rolling_back_again():
    snapshot = unfinished().snapshot(60, writer=None, name="shop")
    snapshot.history[0]["acceptedRisks"] = "Rolled back from 2.1.0"
    (finding,) = diagnose(analysis := Analysis(snapshot))
    assert headline(analysis).startswith("Rolling back 2.1.0 to 2.0.0")
    assert "`cvo rollback --name shop` again" in finding.advice
    assert "rollback from 2.1.0" in render(snapshot)


def test_an_unfinished_uninstall_explains_what_is_missing():
    (journal := unfinished()).add(
        50, "prune", object="configmap/ns/later", outcome="deleted", message="uninstall"
    )
    snapshot = journal.snapshot(60, complete=True, writer=None)
    snapshot.absent.append(snapshot.plan.tasks[1].identity)
    assert [finding.code for finding in diagnose(Analysis(snapshot))] == ["Deleted"]
    snapshot.cluster_version["metadata"] = {"annotations": {UNINSTALLING_ANNOTATION: "noon"}}
    (finding,) = diagnose(Analysis(snapshot))
    assert (finding.code, finding.advice) == ("Uninstalling", "Run `cvo uninstall` again.")
    assert "Deleted so far: configmap/ns/later" in finding.evidence
    assert "Uninstalling 2.0.0" in render(snapshot)


def test_time_spent_paused_does_not_count():
    journal = unfinished()
    journal.add(10, "end", ending="paused", level="10")
    journal.begin(9000, attempt=1)
    assert Analysis(journal.snapshot(9005)).running_seconds(at(0)) == 15
