"""The rest of a release's life, on the local cluster and on kind, where its pods are real."""

import json
import shutil

import pytest

from cvo.testenv import kind
from tests.support.contents import contents
from tests.support.manifests import claim, config_map, deployment, job, namespace, operator, secret, service
from tests.support.waiting import eventually

NAMESPACES = ("life", "life-ant", "life-bee", "life-shared")


@pytest.fixture(params=["local", pytest.param("kind", marks=pytest.mark.kind)])
def target(request):
    """A cluster, and an image that has Python."""
    if request.param == "local":
        cluster, image = request.getfixturevalue("cluster"), "app.invalid/app:1"
    else:
        cluster, images = (request.getfixturevalue(name) for name in ("shared_kind", "image_builds"))
        image = images["examples"].result()[0]
        kind.load(cluster.folder.context, [image])
    yield cluster, image
    cluster.stop_runs()
    for name in NAMESPACES:
        cluster.delete(namespace(name))
    cluster.forget_release()


def server(name, ns, image, version, crashes=False):
    script = (
        "raise SystemExit(1)" if crashes else "import http.server as h; h.test(h.SimpleHTTPRequestHandler)"
    )
    return deployment(
        name,
        ns,
        image,
        simulate="crash" if crashes else None,
        pod={"terminationGracePeriodSeconds": 1},
        command=["python3", "-c", script],
        env=[{"name": "VERSION", "value": version}],
        readinessProbe={"tcpSocket": {"port": 8000}, "periodSeconds": 1},
    )


def held(cluster, ns):
    kinds = (config_map, secret, claim, deployment, job)
    return contents(cluster, *(each("any", ns) for each in kinds), service("any", ns, []))


def running_versions(cluster, ns):
    pods = cluster.pods(ns, fieldSelector="status.phase!=Succeeded,status.phase!=Failed")
    return sorted(pod["spec"]["containers"][0]["env"][0]["value"] for pod in pods)


@pytest.mark.cluster
def test_a_failed_minor_update_is_rolled_back_after_its_folder_is_deleted(target):
    (cluster, image), ns = target, "life"

    def release(version, *more):
        files = {
            "10_base": [namespace(ns), secret("key", ns, stringData={"key": f"key of {version}"}), *more],
            "20_migrate": job(f"migrate-{version}", ns, image, command=["python3", "-c", ""]),
            "30_app": [
                service("app", ns, [{"port": 80}]),
                server("app", ns, image, version, crashes=bool(more)),
            ],
        }
        return cluster.release(version, files)

    folders = [release("1.0.0"), release("1.1.0", config_map("added", ns), claim("data", ns))]
    cluster.spawn(folders[0]).wait()
    before = held(cluster, ns)
    update = cluster.spawn(folders[1])
    update.blocked("app", "CrashLoopBackOff")
    update.process.terminate()
    update.wait(1)
    for folder in folders:
        shutil.rmtree(folder)

    run = cluster.roll_back().wait()
    after = held(cluster, ns)
    assert after.pop(("PersistentVolumeClaim", "data"))
    assert after == before
    assert running_versions(cluster, ns) == ["1.0.0"]
    assert 'migrate-1.1.0" ran for a later release' in run.warnings
    assert cluster.history() == [("1.0.0", "Completed"), ("1.1.0", "Partial"), ("1.0.0", "Completed")]
    assert cluster.cvo("status").returncode == 0


@pytest.mark.cluster
def test_two_named_releases_update_at_once_and_one_is_uninstalled(target):
    (cluster, image), names = target, ("ant", "bee")

    def start(name, version):
        ns = f"life-{name}"
        base = [namespace(ns), namespace("life-shared"), config_map(name, "life-shared", data={"v": version})]
        files = {"10_base": base, "20_app": server("app", ns, image, version)}
        # Neither can finish before the test has seen both at work.
        gate = {"30_gate": operator(name, version)}
        return cluster.spawn(cluster.release(version, files | gate), "--name", name)

    def listed():
        releases = json.loads(cluster.cvo("list", "-o", "json").stdout)["releases"]
        return [(each["name"], each["version"], each["state"]) for each in releases]

    for version in ("1.0.0", "1.1.0"):
        runs = {name: start(name, version) for name in names}
        for name, run in runs.items():
            run.blocked(name)
        for name, run in runs.items():
            cluster.report(name, version)
            run.wait()
    assert listed() == [(name, "1.1.0", "Completed") for name in names]

    def untouched():
        objects = (namespace("life-bee"), deployment("app", "life-bee"), config_map("bee", "life-shared"))
        return [cluster.get(each) for each in objects], [
            p["metadata"]["uid"] for p in cluster.pods("life-bee")
        ]

    eventually(lambda: running_versions(cluster, "life-bee") == ["1.1.0"])
    before = untouched()
    result = cluster.cvo("uninstall", "--name", "ant", "--yes")
    assert result.returncode == 0, result.stderr
    assert [cluster.get(each) for each in (namespace("life-ant"), config_map("ant", "life-shared"))] == [
        None
    ] * 2
    assert untouched() == before
    assert "deletionTimestamp" not in cluster.get(namespace("life-shared"))["metadata"]
    assert listed() == [("bee", "1.1.0", "Completed")]
    assert cluster.cvo("status", "--name", "bee").returncode == 0
