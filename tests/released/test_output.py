"""What the released version prints, serves and stores. More may come; none may go or change."""

import json

import requests
from prometheus_client.parser import text_string_to_metric_families

from cvo import testing
from tests.support.api import CLUSTER_VERSION, HOME, LEASE
from tests.support.graphs import graph, risk
from tests.support.manifests import (
    config_map,
    crd,
    deployment,
    job,
    manifest,
    namespace,
    operator,
    widget,
    write_release,
)
from tests.support.runs import cvo
from tests.support.signing import web_store
from tests.support.waiting import eventually

TASK = "index kind namespace name file"
BLOCKER = "task reason waitingOn message detail advice"
EVENTS = {
    "Announced": "context server step",
    "Noted": "message",
    "StoodIn": "message",
    "Warned": "message",
    "PassStarted": "version image mode attempt total",
    "TaskStarted": "task",
    "TaskCleared": "task",
    "TaskFinished": "task",
    "TaskApplied": "task outcome",
    "TaskBlocked": f"{BLOCKER} final",
    "TaskSkipped": "task why",
    "OperatorChanged": "name versions conditions deleted",
    "Pruned": "object outcome why",
    "Ended": "result version seconds outcomes blocked unreached pruned",
    "Milestone": "reason message warning",
    "Repaired": "task outcome managers",
    "DriftHeld": f"{BLOCKER} managers",
    "DriftCleared": "task",
    "Error": "message advice exitCode",
}
ENTRIES = {
    "pass": "version image mode attempt",
    "task": "index object started outcome",
    "blocked": "index object reason message detail advice since",
    "cleared": "index object",
    "operator": "name versions conditions deleted",
    "pods": "name pods",
    "repair": "index object outcome",
    "prune": "object outcome",
    "end": "ending",
}
METRICS = {
    "cluster_installer": "gauge type version invoker",
    "cluster_operator_condition_transitions": "gauge name condition",
    "cluster_operator_conditions": "gauge name condition reason",
    "cluster_operator_payload_errors": "gauge version",
    "cluster_operator_up": "gauge name version reason",
    "cluster_version": "gauge type version image from_version",
    "cluster_version_available_updates": "gauge upstream channel",
    "cluster_version_conditional_update_condition_seconds": "gauge version condition status reason",
    "cluster_version_operator_update_retrieval_timestamp_seconds": "gauge name",
    "cluster_version_risk_conditions": "gauge condition risk reason",
    "cluster_version_capability": "gauge name",
    "cluster_version_payload": "gauge version type",
    "cvo_drift_fight": "gauge object manager",
    "cvo_drift_repairs_total": "counter kind",
    "cvo_gate_wait_seconds_bucket": "histogram kind le",
    "cvo_gate_wait_seconds_count": "histogram kind",
    "cvo_gate_wait_seconds_sum": "histogram kind",
    "cvo_gate_waiting_seconds": "gauge waiting_on reason",
    "cvo_leader": "gauge",
}


def has(keys, *found):
    assert found
    for each in found:
        assert set(keys.split()) <= each.keys(), each


def has_events(names, *runs):
    events = [event for run in runs for event in list(run.events)]
    assert set(names.split()) <= {event["event"] for event in events}
    for event in events:
        has(f"time event {EVENTS.get(event['event'], '')}", event)
        if "task" in EVENTS.get(event["event"], ""):
            has(TASK, event["task"])


def has_entries(cluster, types):
    wanted = set(types.split())
    eventually(lambda: wanted <= {entry["type"] for entry in cluster.journal("timeline")["entries"]})
    entries = printed(cluster.cvo("history", "--timeline", "-o", "json"))["timeline"]
    for kind in wanted:
        has(f"time {ENTRIES[kind]}", *(entry for entry in entries if entry["type"] == kind))


def printed(result, code=0):
    assert result.returncode == code, result.stderr
    return json.loads(result.stdout)


def scrape(run):
    url = run.await_event("Noted", text="Serving")["message"].rpartition(" ")[2]
    with requests.Session() as session:
        session.trust_env = False
        assert [session.get(f"{url}/{path}", timeout=30).status_code for path in ("healthz", "readyz")] == [
            200,
            200,
        ]
        families = text_string_to_metric_families(session.get(f"{url}/metrics", timeout=30).text)
    return {sample.name: {family.type, *sample.labels} for family in families for sample in family.samples}


def test_plan_and_lint_keep_their_shapes(tmp_path):
    payload = write_release(tmp_path, "1.0.0", {"10_a": config_map("c"), "20_b": operator("b", None)})
    nodes = printed(cvo("plan", "--payload", payload, "-o", "json"))["nodes"]
    has("id after tasks", *nodes)
    has(TASK, *(task for node in nodes for task in node["tasks"]))
    findings = printed(cvo("lint", "--payload", payload, "-o", "json"), 1)["findings"]
    has("code severity file line object message advice", *findings)
    assert ("OperatorNoVersions", "error") in [(each["code"], each["severity"]) for each in findings]


