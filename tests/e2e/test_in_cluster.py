"""The image and manifests/, on kind, used as docs/deploying.md says."""

import base64
import re
import socket
import ssl
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import pytest
import yaml

from cvo import pki
from cvo.cluster import kind
from tests.support.api import HOME, LEASE
from tests.support.manifests import (
    config_map,
    deployment,
    manifest,
    namespace,
    operator,
    secret,
    write_release,
)
from tests.support.waiting import eventually

pytestmark = pytest.mark.kind

MANIFESTS = Path(__file__).parents[2] / "manifests"
IMAGES = {"1.0.0": "cvo.invalid/release:latest", "1.0.1": "cvo.invalid/release:1.0.1"}
EARLY, LATE = config_map("early", "held"), config_map("late", "held")


def files_of(version):
    data = {"data": {"version": version}}
    return {
        "10_early": [namespace("held"), EARLY | data],
        "20_gate": operator("gate", version),
        "30_late": LATE | data,
    }


def kubectl(cluster, *args):
    command = ["kubectl", f"--kubeconfig={cluster.kubeconfig}", f"--namespace={HOME}", *args]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def roll_out(cluster):
    """The pods, once no old one is left."""
    kubectl(cluster, "rollout", "status", "deployment/cvo", "--timeout=2m")
    eventually(lambda: not any(pod["metadata"].get("deletionTimestamp") for pod in cluster.pods(HOME)))
    return {pod["metadata"]["name"]: pod for pod in cluster.pods(HOME)}


def holder(cluster):
    return cluster.get(LEASE)["spec"].get("holderIdentity") or ""


def version_in(cluster, obj):
    return (cluster.get(obj) or {}).get("data", {}).get("version")


