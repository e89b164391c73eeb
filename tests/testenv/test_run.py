"""`--run`: containers as local processes on the simulated node."""

import json
import sys
from pathlib import Path

import pytest

from cvo.testenv.container_command import Command
from tests.support.clusters import local_cluster
from tests.support.manifests import config_map, deployment, manifest, operator, secret
from tests.support.processes import is_running
from tests.support.waiting import eventually

pytestmark = pytest.mark.cluster

PYTHON, FLAGS = "run.invalid/python", "run.invalid/python:flags"
SHOW = "import json, os, sys; print(json.dumps({'argv': sys.argv[1:], 'env': dict(os.environ)}))"
STAY = "import time; time.sleep(600)"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    runs = {
        PYTHON: Command([sys.executable, "-c"]),
        FLAGS: Command([sys.executable, "-c", SHOW, "{kubeconfig}", "{namespace}:{port}"]),
    }
    with local_cluster(tmp_path_factory.mktemp("run"), runs=runs, simulate_operators=True) as cluster:
        yield cluster


@pytest.fixture
def pod(name):
    def make(*args, image=PYTHON, spec=None, **container):
        containers = [{"name": "main", "image": image, "args": list(args), **container}]
        return manifest(
            "v1",
            "Pod",
            name,
            "default",
            spec={"restartPolicy": "Never", "containers": containers} | (spec or {}),
        )

    return make


def log(node, pod, **params):
    return node.request("GET", f"{node.path(pod)}/log", check=False, **params).text


def status(node, pod, text):
    def check():
        found = node.get(pod)["status"]
        return text in json.dumps(found).replace('\\"', '"') and found

    return eventually(check, lambda: node.get(pod)["status"])


def output(node, pod):
    node.create(pod)
    status(node, pod, "terminated")
    return log(node, pod)


def test_the_process_gets_args_env_and_files(node, pod, name):
    node.apply(config_map(name, data={"a": "from map", "b": "other"}))
    node.apply(secret(name, "default", stringData={"key": "from secret"}))
    absent = {"name": "absent", "optional": True}
    env = [
        {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"name": "MAP", "valueFrom": {"configMapKeyRef": {"name": name, "key": "a"}}},
        {"name": "SECRET", "valueFrom": {"secretKeyRef": {"name": name, "key": "key"}}},
        {"name": "OPTIONAL", "valueFrom": {"secretKeyRef": absent | {"key": "key"}}},
        {"name": "FILE", "value": "/etc/$(POD)/key"},
    ]
    volumes = {
        "/etc/map": {"configMap": {"name": name, "items": [{"key": "a", "path": "deep/a"}]}},
        f"/etc/{name}": {"secret": {"secretName": name}},
        "/etc/optional": {"configMap": absent},
        "/../../outside": {"emptyDir": {}},
    }
    shown = pod(
        *("--config=/etc/map/deep/a", "/etc/optional", "$(MAP)"),
        image=FLAGS,
        env=env,
        envFrom=[{"prefix": "ALL_", "configMapRef": {"name": name}}],
        volumeMounts=[{"name": f"v{n}", "mountPath": path} for n, path in enumerate(volumes)],
        spec={"volumes": [{"name": f"v{n}"} | source for n, source in enumerate(volumes.values())]},
    )
    seen = json.loads(output(node, shown))
    kubeconfig, address, config, optional, expanded = seen["argv"]
    assert (kubeconfig, expanded) == (seen["env"]["KUBECONFIG"], "from map")
    assert address.removeprefix("default:").isdigit()
    assert [seen["env"].get(key) for key in ("POD", "MAP", "SECRET", "OPTIONAL", "ALL_b")] == [
        name,
        "from map",
        "from secret",
        None,
        "other",
    ]
    assert Path(config.removeprefix("--config=")).read_text() == "from map"
    assert Path(seen["env"]["FILE"]).read_text() == "from secret"
    assert list(Path(optional).iterdir()) == []
    assert (Path(optional).parents[1] / "outside").is_dir()
    assert node.get(shown)["status"]["phase"] == "Succeeded"


