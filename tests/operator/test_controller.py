"""The control loop: which release it applies, in which mode, and what it follows meanwhile."""

import pytest

from cvo.kube import informer
from cvo.times import parse_timestamp
from tests.support.api import CLUSTER_VERSION, HOME, LEASE
from tests.support.manifests import DELETE, config_map, crd, deployment, job, manifest, namespace, operator
from tests.support.waiting import eventually


def app(version, ns):
    return {"10_app": config_map("c", ns, data={"version": version})}


def gated(version, ns):
    return {"05_gate": operator("gate", version)} | app(version, ns)


def version_in(cluster, ns):
    return (cluster.get(config_map("c", ns)) or {}).get("data", {}).get("version")


def test_it_installs_and_after_a_restart_only_reconciles(cluster, ns):
    assert cluster.reside("1.0.0", app("1.0.0", ns)).at_rest().stop().modes == ["install"]
    before = cluster.status()
    assert cluster.condition("Progressing")["message"] == "Cluster version is 1.0.0"
    cluster.delete(config_map("c", ns))
    again = cluster.reside("1.0.0", app("1.0.0", ns)).at_rest().stop()
    assert (again.modes, version_in(cluster, ns), cluster.status()) == (["reconcile"], "1.0.0", before)


def test_a_restart_resumes_an_install_as_an_install_and_an_update_as_an_update(cluster, ns):
    for version, mode in (("1.0.0", "install"), ("1.0.1", "update")):
        first = cluster.reside(version, gated(version, ns))
        first.blocked("gate")
        first.stop()
        second = cluster.reside(version, gated(version, ns))
        second.blocked("gate")
        assert (second.modes, second.of("PassStarted")[0]["attempt"]) == ([mode], 1)
        assert version_in(cluster, ns) == "1.0.0" or mode == "install"
        cluster.report("gate", version)
        second.at_rest().stop()
    assert cluster.history() == [("1.0.1", "Completed"), ("1.0.0", "Completed")]


@pytest.mark.parametrize("own", ["1.0.1", "1.0.0"])
def test_an_old_operator_never_rolls_the_cluster_back(cluster, ns, own):
    """The preconditions alone would allow a return to 1.0.1."""
    cluster.roll("1.0.1", app("1.0.1", ns))
    cluster.roll("1.0.2", app("1.0.2", ns))
    run = cluster.reside(own, app(own, ns))
    failing = cluster.await_condition("Failing", "Nothing is being applied")
    assert failing["reason"] == "PayloadUnavailable"
    assert "Run the operator with the cluster's release" in failing["message"]
    assert (run.stop().modes, version_in(cluster, ns)) == ([], "1.0.2")
    assert cluster.history() == [("1.0.2", "Completed"), ("1.0.1", "Completed")]
    assert cluster.reside("1.0.2", app("1.0.2", ns)).at_rest().modes == ["reconcile"]
    assert cluster.condition("Failing")["status"] == "False"


def test_a_request_can_ask_for_the_old_operator_s_own_release(cluster, ns):
    cluster.roll("1.0.1", app("1.0.1", ns), image="app.invalid/release:1.0.1")
    cluster.roll("1.0.2", app("1.0.2", ns))
    run = cluster.reside("1.0.1", app("1.0.1", ns), image="app.invalid/release:1.0.1")
    cluster.await_condition("Failing", "moved on")
    cluster.patch(CLUSTER_VERSION, {"spec": {"desiredUpdate": {"image": "app.invalid/release:1.0.1"}}})
    run.at_rest()
    assert ([version for version, _ in cluster.history()], version_in(cluster, ns)) == (
        ["1.0.1", "1.0.2", "1.0.1"],
        "1.0.1",
    )


@pytest.mark.parametrize("mover", ["apply", "start"])
def test_a_request_that_was_met_long_ago_neither_blocks_nor_rolls_back(cluster, ns, mover):
    old = {"image": "app.invalid/release:1.0.1"}
    cluster.roll("1.0.1", app("1.0.1", ns), **old)
    cluster.patch(CLUSTER_VERSION, {"spec": {"desiredUpdate": old}})
    if mover == "apply":
        cluster.roll("1.0.2", app("1.0.2", ns))
    else:
        cluster.reside("1.0.2", app("1.0.2", ns)).at_rest().stop()
    cluster.reside("1.0.1", app("1.0.1", ns), **old)
    cluster.await_condition("Failing", "moved on")
    assert (len(cluster.history()), version_in(cluster, ns)) == (2, "1.0.2")


