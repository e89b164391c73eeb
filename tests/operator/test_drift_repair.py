"""Drift is repaired from watches, and others' fields are left alone."""

import yaml

from cvo.operator.drift import detect
from tests.support.manifests import (
    CREATE_ONLY,
    config_map,
    crd,
    deployment,
    job,
    manifest,
    namespace,
    operator,
    secret,
    widget,
)
from tests.support.waiting import eventually


def repaired(run, name, times=1):
    return eventually(lambda: run.of("Repaired", name)[times - 1 :], lambda: run.events[-3:])[0]


def test_each_kind_of_edit_is_undone_and_its_author_named(cluster, ns, group):
    settings, password = (
        config_map("c", ns, data={"a": "1", "b": "2"}),
        secret("s", ns, stringData={"p": "x"}),
    )
    web, custom = deployment("web", ns, spec={"replicas": 1}), widget(group, ns, {"size": 1})
    run = cluster.reside("1.0.0", {"10_app": [settings, password, web, crd(group), custom]}).at_rest()
    env = {"spec": {"template": {"spec": {"containers": [{"name": "main", "env": [{"name": "A"}]}]}}}}
    edits = [
        (settings, {"data": {"a": "edited"}}, {}, ["editor"]),
        (settings, {"data": {"b": None}}, {}, []),
        (password, {"data": {"p": "eQ=="}}, {}, ["editor"]),
        (custom, {"spec": {"size": 2}}, {}, ["editor"]),
        (web, {"spec": {"replicas": 2}}, {"subresource": "scale"}, ["editor"]),
        (web, env, {"kind": "strategic-merge", "manager": "helm"}, ["helm"]),
    ]
    for count, (obj, changes, how, managers) in enumerate(edits):
        before = cluster.get(obj)
        cluster.patch(obj, changes, **{"manager": "editor"} | how)
        event = eventually(lambda: run.of("Repaired")[count:])[0]  # noqa: B023
        after = cluster.get(obj)
        assert (event["task"]["name"], event["managers"]) == (obj["metadata"]["name"], managers)
        assert [after.get(part) for part in ("data", "spec")] == [
            before.get(part) for part in ("data", "spec")
        ]
    said = f'Repaired secret "{ns}/s" (2 of 5): it was changed by editor'
    eventually(lambda: said in [event["message"] for event in cluster.events("DriftRepaired")])
    eventually(
        lambda: sum(e["type"] == "repair" for e in cluster.journal("timeline")["entries"]) == len(edits)
    )


def test_what_is_deleted_comes_back_but_a_job_does_not_run_again(cluster, ns, group):
    cluster.report("gate", "1.0.0")
    once, seed = job("once", ns), config_map("seed", ns, annotations=CREATE_ONLY, data={"a": "1"})
    files = {"10_app": [once, seed, crd(group), widget(group, ns), operator("gate", "1.0.0")]}
    run = cluster.reside("1.0.0", files).at_rest()
    for obj in (once, seed, crd(group), operator("gate", "1.0.0")):
        cluster.delete(obj)
    for name in ("seed", "one", "gate"):
        assert repaired(run, name)["outcome"] == "created"
    cluster.await_condition("Failing", "Cluster operator gate is not available")
    cluster.patch(seed, {"data": {"a": "mine"}})
    run.stop()
    cluster.reside("1.0.0", files).at_rest()
    assert (cluster.get(once), cluster.get(seed)["data"]) == (None, {"a": "mine"})


def test_a_deleted_namespace_is_reported_while_it_lingers_and_then_refilled(cluster, ns):
    held = config_map("held", ns)
    run = cluster.reside("1.0.0", {"10_app": [namespace(ns), held, config_map("c", ns)]}).at_rest()
    cluster.patch(held, {"metadata": {"finalizers": ["example.com/hold"]}})
    cluster.delete(namespace(ns))
    cluster.await_condition("Failing", "held by the finalizers example.com/hold")
    cluster.patch(held, {"metadata": {"finalizers": None}})
    cluster.await_condition("Progressing", "Cluster version is 1.0.0")
    assert sorted(run.names("Repaired")) == sorted([ns, "held", "c"])


