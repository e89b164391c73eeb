"""`[[health]]`, `require-health` and `no-wait` in a cluster. The test plays the operator."""

import asyncio

import pytest

from cvo.engine import verification
from cvo.health.status_age import applied_at
from cvo.kube.connection_config import ConnectionOptions
from cvo.state.read_status import read_status
from cvo.times import now, timestamp
from tests.support.components import documents, hook, start
from tests.support.diagnoses import await_finding, findings_of
from tests.support.manifests import (
    config_map,
    crd,
    deployment,
    job,
    manifest,
    ready,
    reporting_crd,
    service,
    widget,
    write_files,
)
from tests.support.runs import Resident
from tests.support.waiting import LIMIT, eventually

REQUIRED = "require-health = true"


@pytest.fixture(autouse=True)
def time_to_report(monkeypatch):
    def set_to(seconds):
        monkeypatch.setattr(verification, "SECONDS_TO_REPORT", seconds)

    set_to(0)
    return set_to


@pytest.fixture
def begin(cluster, ns, tmp_path):
    """Starts to apply the objects as one component, with a ConfigMap at the next level."""

    def begin(version, toml, *objects, **settings):
        component = '[[component]]\nname = "{0}"\npath = "{0}.yaml"\nlevel = {1}\n'.format
        files = {
            "cvo.toml": f'version = "{version}"\n{component("app", 20)}{component("db", 10)}{toml}\n',
            "db.yaml": documents(*objects),
            "app.yaml": documents(config_map("after", ns)),
        }
        return start(cluster, write_files(tmp_path, files), ns, **settings)

    return begin


@pytest.fixture
def reside(cluster, ns, tmp_path):
    return lambda: cluster._track(Resident(cluster.kubeconfig, tmp_path, namespace=ns)).at_rest()


@pytest.fixture
def say(cluster, group, ns):
    return lambda status: cluster.patch(widget(group, ns), {"status": status}, "status", "widget-operator")


def rule(kind, current):
    return f'[[health]]\nkind = "{kind}"\ncurrent = "{current}"\n'


def status_of(cluster):
    """Its faults, and its warnings."""
    warnings = []
    summary = asyncio.run(read_status(ConnectionOptions(cluster.kubeconfig), warnings.append))
    return [fault.description for fault in summary.faults.values()], warnings


def test_a_rule_decides_in_the_gate_in_status_in_explain_and_for_the_resident(
    cluster, begin, reside, say, group, ns
):
    toml = rule(f"Widget.{group}", "status.version == spec.version")
    run = begin("1.0.0", toml, reporting_crd(group), widget(group, ns, {"version": "17"}))
    run.blocked("one", "status is missing")
    say(ready() | {"version": "16"})
    assert "cvo health" in run.blocked("one", "16")["advice"]
    assert not run.of("TaskStarted", "after")
    say(ready(False) | {"version": "17"})
    assert run.wait().ending["notVerified"] == []
    assert (status_of(cluster), findings_of(cluster)) == (([], []), [])

    say({"version": "15"})
    ((fault,), _) = status_of(cluster)
    assert 'status.version is "15"' in fault
    await_finding(cluster, "ObjectNotReady", 'status.version is "15"')
    reside()
    cluster.await_condition("Failing", 'status.version is "15"')
    say({"version": "17"})
    eventually(lambda: cluster.condition("Failing")["status"] == "False")


def test_a_rule_sees_the_whole_of_any_kind(cluster, begin, group, ns):
    toml = (
        rule("ConfigMap", "metadata.name != 'flag' || data.done == 'yes'")
        + rule("CustomResourceDefinition.apiextensions.k8s.io", "has(spec.versions[0].schema)")
        + rule(f"Widget.{group}", "has(metadata.labels.done)")
        + rule("Deployment.apps", "status.updatedReplicas == 1")
        + rule("Job.batch", "status.active == 1")
        + rule("Ingress", "true")
    )
    flag, one = config_map("flag", ns, data={"ours": "1"}), widget(group, ns)
    pods = [deployment("web", ns, simulate="unready"), job("endless", ns, simulate="unready")]
    run = begin("1.0.0", toml, crd(group), one, flag, *pods)
    run.blocked("flag", "data.done is missing")
    run.blocked("one", "metadata.labels is missing")
    cluster.patch(one, {"metadata": {"labels": {"done": "yes"}}})
    cluster.patch(flag, {"data": {"done": "yes", "ours": "edited"}})
    assert "the health rule for Ingress matches no object" in run.wait().warnings
    assert cluster.get(flag)["data"] == {"done": "yes", "ours": "1"}
    assert (status_of(cluster), findings_of(cluster)) == (([], []), [])


def test_a_rule_that_cannot_be_evaluated_blocks_unless_only_workloads_are_awaited(cluster, begin, ns):
    release = rule("Secret", "metadata.name > 1"), manifest("v1", "Secret", "login", ns)
    run = begin("1.0.0", *release)
    assert run.blocked("login", "> does not take (string, int)")["reason"] == "HealthRuleError"
    run.stop()
    await_finding(cluster, "HealthRuleError", "Correct the rule")
    assert "(string, int); to wait for it" in begin("1.0.0", *release, wait_for_all=False).wait().warnings
    faults, (warning,) = status_of(cluster)
    assert (faults, "cannot be evaluated" in warning) == ([], True)


