"""The example releases, with their operators really running, on each provider."""

import itertools
import shutil
from contextlib import contextmanager

import pytest

from cvo.testenv import kind
from tests.support.api import LEASE
from tests.support.clusters import local_cluster
from tests.support.diagnoses import await_finding
from tests.support.examples import EXAMPLES, RUNS
from tests.support.manifests import deployment, job, manifest, namespace, operator
from tests.support.waiting import eventually

pytestmark = pytest.mark.cluster

COMPONENTS = ("api", "database", "web")
DATABASE, MIGRATION = "0000_20_database_02_operator.yaml", "0000_30_migration_job.yaml"
_patches = itertools.count(1)


@pytest.fixture(
    scope="module",
    params=[pytest.param("local", marks=pytest.mark.slow), pytest.param("kind", marks=pytest.mark.kind)],
)
def provider(request):
    return request.param


@pytest.fixture(scope="module")
def installed(provider, request, tmp_path_factory):
    with (
        on_shared_kind(request)
        if provider == "kind"
        else local_cluster(tmp_path_factory.mktemp(provider), runs=RUNS) as cluster
    ):
        apply(cluster, EXAMPLES / "release-1.0.0").wait()
        yield cluster


@contextmanager
def on_shared_kind(request):
    cluster = request.getfixturevalue("shared_kind")
    kind.load(cluster.folder.context, request.getfixturevalue("image_builds")["examples"].result())
    try:
        yield cluster
    finally:
        cluster.stop_runs()
        cluster.delete(namespace("shop"))
        # An operator that still ran would bring its ClusterOperator back.
        eventually(lambda: not cluster.pods("shop", fieldSelector="status.phase=Running"))
        cluster.forget_release()


@pytest.fixture
def shop(installed):
    yield installed
    installed.stop_runs()


@pytest.fixture
def next_release(tmp_path):
    """Release 1.1.0 under a new version, without the api, and with an edit to one file."""

    def write(file=DATABASE, old="", new=""):
        version = f"1.1.{next(_patches)}"
        folder = shutil.copytree(
            EXAMPLES / "release-1.1.0", tmp_path / version, ignore=shutil.ignore_patterns("*_api_*")
        )
        assert old in (folder / file).read_text()
        for path in folder.iterdir():
            text = path.read_text().replace('"1.1.0"', f'"{version}"')
            path.write_text(text.replace(old, new) if path.name == file else text)
        return version, folder

    return write


def apply(cluster, folder):
    return cluster.spawn(folder, "--timeout", "4m")


def reported(cluster, name):
    return cluster.get(operator(name, ""))["status"]["versions"][0]["version"]


def operands(cluster, name):
    pods = cluster.pods("shop", labelSelector=f"app={name}")
    return [pod["metadata"]["labels"]["version"] for pod in pods if pod["status"]["phase"] == "Running"]


def later_levels(cluster):
    return [cluster.get(obj)["spec"] for obj in (job("migrate", "shop"), deployment("web-operator", "shop"))]


def assert_completed(cluster, version):
    assert cluster.history()[0] == (version, "Completed")
    for name in ("database", "web"):
        assert (reported(cluster, name), operands(cluster, name)) == (version, [version])
    assert cluster.cvo("status").returncode == 0


def test_an_install(shop):
    assert_completed(shop, "1.0.0")
    (node,) = shop.list(manifest("v1", "Node", "any"))
    assert {f"node-role.kubernetes.io/{role}" for role in ("master", "control-plane")} <= node["metadata"][
        "labels"
    ].keys()
    (pod,) = shop.pods("shop", labelSelector="app=web-operator")
    log = shop.request("GET", f"/api/v1/namespaces/shop/pods/{pod['metadata']['name']}/log").text
    assert "The web is at 1.0.0" in log
    assert "forbidden" not in log