def test_at_rest_nothing_is_written_but_the_lease_whatever_others_do_to_their_own_fields(cluster, ns):
    cluster.report("gate", "1.0.0")
    web, bundle = deployment("web", ns), config_map("bundle", ns, data={"ours": "1"})
    files = {"10_app": [web, bundle, secret("s", ns, stringData={"p": "x"}), operator("gate", "1.0.0")]}
    run = cluster.reside("1.0.0", files, resync=0.3, lease_duration=4).at_rest()
    eventually(lambda: any("Keeping 4 objects" in e["message"] for e in cluster.events("Reconciling")))
    cluster.patch(web, {"spec": {"replicas": 2}}, "scale", manager="autoscaler")
    cluster.patch(bundle, {"data": {"ca.crt": "injected"}}, manager="injector")
    eventually(lambda: cluster.get(web)["status"].get("availableReplicas") == 2)

    def pass_two_resyncs():
        """Each reads the Secret once."""
        count = cluster.requests("GET", "secrets")
        eventually(lambda: cluster.requests("GET", "secrets") > count + 3, pause=0.3)

    pass_two_resyncs()  # A resync sends the manifest once more, to learn that the change was harmless.
    count = len(cluster.writes())
    cluster.patch(web, {"status": {"collisionCount": 1}}, "status")
    pass_two_resyncs()
    written = eventually(lambda: {path for _, path in cluster.writes()[count:]})
    assert [path.rpartition("/namespaces/")[2] for path in written] == [
        "openshift-cluster-version/leases/version"
    ]
    assert (cluster.get(web)["spec"]["replicas"], cluster.get(bundle)["data"]["ca.crt"]) == (2, "injected")
    assert run.of("Repaired") == []


def test_the_resync_catches_what_the_watch_cannot_see(cluster, ns, tmp_path):
    """This operator may do anything but list and watch the core group."""
    rbac, anything = "rbac.authorization.k8s.io", {"apiGroups": ["*"], "resources": ["*"]}
    rules = [
        anything | {"verbs": ["get", "create", "update", "patch"]},
        anything | {"apiGroups": ["config.openshift.io", "coordination.k8s.io"], "verbs": ["list", "watch"]},
    ]
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": ns}
    subjects = [{"kind": "ServiceAccount", "name": "blind", "namespace": ns}]
    cluster.apply(manifest(f"{rbac}/v1", "ClusterRole", ns, rules=rules))
    cluster.apply(manifest(f"{rbac}/v1", "ClusterRoleBinding", ns, roleRef=role, subjects=subjects))
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": cluster.token("blind", ns)}
    (kubeconfig := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))

    settings = config_map("c", ns, data={"a": "1"})
    run = cluster.reside("1.0.0", {"10_app": settings}, kubeconfig=kubeconfig, resync=0.3).at_rest()
    run.await_event("Warned", text="only the resync can notice drift in configmaps")
    cluster.patch(settings, {"data": {"a": "edited"}})
    repaired(run, "c")
    assert cluster.get(settings)["data"] == {"a": "1"}


def test_during_a_stuck_update_what_was_reached_is_kept_and_the_rest_is_not_touched(cluster, ns):
    def files(version):
        early, late = (config_map(name, ns, data={"v": version}) for name in ("early", "late"))
        return {"10_early": early, "20_gate": operator("gate", version), "30_late": late}

    cluster.report("gate", "1.0.0")
    cluster.roll("1.0.0", files("1.0.0"))
    run = cluster.reside("1.0.1", new := files("1.0.1"))
    run.blocked("gate")
    for key in ("30_late", "10_early"):
        cluster.patch(new[key], {"data": {"v": "edited"}})
    repaired(run, "early")
    assert [cluster.get(new[key])["data"]["v"] for key in ("10_early", "30_late")] == ["1.0.1", "edited"]


def test_a_fight_is_backed_off_reported_and_forgotten(cluster, ns, monkeypatch):
    monkeypatch.setattr(detect, "CALM_SECONDS", 3)
    settings = config_map("c", ns, data={"a": "1"})
    run = cluster.reside("1.0.0", {"10_app": [settings, config_map("other", ns)]}).at_rest()

    def strike():
        if cluster.get(settings)["data"] == {"a": "1"}:
            cluster.patch(settings, {"data": {"a": "2"}}, manager="stubborn-controller")
        return run.of("DriftHeld")

    assert eventually(strike)[0]["managers"] == ["stubborn-controller"]
    failing = cluster.await_condition("Failing", "the field manager stubborn-controller keeps changing it")
    assert failing["reason"] == "UpdatePayloadResourceConflict"
    cluster.delete(config_map("other", ns))
    repaired(run, "other")
    cluster.await_condition("Progressing", "Cluster version is 1.0.0")
    assert (cluster.get(settings)["data"], len(run.of("DriftHeld"))) == ({"a": "1"}, 1)
    assert any("stubborn-controller" in event["message"] for event in cluster.events("DriftFight"))


def test_a_change_of_the_proxy_reaches_the_workloads_that_ask_for_it(own_cluster):
    own_cluster.serve_config("Proxy", "proxies")
    web = deployment("web", annotations={"config.openshift.io/inject-proxy": "main"})
    run = own_cluster.reside("1.0.0", {"10_app": web}).at_rest()
    own_cluster.configure("Proxy", status={"httpProxy": "http://p.invalid"})
    repaired(run, "web")
    env = own_cluster.get(web)["spec"]["template"]["spec"]["containers"][0]["env"]
    assert {"name": "HTTP_PROXY", "value": "http://p.invalid"} in env
