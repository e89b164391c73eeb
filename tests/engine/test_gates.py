"""What holds an update back, on a real control plane. The test speaks for the operators."""

import pytest

from tests.support.manifests import (
    CREATE_ONLY,
    RECREATE,
    config_map,
    crd,
    deployment,
    job,
    manifest,
    namespace,
    operator,
    widget,
    workload,
)
from tests.support.waiting import eventually

NEW = "app.invalid/app:2"


@pytest.fixture
def update(cluster, ns):
    """Starts an update to 1.0.1, whose last level is the ConfigMap `later`."""
    cluster.roll("1.0.0", {"00_base": config_map("base", ns)})
    return lambda files, **settings: cluster.start(
        "1.0.1", files | {"90_z": config_map("later", ns)}, **settings
    )


def assert_held(cluster, ns, run):
    assert not cluster.get(config_map("later", ns))
    assert not run.is_over()
    assert cluster.history()[0][1] == "Partial"


@pytest.mark.parametrize(
    ("report", "reason", "status"),
    [
        (
            {"Available": None, "Degraded": None, "Progressing": None},
            "NotAvailable",
            "ledger is not available",
        ),
        ({"Available": False, "Degraded": True}, "NotAvailable", "ledger is not available"),
        ({"Degraded": None}, "Degraded", "waiting up to 40 minutes on ledger"),
        ({"Degraded": "Unknown"}, "Degraded", "waiting up to 40 minutes on ledger"),
        ({"Degraded": True}, "Degraded", "waiting up to 40 minutes on ledger"),
        ({"operands": {"db": "old"}}, "Updating", "1.0.1: waiting on ledger"),
    ],
)
def test_an_operator_holds_back_the_next_level_until_it_is_healthy(
    cluster, ns, update, report, reason, status
):
    cluster.report("ledger", "1.0.1", **{"operands": {"db": "new"}} | report)
    run = update({"10_ledger": operator("ledger", "1.0.1", db="new")})
    assert run.blocked("ledger")["reason"] == f"ClusterOperator{reason}"
    assert cluster.await_condition("Progressing", status)["reason"] == f"ClusterOperator{reason}"
    assert cluster.condition("Failing")["status"] == str(reason == "NotAvailable")
    assert_held(cluster, ns, run)

    cluster.report("ledger", "1.0.1", {"db": "new", "extra": "1"}, Progressing=True)
    assert run.wait().precedes("ledger", "later")


def test_the_status_counts_what_is_done_and_names_all_who_are_awaited(cluster, ns, update):
    for name in ("mail", "ledger"):
        cluster.report(name, "1.0.0")
    update({f"10_{name}": [config_map(name, ns), operator(name, "1.0.1")] for name in ("mail", "ledger")})
    cluster.await_condition(
        "Progressing", "Working towards 1.0.1: 2 of 5 done (40% complete), waiting on ledger, mail"
    )
    assert cluster.condition("Available")["message"] == "Done applying 1.0.0"


def test_an_operator_that_declares_no_versions_fails_however_healthy(cluster):
    cluster.report("ledger", "1.0.0")
    assert (
        cluster.fail("1.0.0", {"10_ledger": operator("ledger", "")})["reason"] == "ClusterOperatorNoVersions"
    )
    assert (
        cluster.condition("Failing")["message"]
        == "Cluster operator ledger does not declare expected versions"
    )


def test_an_operator_is_created_with_its_related_objects_when_its_chain_starts(cluster, ns):
    ledger = operator("ledger", "1.0.0")
    ledger["status"]["relatedObjects"] = [{"group": "", "resource": "namespaces", "name": ns}]
    cluster.start("1.0.0", {"10_ledger": [config_map("c", "absent"), ledger]}).blocked("c")
    assert cluster.get(ledger)["status"] == {"relatedObjects": ledger["status"]["relatedObjects"]}


def test_a_gate_ahead_of_its_own_deployment_says_so(ns, update):
    run = update({"10_ledger": [operator("ledger", "1.0.1"), deployment("operator", ns)]})
    assert "move 0000_10_ledger_x.yaml:2 ahead of 0000_10_ledger_x.yaml:1" in run.blocked("ledger")["advice"]


def test_an_operator_deleted_while_it_is_awaited_is_created_again(cluster, update):
    run = update({"10_ledger": operator("ledger", "1.0.1")})
    run.blocked("ledger")
    cluster.delete(operator("ledger", ""))
    eventually(lambda: cluster.get(operator("ledger", "")))
    cluster.report("ledger", "1.0.1")
    run.wait()


