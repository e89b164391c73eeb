"""`cvo rollback`, against a real control plane."""

import json
import shutil
from signal import SIGKILL, SIGTERM

import pytest

from cvo.payload.exclusion_rules import UPSTREAM_OPERATOR
from cvo.state.journal_format import pack
from tests.support.api import CLUSTER_VERSION, LEASE, journal_part
from tests.support.components import hook, put_renderers_on_path, start, write_chart
from tests.support.contents import contents
from tests.support.manifests import (
    CREATE_ONLY,
    claim,
    config_map,
    crd,
    deployment,
    job,
    namespace,
    operator,
    secret,
    webhook_for_secrets,
    widget,
)
from tests.support.waiting import eventually

STATE = "openshift-cluster-version"
RECREATE = {"cvo/recreate": "true"}


def pruned(run):
    return {event["object"]["name"]: event["outcome"] for event in run.of("Pruned")}


def error_of(run, code):
    error = run.wait(code).of("Error")[0]
    return f"{error['message']} {error['advice']}"


def test_it_undoes_what_the_update_did_and_no_more_in_order(cluster, ns):
    def files(version, *more):
        return {
            "10_base": [secret("password", ns, stringData={"key": f"value of {version}"}), *more],
            "20_job": job("migrate", ns, f"app.invalid/job:{version}", annotations=RECREATE),
            "30_gate": operator("ledger", version),
            "40_last": config_map("last", ns, data={"version": version}),
        }

    for version, more in (("0.9.0", [config_map("left-over", ns)]), ("1.0.0", [])):
        cluster.report("ledger", version)
        cluster.roll(version, files(version, *more), previous=["0.9.0"])
    cluster.create(config_map("adopted", ns))
    before = contents(cluster, config_map("any", ns), secret("any", ns))
    added = [config_map("adopted", ns), config_map("added", ns), claim("data", ns), webhook_for_secrets(ns)]
    update = cluster.start("1.1.0", files("1.1.0", *added))
    update.blocked("ledger")
    update.stop()
    cluster.report("ledger", "1.1.0")

    preview = cluster.cvo("rollback", "--dry-run", "--brief")  # The abandoned webhook is down.
    assert (preview.returncode, "would fail" in preview.stdout) == (0, False), preview.stdout
    assert "refuses it, and is deleted first" in preview.stdout
    run = cluster.roll_back()
    run.blocked("ledger")
    assert run.of("Announced")[0]["step"] == "Rolling back 1.1.0 to 1.0.0"
    assert "last" not in run.names("TaskStarted")
    run.process.terminate()
    run.wait(1)
    cluster.report("ledger", "1.0.0")
    again = cluster.roll_back().wait()

    assert again.of("Announced")[0]["step"] == "Resuming the rollback to 1.0.0"
    assert contents(cluster, config_map("any", ns), secret("any", ns)) == before
    assert pruned(run) | pruned(again) == {ns: "deleted", "added": "deleted", "data": "kept"}
    assert (run.outcome("migrate"), cluster.get(job("migrate", ns))) == ("deleted", None)
    for said in ('migrate" ran for a later release', "do not run again", 'adopted" was there before 1.1.0'):
        assert said in run.warnings
    assert cluster.history()[:2] == [("1.0.0", "Completed"), ("1.1.0", "Partial")]
    assert cluster.status()["history"][0]["acceptedRisks"] == "Rolled back from 1.1.0"

    same = cluster.roll("1.0.0", files("1.0.0"), previous=["0.9.0"])
    assert (same.mode, same.changes) == ("reconcile", {})
    cluster.report("ledger", "1.1.0")
    assert "may run again: job/" in cluster.roll("1.1.0", files("1.1.0")).warnings


def test_a_chart_runs_its_rollback_hooks_and_keeps_its_password(cluster, ns, tmp_path, monkeypatch):
    put_renderers_on_path(monkeypatch)

    def chart(version, *more):
        return write_chart(
            tmp_path / "charts" / version,
            secret("password", None, stringData={"key": "{{ randAlphaNum 20 }}"}),
            config_map("settings", None, data={"version": version}),
            hook(job("migrate", None, f"app.invalid/job:{version}"), "pre-install,pre-upgrade"),
            hook(job("before", None), "pre-rollback"),
            hook(job("after", None), "post-rollback", delete="hook-succeeded"),
            *more,
            version=version,
        )

    start(cluster, chart("1.0.0"), ns).wait()
    before = contents(cluster, config_map("any", ns), secret("any", ns))
    start(cluster, chart("2.0.0", hook(job("broken", None, simulate="crash"), "post-upgrade")), ns).wait(
        "failed"
    )
    shutil.rmtree(tmp_path / "charts")

    run = cluster.roll_back().wait()
    assert (run.precedes("before", "settings"), run.precedes("settings", "after")) == (True, True)
    assert "migrate" not in run.names("TaskStarted")
    assert pruned(run) == {"broken": "deleted"}
    assert contents(cluster, config_map("any", ns), secret("any", ns)) == before
    assert start(cluster, chart("1.0.0"), ns).wait().mode == "reconcile"


