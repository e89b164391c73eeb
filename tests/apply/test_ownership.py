"""Whose fields stay and whose go, on a real server. Each update is first held against its `diff`."""

import asyncio
import base64
import json

import pytest
import yaml

from cvo.apply.diff import unified
from cvo.apply.live_object import despite_status
from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.kube.errors import ApiError
from cvo.kube.resources import Resource
from tests.engine.test_diff import diff
from tests.support.manifests import (
    config_map,
    crd,
    deployment,
    job,
    manifest,
    secret,
    service,
    widget,
    workload,
    write_files,
)
from tests.support.waiting import eventually

IDLE = {"replicas": 0}
PROBE = {"httpGet": {"port": 80}}
KEEP = {"helm.sh/resource-policy": "keep"}


def name_of(obj):
    return obj["metadata"]["name"]


def pod(live):
    return live["spec"]["template"]["spec"]


def main(live):
    return pod(live)["containers"][0]


def managers(live):
    return {entry["manager"] for entry in live["metadata"]["managedFields"] if "subresource" not in entry}


def edit_pod(cluster, app, manager="kubectl-edit", spec=None, **container):
    changes = {"containers": [{"name": "main", **container}], **(spec or {})}
    cluster.patch(app, {"spec": {"template": {"spec": changes}}}, manager=manager, kind="strategic-merge")


def update(cluster, version, objects):
    """Applies a release, and checks that `diff` foretold it and that a second apply changes nothing."""

    def lines(text):
        return [line for line in text.split("\n") if line[:1] in "+-" and line and "/revision" not in line]

    files, before = {"10_app": objects}, {name_of(obj): cluster.get(obj) for obj in objects}
    _, foretold = diff(cluster, version, files)
    rollout = cluster.roll(version, files, wait_workloads=False)
    after = {name_of(obj): cluster.get(obj) for obj in objects}
    for name in filter(before.get, before):
        assert foretold[name]["action"] != "fail", foretold[name]
        assert lines(foretold[name]["diff"]) == lines(unified(before[name], after[name])), name
    cluster.forget_release()  # So that every manifest is sent.
    assert cluster.roll(version, files, wait_workloads=False).changes == {}
    return after, rollout


def test_what_helm_and_kubectl_set_goes_and_what_people_and_controllers_set_stays(cluster, ns, run, tmp_path):
    def old(name):
        extra = {"hostNetwork": True, "nodeSelector": {"pool": "old"}}
        return deployment(
            name, ns, spec=IDLE, annotations=KEEP, pod=extra, securityContext={"privileged": True}
        )

    for name, flags in (("helm4", []), ("helm3", ["--server-side=false"])):
        chart = {
            "Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}",
            "templates/a.yaml": yaml.dump(old(name)),
        }
        run("helm", "install", name, write_files(tmp_path / name, chart), *flags)
    run("kubectl", "apply", "-f-", obj=old("client"))
    run("kubectl", "apply", "--server-side", "-f-", obj=old("server"))
    run("kubectl", "create", "-f-", obj=old("create"))
    cluster.create(deployment("replace", ns, spec=IDLE), "kubectl-create")
    run("kubectl", "replace", "-f-", obj=old("replace"))
    cluster.apply(old("flux"), "kustomize-controller")
    cluster.create(old("argo"), "argocd-controller")
    names = ["helm4", "helm3", "client", "server", "create", "replace", "flux", "argo"]
    new = [deployment(name, ns, spec=IDLE) for name in names]
    run("kubectl", "label", "deployments", "--all", "team=a")
    run("kubectl", "rollout", "restart", "deployments")
    run("kubectl", "set", "env", "deployments", "--all", "BY_HAND=1")
    for app in new:
        edit_pod(cluster, app, "Reloader", env=[{"name": "HASH", "value": "1"}])

    after, _ = update(cluster, "1.0.0", [*new, deployment("fresh", ns, spec=IDLE)])
    for name in names:
        live = after[name]
        assert {entry["name"] for entry in main(live).pop("env")} == {"BY_HAND", "HASH"}
        assert pod(live) == pod(after["fresh"]), name
        assert live["metadata"]["labels"] == {"team": "a"}
        assert live["metadata"]["annotations"].keys() - {"deployment.kubernetes.io/revision"} == KEEP.keys()
        assert "kubectl.kubernetes.io/restartedAt" in live["spec"]["template"]["metadata"]["annotations"]


