"""Modes, history, preconditions and the choice of contents, on a real control plane."""

import pytest

from cvo.errors import RefusedError
from cvo.payload.capabilities import parse_flag
from cvo.payload.exclusion_rules import Unmanaged
from tests.support.api import CLUSTER_VERSION, journal_part
from tests.support.manifests import DELETE, config_map, crd, deployment, manifest, namespace, operator, secret


@pytest.fixture
def files(ns):
    return {"10_app": config_map("app", ns)}


def test_an_install_is_partial_until_all_is_healthy(cluster):
    run = cluster.start("4.30.2", {"10_ledger": operator("ledger", "4.30.2")}, image="registry.invalid/r:1")
    run.blocked("ledger")
    assert cluster.history() == [("4.30.2", "Partial")]
    assert cluster.condition("Available")["status"] == "False"
    assert cluster.condition("Upgradeable")["reason"] == "ClusterVersionUpdating"
    loaded = 'Payload loaded version="4.30.2" image="registry.invalid/r:1" architecture="'
    assert cluster.condition("ReleaseAccepted")["message"].startswith(loaded)

    cluster.report("ledger", "4.30.2")
    run.wait()
    status = cluster.status()
    assert cluster.history() == [("4.30.2", "Completed")]
    assert status["desired"] == {"version": "4.30.2", "image": "registry.invalid/r:1"}
    assert (len(status["versionHash"]), status["observedGeneration"]) == (12, 1)
    assert cluster.condition("Available")["message"] == "Done applying 4.30.2"
    assert cluster.condition("Progressing")["message"] == "Cluster version is 4.30.2"
    assert cluster.condition("Upgradeable") == {}


def test_the_same_release_again_writes_nothing(cluster, ns, group):
    objects = [config_map("c", ns), secret("s", ns, stringData={"a": "b"}), crd(group), deployment("d", ns)]
    files = {"10_app": [*objects, operator("app", "1.0.0")]}
    everything = [*files["10_app"], CLUSTER_VERSION, *map(journal_part, ("plan", "inventory", "timeline"))]
    cluster.report("app", "1.0.0")
    cluster.roll("1.0.0", files)
    before = list(map(cluster.get, everything))
    run = cluster.roll("1.0.0", files)
    assert (run.mode, run.changes) == ("reconcile", {})
    assert list(map(cluster.get, everything)) == before


def test_the_same_release_again_repairs_drift_with_no_new_history(cluster, ns):
    edited, deleted = config_map("edited", ns, data={"a": "1"}), config_map("deleted", ns)
    cluster.roll("1.0.0", {"10_app": [edited, deleted]})
    cluster.patch(edited, {"data": {"a": "2"}})
    cluster.delete(deleted)
    assert cluster.roll("1.0.0", {"10_app": [edited, deleted]}).changes == {
        "edited": "configured",
        "deleted": "created",
    }
    assert cluster.history() == [("1.0.0", "Completed")]


def test_edited_content_under_one_version_is_a_new_entry(cluster, ns, files):
    cluster.roll("1.0.0", files)
    assert cluster.roll("1.0.0", {"10_app": config_map("app", ns, data={"a": "1"})}).mode == "update"
    assert cluster.history() == [("1.0.0", "Completed")] * 2


@pytest.mark.parametrize(("earlier", "mode"), [([], "install"), (["1.0.0"], "update")])
def test_an_unfinished_release_resumes_in_its_mode(cluster, files, earlier, mode):
    for version in earlier:
        cluster.roll(version, files)
    files |= {"20_gate": operator("gate", "1.0.1")}
    first = cluster.start("1.0.1", files)
    first.blocked("gate")
    first.stop()
    cluster.report("gate", "1.0.1")
    run = cluster.roll("1.0.1", files)
    assert (run.mode, run.of("PassStarted")[0]["attempt"]) == (mode, 1)
    assert cluster.history() == [(version, "Completed") for version in ("1.0.1", *earlier)]


def test_a_corrected_release_takes_over_from_a_stuck_one(cluster, files):
    cluster.roll("1.0.0", files)
    cluster.fail("1.1.0", files | {"20_gate": operator("gate", "")})
    cluster.roll("1.1.1", files)
    head, abandoned, _ = cluster.status()["history"]
    assert "MinorVersionClusterUpdateInProgress" in head["acceptedRisks"]
    assert (abandoned["state"], bool(abandoned["completionTime"])) == ("Partial", True)


def test_an_operator_that_degrades_at_rest_is_failing_at_once(cluster):
    files = {"10_ledger": operator("ledger", "1.0.0")}
    cluster.report("ledger", "1.0.0")
    cluster.roll("1.0.0", files)
    cluster.report("ledger", "1.0.0", Degraded=True)
    cluster.start("1.0.0", files)
    progressing = cluster.await_condition(
        "Progressing", "Error while reconciling 1.0.0: the cluster operator ledger"
    )
    assert [progressing["status"], *(cluster.condition(n)["status"] for n in ("Available", "Failing"))] == [
        "False",
        "True",
        "True",
    ]


