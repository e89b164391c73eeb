"""What is particular to a release of components in a rollout: hooks, Jobs, webhooks and charts."""

import base64

import pytest

from cvo.engine import component_order
from cvo.errors import RefusedError, UsageError
from tests.support.components import documents, hook, put_renderers_on_path, start, write_chart
from tests.support.manifests import (
    config_map,
    crd,
    deployment,
    job,
    manifest,
    pod_template,
    secret,
    service,
    widget,
    write_files,
)
from tests.support.runs import Resident
from tests.support.waiting import eventually

BOTH = "pre-install,pre-upgrade"


@pytest.fixture
def begin(cluster, ns, tmp_path):
    """Starts to apply the objects, as a single file."""

    def begin(version, *objects, **settings):
        file = write_files(tmp_path, {"all.yaml": documents(*objects)}) / "all.yaml"
        return start(cluster, file, ns, version=version, **settings)

    return begin


@pytest.fixture
def chart(cluster, ns, tmp_path, monkeypatch):
    put_renderers_on_path(monkeypatch)
    return lambda *templates, sets=(), prune=False, **options: start(
        cluster, write_chart(tmp_path / "chart", *templates, **options), ns, sets=sets, prune=prune
    ).wait()


def uid(cluster, obj):
    return cluster.get(obj)["metadata"]["uid"]


def set_pods(cluster, ns, app, behaviour):
    for pod in eventually(lambda: cluster.pods(ns, labelSelector=f"app={app}")):
        cluster.simulate(pod, behaviour)


def test_hooks_run_in_their_turn_once_for_each_release(cluster, ns, begin):
    account = hook(manifest("v1", "ServiceAccount", "account", ns), BOTH, -1, "hook-succeeded")
    pod = manifest(
        "v1", "Pod", "pod", ns, spec=pod_template("pod", "a", pod={"restartPolicy": "Never"})["spec"]
    )
    first, each = hook(job("first", ns), "post-install"), hook(job("each", ns), BOTH)
    hooks = [account, first, each, hook(pod, BOTH, 1)]
    run = begin("1.0.0", *hooks, deployment("web", ns, simulate="unready"))
    run.blocked("web")
    assert run.names("TaskFinished") == [ns, "account", "each", "pod"]
    assert (cluster.get(account), cluster.get(first)) == (None, None)
    set_pods(cluster, ns, "web", "")
    run.wait()
    before = {obj["metadata"]["name"]: uid(cluster, obj) for obj in (first, each, pod)}

    assert begin("1.0.0", *hooks, deployment("web", ns, simulate="unready")).wait().changes == {}
    run = begin("3.0.0", *hooks, deployment("web", ns), prune=True).wait()
    assert [
        name for name, old in before.items() if uid(cluster, pod if name == "pod" else job(name, ns)) == old
    ] == ["first"]
    assert (run.warnings, run.of("Pruned")) == ("", [])


def test_a_job_that_is_both_hooks_runs_twice_and_not_again_on_resuming(cluster, ns, begin):
    objects = (
        hook(job("both", ns), "pre-install,post-install"),
        hook(job("last", ns, simulate="unready"), "post-install", 1),
    )
    run = begin("1.0.0", *objects)
    run.blocked("last")
    assert [event["outcome"] for event in run.stop().of("TaskApplied", "both")] == ["created", "recreated"]
    set_pods(cluster, ns, "last", "")
    assert begin("1.0.0", *objects).wait().changes == {}


@pytest.mark.parametrize(("policy", "is_left"), [(None, True), ("hook-failed", False)])
def test_a_failed_hook_stops_its_component_and_runs_again_next_time(cluster, ns, begin, policy, is_left):
    objects = hook(job("check", ns, simulate="crash"), BOTH, delete=policy), config_map("after", ns)
    assert begin("1.0.0", *objects).wait("failed").ending["blocked"][0]["task"]["name"] == "check"
    assert (bool(cluster.get(objects[0])), cluster.get(objects[1])) == (is_left, None)
    assert begin("1.0.0", *objects).wait("failed").outcome("check") in ("created", "recreated")


def test_a_post_hook_does_not_run_after_a_failure(cluster, ns, begin):
    post = hook(job("post", ns), "post-install")
    run = begin("1.0.0", job("bad", ns, simulate="crash"), post).wait("failed")
    assert (run.of("TaskStarted", "post"), cluster.get(post)) == ([], None)


def test_a_job_holds_back_only_the_end_and_runs_again_only_if_it_changes(cluster, ns, group, begin):
    def objects(image, simulate=None):
        return job("work", ns, image, simulate=simulate), crd(group), widget(group, ns)

    run = begin("1.0.0", *objects("a:1", "unready"))
    run.await_event("TaskFinished", "one")
    run.blocked("work")
    set_pods(cluster, ns, "work", "")
    run.wait()
    same = begin("1.1.0", *objects("a:1", "unready")).wait()
    assert (same.outcome("work"), same.warnings) == ("unchanged", "")
    assert begin("1.2.0", *objects("a:2")).wait().outcome("work") == "recreated"