def test_a_tool_s_fields_go_from_an_object_that_was_adopted_earlier(cluster, ns, run, monkeypatch):
    app = deployment("app", ns, spec=IDLE)
    cluster.create(deployment("app", ns, spec=IDLE, pod={"hostNetwork": True}), "helm")
    eventually(lambda: cluster.get(app)["status"].get("observedGeneration"))
    settings = config_map("settings", ns, data={"a": "1"})
    cluster.create(config_map("settings", ns, data={"a": "1", "old": "1"}), "helm")
    with monkeypatch.context() as earlier_version:
        earlier_version.setattr("cvo.apply.managed_fields.deploy_tool", lambda _: None)
        cluster.roll("1.0.0", {"10_app": [app, settings]})
    assert pod(cluster.get(app))["hostNetwork"]

    after, _ = update(cluster, "1.0.0", [app, settings])
    assert ("hostNetwork" in pod(after["app"]), after["settings"]["data"]) == (False, {"a": "1"})

    run("kubectl", "rollout", "undo", "deployment/app")
    assert pod(cluster.get(app))["hostNetwork"]
    cluster.roll("1.0.0", {"10_app": [app, settings]})
    assert pod(cluster.get(app)) == pod(after["app"])


def test_adoption_keeps_defaults_allocations_and_data(cluster, ns, group, run):
    def claim(**spec):
        size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        return manifest("v1", "PersistentVolumeClaim", "claim", ns, spec=size | spec)

    web = service("web", ns, [{"port": 80}])
    web["spec"]["type"] = "NodePort"
    same = [
        deployment("app", ns, spec=IDLE, livenessProbe=PROBE, pod={"serviceAccountName": "default"}),
        workload("StatefulSet", "db", ns, spec=IDLE),
        job("once", ns),
        web,
    ]
    before = {name_of(obj): cluster.create(obj, "helm") for obj in same}
    bound = claim(volumeName="disk", storageClassName="slow")
    bound["metadata"]["labels"] = {"old": "1"}
    cluster.create(bound, "kubectl-create")
    run("kubectl", "create", "secret", "generic", "typed", "--from-literal=password=x")
    cluster.create(secret("shell", ns, stringData={"password": "x"}), "helm")
    cluster.apply(secret("chart", ns, stringData={"a": "1", "old": "x"}), "helm")
    secrets = [secret(name, ns, stringData={"a": "1"}) for name in ("typed", "chart")]
    cluster.create(crd(group))
    cluster.create(widget(group, ns, {"a": 1, "tuning": {"old": 1}}), "helm")
    cluster.patch(widget(group, ns), {"spec": {"tuning": {"theirs": 1}}}, manager="operator")

    # A manifest that is refused must not cost the next one its knowledge of who set what.
    cluster.fail("1.0.0", {"10_app": claim(accessModes=["ReadWriteMany"])})
    cluster.forget_release()
    after, rollout = update(
        cluster, "1.0.0", [*same, claim(), *secrets, secret("shell", ns), widget(group, ns, {"a": 1})]
    )
    assert after["one"]["spec"] == {"a": 1, "tuning": {"theirs": 1}}
    for name, live in before.items():
        assert (after[name]["spec"], "helm" in managers(after[name])) == (live["spec"], False)
    assert (after["claim"]["spec"]["volumeName"], after["claim"]["metadata"].get("labels")) == ("disk", None)
    assert "refuses to remove spec.storageClassName, spec.volumeName" in rollout.warnings
    assert [set(after[name]["data"]) for name in ("typed", "shell", "chart")] == [
        {"a", "password"},
        {"password"},
        {"a"},
    ]