def test_two_chains_that_fail_are_both_reported(cluster, ns):
    files = {"10_ant": config_map("Bad", ns), "10_bee": operator("bee", ""), "10_cat": config_map("good", ns)}
    assert cluster.start("1.0.0", files).wait("failed").outcome("good") == "created"
    failing = cluster.condition("Failing")
    assert failing["reason"] == "MultipleErrors"
    assert "\n* Cluster operator bee does not declare" in failing["message"]
    assert f'\n* Could not update configmap "{ns}/Bad" (1 of 3): the object is invalid' in failing["message"]


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ("1.0.0", "LowDesiredVersion"),
        ("1.3.0", "MultipleMinorVersionsUpdate"),
        ("2.0.0", "MajorVersionUpdate"),
    ],
)
def test_a_refused_release_changes_nothing_and_force_is_recorded(cluster, ns, files, target, reason):
    new = files | {"20_new": config_map("new", ns)}
    cluster.roll("1.1.0", files)
    with pytest.raises(RefusedError, match=reason):
        cluster.roll(target, new)
    assert cluster.condition("ReleaseAccepted")["reason"] == "PreconditionChecks"
    assert (cluster.history(), cluster.condition("Failing")["status"]) == ([("1.1.0", "Completed")], "False")
    assert not cluster.get(new["20_new"])

    cluster.roll(target, new, force=True)
    cluster.roll(target, new)
    assert cluster.status()["history"][0]["acceptedRisks"].startswith("Forced through blocking failures: ")
    assert cluster.condition("ReleaseAccepted")["status"] == "True"


def test_the_previous_patch_and_a_declared_hop_need_no_force(cluster, files):
    for version in ("1.0.0", "1.0.1", "1.0.0"):
        cluster.roll(version, files)
    cluster.roll("3.0.0", files, previous=["1.0.0"])
    assert [entry.get("acceptedRisks") for entry in cluster.status()["history"]] == [None] * 4


def test_an_operator_that_is_not_upgradeable_blocks_a_minor_step_only(cluster, files):
    cluster.roll("1.0.0", files)
    cluster.report("outsider", "1", message="Drain the queue first.", Upgradeable=False)
    with pytest.raises(RefusedError, match=r"Multiple precondition(?s:.*)Drain the queue first"):
        cluster.roll("1.2.0", files)
    cluster.roll("1.0.1", files)
    assert "outsider" in cluster.condition("Upgradeable")["message"]
    cluster.report("outsider", "1", Upgradeable="Unknown")
    cluster.roll("1.1.0", files)


def test_an_admin_gate_blocks_a_minor_step_until_it_is_acknowledged(cluster, files):
    gates = config_map("admin-gates", "openshift-config-managed", data={"ack-7.0-api": "An API goes away."})
    cluster.roll("7.0.0", files | {"20_gates": [namespace("openshift-config-managed"), gates]})
    assert cluster.condition("Upgradeable")["reason"] == "AdminAckRequired"
    with pytest.raises(RefusedError, match="An API goes away"):
        cluster.roll("7.1.0", files)
    cluster.apply(namespace("openshift-config"))
    cluster.apply(config_map("admin-acks", "openshift-config", data={"ack-7.0-api": "true"}))
    cluster.roll("7.1.0", files)
    cluster.delete(gates)  # Other tests share this control plane.


def test_an_override_leaves_an_object_alone(cluster, ns, files):
    cluster.roll("1.0.0", files)
    override = {"group": "", "kind": "ConfigMap", "namespace": ns, "name": "app", "unmanaged": True}
    cluster.patch(CLUSTER_VERSION, {"spec": {"overrides": [override]}})
    run = cluster.roll("1.0.1", {"10_app": config_map("app", ns, data={"a": "1"})})
    assert (run.changes, run.names("TaskSkipped")) == ({}, ["app"])
    assert "ClusterVersionOverridesSet" in cluster.status()["history"][0]["acceptedRisks"]
    assert cluster.condition("Upgradeable")["reason"] == "ClusterVersionOverrides"


def test_dropping_unmanaged_is_pointed_out(cluster, ns, files):
    assert cluster.roll("1.0.0", files, unmanaged=(Unmanaged.parse(f"ConfigMap/{ns}/app"),)).changes == {}
    run = cluster.roll("1.0.0", files)
    assert run.changes == {"app": "created"}
    assert "managed again" in run.warnings


def needs(capability, name, ns):
    return config_map(name, ns, annotations={"capability.openshift.io/name": capability})


def test_capabilities_can_be_added_and_never_taken_away(cluster, ns):
    files = {"10_app": [needs("Build", "build", ns), needs("marketplace", "shop", ns)]}
    assert list(cluster.roll("1.0.0", files, capabilities=parse_flag("Build")).changes) == ["build"]
    assert cluster.roll("1.0.0", files).changes == {}
    assert list(cluster.roll("1.0.0", files, capabilities=parse_flag("marketplace")).changes) == ["shop"]
    cluster.roll("1.0.0", files, capabilities=parse_flag("None"))
    assert cluster.status()["capabilities"]["enabledCapabilities"] == ["Build", "marketplace"]
    assert cluster.condition("ImplicitlyEnabledCapabilities")["message"].endswith(
        "disabled: Build, marketplace"
    )
    assert cluster.history() == [("1.0.0", "Completed")]