def test_it_refuses_to_lose_data_and_its_advice_works(cluster, ns, group):
    def fields(*names):
        return {"type": "object", "properties": dict.fromkeys(names, {"type": "string"})}  # noqa: RUF024

    def files(version, widgets, gadgets):
        settings = config_map("settings", ns, data={"version": version})
        return {
            "10_crds": [crd(group, widgets), crd(group, versions=gadgets, kind="Gadget")],
            "20_app": settings,
        }

    cluster.roll("1.0.0", files("1.0.0", fields("size"), ["v1"]))
    cluster.roll("1.1.0", files("1.1.0", fields("size", "colour"), ["v1", "v2"]))
    theirs = widget(group, ns, {"colour": "blue"})
    eventually(lambda: cluster.try_apply(theirs).ok)
    writes = len(cluster.writes())

    preview = cluster.cvo("rollback", "--dry-run", "--force", "-o", "json")
    assert (preview.returncode, json.loads(preview.stdout)["refused"]) == (3, True)
    assert "lacks v2, in which objects may be stored" in preview.stderr
    assert "lacks spec.colour, which would be dropped from widget" in preview.stderr
    flags = error_of(cluster.roll_back("--force"), 3).rpartition("pass ")[2].split()
    assert cluster.history()[0] == ("1.1.0", "Completed")
    assert not any("clusterversions" in path for _, path in cluster.writes()[writes:])

    assert cluster.roll_back(*flags).wait().changes == {"settings": "configured"}
    assert cluster.get(theirs)["spec"] == {"colour": "blue"}


def test_what_had_to_be_recreated_is_recreated_on_the_way_back(cluster, ns):
    def files(version, **annotations):
        settings = config_map(
            "frozen", ns, immutable=True, data={"version": version}, annotations=annotations
        )
        return {"10_app": settings, "20_job": job("once", ns)}

    cluster.roll("1.0.0", files("1.0.0"))
    before = contents(cluster, job("any", ns))
    cluster.roll("1.1.0", files("1.1.0", **RECREATE))
    assert cluster.roll_back().wait().changes == {"frozen": "recreated"}
    assert contents(cluster, job("any", ns)) == before


@pytest.mark.parametrize("signal", [SIGKILL, SIGTERM])
def test_what_a_stopped_update_created_is_pruned_though_the_journal_lacks_it(cluster, ns, signal):
    def files(*more):
        return {"10_app": [config_map("kept", ns, data={"a": "b"}), *more]}

    cluster.roll("1.0.0", files())
    cluster.create(config_map("theirs", ns, data={"own": "b"}))
    inventory = cluster.get(journal_part("inventory"))["binaryData"]
    added = [config_map(name, ns, data={"a": "c"}) for name in ("added", "theirs")]
    update = cluster.spawn(cluster.release("1.1.0", files(*added) | {"20_gate": operator("a", "1.1.0")}))
    update.blocked("a")
    eventually(lambda: cluster.journal("timeline")["entries"][-1]["type"] == "blocked")
    update.process.send_signal(signal)
    update.process.wait()
    cluster.delete(LEASE)
    cluster.patch(journal_part("inventory"), {"binaryData": inventory})
    assert pruned(cluster.roll_back().wait())["added"] == "deleted"
    assert cluster.get(added[1])