def test_adoption_keeps_a_volume_s_claim_a_node_port_and_a_typed_password(cluster, ns, run):
    def volume(**spec):
        disk = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/a"}}
        return manifest("v1", "PersistentVolume", ns, spec=disk | spec)

    def web(*ports, kind="NodePort"):
        obj = service("web", ns, list(ports))
        obj["spec"]["type"] = kind
        return obj

    binding = {"claimRef": {"name": "claim", "namespace": ns}, "storageClassName": "slow"}
    cluster.create(volume(**binding, mountOptions=["old"]), "helm")
    cluster.create(web({"name": "a", "port": 80, "nodePort": 30007}, {"name": "b", "port": 81}), "helm")
    run("kubectl", "apply", "-f-", obj=secret("piped", ns, stringData={"password": "x"}))
    piped = secret("piped", ns, stringData={"a": "1"})

    after, _ = update(cluster, "1.0.0", [volume(), web({"name": "renamed", "port": 80}), piped])
    assert {key: after[ns]["spec"].get(key) for key in (*binding, "mountOptions")} == binding | {
        "mountOptions": None
    }
    assert [(port["name"], port["nodePort"]) for port in after["web"]["spec"]["ports"]] == [
        ("renamed", 30007)
    ]
    assert after["piped"]["data"].keys() == {"a", "password"}
    after, _ = update(cluster, "1.0.1", [web({"name": "renamed", "port": 80}, kind="ClusterIP")])
    assert "nodePort" not in after["web"]["spec"]["ports"][0]
    cluster.delete(volume())


def test_kubectl_is_a_hand_edit_once_cvo_has_applied_the_object(cluster, ns, run):
    def objects(**added):
        return [config_map(name, ns, data={"a": "1"} | added) for name in ("client", "server", "replace")]

    cluster.roll("1.0.0", {"10_app": objects()})
    commands = (["apply"], ["apply", "--server-side"], ["replace"])
    for command, edited in zip(commands, objects(typed="x"), strict=True):
        run("kubectl", *command, "-f-", obj=edited)
    after, _ = update(cluster, "1.0.1", objects(new="1"))
    assert [live["data"] for live in after.values()] == [{"a": "1", "new": "1", "typed": "x"}] * 3


def test_the_resident_leaves_the_claim_of_a_tool_that_takes_an_object_over(cluster, ns):
    taken, marker = (config_map(name, ns, data={"a": "1"}) for name in ("taken", "marker"))
    resident = cluster.reside("1.0.0", {"10_app": [taken, marker]}, resync=0.1).at_rest()
    labels = {"kustomize.toolkit.fluxcd.io/name": "apps"}
    cluster.apply(taken | {"metadata": taken["metadata"] | {"labels": labels}}, "kustomize-controller")
    reads = cluster.requests("GET", "configmaps")
    eventually(lambda: cluster.requests("GET", "configmaps") > reads + 6)
    cluster.patch(marker, {"data": {"a": "2"}})
    resident.await_event("Repaired", "marker")
    assert (resident.names("Repaired"), cluster.get(taken)["metadata"].get("labels")) == (["marker"], labels)


def hooks(name, bundle, timeout=1):
    hook = {"name": "a.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"]}
    target = {"url": "https://127.0.0.1:1/never-called", "caBundle": bundle}
    webhooks = [hook | {"clientConfig": target, "timeoutSeconds": timeout}]
    return manifest(
        "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", name, webhooks=webhooks
    )