def test_a_capability_that_a_release_puts_on_an_object_in_use_is_enabled(cluster, ns, files):
    cluster.roll("1.0.0", files, capabilities=parse_flag("None"))
    run = cluster.roll("1.0.1", {"10_app": [needs("Console", "app", ns), needs("Storage", "new", ns)]})
    assert run.names("TaskSkipped") == ["new"]
    assert cluster.status()["capabilities"]["enabledCapabilities"] == ["Console"]


def test_the_cluster_s_feature_gates_choose_manifests(cluster, ns):
    definition = crd("config.openshift.io", kind="FeatureGate", scope="Cluster")
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-preserve-unknown-fields"] = (
        True
    )
    status = {"featureGates": [{"version": "1.0.0", "enabled": [{"name": "Quartz"}]}]}
    gate = manifest("config.openshift.io/v1", "FeatureGate", "cluster", status=status)
    marks = {"on": "Quartz", "also": "Quartz", "off": "-Quartz"}
    files = {
        "10_app": [
            config_map(n, ns, annotations={"release.openshift.io/feature-gate": g}) for n, g in marks.items()
        ]
    }
    assert cluster.roll("1.0.0", files).names("TaskFinished") == ["off"]
    before = cluster.status()["versionHash"]
    cluster.apply(definition)
    cluster.apply(gate)
    try:
        assert cluster.roll("1.0.0", files).names("TaskFinished") == ["on", "also"]
    finally:
        cluster.delete(gate)
    assert cluster.status()["versionHash"] != before


def test_the_profile_is_remembered(cluster, ns):
    files = {
        f"10_{p}": config_map(p, ns, annotations={f"include.release.openshift.io/{p}": "true"}) for p in "ab"
    }
    cluster.roll("1.0.0", files, profile="b")
    assert cluster.roll("1.0.1", files).names("TaskFinished") == ["b"]


def test_a_release_that_shares_nothing_with_the_last_gets_a_warning(cluster, ns, files):
    cluster.roll("1.0.0", files)
    run = cluster.roll("1.0.1", {"10_other": config_map("other", ns)})
    assert run.events[0]["step"] == "Updating 1.0.0 to 1.0.1"
    assert "shares no object" in run.warnings


def test_a_cluster_version_deleted_mid_update_comes_back_with_its_history(cluster, files):
    cluster.roll("1.0.0", files)
    run = cluster.start("1.0.1", files | {"20_gate": operator("gate", "1.0.1")})
    run.blocked("gate")
    cluster.delete(CLUSTER_VERSION)
    cluster.report("gate", "1.0.1")
    run.wait()
    assert cluster.history() == [("1.0.1", "Completed"), ("1.0.0", "Completed")]


def test_history_is_pruned_to_a_hundred_entries_and_retired_conditions_go(cluster, files):
    cluster.roll("1.0.100", files)
    status = cluster.status()
    history = [status["history"][0] | {"version": f"1.0.{100 - age}"} for age in range(100)]
    retired = status["conditions"][0] | {"type": "ImplicitlyEnabled"}
    cluster.patch(CLUSTER_VERSION, {"status": {"history": history, "conditions": [retired]}}, "status")
    cluster.roll("1.0.101", files)
    assert [version for version, _ in cluster.history()] == [f"1.0.{n}" for n in range(101, 0, -1) if n != 2]
    assert cluster.condition("ImplicitlyEnabled") == {}


def test_with_the_cluster_version_deleted_the_journal_still_refuses_an_older_release(cluster, ns):
    def files(version):
        return {"10_app": config_map("app", ns, data={"version": version})}

    cluster.roll("2.0.0", files("2.0.0"))
    cluster.delete(CLUSTER_VERSION)
    with pytest.raises(RefusedError, match="LowDesiredVersion"):
        cluster.roll("1.0.0", files("1.0.0"))
    assert cluster.get(config_map("app", ns))["data"] == {"version": "2.0.0"}
    assert cluster.roll("2.0.1", files("2.0.1")).mode == "update"
    assert cluster.history() == [("2.0.1", "Completed")]


@pytest.mark.parametrize("command", ["apply", "start"])
def test_a_deletion_that_unmanaged_skipped_is_done_once_it_is_managed_again(cluster, ns, files, command):
    old, marked = config_map("old", ns), {"20_old": config_map("old", ns, annotations=DELETE)}
    cluster.roll("1.0.0", files | {"20_old": old})
    cluster.roll("1.0.1", files | marked, unmanaged=(Unmanaged.parse(f"ConfigMap/{ns}/old"),))
    assert cluster.get(old)
    run = (
        cluster.roll("1.0.1", files | marked)
        if command == "apply"
        else cluster.reside("1.0.1", files | marked).at_rest()
    )
    assert (run.mode, cluster.get(old)) == ("update", None)
    assert cluster.history() == [("1.0.1", "Completed"), ("1.0.0", "Completed")]