@contextmanager
def forwarded(cluster, target):
    """A loopback port that leads to the operator's."""
    command = ["kubectl", f"--kubeconfig={cluster.kubeconfig}", "-n", HOME, "port-forward", target, ":9099"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield int(re.search(r":(\d+) ->", process.stdout.readline())[1])
        finally:
            process.kill()


def scrape(cluster, target, token=None, authority=None):
    """The status and the text. With an authority, it verifies the server as the ServiceMonitor does."""
    monitor = yaml.safe_load(next(MANIFESTS.glob("monitoring/*_servicemonitor.yaml")).read_text())
    name = monitor["spec"]["endpoints"][0]["tlsConfig"]["serverName"]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authority:
        context.load_verify_locations(cadata=authority.certificate_pem.decode())
    else:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with forwarded(cluster, target) as port, closing(HTTPConnection(name)) as connection:
        plain = socket.create_connection(("127.0.0.1", port), timeout=30)
        connection.sock = context.wrap_socket(plain, server_hostname=name)
        connection.request("GET", "/metrics", headers={"Authorization": f"Bearer {token}"} if token else {})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


@pytest.fixture(scope="module")
def deployed(shared_kind, image_builds, tmp_path_factory):
    cluster = shared_kind
    for version, image in IMAGES.items():
        context = tmp_path_factory.mktemp("image")
        write_release(context / "release", version, files_of(version))
        recipe = context / "Containerfile"
        recipe.write_text(f"FROM {image_builds['cvo'].result()}\nCOPY release/ /release-manifests/\n")
        subprocess.run([kind.find_engine(), "build", "-q", "-f", recipe, "-t", image, context], check=True)
    kind.load(cluster.folder.context, list(IMAGES.values()))
    try:
        kubectl(cluster, "apply", "-f", MANIFESTS)
        kubectl(cluster, "apply", "-f", next(MANIFESTS.glob("monitoring/*_scraper.yaml")))
        roll_out(cluster)
        eventually(lambda: cluster.get(operator("gate", "")))
        cluster.report("gate", "1.0.0")
        eventually(lambda: cluster.history() == [("1.0.0", "Completed")], cluster.status)
        yield cluster
    finally:
        cluster.delete(deployment("cvo", HOME))
        eventually(lambda: not cluster.pods(HOME))
        cluster.delete(namespace("held"))
        cluster.forget_release()


@pytest.fixture
def resident(deployed):
    yield deployed
    print(kubectl(deployed, "logs", "--selector=app.kubernetes.io/name=cvo", "--prefix", "--tail=100"))


@pytest.fixture
def token(resident):
    stored = eventually(lambda: resident.get(secret("cvo-scraper", HOME)).get("data"))
    return base64.b64decode(stored["token"]).decode()


def test_it_installs_as_an_ordinary_user_on_a_read_only_filesystem(resident):
    assert [version_in(resident, obj) for obj in (EARLY, LATE)] == ["1.0.0", "1.0.0"]
    ((name, pod),) = roll_out(resident).items()
    assert holder(resident).startswith(f"{name}_")
    assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
    look = "import os; print(os.stat('/proc/1').st_uid, os.statvfs('/').f_flag & os.ST_RDONLY)"
    assert kubectl(resident, "exec", name, "--", "python3", "-c", look).split() == ["65532", "1"]
    assert "1.0.0" in kubectl(resident, "exec", name, "--", "cvo", "status")


def test_it_repairs_an_edit_and_a_deletion(resident):
    resident.patch(EARLY, {"data": {"version": "edited"}})
    resident.delete(LATE)
    eventually(lambda: [version_in(resident, obj) for obj in (EARLY, LATE)] == ["1.0.0", "1.0.0"])
    assert resident.history() == [("1.0.0", "Completed")]


def test_metrics_are_only_for_those_who_may_read_them(resident, token):
    assert scrape(resident, "service/cvo")[0] == 401
    assert scrape(resident, "service/cvo", kubectl(resident, "create", "token", "default").strip())[0] == 403
    status, text = scrape(resident, "service/cvo", token)
    assert status == 200
    assert re.search(r"^cvo_leader 1", text, re.M)
    assert re.search(r'^cluster_operator_up\{name="gate".*\} 1', text, re.M)


def test_an_update_by_image_outlives_its_leader_and_stays_in_order(resident, token):
    authority = pki.issue("authority")
    serving = pki.issue("cvo", authority, hosts=[f"cvo.{HOME}.svc"])
    pair = {"tls.crt": serving.certificate_pem.decode(), "tls.key": serving.key_pem.decode()}
    resident.create(secret("cvo-serving-cert", HOME, stringData=pair))
    late = resident.get(LATE)

    kubectl(resident, "rollout", "pause", "deployment/cvo")
    kubectl(resident, "set", "env", "deployment/cvo", "CVO_LEASE_DURATION=8s")
    kubectl(resident, "set", "image", "deployment/cvo", f"cvo={IMAGES['1.0.1']}")
    kubectl(resident, "rollout", "resume", "deployment/cvo")
    kubectl(resident, "scale", "deployment/cvo", "--replicas=2")
    pods = roll_out(resident)
    resident.await_condition("Progressing", "waiting on gate")
    assert (version_in(resident, EARLY), resident.get(LATE)) == ("1.0.1", late)

    def metrics():
        return {name: scrape(resident, name, token, authority)[1] for name in pods}

    first = holder(resident)
    leader = first.partition("_")[0]
    leads = {name: "\ncvo_leader 1" in text for name, text in metrics().items()}
    assert (leads[leader], sorted(leads.values())) == (True, [False, True])

    container = pods[leader]["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
    (node,) = resident.list(manifest("v1", "Node", "any"))
    kill = ["ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=SIGKILL", container]
    subprocess.run([kind.find_engine(), "exec", node["metadata"]["name"], *kill], check=True)

    # The successor has come as far as the gate, and no further.
    eventually(lambda: holder(resident) not in ("", first))
    successor = holder(resident).partition("_")[0]
    waiting = re.compile(r"^cvo_gate_waiting_seconds\{.*waiting_on=\"[^\"]*gate", re.M)
    eventually(lambda: waiting.search(scrape(resident, successor, token, authority)[1]))
    assert resident.get(LATE) == late
    assert resident.history() == [("1.0.1", "Partial"), ("1.0.0", "Completed")]

    resident.report("gate", "1.0.1")
    eventually(lambda: resident.history()[0] == ("1.0.1", "Completed"), resident.status)
    assert version_in(resident, LATE) == "1.0.1"
    assert resident.history() == [("1.0.1", "Completed"), ("1.0.0", "Completed")]