def test_an_earlier_gate_is_checked_again_before_the_next_level(cluster, ns, update):
    cluster.report("ant", "1.0.1")
    run = update({"10_ant": operator("ant", "1.0.1"), "20_bee": operator("bee", "1.0.1")})
    run.blocked("bee")
    cluster.report("ant", "1.0.1", Degraded=True)
    cluster.report("bee", "1.0.1")
    run.blocked("ant", "ClusterOperatorDegraded")
    assert_held(cluster, ns, run)
    cluster.report("ant", "1.0.1")
    run.wait()


@pytest.mark.parametrize("report", [{"version": "1.0.0", "Degraded": True}, {"version": "0.9.0"}])
def test_in_an_install_an_available_operator_holds_back_only_completion(cluster, ns, report):
    cluster.report("ledger", **report)
    run = cluster.start("1.0.0", {"10_ledger": [operator("ledger", "1.0.0"), config_map("after", ns)]})
    run.await_event("TaskFinished", "after")
    cluster.await_condition("Progressing", "ledger")
    assert cluster.history() == [("1.0.0", "Partial")]
    cluster.report("ledger", "1.0.0")
    run.wait()


@pytest.mark.parametrize("by_levels", [False, True])
def test_an_install_ignores_levels_unless_asked(cluster, ns, by_levels):
    files = {"10_ledger": operator("ledger", "1.0.0"), "90_z": config_map("later", ns)}
    run = cluster.start("1.0.0", files, install_by_levels=by_levels)
    run.blocked("ledger") if by_levels else run.await_event("TaskFinished", "later")
    cluster.report("ledger", "1.0.0")
    assert run.wait().precedes("ledger", "later") == by_levels


def test_an_install_wakes_when_another_chain_brings_a_namespace_and_a_crd(cluster, name, group):
    supplies = [operator("gate", "1.0.0"), namespace(name), crd(group)]
    run = cluster.start(
        "1.0.0", {"10_app": [config_map("c", name), widget(group, name)], "50_late": supplies}
    )
    assert run.blocked("c")["waitingOn"] == f"namespace/{name}"
    cluster.report("gate", "1.0.0")
    assert run.wait().outcome("one") == "created"


@pytest.mark.parametrize("needs", ["namespace", "customresourcedefinition"])
def test_needing_what_a_later_level_brings_fails_at_once(update, name, group, needs):
    pair = {
        "namespace": (config_map("c", f"{name}-new"), namespace(f"{name}-new")),
        "customresourcedefinition": (widget(group, name), crd(group)),
    }
    blocker = (
        update(dict(zip(("10_app", "50_late"), pair[needs], strict=True))).wait("failed").ending["blocked"][0]
    )
    assert f"it needs {needs}" in blocker["message"]
    assert "Move 0000_50_late_x.yaml:1 ahead of 0000_10_app_x.yaml:1" in blocker["advice"]


def test_a_crd_whose_names_are_taken_holds_its_chain(cluster, ns, update, group):
    rival = crd(group)
    rival["metadata"]["name"], rival["spec"]["names"]["plural"] = f"rivals.{group}", "rivals"
    cluster.apply(rival)
    cluster.collection(widget(group, ns))
    run = update({"10_app": crd(group)})
    run.blocked(f"widgets.{group}", "is already in use")
    assert_held(cluster, ns, run)
    cluster.delete(rival)
    run.wait()


@pytest.mark.parametrize("kind", ["Deployment", "DaemonSet", "StatefulSet"])
def test_a_rollout_holds_the_next_level_and_its_operator_but_not_its_chain(cluster, ns, update, kind):
    cluster.report("app", "1.0.1")
    app = workload(kind, "web", ns, simulate="unready")
    run = update({"10_app": [app, config_map("next", ns), operator("app", "1.0.1")]})
    run.await_event("TaskFinished", "next")
    cluster.await_condition("Progressing", f"waiting on {kind.lower()}/{ns}/web")
    assert_held(cluster, ns, run)
    assert "app" not in run.names("TaskFinished")

    (pod,) = eventually(lambda: cluster.pods(ns))
    cluster.simulate(pod, None)
    assert run.wait().names("TaskFinished")[-3:] == ["web", "app", "later"]


@pytest.mark.parametrize(
    ("simulate", "words", "advice"),
    [
        ("crash", "CrashLoopBackOff", "logs web-"),
        ("no-image", "ImagePullBackOff", "kind load docker-image"),
        ("crashloop", "not unready, crash, no-image or ignore", "describe pod web-"),
    ],
)
def test_a_stuck_pod_s_reason_shows_at_once(cluster, ns, update, simulate, words, advice):
    run = update({"10_app": deployment("web", ns, simulate=simulate)})
    assert advice in run.blocked("web", words)["advice"]
    cluster.await_condition("Progressing", words)