def test_an_old_status_gets_its_time_and_then_the_rule_stands(begin, say, group, ns, time_to_report):
    def update(size):
        objects = reporting_crd(group, fields=["url"]), widget(group, ns, {"size": size})
        return begin(f"1.0.{size}", rule(f"Widget.{group}", "status.code == 0"), *objects)

    run = update(1)
    run.blocked("one")
    say({"code": 0})
    run.wait()
    assert update(2).wait().ending["notVerified"] == []
    time_to_report(2 * LIMIT)
    run = update(3)
    run.blocked("one", "its status has not changed since its spec did")
    say({"url": "new"})
    run.wait()


def test_with_require_health_even_a_free_form_status_must_speak(cluster, begin, reside, say, group, ns):
    with_no_status = [crd(group, kind="Setting"), manifest(f"{group}/v1", "Setting", "quiet", ns)]
    run = begin("1.0.0", REQUIRED, reporting_crd(group, ()), widget(group, ns), *with_no_status)
    assert "[[health]] rule" in run.blocked("one", "has require-health")["advice"]
    say({"mood": "fine"})
    run.blocked("one", "no condition or phase")
    assert not run.of("TaskStarted", "after")
    say(ready())
    assert (run.wait().ending["notVerified"], status_of(cluster)) == ([], ([], []))
    say({"conditions": None})
    ((fault,), _) = status_of(cluster)
    assert "has require-health" in fault
    await_finding(cluster, "ObjectNotReady", "[[health]] rule")
    reside()
    cluster.await_condition("Failing", "has require-health")


def test_with_require_health_a_new_spec_blocks_across_runs_and_a_new_label_does_not(
    cluster, begin, say, group, ns, time_to_report
):
    run = begin("1.0.0", REQUIRED, reporting_crd(group), widget(group, ns))
    run.blocked("one")
    said = applied_at(say(ready()), "widget-operator")
    run.wait()
    eventually(lambda: timestamp(now()) > said)  # The times in managedFields are cut to the second.
    labelled = widget(group, ns, labels={"chart": "2"}), deployment("web", ns, simulate="unready")
    for _ in range(2):
        run = begin("1.0.1", REQUIRED, reporting_crd(group), *labelled)
        run.await_event("TaskFinished", "one")
        run.stop()
    for version, seconds, words in (("1.0.2", 2 * LIMIT, "not reported yet"), ("1.0.3", 0, "require-health")):
        time_to_report(seconds)
        run = begin(version, REQUIRED, reporting_crd(group), widget(group, ns, {"size": 2}), force=True)
        assert "has not changed" in run.blocked("one", words)["detail"]
        run.stop()
    await_finding(cluster, "ObjectNotReady", "has not changed")


def test_explain_knows_a_failed_hook_that_its_policy_has_deleted(cluster, begin, ns):
    account = hook(manifest("v1", "ServiceAccount", "account", ns), "pre-install", -1, "hook-succeeded")
    failing = hook(job("migrate", ns, simulate="crash"), "pre-install", 0, "hook-failed")
    assert "hook-failed" in begin("1.0.0", "", account, failing).wait("failed").ending["blocked"][0]["advice"]
    assert "db.yaml:" in await_finding(cluster, "FailedHook", "BackoffLimitExceeded")
    assert [each.code for each in findings_of(cluster, "sa/account")] == ["Applied"]


def test_explain_knows_an_object_that_is_held_for_its_webhook(cluster, begin, group, ns):
    backend = service("operator", ns, [{"port": 443}])
    backend["spec"]["selector"] = {"app": "operator"}
    webhook = {
        "name": group,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": ns, "name": "operator"}},
        "rules": [{"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["*"]}],
    }
    admission = manifest(
        "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", ns, webhooks=[webhook]
    )
    operator = deployment("operator", ns, simulate="no-image")
    run = begin("1.0.0", "", crd(group), backend, operator, admission, widget(group, ns))
    run.blocked("one", "needs the webhook")
    run.blocked("operator", "ImagePullBackOff")
    run.stop()
    held, cause = findings_of(cluster, "widget/one")
    cluster.delete(admission)
    assert (held.code, "needs the webhook" in held.evidence[0], cause.code) == (
        "NotReachedYet",
        True,
        "StuckWorkload",
    )


def test_no_wait_and_hooks_change_no_verdict(cluster, begin, reside, say, group, ns):
    toml = 'no-wait = [{ kind = "Widget", name = "one" }, { kind = "Deployment" }, { kind = "Job" }]'
    other = manifest(f"{group}/v1", "Widget", "two", ns)
    objects = [
        *(reporting_crd(group), widget(group, ns), other),
        *(deployment("web", ns, simulate="crash"), job("bad", ns, simulate="crash")),
        hook(manifest(f"{group}/v1", "Widget", "gone", ns), "post-install", delete="hook-succeeded"),
    ]
    begin("1.0.0", toml, *objects).wait()
    say(ready(False, "DiskFailed"))
    eventually(lambda: cluster.get(job("bad", ns))["status"].get("failed") == 1)
    for wait_for_all in (False, True):
        assert "--wait-for" not in begin("1.0.0", toml, *objects, wait_for_all=wait_for_all).wait().warnings
        assert (status_of(cluster), findings_of(cluster)) == (([], []), [])
    resident = reside()
    cluster.patch(other, {"status": ready(False, "Recovering")}, "status")
    cluster.await_condition("Failing", "Recovering")
    assert set(resident.names("TaskBlocked")) == {"two"}