@pytest.mark.parametrize("annotations", [None, CREATE_ONLY])
def test_what_a_repair_created_is_cvos_though_the_journal_has_the_earlier_uid(cluster, ns, annotations):
    def repaired(name):
        obj = config_map(name, ns, annotations=annotations, data={"a": "b"})
        cluster.delete(obj)
        (cluster.create if annotations else cluster.apply)(obj, manager="cvo")
        return obj

    def files(value, *names):
        return {
            "10_app": [config_map(name, ns, annotations=annotations, data={"a": value}) for name in names]
        }

    cluster.roll("1.0.0", files("b", "pruned", "uninstalled"))
    dropped = repaired("pruned")
    cluster.roll("1.0.1", files("c", "pruned", "uninstalled"))
    cluster.roll("1.0.2", files("c", "uninstalled"), prune=True)
    last = repaired("uninstalled")
    assert cluster.cvo("uninstall", "--dry-run").stdout.count(f'delete configmap "{ns}/uninstalled"') == 1
    assert (cluster.get(dropped), bool(cluster.get(last))) == (None, True)


def test_a_damaged_or_missing_payload_is_refused_before_any_write(cluster, ns):
    for version in ("1.0.0", "1.1.0"):
        cluster.roll(version, {"10_app": config_map("c", ns, data={"version": version})})
        if version == "1.0.0":
            (part,) = cluster.list(secret("any", STATE), labelSelector="cvo/payloads")
    part, writes = secret(part["metadata"]["name"], STATE), cluster.writes()
    cluster.patch(part, {"stringData": {"part": "something else"}})
    assert "1.0.0 is damaged" in error_of(cluster.roll_back(), 2)
    cluster.delete(part)
    assert "is gone Go back from the folder or image of 1.0.0" in error_of(cluster.roll_back(), 2)
    assert cluster.writes() == writes


def test_on_openshift_a_minor_rollback_is_a_downgrade_like_any_other(cluster, ns):
    for version in ("1.0.0", "1.1.0"):
        cluster.roll(version, {"10_app": config_map("c", ns, data={"version": version})})
    cluster.apply(namespace(STATE))
    theirs = cluster.create(deployment(UPSTREAM_OPERATOR.name, STATE, spec={"replicas": 0}))
    try:
        assert "rollbacks that change major or minor versions" in error_of(cluster.roll_back(), 3)
        cluster.roll_back("--force").wait()
    finally:
        cluster.delete(theirs)
    assert cluster.status()["history"][0]["acceptedRisks"].startswith("Rolled back from 1.1.0\nForced")


def test_a_resident_that_was_killed_as_it_pruned_ends_the_rollback_after_its_restart(cluster, ns):
    cluster.roll("1.0.0", {"10_app": config_map("settings", ns)})
    later = {"10_app": [config_map("settings", ns), config_map("added", ns)]}
    resident = cluster.reside("1.1.0", later).at_rest()
    cluster.roll_back().wait()
    resident.stop()
    *entries, end = cluster.journal("timeline")["entries"]
    assert end["type"] == "end"
    cluster.patch(journal_part("timeline"), pack({"entries": entries}))

    cluster.reside("1.1.0", later).at_rest()
    assert cluster.roll_back("--to=1.0.0").wait().ending["result"] == "completed"


def test_a_resident_warns_again_in_its_rollback(cluster, ns):
    def files(image):
        return {"10_app": deployment("app", ns, image)}

    cluster.roll("1.0.0", files("app.invalid/app:1"))
    cluster.patch(deployment("app", ns), {"spec": {"paused": True}})
    resident = cluster.reside("1.1.0", files("app.invalid/app:2")).at_rest()
    cluster.roll_back().wait()
    assert resident.warnings.count("is paused") == 2


def test_a_resident_is_asked_and_stays_rolled_back_after_a_restart(cluster, ns):
    settings = config_map("settings", ns, data={"version": "old"})
    cluster.roll("1.0.0", {"10_app": settings})
    broken = {
        "10_app": [config_map("settings", ns), config_map("added", ns)],
        "20_gate": operator("a", "1.1.0"),
    }
    resident = cluster.reside("1.1.0", broken)
    resident.blocked("a")

    run = cluster.roll_back().wait()
    assert (run.of("PassStarted"), run.ending["result"]) == ([], "completed")
    assert pruned(resident) == {"added": "deleted", "a": "deleted"}
    resident.stop()

    cluster.delete(settings)
    cluster.reside("1.1.0", broken).at_rest().stop()
    assert cluster.get(settings)["data"] == {"version": "old"}
    assert cluster.history() == [("1.0.0", "Completed"), ("1.1.0", "Partial"), ("1.0.0", "Completed")]

    cluster.reside("1.1.1", {"10_app": settings}).at_rest()
    assert cluster.history()[0] == ("1.1.1", "Completed")
    eventually(lambda: "cvo/rollback" not in cluster.get(CLUSTER_VERSION)["metadata"].get("annotations", {}))