def test_its_own_release_waits_for_the_preconditions(cluster, ns):
    cluster.roll("1.0.0", app("1.0.0", ns))
    cluster.report("other", "1", Upgradeable=False, message="Drain first")
    run = cluster.reside("1.1.0", app("1.1.0", ns))
    assert cluster.await_condition("ReleaseAccepted", "Drain first")["reason"] == "PreconditionChecks"
    assert cluster.history() == [("1.0.0", "Completed")]
    cluster.report("other", "1", Upgradeable=True)
    run.at_rest()
    assert (cluster.history()[0], cluster.condition("ReleaseAccepted")["status"]) == (
        ("1.1.0", "Completed"),
        "True",
    )


def test_a_deleted_cluster_version_comes_back_whole(cluster, ns):
    cluster.roll("1.0.0", app("1.0.0", ns))
    run = cluster.reside("1.0.1", app("1.0.1", ns)).at_rest()
    before = cluster.patch(CLUSTER_VERSION, {"spec": {"channel": "stable"}})
    cluster.delete(CLUSTER_VERSION)
    eventually(cluster.history)
    after = cluster.get(CLUSTER_VERSION)
    assert after["metadata"]["uid"] != before["metadata"]["uid"]
    assert (after["spec"], after["status"]["history"]) == (before["spec"], before["status"]["history"])
    assert run.stop().modes == ["update"]


def test_with_the_history_gone_the_journal_still_prevents_a_rollback(cluster, ns):
    cluster.roll("1.0.1", app("1.0.1", ns))
    cluster.delete(CLUSTER_VERSION)
    cluster.reside("1.0.0", app("1.0.0", ns))
    cluster.await_condition("Failing", 'release version="1.0.1"')
    assert (cluster.history(), version_in(cluster, ns)) == ([], "1.0.1")


def test_an_override_takes_effect_at_once_and_so_does_its_removal(cluster, ns):
    files = {"10_app": [config_map("c", ns, data={"version": "1"}), config_map("witness", ns)]}
    run = cluster.reside("1.0.0", files).at_rest()
    override = {"group": "", "kind": "ConfigMap", "namespace": ns, "name": "c", "unmanaged": True}
    generation = cluster.patch(CLUSTER_VERSION, {"spec": {"overrides": [override]}})["metadata"]["generation"]
    run.at_rest(2)
    assert (cluster.condition("Upgradeable")["reason"], cluster.status()["observedGeneration"]) == (
        "ClusterVersionOverrides",
        generation,
    )
    cluster.patch(config_map("c", ns), {"data": {"version": "mine"}})
    cluster.delete(config_map("witness", ns))
    run.await_event("Repaired", "witness")
    assert version_in(cluster, ns) == "mine"
    cluster.patch(CLUSTER_VERSION, {"spec": {"overrides": None}})
    run.at_rest(3)
    assert (version_in(cluster, ns), run.modes) == ("1", ["install", "reconcile", "reconcile"])
    assert len(cluster.history()) == 1


def test_giving_up_a_workload_is_no_drift_of_its_gate(cluster, ns):
    cluster.report("app", "1.0.0")
    run = cluster.reside("1.0.0", {"10_app": [deployment("web", ns), operator("app", "1.0.0")]}).at_rest()
    override = {"group": "apps", "kind": "Deployment", "namespace": ns, "name": "web", "unmanaged": True}
    cluster.patch(CLUSTER_VERSION, {"spec": {"overrides": [override]}})
    assert run.at_rest(2).of("Repaired") == []


def test_a_job_that_an_override_held_back_runs_when_it_is_lifted(cluster, ns):
    override = {"group": "batch", "kind": "Job", "namespace": ns, "name": "once", "unmanaged": True}
    cluster.apply(CLUSTER_VERSION | {"spec": {"clusterID": "", "overrides": [override]}})
    run = cluster.reside("1.0.0", {"10_job": job("once", ns)}).at_rest()
    assert not cluster.get(job("once", ns))
    cluster.patch(CLUSTER_VERSION, {"spec": {"overrides": None}})
    run.at_rest(2)
    assert cluster.get(job("once", ns))["status"]["succeeded"] == 1


