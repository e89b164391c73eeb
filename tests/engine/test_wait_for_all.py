"""The gates of custom resources, claims, APIServices and pods. The test plays their operator."""

import json

import pytest

from cvo.engine import verification
from cvo.health.status_age import applied_at
from cvo.objects import holds
from cvo.times import now, timestamp
from tests.support.diagnoses import await_finding
from tests.support.manifests import (
    claim,
    claim_of,
    config_map,
    deployment,
    manifest,
    owned,
    pod_template,
    ready,
    reporting_crd,
    storage_class,
    using_claim,
    widget,
    workload,
)
from tests.support.waiting import LIMIT, eventually

ALL = {"wait_for_all": True, "install_by_levels": True}


@pytest.fixture(autouse=True)
def time_to_report(monkeypatch):
    """Unless a test shortens it, only a report opens a gate."""

    def set_to(seconds):
        monkeypatch.setattr(verification, "SECONDS_TO_REPORT", seconds)

    set_to(2 * LIMIT)
    return set_to


@pytest.fixture
def files(group, ns):
    def of(size=1, labels=None, **definition):
        one = widget(group, ns, {"size": size}, labels=labels)
        return {
            "10_db": [reporting_crd(group, **definition), one],
            "20_app": config_map("after", ns, data={"n": str(size)}),
        }

    return of


@pytest.fixture
def say(cluster, group, ns):
    def write(status, subresource="status"):
        cluster.patch(widget(group, ns), {"status": status}, subresource, "widget-operator")

    return write


def install(cluster, files, say, status):
    run = cluster.start("1.0.0", files, **ALL)
    run.blocked("one", "has not reported yet")
    say(status)
    return run.wait()


def next_second(cluster, obj):
    """The times in managedFields are cut to the second."""
    last = applied_at(cluster.get(obj), "widget-operator")
    eventually(lambda: timestamp(now()) > last)


@pytest.mark.parametrize("subresource", ["status", ""])
def test_a_custom_resource_holds_the_next_level_and_shows_why(cluster, files, say, subresource):
    run = cluster.start("1.0.0", files(subresource=bool(subresource)), **ALL)
    run.blocked("one", "it has no status")
    say(ready(False, "Creating", "1 of 3 instances"), subresource)
    assert run.blocked("one", "1 of 3 instances")["reason"] == "ObjectNotReady"
    say(ready(False, "BackupFailed", "no bucket"), subresource)
    cluster.await_condition("Failing", "no bucket")
    assert not run.of("TaskStarted", "after")
    say(ready(), subresource)
    assert (run.wait().precedes("one", "after"), run.ending["notVerified"], run.warnings) == (True, [], "")


def test_the_status_of_the_generation_before_opens_nothing(cluster, files, say, time_to_report):
    install(cluster, files(), say, ready(observedGeneration=1))
    time_to_report(0)
    run = cluster.start("1.0.1", files(2), **ALL)
    run.blocked("one", "has not seen generation 2")
    assert not run.of("TaskStarted", "after")
    say(ready(observedGeneration=2))
    assert run.wait().ending["notVerified"] == []


@pytest.mark.parametrize("kind", ["StatefulSet", "Deployment", "DaemonSet"])
def test_ready_on_the_old_pods_opens_nothing(cluster, files, say, group, ns, kind):
    def run_pods(image, **template):
        live = cluster.get(widget(group, ns))
        return cluster.apply(owned(workload(kind, "db", ns, image, **template), live))

    install(cluster, files(), say, ready(observedGeneration=1))
    run_pods("app.invalid/db:1")
    eventually(lambda: [holds(pod, "Ready") for pod in cluster.pods(ns)] == [True])
    run = cluster.start("1.0.1", files(2), **ALL)
    run.blocked("one", "has not seen generation 2")
    run_pods("app.invalid/db:2", simulate="crash")
    say(ready(observedGeneration=2))
    unfinished = f"its {kind.lower()} {ns}/db has not finished rolling out"
    run.blocked("one", unfinished)
    await_finding(cluster, "StuckWorkload", f'holds up the widget "{ns}/one"')
    run.stop()
    run = cluster.start("1.0.1", files(2), **ALL)
    run.blocked("one", unfinished)
    assert not run.of("TaskStarted", "after")
    run_pods("app.invalid/db:3")
    if kind == "StatefulSet":  # It does not replace a broken pod.
        eventually(lambda: cluster.get(workload(kind, "db", ns))["status"]["observedGeneration"] == 3)
        cluster.delete(manifest("v1", "Pod", "db-0", ns))
    assert run.wait().outcome("after") == "configured"


