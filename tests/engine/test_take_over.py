"""Releases of components over what the real helm and kubectl installed, and their ignored fields."""

import asyncio
import base64
import json
import os
import shlex

import pytest

from cvo.apply.diff import unified
from cvo.cli.render.diff import as_json, as_text
from cvo.engine.bus import EventBus
from cvo.engine.diff_release import diff_release
from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.payload.options import LoadOptions
from cvo.status.decide_rollout import RolloutOptions
from tests.engine.test_prune import fates
from tests.support.manifests import (
    CREATE_ONLY,
    config_map,
    crd,
    deployment,
    manifest,
    secret,
    widget,
    write_files,
)
from tests.support.runs import Resident, Rollout
from tests.support.tools import tool
from tests.support.waiting import eventually

CONTAINERS = "spec.template.spec.containers"
PASSWORD = """{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"},
"stringData": {"password": "{{ randAlphaNum 16 }}", "user": "admin"}}"""
LOOKED_UP = '{{- $old := lookup "v1" "Secret" .Release.Namespace "login" }}\n' + PASSWORD.replace(
    "randAlphaNum 16", "($old.data).password | default (randAlphaNum 16 | b64enc) | b64dec"
)
CHECKSUM = "{{ include (print $.Template.BasePath `/1.yaml`) . | sha256sum }}"


@pytest.fixture
def release(tmp_path, ns, monkeypatch):
    """Writes a release of one component, "shop", and returns its folder."""
    monkeypatch.setenv("PATH", f"{tool('helm').parent}{os.pathsep}{os.environ['PATH']}")

    def write(version, objects, ignore=None, chart=False):
        texts = [each if isinstance(each, str) else json.dumps(each) for each in objects]
        files = {f"shop/templates/{number}.yaml": text for number, text in enumerate(texts)}
        if chart:
            files["shop/Chart.yaml"] = f"apiVersion: v2\nname: shop\nversion: {version}"
        ignores = (f'{{ kind = "{kind}", fields = {json.dumps(f)} }}' for kind, f in (ignore or {}).items())
        files["cvo.toml"] = (
            f'version = "{version}"\n[[component]]\nname = "shop"\nnamespace = "{ns}"\n'
            f'{"chart" if chart else "path"} = "shop"\nignore = [{", ".join(ignores)}]'
        )
        return write_files(tmp_path / version, files)

    return write


def diff(cluster, folder):
    """The changes by name, the text, and the warnings."""
    options, events = LoadOptions(folder), []

    async def work():
        async with connect(ConnectionOptions(cluster.kubeconfig)) as client:
            return await diff_release(
                client, options, options.load(), RolloutOptions(), EventBus(events.append)
            )

    result = asyncio.run(work())
    changes = {c["task"]["name"]: c for level in as_json(result, [])["levels"] for c in level["changes"]}
    return changes, as_text(result, colour=False), [e.message for e in events if hasattr(e, "message")]


def roll(cluster, folder, **settings):
    return Rollout(cluster.kubeconfig, folder, **settings).wait()


def taken(changes):
    return {name: change["takenFrom"] for name, change in changes.items() if change["takenFrom"]}


def changed_lines(text):
    return [line for line in text.splitlines() if line[0] in "+-" and "/revision" not in line]


def running(cluster, ns, count):
    def uids():
        pods = [pod for pod in cluster.pods(ns) if pod["status"]["phase"] == "Running"]
        return len(pods) == count and {pod["metadata"]["uid"] for pod in pods}

    return eventually(uids)