def test_annotations_choose_the_contents(tmp_path):
    profile = {"include.release.openshift.io/self-managed-high-availability": "true"}
    marks = {
        "in": profile,
        "other-profile": {"include.release.openshift.io/other": "true"},
        "excluded": profile | {"exclude.release.openshift.io/me": "true"},
        "other-set": profile | {"release.openshift.io/feature-set": "TechPreviewNoUpgrade"},
        "gated": profile | {"release.openshift.io/feature-gate": "Off"},
    }
    objects = [config_map(name, annotations=marks[name]) for name in marks]
    other_major = crd("example.com", annotations=profile | {"release.openshift.io/major-version": "4"})
    payload = write_release(tmp_path, "1.0.0", {"10_a": [*objects, other_major]})
    flags = ["--exclude", "me", "--feature-gates", "On", "-o", "json"]
    nodes = printed(cvo("plan", "--payload", payload, *flags))["nodes"]
    assert [task["name"] for node in nodes for task in node["tasks"]] == ["in"]


def test_apply_and_the_readers_keep_their_events_shapes_and_exit_codes(cluster, ns, group):
    def files(version, *more):
        once = config_map(
            "once", ns, annotations={"release.openshift.io/create-only": "true"}, data={"v": version}
        )
        fixed = config_map(
            "fixed", ns, annotations={"cvo/recreate": "true"}, data={"v": version}, immutable=True
        )
        build = config_map("build", ns, annotations={"capability.openshift.io/name": "Build"})
        plain = config_map("plain", ns, data={"v": version}, unknownField=1)
        gate = operator("ledger", version)
        return {"10_a": [once, fixed, build, plain, widget(group, f"{ns}-absent"), *more], "20_b": gate}

    cluster.report("ledger", "1.0.0")
    old = cluster.release("1.0.0", files("1.0.0", config_map("doomed", ns), config_map("dropped", ns)))
    doomed = config_map("doomed", ns, annotations={"release.openshift.io/delete": "true"})
    new = cluster.release("1.1.0", files("1.1.0", doomed))
    install = cluster.spawn(old, "--stand-ins", "--capabilities", "None").wait(0)
    assert (install.mode, install.names("TaskSkipped")) == ("install", ["build"])
    assert cluster.get(namespace(f"{ns}-absent"))["metadata"]["labels"]["cvo/stand-in"] == "true"

    diff = printed(cluster.cvo("diff", "--payload", new, "-o", "json"), 1)
    has(
        "context step mode version image differs preconditions standIns levels leftovers counts warnings",
        diff,
    )
    has("refused message", diff["preconditions"])
    has("level changes", *diff["levels"])
    has("object action why", *diff["leftovers"])
    changes = [change for level in diff["levels"] for change in level["changes"]]
    has("task action diff why advice unverified immutable dropped awaits", *changes)
    assert {"update", "recreate", "delete", "unchanged", "skip"} <= {each["action"] for each in changes}

    update = cluster.spawn(new, "--prune")
    update.blocked("ledger")
    cluster.report("ledger", "1.0.0", Degraded=True)
    explained = printed(cluster.cvo("explain", "-o", "json"), 1)
    has("findings state gaps", explained)
    has("code summary evidence advice", *explained["findings"])
    cluster.report("ledger", "1.1.0")
    assert (update.wait(0).mode, update.ending["result"]) == ("update", "completed")
    outcomes = {"once": "unchanged", "fixed": "recreated", "plain": "configured", "doomed": "deleted"}
    assert {name: update.outcome(name) for name in outcomes} == outcomes
    assert (install.outcome("plain"), update.ending["pruned"]) == ("created", {"deleted": 1})
    has("kind namespace name", update.of("Pruned")[0]["object"])

    status = printed(cluster.cvo("status", "-o", "json"))
    has("context healthy version image state writer conditions operators", status)
    has("name versions conditions", *status["operators"])
    history = printed(cluster.cvo("history", "-o", "json"))["history"]
    has("version image state startedTime completionTime verified", *history)
    offered = printed(cluster.cvo("upgrade", "-o", "json"))
    has("version channel desiredUpdate availableUpdates conditionalUpdates conditions", offered)
    has_entries(cluster, "pass task blocked cleared operator prune end")

    refused = cluster.spawn(cluster.release("0.9.0", files("0.9.0"))).wait(3)
    assert refused.of("Error")[0]["exitCode"] == 3
    assert cluster.cvo("apply", "--payload", old / "absent").returncode == 2
    failed = cluster.spawn(cluster.release("1.1.1", {"10_a": job("j", ns, simulate="crash")})).wait(1)
    assert failed.ending["result"] == "failed"
    has(BLOCKER, *failed.ending["blocked"])
    has_events(
        "Announced StoodIn Warned PassStarted TaskStarted TaskCleared TaskFinished TaskApplied TaskBlocked "
        "TaskSkipped OperatorChanged Pruned Ended Error",
        *(install, update, refused, failed),
    )