def test_with_no_generation_the_status_must_move_even_after_an_interruption(cluster, files, say, group, ns):
    install(cluster, files(), say, ready())
    assert not cluster.roll("1.0.1", files(labels={"new": "label"}), **ALL).of("TaskBlocked", "one")
    next_second(cluster, widget(group, ns))
    for _ in range(2):
        run = cluster.start("1.0.2", files(2), **ALL)
        run.blocked("one", "its status has not changed since its spec did")
        run.stop()
    run = cluster.start("1.0.2", files(2), **ALL)
    run.blocked("one")
    say(ready(message="size 2"))
    assert run.wait().ending["notVerified"] == []


def test_a_status_that_never_moves_is_not_verified(cluster, files, say, time_to_report, group, ns):
    install(cluster, files(), say, ready())
    next_second(cluster, widget(group, ns))
    time_to_report(0.1)
    for _ in range(2):
        (listed,) = cluster.roll("1.0.1", files(2), **ALL).ending["notVerified"]
        assert "has not changed" in listed["why"]
    assert json.loads(cluster.cvo("status", "-o", "json").stdout)["notVerified"] == [listed]


def test_silence_is_listed_everywhere_until_the_object_speaks(cluster, files, say, time_to_report, ns):
    time_to_report(0.1)
    listed = [{"kind": "Widget", "namespace": ns, "name": "one", "why": "it has no status"}]
    assert cluster.roll("1.0.0", files(), **ALL).ending["notVerified"] == listed
    assert f"widget/{ns}/one" in cluster.condition("HealthVerified")["message"]
    for command in ("status", "explain"):
        result = cluster.cvo(command)
        assert (result.returncode, "Not verified" in result.stdout) == (0, True), result.stdout
    release = cluster.release("1.0.0", files())
    again = cluster.cvo("apply", "--payload", release, "--wait-for", "all")
    assert f'Not verified: widget "{ns}/one": it has no status' in again.stdout
    cluster.spawn(release, "--wait-for", "all", "--listen", "", command="start").at_rest().await_event(
        "TaskNotVerified"
    )
    say(ready())
    eventually(lambda: not cluster.condition("HealthVerified"))
    assert json.loads(cluster.cvo("status", "-o", "json").stdout)["notVerified"] == []


def test_the_time_to_report_waits_for_the_operator_s_own_rollout(cluster, files, say, time_to_report, ns):
    time_to_report(1)
    release = files()
    release["10_db"].insert(1, deployment("operator", ns, simulate="unready"))
    run = cluster.start("1.0.0", release, **ALL)
    run.blocked("one")
    cluster.await_condition("Progressing", "widget/")
    began = now()
    eventually(lambda: (now() - began).total_seconds() > 1.5)
    assert not run.of("TaskNotVerified")
    cluster.simulate(eventually(lambda: cluster.pods(ns))[0], None)
    assert len(run.wait().ending["notVerified"]) == 1


def test_a_kind_that_declares_no_report_is_not_awaited_unless_it_objects(cluster, files, say):
    run = cluster.roll("1.0.0", files(fields=["url"]), **ALL)
    assert (run.of("TaskBlocked", "one"), run.ending["notVerified"]) == ([], [])
    say({"phase": "Failed"})
    cluster.start("1.0.0", files(fields=["url"]), **ALL).blocked("one", "phase is Failed")


def test_by_default_it_is_a_warning_that_changes_no_exit_code(cluster, files, say):
    cluster.roll("1.0.0", files())
    say(ready(False, "DiskFailed", "no space"))
    assert "no space; to wait for it, pass --wait-for all" in cluster.roll("1.0.1", files()).warnings
    for command in ("status", "explain"):
        result = cluster.cvo(command)
        assert (result.returncode, "no space" in result.stdout + result.stderr) == (0, True)
    cluster.reside("1.0.1", files()).at_rest().await_event("Warned", text="no space")
    assert cluster.condition("Failing")["status"] == "False"