# Helm 3 never applies server-side.
@pytest.mark.parametrize(
    ("server_side", "password"), [("true", LOOKED_UP), ("false", PASSWORD)], ids=["4", "3"]
)
def test_a_chart_that_helm_installed_keeps_its_pods_and_password_and_is_then_pruned(
    cluster, ns, run, release, server_side, password
):
    web = deployment("web", ns)
    web["spec"]["template"]["metadata"]["annotations"] = {"checksum": CHECKSUM}
    final = config_map("final", ns, data={"a": "1"})
    final["metadata"]["finalizers"] = ["example.com/hold"]
    kept = config_map("kept", ns, annotations={"helm.sh/resource-policy": "keep"})
    test = config_map("test", ns, annotations={"helm.sh/hook": "test"})
    first = release("1.0.0", [web, password, config_map("old", ns), final, kept, test], chart=True)
    run("helm", "install", "shop", first / "shop", f"--server-side={server_side}")
    pods, login = running(cluster, ns, 1), cluster.get(secret("login", ns))["data"]

    reconfigured = release("1.0.1", [web, password, final | {"data": {"a": "2"}}], chart=True)
    assert "checksum" in diff(cluster, reconfigured)[0]["web"]["diff"]
    changes, text, (warning,) = diff(cluster, first)
    assert taken(changes) == dict.fromkeys(("web", "login", "old", "final", "kept"), "Helm")
    assert f'take over deployment "{ns}/web" from Helm (' in text
    assert "@@" not in text
    assert f'Would take over 5 objects from Helm\'s release "{ns}/shop"' in text
    assert roll(cluster, first).warnings == warning
    assert {pod["metadata"]["uid"] for pod in cluster.pods(ns)} == pods
    changes, text, warnings = diff(cluster, first)
    assert (taken(changes), warnings, "Nothing would change" in text) == ({}, [warning], True)

    run(*shlex.split(warning.rpartition(": ")[2]))
    assert [(each["metadata"]["name"], each["data"]) for each in cluster.list(secret("", ns))] == [
        ("login", login)
    ]
    pruning = roll(cluster, release("1.1.0", [config_map("old", ns)], chart=True), prune=True)
    assert fates(pruning) == {"web": "deleted", "final": "deleted", "kept": "kept", "login": "kept"}
    assert "Helm" not in pruning.warnings


def test_what_kubectl_installed_is_taken_over_and_what_it_only_patched_is_not(
    cluster, ns, run, release, tmp_path
):
    ways = {"client": ["apply"], "server": ["apply", "--server-side"], "created": ["create"]}
    ours = {name: deployment(name, ns) for name in ways} | {
        "bare": manifest("v1", "ServiceAccount", "bare", ns)
    }
    account = manifest("v1", "ServiceAccount", "default", ns, automountServiceAccountToken=False)
    others = [
        account,
        config_map("seed", ns, annotations=CREATE_ONLY),
        config_map("flux", ns, data={"a": "1"}),
    ]
    for name, way in ways.items():
        run("kubectl", *way, "-f-", obj=ours[name])
    cluster.create(ours["bare"], "kubectl-create")
    eventually(lambda: cluster.get(account))
    app = config_map("app", ns, data={"a": "1"})
    files = {
        "kustomization.yaml": "resources: [all.yaml]",
        "all.yaml": "\n---\n".join(map(json.dumps, [app, *others])),
    }
    run("kubectl", "apply", "-k", write_files(tmp_path / "k", files))
    cluster.apply(others[-1], "kustomize-controller")
    pods = running(cluster, ns, 3)

    first = release("1.0.0", [app, *ours.values(), *others])
    changes, text, _ = diff(cluster, first)
    assert taken(changes) == dict.fromkeys(("app", *ours), "kubectl")
    assert f'take over deployment "{ns}/client" from kubectl (' in text
    assert "Took over 5 objects from kubectl" in str(roll(cluster, first).events)
    assert {pod["metadata"]["uid"] for pod in cluster.pods(ns)} == pods
    assert fates(roll(cluster, release("1.1.0", [app]), prune=True)) == (
        dict.fromkeys(ours, "deleted") | dict.fromkeys(("default", "seed", "flux"), "kept")
    )


def test_a_numbered_layout_takes_nothing_over_for_pruning(cluster, ns):
    app, old = config_map("app", ns), config_map("old", ns, data={"a": "1"})
    cluster.create(old, "helm")
    cluster.roll("1.0.0", {"10_app": [app, old]})
    (pruned,) = cluster.roll("1.0.1", {"10_app": app}, prune=True).of("Pruned")
    assert pruned["why"] == "cvo did not create it"