def test_annotations_ask_for_the_proxy_and_the_tls_profile(own_cluster):
    cluster, ns = own_cluster, "default"
    cluster.serve_config("Proxy", "proxies")
    web = deployment("web", ns, annotations={"config.openshift.io/inject-proxy": "main"})
    config = json.dumps({"apiVersion": "config.openshift.io/v1", "kind": "GenericControllerConfig"})
    served = config_map("c", ns, annotations={"config.openshift.io/inject-tls": "true"}, data={"c": config})
    cluster.configure("Proxy", status={"httpProxy": "http://proxy.invalid"})
    cluster.spawn(cluster.release("1.0.0", {"10_a": [web, served]})).wait()
    env = cluster.get(web)["spec"]["template"]["spec"]["containers"][0]["env"]
    assert {"name": "HTTP_PROXY", "value": "http://proxy.invalid"} in env
    assert "VersionTLS12" in cluster.get(served)["data"]["c"]


def test_start_keeps_its_events_metrics_and_stored_state(cluster, ns, tmp_path):
    contested, guarded = (config_map(name, ns, data={"a": "1"}) for name in ("contested", "guarded"))
    gate = operator("ledger", "1.0.0")
    payload = cluster.release("1.0.0", {"10_app": [contested, guarded, deployment("web", ns), gate]})
    run = cluster.spawn(payload, "--listen", "127.0.0.1:0", command="start")
    run.blocked("ledger")
    waiting = scrape(run)
    cluster.report("ledger", "1.0.0")
    run.at_rest()
    assert {"LeaderElection", "Reconciling"} <= {e["reason"] for e in run.of("Milestone")}

    assert "cvo" in [entry["manager"] for entry in cluster.get(contested)["metadata"]["managedFields"]]
    assert "cvo/gate" in cluster.get(gate)["metadata"]["annotations"]
    assert (HOME, cluster.get(CLUSTER_VERSION)["metadata"]["name"]) == (
        "openshift-cluster-version",
        "version",
    )
    for plural in ("clusterversions", "clusteroperators"):
        named = manifest(
            "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.config.openshift.io"
        )
        assert "cvo/built-in" in cluster.get(named)["metadata"]["labels"]
    for part in ("plan", "inventory", "timeline"):
        stored = eventually(lambda part=part: cluster.get(config_map(f"cvo-journal-{part}", HOME)))
        assert (stored["metadata"]["labels"]["cvo/journal"], stored["data"]["format"]) == (part, "1")
        has("json.gz", stored["binaryData"])
    plan = "version image versionHash profile exclude featureSet featureGates unmanaged mode attempt"
    has(f"{plan} tasks excluded nodes", cluster.journal("plan"))
    entry = "group kind namespace name uid release created deleted succeeded digest resource_version"
    has(entry, *cluster.journal("inventory")["objects"])
    cluster.spawn(payload).wait(3)
    has("cvo/resident", cluster.get(LEASE)["metadata"]["annotations"])
    knocked = cluster.patch(LEASE, {"metadata": {"annotations": {"cvo/knock": "test"}}})["spec"]["renewTime"]
    eventually(lambda: cluster.get(LEASE)["spec"]["renewTime"] != knocked, seconds=20)  # Or else in 26.

    images = {version: f"app.invalid/release:{version}" for version in ("1.0.0", "1.0.1", "1.0.2")}
    offers = graph(images, [("1.0.0", "1.0.1")], [("1.0.0", "1.0.2", risk("Known"))])
    with web_store(tmp_path, {"graph": offers}) as service:
        cluster.patch(CLUSTER_VERSION, {"spec": {"channel": "stable", "upstream": f"{service.url}/graph"}})
        eventually(lambda: cluster.status().get("conditionalUpdates"))

    cluster.patch(guarded, {"data": {"a": "2"}, "immutable": True})
    run.await_event("DriftHeld", "guarded")
    cluster.delete(guarded)
    run.await_event("DriftCleared", "guarded")

    def strike():
        if cluster.get(contested)["data"] == {"a": "1"}:
            cluster.patch(contested, {"data": {"a": "2"}}, manager="rival")
        return run.of("DriftHeld", "contested")

    assert eventually(strike)[0]["managers"] == ["rival"]
    served = waiting | scrape(run)
    assert [
        name for name, words in METRICS.items() if not set(words.split()) <= served.get(name, set())
    ] == []

    cluster.report("ledger", "0.9.0")
    has_entries(cluster, "repair pods")
    run.process.terminate()
    has_events("Announced Noted PassStarted Ended Milestone Repaired DriftHeld DriftCleared", run.wait(0))


def test_a_test_s_cluster_hands_out_its_faults_and_kubeconfig(cvo_cluster):
    assert isinstance(cvo_cluster, testing.Cluster)
    assert isinstance(cvo_cluster.faults, testing.Faults)
    assert cvo_cluster.kubeconfig.is_file()