def test_a_capability_is_followed_even_beside_a_request_that_is_refused(cluster, ns):
    optional = config_map("console", ns, annotations={"capability.openshift.io/name": "Console"})
    none = {"baselineCapabilitySet": "None"}
    run = cluster.reside("1.0.0", app("1.0.0", ns) | {"20_console": optional}, capabilities=none).at_rest()
    assert not cluster.get(optional)
    wishes = {"capabilities": {"additionalEnabledCapabilities": ["Console"]}, "desiredUpdate": {"image": "!"}}
    cluster.patch(CLUSTER_VERSION, {"spec": wishes})
    run.at_rest(2)
    assert cluster.get(optional)
    assert cluster.status()["capabilities"]["enabledCapabilities"] == ["Console"]
    assert cluster.await_condition("ReleaseAccepted", "failed")["reason"] == "RetrievePayload"
    cluster.patch(CLUSTER_VERSION, {"spec": {"capabilities": {"additionalEnabledCapabilities": None}}})
    cluster.await_condition("ImplicitlyEnabledCapabilities", "could not be disabled: Console")
    assert cluster.history() == [("1.0.0", "Completed")]


def test_feature_gates_are_followed_from_the_moment_that_their_api_appears(own_cluster, monkeypatch):
    monkeypatch.setattr(informer, "_LOOK_FOR_KIND_SECONDS", 0.2)
    cluster = own_cluster
    on, off = (
        config_map(n, annotations={"release.openshift.io/feature-gate": g})
        for n, g in (("on", "Quartz"), ("off", "-Quartz"))
    )
    run = cluster.reside("1.0.0", {"10_app": [on, off, config_map("always")]}).at_rest()
    before = cluster.status()["versionHash"]
    assert (bool(cluster.get(on)), bool(cluster.get(off))) == (False, True)
    cluster.serve_config("FeatureGate", "featuregates")
    status = {"featureGates": [{"version": "1.0.0", "enabled": [{"name": "Quartz"}]}]}
    cluster.configure("FeatureGate", spec={}, status=status)
    run.at_rest(2)
    assert cluster.get(on)
    assert (cluster.status()["versionHash"] != before, len(cluster.history())) == (True, 1)

    # Its own namespace and APIs are no exception to what it puts back.
    cluster.delete(namespace(HOME))
    eventually(lambda: not cluster.get(LEASE))
    eventually(lambda: cluster.get(LEASE))
    for plural in ("clusteroperators", "clusterversions"):
        ours = manifest(
            "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.config.openshift.io"
        )
        uid = cluster.get(ours)["metadata"]["uid"]
        cluster.delete(ours)
        eventually(lambda: (cluster.get(ours) or {"metadata": {"uid": uid}})["metadata"]["uid"] != uid)  # noqa: B023
    eventually(lambda: cluster.history() == [("1.0.0", "Completed")], cluster.history)


def test_an_invalid_spec_is_reported_and_stops_nothing(cluster, ns):
    run = cluster.reside("1.0.0", app("1.0.0", ns)).at_rest()
    cluster.patch(CLUSTER_VERSION, {"spec": {"desiredUpdate": {"version": "1.0.9"}}})
    cluster.await_condition("Invalid", "the update must be an available update")
    assert cluster.condition("Progressing")["message"] == "Stopped at 1.0.0: the cluster version is invalid"
    cluster.delete(config_map("c", ns))
    run.await_event("Repaired", "c")
    cluster.patch(CLUSTER_VERSION, {"spec": {"desiredUpdate": None}})
    eventually(lambda: not cluster.condition("Invalid"))


def test_upgradeable_follows_each_of_its_sources(cluster, ns, monkeypatch):
    monkeypatch.setattr("cvo.engine.sinks.status._CLOCK_TICK", 3600)
    lingering = config_map("old", ns)
    cluster.apply(lingering)
    cluster.patch(lingering, {"metadata": {"finalizers": ["example.com/hold"]}})
    cluster.roll("7.0.0", app("7.0.0", ns))
    cluster.reside("7.0.1", {"10_app": config_map("old", ns, annotations=DELETE)}).at_rest()

    def becomes(reason):
        eventually(lambda: cluster.condition("Upgradeable").get("reason") == reason, lambda: cluster.status())

    becomes("ResourceDeletionInProgress")
    cluster.patch(lingering, {"metadata": {"finalizers": None}})
    becomes(None)
    cluster.report("other", "1", Upgradeable=False)
    becomes("ClusterOperatorNotUpgradeable")
    cluster.delete(operator("other", "1"))
    becomes(None)
    gates = config_map("admin-gates", "openshift-config-managed", data={"ack-7.0-apis": "APIs will go."})
    acks = config_map("admin-acks", "openshift-config", data={"ack-7.0-apis": "true"})
    for obj, reason in ((gates, "AdminAckRequired"), (acks, None)):
        cluster.apply(namespace(obj["metadata"]["namespace"]))
        cluster.apply(obj)
        becomes(reason)
    cluster.delete(gates)


