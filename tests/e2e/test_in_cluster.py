"""The image and manifests/, on kind, used as docs/deploying.md says."""

import base64
import os
import re
import shutil
import socket
import ssl
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import pytest
import yaml

from cvo import pki
from cvo.signatures import configmaps
from cvo.testenv import kind
from tests.support.api import HOME, LEASE
from tests.support.manifests import (
    config_map,
    deployment,
    namespace,
    operator,
    secret,
    write_release,
)
from tests.support.registry import running_registry
from tests.support.signing import Signer
from tests.support.tools import tool
from tests.support.waiting import eventually

pytestmark = pytest.mark.kind

MANIFESTS = Path(__file__).parents[2] / "manifests"
IMAGES = {"1.0.0": "cvo.invalid/release:latest", "1.0.1": "cvo.invalid/release:1.0.1"}
EARLY, LATE = config_map("early", "held"), config_map("late", "held")


def files_of(version, signer):
    data = {"data": {"version": version}}
    return {
        "10_early": [namespace("held"), EARLY | data, signer.config_map("file:///nowhere")],
        "20_gate": operator("gate", version),
        "30_late": LATE | data,
    }


def kubectl(cluster, *args, check=True):
    command = ["kubectl", f"--kubeconfig={cluster.kubeconfig}", f"--namespace={HOME}", *args]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 or not check, result.stderr
    return result.stdout


def roll_out(cluster):
    """The pods, once no old one is left."""
    kubectl(cluster, "rollout", "status", "deployment/cvo", "--timeout=2m")
    eventually(lambda: not any(pod["metadata"].get("deletionTimestamp") for pod in cluster.pods(HOME)))
    return {pod["metadata"]["name"]: pod for pod in cluster.pods(HOME)}


def on_node(cluster, *command):
    node = f"{cluster.folder.context}-control-plane"
    return subprocess.run(
        [kind.find_engine(), "exec", node, *command], stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def registry_address(cluster):
    """The node's gateway, which under hack/with-kind is in a network namespace of the test's own."""
    return on_node(cluster, "ip", "-4", "route", "show", "default").split()[2], 5000


def insecure_registry(cluster):
    return [f"CVO_INSECURE_REGISTRIES={':'.join(map(str, registry_address(cluster)))}"]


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
def signer(tmp_path_factory):
    return Signer(tmp_path_factory.mktemp("key"))


@pytest.fixture(scope="module")
def deployed(shared_kind, image_builds, signer, tmp_path_factory):
    cluster = shared_kind
    for version, image in IMAGES.items():
        context = tmp_path_factory.mktemp("image")
        write_release(context / "release", version, files_of(version, signer))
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
        kubectl(cluster, "scale", "deployment/cvo", "--replicas=0")  # It would undo its own deletion.
        eventually(lambda: not cluster.pods(HOME))
        cluster.delete(deployment("cvo", HOME))
        cluster.delete(namespace("held"))
        cluster.forget_release()


@pytest.fixture
def resident(deployed):
    yield deployed
    logs = ["logs", "--selector=app.kubernetes.io/name=cvo", "--prefix", "--tail=100", "--ignore-errors"]
    print(kubectl(deployed, *logs, check=False))  # A replaced pod can go while they are read.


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
    kubectl(resident, "set", "env", "deployment/cvo", "CVO_LEASE_DURATION=8s", *insecure_registry(resident))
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
    on_node(resident, "ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=SIGKILL", container)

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


@pytest.mark.skipif(
    "offline" not in os.environ.get("CVO_EXAMPLE_BASE", ""), reason="not under hack/with-kind"
)
def test_a_signed_release_replaces_the_operator_and_its_successor_finishes(
    resident, signer, image_builds, tmp_path
):
    if not kubectl(resident, "set", "env", "deployment/cvo", "--list").count("CVO_INSECURE_REGISTRIES"):
        kubectl(resident, "set", "env", "deployment/cvo", *insecure_registry(resident))
    before, old_pods, late = resident.history(), roll_out(resident), resident.get(LATE)
    root = tmp_path / "release"
    write_release(root / "release-manifests", "1.0.2", files_of("1.0.2", signer))
    shutil.copytree(MANIFESTS, root / "manifests", ignore=shutil.ignore_patterns("monitoring"))
    own = next(root.glob("manifests/*_deployment.yaml"))
    own.write_text(own.read_text().replace(IMAGES["1.0.0"], "{{.ReleaseImage}}"))

    with running_registry(tmp_path / "registry", *registry_address(resident)) as registry:
        hosts = f"/etc/containerd/certs.d/{registry.address}"
        plain = f'[host."http://{registry.address}"]'
        on_node(resident, "sh", "-c", 'mkdir -p "$0" && echo "$1" > "$0/hosts.toml"', hosts, plain)
        base = f"{registry.address}/release:base"
        subprocess.run(
            [kind.find_engine(), "save", "-o", tmp_path / "base.tar", image_builds["cvo"].result()],
            check=True,
        )
        copy = ["--insecure-policy", "copy", "-q", "--dest-tls-verify=false", "--dest-compress-level=1"]
        subprocess.run(
            [tool("skopeo"), *copy, f"docker-archive:{tmp_path}/base.tar", f"docker://{base}"], check=True
        )
        image = registry.push(root, "release:1.0.2", base)
        resident.apply(namespace("openshift-config-managed"))
        resident.apply(configmaps.holding("signature", image.rpartition("@")[2], [signer.signature(image)]))

        assert resident.cvo("upgrade", "--to-image", image).returncode == 0
        resident.await_condition("Progressing", "Working towards 1.0.2")
        eventually(lambda: holder(resident).partition("_")[0] not in ("", *old_pods), resident.status)
        resident.await_condition("Progressing", "waiting on gate")
    running = resident.pods(HOME, fieldSelector="status.phase=Running")
    assert {pod["spec"]["containers"][0]["image"] for pod in running} == {image}
    assert resident.get(LATE) == late
    resident.report("gate", "1.0.2")
    assert resident.cvo("upgrade", "--wait", "--timeout", "90s").returncode == 0
    assert (resident.history(), version_in(resident, LATE)) == ([("1.0.2", "Completed"), *before], "1.0.2")
    assert (resident.status()["history"][0]["verified"], resident.status()["desired"]["image"]) == (
        True,
        image,
    )