def test_a_completed_release_is_judged_by_the_same_rules(cluster, files, say):
    install(cluster, files(), say, ready())
    assert cluster.cvo("status").returncode == 0
    say(ready(False, "Recovering", "the primary is gone"))
    for command in ("status", "explain"):
        result = cluster.cvo(command)
        assert (result.returncode, "the primary is gone" in result.stdout) == (1, True)
    cluster.reside("1.0.0", files(), **ALL).at_rest()
    cluster.await_condition("Failing", "the primary is gone")
    say(ready())
    eventually(lambda: cluster.condition("Failing")["status"] == "False")


def test_a_gate_that_has_passed_is_checked_again_before_completion(cluster, files, say, ns):
    release = files() | {"30_web": deployment("web", ns, simulate="unready")}
    run = cluster.start("1.0.0", release, **ALL)
    run.blocked("one")
    say(ready())
    run.blocked("web", "the new pod")
    say(ready(False, "Recovering"))
    cluster.simulate(cluster.pods(ns)[0], None)
    run.blocked("one", "Recovering")
    assert cluster.history() == [("1.0.0", "Partial")]


def test_a_claim_is_awaited_unless_it_waits_for_its_consumer(cluster, ns):
    late = storage_class(f"{ns}-late", "WaitForFirstConsumer")
    claims = [claim("plain", ns), claim_of(f"{ns}-late", "late", ns), claim_of(ns, "fast", ns)]
    files = {"10_data": [late, *claims], "20_app": deployment("web", ns, pod=using_claim("late"))}
    run = cluster.start("1.0.0", files, **ALL)
    run.blocked("fast", "does not exist")
    run.await_event("TaskFinished", "late")
    assert cluster.get(claims[1])["status"]["phase"] == "Pending"
    cluster.apply(storage_class(ns))
    run.wait()
    volumes = [manifest("v1", "PersistentVolume", cluster.get(each)["spec"]["volumeName"]) for each in claims]
    cluster.delete(claims[0])
    eventually(lambda: not cluster.get(volumes[0]))


def test_a_pod_is_awaited_and_one_that_has_failed_ends_the_run(cluster, ns):
    def pod(name, simulate):
        template = pod_template(name, "app.invalid/app:1", simulate, {"restartPolicy": "Never"})
        return manifest("v1", "Pod", name, ns, template["metadata"]["annotations"], spec=template["spec"])

    run = cluster.start("1.0.0", {"10_a": pod("good", None), "20_b": pod("bad", "crash")}, **ALL).wait(
        "failed"
    )
    assert run.precedes("good", "bad")
    assert f"kubectl -n {ns} delete pod bad" in run.ending["blocked"][0]["advice"]


def test_a_corrected_stateful_set_names_the_pod_to_delete(cluster, ns):
    def files(version, simulate=None):
        return {"10_db": workload("StatefulSet", "db", ns, f"app.invalid/db:{version}", simulate=simulate)}

    cluster.roll("1.0.0", files(1))
    broken = cluster.start("1.0.1", files(2, "no-image"))
    broken.blocked("db", "ImagePullBackOff")
    broken.stop()
    run = cluster.start("1.0.2", files(3), force=True)
    assert f"`kubectl -n {ns} delete pod db-0`" in run.blocked("db", "has an earlier spec")["advice"]
    said = cluster.cvo("explain").stdout
    assert ("delete pod db-0" in said, "db:2" in said) == (True, False), said
    cluster.delete(manifest("v1", "Pod", "db-0", ns))
    run.wait()


def test_a_deployment_names_its_new_pod_that_is_not_ready(cluster, ns):
    cluster.roll("1.0.0", {"10_web": deployment("web", ns)})
    (old,) = cluster.pods(ns)
    run = cluster.start("1.0.1", {"10_web": deployment("web", ns, "app.invalid/app:2", simulate="unready")})
    detail = run.blocked("web", "is not ready")["detail"]
    (new,) = (
        pod["metadata"]["name"]
        for pod in cluster.pods(ns)
        if pod["metadata"]["uid"] != old["metadata"]["uid"]
    )
    assert (f"the new pod {new} is not ready" in detail, "old pod" in detail) == (True, False)