def test_a_custom_resource_waits_for_its_webhook(cluster, ns, group, begin, monkeypatch):
    monkeypatch.setattr(component_order, "SECONDS_TO_ANSWER", 0.5)
    webhook = {
        "name": f"check.{group}",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Ignore",
        "clientConfig": {"service": {"namespace": ns, "name": "checker"}},
        "rules": [{"apiGroups": [group], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"]}],
    }
    front = service("checker", ns, [{"port": 443}])
    front["spec"]["selector"] = {"app": "checker"}
    run = begin(
        "1.0.0",
        widget(group, ns),
        manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", ns, webhooks=[webhook]),
        deployment("checker", ns, simulate="unready"),
        deployment("unrelated", ns, simulate="unready"),
        front,
        crd(group),
    )
    run.blocked("one", f"needs the webhook check.{group}")
    assert cluster.get(widget(group, ns)) is None
    set_pods(cluster, ns, "checker", "")
    run.await_event("TaskFinished", "one")
    assert f"the webhook check.{group} cannot answer" in run.warnings


def test_unknown_fields_are_refused_with_their_line(ns, begin):
    with pytest.raises(UsageError, match=r"all.yaml:2: .*colour"):
        begin("1.0.0", config_map("a", ns, colour="red")).wait()


def test_a_hop_is_refused_only_if_previous_omits_it(cluster, ns, begin, tmp_path):
    begin("1.0.0", config_map("a", ns)).wait()
    config = 'version = "3.0.0"\nprevious = ["{}"]\n[[component]]\nname = "a"\npath = "all.yaml"'
    with pytest.raises(RefusedError, match="MajorVersionUpdate"):
        start(cluster, write_files(tmp_path, {"cvo.toml": config.format("2.0.0")}), ns).wait()
    start(cluster, write_files(tmp_path, {"cvo.toml": config.format("v1.0.0")}), ns).wait()


SEEN = """apiVersion: v1
kind: ConfigMap
metadata: {name: seen}
data:
  install: "{{ .Release.IsInstall }}"
  version: "{{ .Capabilities.KubeVersion.Minor }}"
  served: '{{ .Capabilities.APIVersions.Has "config.openshift.io/v1/ClusterVersion" }}'
  removed: '{{ .Capabilities.APIVersions.Has "policy/v1beta1" }}'
"""


def test_a_chart_sees_the_cluster_and_its_crds_are_updated(cluster, ns, group, chart):
    minor = cluster.request("GET", "/version").json()["minor"]
    first = {"files": {"crds/a.yaml": documents(crd(group))}}
    chart(SEEN, **first)
    assert chart(SEEN, **first).changes == {}
    seen = {"install": "true", "version": minor, "served": "true", "removed": "false"}
    assert cluster.get(config_map("seen", ns))["data"] == seen
    chart(SEEN, version="1.1.0", files={"crds/a.yaml": documents(crd(group, versions=("v1", "v2")))})
    assert cluster.get(config_map("seen", ns))["data"] == seen | {"install": "false"}
    assert len(cluster.get(crd(group))["spec"]["versions"]) == 2


PASSWORD = """{{ $password := randAlphaNum 20 }}
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData:
  password: {{ $password | quote }}
  user: {{ .Values.user | default "ann" }}
  {{ if .Values.url }}url: db://{{ $password }}@host{{ end }}
"""


def secret_data(cluster, ns):
    return {
        key: base64.b64decode(text).decode() for key, text in cluster.get(secret("login", ns))["data"].items()
    }


def test_a_made_up_password_is_kept_and_pods_restart_only_for_a_new_configuration(cluster, ns, chart):
    web = deployment("web", None)
    web["spec"]["template"]["metadata"]["annotations"] = {"checksum": "x{{ sha256sum $password }}"}
    chart(PASSWORD, web)
    password = secret_data(cluster, ns)["password"]
    again = chart(PASSWORD, web)
    assert (again.mode, again.changes, again.warnings) == ("reconcile", {}, "")

    run = chart(PASSWORD, web, sets=("user=bob", "url=true"))
    assert secret_data(cluster, ns) == {"password": password, "user": "bob", "url": f"db://{password}@host"}
    assert cluster.get(deployment("web", ns))["status"]["observedGeneration"] > 1
    assert "looks up stringData.password of secret" in run.warnings
    assert password not in str(run.events)

    chart(web | {"spec": deployment("web")["spec"]}, prune=True)
    assert secret_data(cluster, ns)["password"] == password


LOOKUP = """{{ $live := lookup "v1" "Secret" .Release.Namespace "login" }}
apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  password: {{ dig "data" "password" (b64enc "initial") $live }}
"""
ONLY_IF_FOUND = """{{- if $live }}
  seen: {{ b64enc "yes" }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: found}}
{{- end }}
"""


def test_a_password_that_a_chart_looks_up_is_kept_even_in_an_update_that_adds_a_kind(
    cluster, ns, group, chart
):
    chart(LOOKUP)
    cluster.patch(secret("login", ns), {"stringData": {"password": "changed"}})
    assert chart(LOOKUP + ONLY_IF_FOUND, version="1.1.0").warnings == ""
    assert secret_data(cluster, ns) == {"password": "changed", "seen": "yes"}
    run = chart(LOOKUP + ONLY_IF_FOUND, crd(group), widget(group, ns), version="1.2.0", prune=True)
    assert run.warnings == ""
    assert secret_data(cluster, ns) == {"password": "changed", "seen": "yes"}
    assert cluster.get(config_map("found", ns))


def test_a_chart_that_makes_up_a_password_and_then_looks_it_up_changes_nothing_the_second_time(
    cluster, ns, chart
):
    login = LOOKUP.replace('"initial"', "(randAlphaNum 20)")
    web = deployment("web", None)
    web["spec"]["template"]["metadata"]["annotations"] = {
        "checksum": "{{ sha256sum (ternary (randAlpha 9) .Chart.Version (empty $live)) }}"
    }
    chart(login, web)
    assert chart(login, web).changes == {}
    assert "web" in chart(login, web, version="1.1.0").changes


def test_a_component_that_is_running_already_gets_upgrade_hooks_and_not_install_hooks(cluster, ns, begin):
    cluster.apply(deployment("web", ns), "kubectl")
    hooks = (hook(job(when, ns), f"pre-{when}") for when in ("install", "upgrade"))
    assert begin("1.0.0", *hooks, deployment("web", ns)).wait().names("TaskFinished") == [
        ns,
        "upgrade",
        "web",
    ]


def test_a_resident_runs_hooks_once_and_does_not_bring_them_back(cluster, ns, tmp_path, monkeypatch):
    put_renderers_on_path(monkeypatch)
    setting = hook(config_map("for-the-hook", ns), BOTH, delete="hook-succeeded")
    source = write_chart(tmp_path, PASSWORD, setting, hook(job("work", ns), BOTH), config_map("kept", ns))
    for mode in ("install", "reconcile"):
        resident = cluster._track(Resident(cluster.kubeconfig, source, namespace=ns)).at_rest()
        cluster.delete(config_map("kept", ns))
        eventually(lambda: cluster.get(config_map("kept", ns)))
        assert (resident.stop().modes, cluster.get(setting)) == ([mode], None)
    assert resident.changes == {}


def test_hooks_run_again_on_going_back_after_a_failed_update(cluster, ns, begin):
    hooks = hook(job("on", ns), "pre-upgrade"), hook(job("off", ns), "post-upgrade")
    begin("1.0.0", config_map("a", ns)).wait()
    begin("1.0.1", config_map("a", ns), *hooks).wait()
    begin("1.0.2", config_map("a", ns), *hooks, job("bad", ns, simulate="crash")).wait("failed")
    run = begin("1.0.1", config_map("a", ns), *hooks).wait()
    assert run.changes == {"on": "recreated", "off": "recreated"}


def test_a_component_is_installed_until_it_has_completed_even_with_no_waiting(ns, begin):
    hooks = [hook(job(when, ns), f"post-{when}") for when in ("install", "upgrade")]
    begin("1.0.0", *hooks, job("work", ns, simulate="crash")).wait("failed")
    assert "install" in begin("1.0.0", *hooks, job("work", ns), wait_workloads=False).wait().changes
    assert begin("1.0.1", *hooks, job("work", ns)).wait().changes == {"upgrade": "created"}


def test_a_made_up_argument_is_found_again_in_a_list_that_has_changed(cluster, ns, chart):
    def arguments():
        return cluster.get(deployment("web", ns))["spec"]["template"]["spec"]["containers"][0]["args"]

    made_up = ["--token={{ randAlpha 12 }}", "--key", "k{{ randAlpha 12 }}", "--port=80"]
    chart(deployment("web", None, args=made_up))
    first = arguments()
    chart(deployment("web", None, args=["--verbose", *made_up]), version="1.0.1")
    assert arguments() == ["--verbose", *first]


def test_a_lookup_in_a_chart_s_own_values_reads_the_cluster(cluster, ns, chart):
    values = 'uid: \'{{ dig "metadata" "name" "unset" (lookup "v1" "Namespace" "" "default") }}\''
    chart(config_map("seen", None, data={"name": "{{ tpl .Values.uid . }}"}), files={"values.yaml": values})
    assert cluster.get(config_map("seen", ns))["data"] == {"name": "default"}