@pytest.mark.parametrize("owner", ["cvo", "helm"])
def test_a_field_stays_for_as_long_as_it_is_ignored_and_is_then_owned_again(
    cluster, ns, group, release, owner
):
    def objects(n):
        env = [{"name": name, "value": str(n)} for name in "ABC"]
        ports = [{"name": "web", "containerPort": 80 + n}]
        web = deployment(
            "web",
            ns,
            f"app.invalid/app:{n}",
            {"replicas": 0, "minReadySeconds": n},
            env=env,
            ports=ports,
            args=[f"a{n}", f"b{n}"],
        )
        web["metadata"]["annotations"] = {"a.b/c": "1"} if n == 1 else {}
        custom = widget(
            group, ns, {"parts": [{"name": "x", "size": n, "colour": n}]} | ({"new": 1} if n > 1 else {})
        )
        return [web, secret("login", ns, stringData={"p": str(n), "q": str(n)}), custom]

    def state():
        web, login, custom = map(cluster.get, objects(1))
        (main,) = web["spec"]["template"]["spec"]["containers"]
        return {
            "seconds": web["spec"]["minReadySeconds"],
            "note": web["metadata"].get("annotations", {}).get("a.b/c"),
            "image": main["image"][-1],
            "env": [each["name"] + each["value"] for each in main["env"]],
            "ports": [each["containerPort"] for each in main["ports"]],
            "args": main["args"],
            "login": [base64.b64decode(value).decode() for value in login["data"].values()],
            "custom": custom["spec"],
        }

    def update(version, n, ignore):
        folder, before = (
            release(version, [crd(group), *objects(n)], ignore),
            list(map(cluster.get, objects(1))),
        )
        changes = diff(cluster, folder)[0]
        assert not roll(cluster, folder).warnings
        for old in before:
            done = unified(old, cluster.get(old))
            assert changed_lines(changes[old["metadata"]["name"]]["diff"]) == changed_lines(done)
        return state()

    inside = ("[*].image", "[name=main].env[name=B]", "[0].args[1]", "[0].ports[0].containerPort")
    ignore = {
        "Deployment": [
            "spec.minReadySeconds",
            'metadata.annotations["a.b/c"]',
            *(CONTAINERS + p for p in inside),
        ],
        "Secret": ["stringData.p"],
        "Widget": ["spec.parts[name=x].size", "spec.new"],
    }
    if owner == "cvo":
        roll(cluster, release("1.0.0", [crd(group), *objects(1)]))
    else:
        for each in (crd(group), *objects(1)):
            cluster.apply(each, owner)
    for n in (2, 3):
        assert update(f"{n}.0.0", n, ignore) == {
            "seconds": 1,
            "note": "1",
            "image": "1",
            "env": [f"A{n}", "B1", f"C{n}"],
            "ports": [81],
            "args": [f"a{n}", "b1"],
            "login": ["1", str(n)],
            "custom": {"parts": [{"name": "x", "size": 1, "colour": n}]},
        }
    assert update("4.0.0", 3, {}) == {
        "seconds": 3,
        "note": None,
        "image": "3",
        "env": ["A3", "B3", "C3"],
        "ports": [83],
        "args": ["a3", "b3"],
        "login": ["3", "3"],
        "custom": {"parts": [{"name": "x", "size": 3, "colour": 3}], "new": 1},
    }


@pytest.mark.parametrize("password", [PASSWORD, LOOKED_UP], ids=["made up", "looked up"])
def test_a_resident_repairs_neither_an_ignored_field_nor_a_rotated_password(cluster, ns, release, password):
    cluster.apply(secret("login", ns, stringData={"password": "generated"}), "helm")
    web, login = (
        deployment("web", ns, spec={"replicas": 0, "minReadySeconds": 1, "revisionHistoryLimit": 1}),
        secret("login", ns),
    )
    ignore = {"Deployment": ["spec.minReadySeconds", "spec.pasued", "spec.replica"]}
    resident = Resident(cluster.kubeconfig, release("1.0.0", [web, password], ignore, chart=True))
    try:
        resident.at_rest()
        assert cluster.get(web)["spec"]["minReadySeconds"] == 1
        cluster.patch(web, {"spec": {"minReadySeconds": 5, "revisionHistoryLimit": 5}})
        cluster.patch(login, {"stringData": {"password": "rotated", "user": "other"}})
        for name in ("web", "login"):
            resident.await_event("Repaired", name)
    finally:
        resident.stop()
    spec, data = cluster.get(web)["spec"], cluster.get(login)["data"]
    assert (spec["minReadySeconds"], spec["revisionHistoryLimit"]) == (5, 1)
    assert [base64.b64decode(value) for value in data.values()] == [b"rotated", b"admin"]
    assert "cvo.toml:6: Deployment has no spec.replica: did you mean spec.replicas?" in resident.warnings
    assert 'ignores spec.pasued in "shop", but no Deployment has such a field' in resident.warnings