def test_a_placeholder_stays_as_it_was_filled(cluster, ns, group):
    definition = crd(group)
    config = {"url": "https://127.0.0.1:1/never-called", "caBundle": "Cg=="}
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": config}
    definition["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}

    def objects(n):
        targets = [{"name": "a", "token": "", "size": n}, {"url": "b", "token": ""}]
        return [
            hooks(f"{ns}-empty", "", n),
            hooks(f"{ns}-blank", "Cg==", n),
            definition,
            widget(group, ns, {"targets": targets[:: 1 if n == 1 else -1], "peers": []}),
            secret("password", ns, stringData={"word": ""}),
            config_map("settings", ns, data={"filled": "", "edited": "", "emptied": "x" if n == 1 else ""}),
        ]

    _, _, _, custom, password, settings = old = objects(1)
    cluster.create(config_map("settings", ns, data={"emptied": "x"}), "installer")
    cluster.roll("1.0.0", {"10_app": old})
    bundle = base64.b64encode((cluster.folder.path / "ca.crt").read_bytes()).decode()
    cluster.patch(old[0], hooks(f"{ns}-empty", bundle), manager="injector")
    cluster.patch(old[1], hooks(f"{ns}-blank", bundle), manager="kubectl-patch")
    cluster.patch(definition, {"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": bundle}}}}})
    targets = [{"name": "a", "token": "A", "size": 1}, {"url": "b", "token": "B"}]
    cluster.patch(custom, {"spec": {"targets": targets, "peers": ["p"]}}, manager="operator")
    cluster.patch(password, {"data": {"word": "eA=="}}, manager="kubectl-client-side-apply")
    cluster.patch(settings, {"data": {"filled": "x"}}, manager="operator")
    cluster.patch(settings, {"data": {"edited": "x"}}, manager="kubectl-edit")

    after, _ = update(cluster, "1.0.1", objects(2))
    for name in (f"{ns}-empty", f"{ns}-blank"):
        hook = after[name]["webhooks"][0]
        assert (hook["clientConfig"]["caBundle"], hook["timeoutSeconds"]) == (bundle, 2)
    assert after[name_of(definition)]["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"] == bundle
    assert after["one"]["spec"] == {"targets": [targets[1], targets[0] | {"size": 2}], "peers": ["p"]}
    assert after["password"]["data"] == {"word": "eA=="}
    assert after["settings"]["data"] == {"filled": "x", "edited": "", "emptied": ""}


def test_a_secret_s_key_stays_filled_although_the_server_names_no_owner(cluster, ns):
    def passwords(word):
        return [secret(name, ns, stringData={"word": word}) for name in ("helm4", "untracked", "by-hand")]

    helm4, untracked, by_hand = passwords("x")
    cluster.apply(helm4, "helm")
    cluster.create(untracked)
    cluster.patch(untracked, {"metadata": {"managedFields": [{}]}})
    cluster.roll("1.0.0", {"10_app": passwords("")[2]})
    cluster.apply(by_hand, "kubectl")
    after, _ = update(cluster, "1.0.1", passwords(""))
    assert [live["data"] for live in after.values()] == [{"word": "eA=="}] * 3


def test_the_resident_does_not_fight_over_a_placeholder(cluster, ns, group):
    custom, marker = (
        widget(group, ns, {"targets": [{"name": "a", "token": ""}]}),
        config_map("m", ns, data={"a": "1"}),
    )
    resident = cluster.reside("1.0.0", {"10_app": [hooks(ns, ""), crd(group), custom, marker]}).at_rest()
    for turn in range(7):
        token = base64.b64encode(b"%d" % turn).decode()
        cluster.patch(hooks(ns, ""), hooks(ns, token), manager="injector")
        cluster.patch(custom, {"spec": {"targets": [{"name": "a", "token": token}]}}, manager="operator")
        eventually(lambda: "cvo-kept" in managers(cluster.get(custom)))
    cluster.patch(marker, {"data": {"stray": "1"}}, manager="helm")
    resident.await_event("Repaired", "m")
    assert (resident.names("Repaired"), resident.of("DriftHeld")) == (["m"], [])
    assert cluster.get(hooks(ns, ""))["webhooks"][0]["clientConfig"]["caBundle"] == token
    assert cluster.get(custom)["spec"]["targets"][0]["token"] == token