def test_a_pod_that_crashes_after_its_rollout_is_named_while_its_operator_is_awaited(cluster, ns, update):
    cluster.report("app", "1.0.0")
    run = update({"10_app": [deployment("web", ns), operator("app", "1.0.1")]})
    run.blocked("app")
    (pod,) = cluster.pods(ns)
    cluster.simulate(pod, "crash")
    cluster.await_condition("Progressing", f"waiting on app, deployment/{ns}/web (pod web-")
    cluster.report("app", "1.0.1")
    cluster.simulate(pod, None)
    assert run.wait().ending["blocked"] == []


def test_a_rollout_past_its_deadline_is_failing(cluster, ns, update):
    update({"10_app": deployment("web", ns, simulate="crash", spec={"progressDeadlineSeconds": 1})})
    assert cluster.await_condition("Failing", f"deployment {ns}/web")["reason"] == "WorkloadNotAvailable"


def test_an_old_pod_that_is_still_terminating_holds_the_update(cluster, ns):
    cluster.roll("1.0.0", {"10_app": deployment("web", ns)})
    (old,) = cluster.pods(ns)
    cluster.simulate(old, "ignore")
    run = cluster.start("1.0.1", {"10_app": deployment("web", ns, NEW), "90_z": config_map("later", ns)})
    run.blocked("web", f"1 old pod is terminating: {old['metadata']['name']}")
    assert_held(cluster, ns, run)
    cluster.simulate(old, None)
    run.wait()


def test_a_pod_on_a_node_that_is_not_ready_is_not_awaited(cluster, ns, update):
    node = manifest("v1", "Node", ns)
    cluster.apply(node)
    try:
        update({"10_app": workload("DaemonSet", "agent", ns)}).wait()
        status = cluster.get(workload("DaemonSet", "agent", ns))["status"]
        assert (status["desiredNumberScheduled"], status["numberAvailable"]) == (2, 1)
    finally:
        cluster.delete(workload("DaemonSet", "agent", ns))
        cluster.delete(node)


def test_paused_on_delete_and_existing_create_only_workloads_are_not_awaited(cluster, ns, update):
    cluster.apply(deployment("theirs", ns, simulate="crash"))
    files = [
        deployment("paused", ns, spec={"paused": True}),
        workload("DaemonSet", "manual", ns, simulate="crash", spec={"updateStrategy": {"type": "OnDelete"}}),
        deployment("theirs", ns, annotations=CREATE_ONLY),
    ]
    assert update({"10_app": files}).wait().names("TaskBlocked") == []


def test_no_wait_workloads_passes_a_running_job_and_an_unfinished_rollout(cluster, ns, update):
    files = {"10_app": [deployment("web", ns, simulate="unready"), job("migrate", ns, simulate="unready")]}
    update(files, wait_workloads=False).wait()
    assert not cluster.get(files["10_app"][1])["status"].get("succeeded")


def test_a_job_is_a_barrier_even_in_an_install(cluster, ns):
    migrate = job("migrate", ns, simulate="unready")
    run = cluster.start(
        "1.0.0", {"10_a": config_map("a", ns), "10_b": migrate, "10_c": config_map("later", ns)}
    )
    cluster.await_condition("Progressing", f"waiting on job/{ns}/migrate")
    assert_held(cluster, ns, run)
    cluster.simulate(eventually(lambda: cluster.pods(ns))[0], None)
    assert run.wait().precedes("a", "migrate")
    assert run.precedes("migrate", "later")


def test_a_failed_job_ends_the_run_and_says_how_to_run_it_again(cluster, ns, update):
    blocker = update({"10_app": job("migrate", ns, simulate="crash")}).wait("failed").ending["blocked"][0]
    assert "BackoffLimitExceeded" in blocker["message"]
    assert "exited with code 1" in blocker["message"]
    assert f"kubectl -n {ns} delete job migrate" in blocker["advice"]
    assert not cluster.get(config_map("later", ns))
    update({"10_app": job("migrate", ns, annotations=RECREATE)}).wait()


def test_a_job_that_vanishes_on_success_runs_once_for_each_release(cluster, ns):
    files = {"10_app": job("migrate", ns, spec={"ttlSecondsAfterFinished": 0})}
    for version, changes in (("1.0.0", ["migrate"]), ("1.0.0", []), ("1.0.1", ["migrate"])):
        run = cluster.roll(version, files)
        assert (list(run.changes), "runs again" in run.warnings) == (changes, version == "1.0.1")
        eventually(lambda: not cluster.get(files["10_app"]))