def test_at_rest_a_sick_operator_or_deployment_fails_the_cluster_until_it_recovers(cluster, ns):
    cluster.report("gate", "1.0.0")
    files = gated("1.0.0", ns) | {"20_web": deployment("web", ns, spec={"progressDeadlineSeconds": 2})}
    cluster.roll("1.0.0", files)
    cluster.report("gate", "1.0.0", Degraded=True)
    run = cluster.reside("1.0.0", files).at_rest()
    assert cluster.condition("Failing")["message"] == "Cluster operator gate is degraded"
    assert [cluster.condition(name)["status"] for name in ("Available", "Progressing")] == ["True", "False"]
    cluster.report("gate", "1.0.0")
    cluster.await_condition("Progressing", "Cluster version is 1.0.0")
    stuck = {"metadata": {"annotations": {"cvo/simulate": "crash"}}}
    cluster.patch(files["20_web"], {"spec": {"template": stuck}})
    cluster.await_condition("Failing", "ProgressDeadlineExceeded")
    assert run.of("Repaired") == []


def test_a_task_that_has_failed_stays_in_the_status_and_is_tried_again(cluster, ns):
    """No pass starts afresh, so neither the error nor the count ever drops out of sight."""
    fixed = config_map("fixed", ns, data={"a": "new"})
    cluster.apply(fixed | {"data": {"a": "old"}, "immutable": True})
    run = cluster.reside(
        "1.0.0", {"10_app": [config_map("first", ns), fixed, job("once", ns, simulate="crash")]}
    )
    cluster.await_condition("Failing", "immutable")
    cluster.delete(fixed)
    cluster.await_condition("Failing", "the Job failed")
    uid = cluster.get(job("once", ns))["metadata"]["uid"]
    cluster.delete(job("once", ns))
    eventually(lambda: (cluster.get(job("once", ns)) or {}).get("metadata", {}).get("uid") not in (None, uid))
    assert (run.modes, len(run.of("TaskStarted", "first"))) == (["install"], 1)
    assert eventually(lambda: cluster.events("UpdatePayloadResourceInvalid"))[0]["type"] == "Warning"


def test_a_request_from_before_the_install_is_acted_on_once_there_is_a_history(cluster, ns, group):
    """The install is refused at first, so that no event of the start is left to wake the controller."""
    cluster.apply(crd(group, versions=("v0",)))
    cluster.apply(CLUSTER_VERSION | {"spec": {"clusterID": "", "desiredUpdate": {"image": "!"}}})
    run = cluster.reside("1.0.0", app("1.0.0", ns) | {"20_crd": crd(group)})
    cluster.await_condition("ReleaseAccepted", "StoredVersionRemoved")
    cluster.delete(crd(group))
    eventually(lambda: not cluster.get(crd(group)))
    cluster.patch(CLUSTER_VERSION, {"spec": {"channel": "stable"}})
    run.at_rest()
    assert cluster.await_condition("ReleaseAccepted", "failed")["reason"] == "RetrievePayload"


def test_an_error_that_lasts_is_retried_after_a_pause_and_not_at_once(own_cluster):
    cluster, api = own_cluster, own_cluster.policy_api()
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["namespaces"]}
    checks = [{"expression": "object.metadata.name != 'denied'"}]
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": checks}
    cluster.apply(manifest(api, "ValidatingAdmissionPolicy", "deny", spec=policy))
    binding = {"policyName": "deny", "validationActions": ["Deny"]}
    cluster.apply(manifest(api, "ValidatingAdmissionPolicyBinding", "deny", spec=binding))
    probe = "POST", "/api/v1/namespaces", namespace("denied")
    eventually(lambda: not cluster.request(*probe, check=False, dryRun="All").ok)

    run = cluster.reside("1.0.0", app("1.0.0", "denied"), placeholders=True)
    eventually(lambda: len(run.modes) >= 4)
    # The events of its start may wake it once. A busy machine can only make a pause longer.
    third, fourth = (parse_timestamp(event["time"]) for event in run.of("PassStarted")[2:4])
    assert (fourth - third).total_seconds() >= 5