def test_the_process_has_only_its_service_account_s_rights(node, pod):
    code = "from kubernetes import client, config; config.load_kube_config(); client.CoreV1Api().list_node()"
    assert 'User \\"system:serviceaccount:default:default\\" cannot list' in output(node, pod(code))


def test_it_waits_for_a_mounted_object_and_then_follows_its_changes(node, pod, name):
    code = "import sys, time\nwhile open(sys.argv[1]).read() != 'new': time.sleep(0.05)"
    volumes = {"volumes": [{"name": "v", "configMap": {"name": name}}]}
    reader = pod(code, "/v/k", volumeMounts=[{"name": "v", "mountPath": "/v"}], spec=volumes)
    node.create(reader)
    assert status(node, reader, f'configmap "{name}" not found')["phase"] == "Pending"
    node.apply(config_map(name, data={"k": "old"}))
    status(node, reader, "running")
    node.apply(config_map(name, data={"k": "new"}))
    status(node, reader, "Succeeded")


def test_a_crash_is_restarted_and_its_log_is_kept(node, pod):
    crashing = pod("print('one'); raise SystemExit('two')", spec={"restartPolicy": "Always"})
    node.create(crashing)
    (container,) = status(node, crashing, '"restartCount": 1')["containerStatuses"]
    assert container["lastState"]["terminated"]["exitCode"] == 1
    assert log(node, crashing, previous="true") == "one\ntwo\n"
    assert log(node, crashing, previous="true", tailLines=1) == "two\n"
    node.delete(crashing)


def test_a_failed_init_container_stops_the_pod(node, pod):
    failing = pod(
        "print('main')", spec={"initContainers": [{"name": "first", "image": PYTHON, "args": ["1/0"]}]}
    )
    assert "nothing has run" in output(node, failing)
    assert node.get(failing)["status"]["phase"] == "Failed"
    assert "ZeroDivisionError" in log(node, failing, container="first")


def test_deletion_sends_sigterm_then_kills_the_process_and_its_children(node, pod):
    code = f"""import signal, subprocess, sys
signal.signal(signal.SIGTERM, lambda *_: print('asked'))
print(subprocess.Popen([sys.executable, '-c', {STAY!r}]).pid)
{STAY}"""
    stubborn = node.create(pod(code, spec={"terminationGracePeriodSeconds": 2}))
    child = int(eventually(lambda: (text := log(node, stubborn).strip()).isdigit() and text))
    node.delete(stubborn)
    assert log(node, stubborn, follow="true") == f"{child}\nasked\n"
    eventually(lambda: not node.get(stubborn))
    assert not is_running(child)


def test_an_image_that_is_not_mapped_never_runs(node, pod, tmp_path):
    other = pod(image="other.invalid/python", command=["touch", str(tmp_path / "ran")])
    assert "nothing has run" in output(node, other)
    assert not (tmp_path / "ran").exists()


def test_only_operators_that_do_not_really_run_are_simulated(node):
    files = {
        "10_real": [deployment("real", "default", f"{PYTHON}:1", args=[STAY]), operator("real", "1.0.0")],
        "10_simulated": [deployment("simulated"), operator("simulated", "1.0.0")],
    }
    run = node.start("1.0.0", files)
    run.await_event("TaskFinished", "real")
    eventually(lambda: run.names("TaskFinished").count("simulated") == 2)
    assert "status" not in node.get(operator("real", ""))
    run.stop()


def test_a_mapping_that_matches_nothing_in_the_release_is_an_error(node):
    files = {"10_app": deployment("app", "default", f"{PYTHON}3")}
    result = node.cvo("apply", "--payload", node.release("2.0.0", files))
    assert result.returncode == 2
    assert f"--run {PYTHON}, {FLAGS} matches no image" in result.stderr
    assert not node.get(files["10_app"])