def test_what_cannot_stand_beside_the_manifest_goes_and_nothing_else(cluster, ns, group):
    text = {"type": "string"}
    source = {"type": "object", "properties": dict.fromkeys(("git", "oci", "note"), text)}
    schema = {
        "type": "object",
        "properties": {"source": source | {"oneOf": [{"required": ["git"]}, {"required": ["oci"]}]}}
        | dict.fromkeys(("a", "b", "id", "note"), text),
        "x-kubernetes-validations": [
            {"rule": "!(has(self.a) && has(self.b))"},
            {"rule": "!has(oldSelf.id) || has(self.id)", "message": "id cannot be removed"},
        ],
    }

    def app(name, **fields):
        return deployment(name, ns, spec=IDLE, **fields)

    probe, dropped = app("probe", livenessProbe=PROBE), app("dropped", livenessProbe=PROBE)
    volume = app("volume", pod={"volumes": [{"name": "v", "emptyDir": {}}]})
    env, limits = app("env", env=[{"name": "A", "value": "1"}]), app("limits")
    port = app("port", ports=[{"name": "http", "containerPort": 80}])
    web, custom = service("web", ns, [{"port": 80}]), widget(group, ns, {"source": {"git": "g"}, "a": "1"})
    web["spec"]["type"] = "ClusterIP"
    moved = config_map("moved", ns, data={"a": "1"})
    same = [probe, volume, env, port, web, moved, crd(group, schema), custom]
    cluster.roll("1.0.0", {"10_app": [*same, dropped, limits]})
    before = {name_of(obj): cluster.get(obj) for obj in same}

    edit_pod(cluster, probe, livenessProbe={"httpGet": None, "tcpSocket": {"port": 80}, "periodSeconds": 7})
    edit_pod(cluster, dropped, livenessProbe={"periodSeconds": 7})
    edit_pod(cluster, volume, spec={"volumes": [{"name": "v", "emptyDir": None, "hostPath": {"path": "/"}}]})
    edit_pod(
        cluster,
        env,
        env=[{"name": "A", "value": None, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
    )
    edit_pod(
        cluster,
        port,
        ports=[{"containerPort": 80, "$patch": "delete"}, {"name": "http", "containerPort": 81}],
    )
    edit_pod(cluster, limits, resources={"limits": {"cpu": "1", "memory": "1Gi"}})
    cluster.patch(moved, {"data": None, "binaryData": {"a": "eA==", "b": "eA=="}}, manager="kubectl-edit")
    balanced = {"type": "LoadBalancer", "loadBalancerSourceRanges": ["192.0.2.0/24"]}
    cluster.patch(web, {"spec": balanced | {"externalTrafficPolicy": "Local"}}, manager="kubectl-edit")
    edited = {"source": {"git": None, "oci": "o", "note": "n"}, "a": None, "b": "1", "id": "7", "note": "n"}
    cluster.patch(custom, {"spec": edited}, manager="kubectl-edit")

    after, _ = update(
        cluster, "1.0.1", [*same, app("dropped"), app("limits", resources={"requests": {"cpu": "2"}})]
    )
    for name in ("volume", "env", "port", "web"):
        assert after[name]["spec"] == before[name]["spec"]
    assert main(after["probe"])["livenessProbe"] == main(before["probe"])["livenessProbe"] | {
        "periodSeconds": 7
    }
    assert (after["moved"]["data"], after["moved"]["binaryData"]) == ({"a": "1"}, {"b": "eA=="})
    assert "livenessProbe" not in main(after["dropped"])
    assert main(after["limits"])["resources"] == {"requests": {"cpu": "2"}, "limits": {"memory": "1Gi"}}
    assert after["one"]["spec"] == {"source": {"git": "g", "note": "n"}, "a": "1", "id": "7", "note": "n"}


def test_a_write_is_repeated_after_a_change_of_the_status_and_not_of_the_spec(cluster, ns):
    app = deployment("app", ns, spec=IDLE)
    deployments = Resource("apps/v1", "Deployment", "deployments", True)

    async def label(stale):
        async with connect(ConnectionOptions(cluster.kubeconfig)) as client:

            def write(latest):
                metadata = {"resourceVersion": latest["metadata"]["resourceVersion"], "labels": {"a": "1"}}
                return client.patch(deployments, latest, {"metadata": metadata})

            return await despite_status(client, deployments, stale, write)

    stale = cluster.create(app)
    eventually(lambda: cluster.get(app)["status"].get("observedGeneration"))
    assert asyncio.run(label(stale))["metadata"]["labels"] == {"a": "1"}
    cluster.patch(app, {"spec": {"paused": True}})
    with pytest.raises(ApiError, match="has been modified"):
        asyncio.run(label(stale))


def test_a_count_that_a_release_leaves_to_an_autoscaler_stays(cluster, ns, group):
    def hpa(name, kind="Deployment", version="apps/v1"):
        target = {"apiVersion": version, "kind": kind, "name": name}
        spec = {"scaleTargetRef": target, "maxReplicas": 9}
        return manifest("autoscaling/v2", "HorizontalPodAutoscaler", f"for-{name}", ns, spec=spec)

    def apps(**spec):
        names = ("adopted", "before", "after", "keda", "outside", "alone")
        return [deployment(name, ns, spec={"paused": True} | spec) for name in names]

    scalable, scaler = crd(group), crd(group, kind="Scaler")
    scale = {"specReplicasPath": ".spec.pool.size", "statusReplicasPath": ".status.size"}
    scalable["spec"]["versions"][0]["subresources"] = {"scale": scale}
    adopted, *old = apps(replicas=6)
    cluster.create(adopted, "helm")
    cluster.roll(
        "1.0.0", {"10_app": [scalable, scaler, *old, widget(group, ns, {"pool": {"size": 6}, "port": 1})]}
    )
    cluster.create(hpa("outside"))

    keda = manifest(f"{group}/v1", "Scaler", "scaler", ns, spec={"scaleTargetRef": {"name": "keda"}})
    later = [hpa("after"), hpa("adopted"), keda, hpa("one", "Widget", f"{group}/v1")]
    after, _ = update(cluster, "1.0.1", [scalable, scaler, hpa("before"), *apps(), widget(group, ns), *later])
    assert [after[name_of(app)]["spec"]["replicas"] for app in apps()] == [6, 6, 6, 6, 6, 1]
    assert after["one"]["spec"] == {"pool": {"size": 6}}


def test_an_export_applies_over_its_object_and_without_it(cluster, ns, run):
    owner = cluster.create(config_map("owner", ns))
    owned = config_map("owned", ns, data={"a": "1"})
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}
    owned["metadata"]["ownerReferences"] = [reference]
    objects = [deployment("app", ns, spec=IDLE), service("web", ns, [{"port": 80}]), job("once", ns), owned]
    run("kubectl", "apply", "-f-", obj={"apiVersion": "v1", "kind": "List", "items": objects})
    eventually(lambda: cluster.get(objects[0])["status"].get("observedGeneration"))
    names = [f"{obj['kind']}/{name_of(obj)}" for obj in objects]
    exported = json.loads(run("kubectl", "get", *names, "-ojson", "--show-managed-fields"))["items"]

    after, _ = update(cluster, "1.0.0", exported)
    assert [after[name_of(obj)].get("spec") for obj in exported] == [obj.get("spec") for obj in exported]
    assert after["owned"]["metadata"]["ownerReferences"] == [reference]
    ours = next(e for e in after["app"]["metadata"]["managedFields"] if e["manager"] == "cvo")
    assert "/revision" not in str(ours)

    for obj in (*objects, owner):
        cluster.delete(obj)
    cluster.roll("1.0.1", {"10_app": exported})
    assert "ownerReferences" not in cluster.get(owned)["metadata"]
    assert cluster.get(objects[2])["status"]["succeeded"] == 1


def test_an_object_that_cvo_shares_with_a_controller_costs_one_write(cluster, ns):
    def objects(n):
        return {"10_app": [hooks(ns, "", n), deployment("app", ns, f"a:{n}", {"paused": True})]}

    cluster.roll("1.0.0", objects(1))
    cluster.patch(hooks(ns, ""), hooks(ns, "eA=="), manager="injector")
    cluster.patch(deployment("app", ns), {"spec": {"replicas": 3}}, "scale", manager="autoscaler")
    count, lists = len(cluster.writes()), cluster.requests("LIST", "horizontalpodautoscalers")
    cluster.roll("1.0.1", objects(2))
    assert len([path for _, path in cluster.writes()[count:] if ns in path]) == 2
    assert cluster.requests("LIST", "horizontalpodautoscalers") == lists