def test_an_update_goes_level_by_level(shop):
    run = apply(shop, EXAMPLES / "release-1.1.0").wait()
    assert_completed(shop, "1.1.0")
    assert run.changes["opening-banner"] == "deleted"

    # By the cluster's own records: the database's new pod, then the Job, then the last level's operators.
    def created(label):
        (pod,) = shop.pods("shop", labelSelector=label)
        return pod["metadata"]["creationTimestamp"]

    migrated = shop.get(job("migrate", "shop"))["status"]
    assert created("app=database-operator") <= created("app=database") <= migrated["startTime"]
    assert migrated["completionTime"] <= min(created("app=api-operator"), created("app=web-operator"))
    moved = [e["name"] for e in run.of("OperatorChanged") if e["versions"]["operator"] == "1.1.0"]
    assert (moved[0], sorted(set(moved))) == ("database", list(COMPONENTS))


def test_a_crash_looping_operator_holds_later_levels_until_a_corrected_release(shop, next_release):
    before = later_levels(shop)
    run = apply(shop, next_release(old="--component=", new="--colour=")[1])
    blocker = run.blocked("database-operator", "exited with code 2: main.py: error: the following arguments")
    assert "kubectl -n shop logs database-operator-" in blocker["advice"]
    assert (
        "deployment/shop/database-operator (pod "
        in shop.await_condition("Progressing", "CrashLoopBackOff")["message"]
    )
    run.process.terminate()
    run.wait(1)
    assert later_levels(shop) == before
    text = await_finding(shop, "StuckWorkload", "The log of shop/database-operator-")
    assert "keeps crashing" in text
    assert "usage: main.py" in text

    version, corrected = next_release()
    apply(shop, corrected).wait()
    assert_completed(shop, version)
    assert shop.history()[1][1] == "Partial"


def test_a_missing_image_holds_later_levels_until_a_corrected_release(shop, provider, next_release):
    before = later_levels(shop)
    edits = {
        "kind": ("image: shop.invalid/operator:1.1.0", "image: shop.invalid/operator:absent"),
        "local": ("      labels:", "      annotations: {cvo/simulate: no-image}\n      labels:"),
    }
    run = apply(shop, next_release(DATABASE, *edits[provider])[1])
    advice = run.blocked("database-operator", "kind load docker-image shop.invalid/operator:")["advice"]
    assert (f"--name {shop.folder.context}`" in advice) == (provider == "kind")
    shop.await_condition("Progressing", "ImagePull")
    run.process.terminate()
    run.wait(1)
    assert "kind load docker-image" in await_finding(shop, "StuckWorkload", "cannot get its image")
    assert later_levels(shop) == before

    version, corrected = next_release()
    apply(shop, corrected).wait()
    assert_completed(shop, version)


def test_a_failed_job_ends_the_update(shop, next_release):
    web = later_levels(shop)[1]
    version, folder = next_release(
        MIGRATION,
        "operand:1.1.0\n        command: [python3, /app/operand.py,",
        "operator:1.1.0\n        args: [",
    )
    stderr = apply(shop, folder).wait(1).stderr
    assert 'Stopped at job "shop/migrate"' in stderr
    assert "exited with code 2" in stderr
    assert "the Job failed: BackoffLimitExceeded" in shop.condition("Failing")["message"]
    assert (shop.history()[0], later_levels(shop)[1]) == ((version, "Partial"), web)


def test_a_killed_update_resumes(shop, next_release):
    version, folder = next_release()
    first = apply(shop, folder)
    first.blocked("database-operator")
    first.stop()
    assert shop.get(LEASE)["spec"]["holderIdentity"]
    second = apply(shop, folder).wait()
    assert second.events[0]["step"] == f"Resuming the update to {version}"
    assert_completed(shop, version)
    assert [entry for entry, _ in shop.history()].count(version) == 1


def test_an_update_rides_out_a_restart_of_the_api_server(shop, provider, next_release):
    version, folder = next_release()
    run = apply(shop, folder)
    run.blocked("database-operator")
    shop.restart_api_server()
    eventually(lambda: not shop.is_ready())
    assert not run.is_over()
    run.wait()
    assert_completed(shop, version)
    if provider == "kind":
        selector = "component=kube-apiserver"
        eventually(
            lambda: shop.pods("kube-system", labelSelector=selector)[0]["status"]["containerStatuses"][0][
                "restartCount"
            ]
        )
