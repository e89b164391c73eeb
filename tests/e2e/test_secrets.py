"""One marker is planted in Secrets and another is the token. All that cvo writes is searched for both."""

import base64
import gzip
import json
import random
import sys

import pytest
import requests
import yaml

from cvo.testenv.container_command import Command
from tests.support.api import HOME
from tests.support.clusters import local_cluster
from tests.support.manifests import deployment, manifest, operator, secret
from tests.support.runs import Process, cvo
from tests.support.waiting import eventually

pytestmark = pytest.mark.cluster

MARKER = "hunter2-planted-marker"
HOSTILE = "\x1b]0;owned\x07\u202e"
LEAK = f"import os; raise SystemExit('cannot log in with ' + os.environ['WORD'] + {HOSTILE!a})"


def with_token(cluster, path):
    token, rbac = cluster.token("robot", "default"), "rbac.authorization.k8s.io"
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"}
    subject = {"kind": "ServiceAccount", "name": "robot", "namespace": "default"}
    cluster.apply(manifest(f"{rbac}/v1", "ClusterRoleBinding", "robot", roleRef=role, subjects=[subject]))
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": token}
    path.write_text(json.dumps(config))
    return token


def test_no_output_has_a_secret_s_value_or_the_token(tmp_path):
    kubeconfig, written = tmp_path / "as-robot", {}
    env = [
        {"name": "WORD", "valueFrom": {"secretKeyRef": {"name": "s", "key": "word"}}},
        {"name": "DB_PASSWORD", "value": "written-in-the-manifest"},
    ]
    files = {
        "10_app": [
            secret("s", "default", stringData={"word": MARKER}),
            deployment("web", env=env, terminationMessagePolicy="FallbackToLogsOnError"),
            operator("app", "1.0.0"),
        ],
        # The server quotes what it refuses.
        "10_bad": secret(
            "bad", "default", type="kubernetes.io/dockerconfigjson", stringData={".dockerconfigjson": MARKER}
        ),
    }
    with local_cluster(tmp_path, runs={"app.invalid/app": Command([sys.executable, "-c", LEAK])}) as cluster:
        token = with_token(cluster, kubeconfig)

        def run(*args):
            result = cvo(*args, "--kubeconfig", kubeconfig)
            written[args] = result.stdout + result.stderr
            return written[args]

        release = cluster.release("1.0.0", files)
        resident = Process(kubeconfig, release, "--listen=127.0.0.1:0", command="start")
        try:
            resident.blocked("web", "cannot log in with ***")
            cluster.report("app", "0.9.0", Degraded=True, message=f"The password {MARKER} is wrong")
            resident.await_event("OperatorChanged", text="The password *** is wrong")
            eventually(lambda: cluster.events("UpdatePayloadResourceInvalid"))
            url = resident.await_event("Noted", text="Serving")["message"].rpartition(" ")[2]
            written["metrics"] = requests.get(f"{url}/metrics", proxies={"http": ""}, timeout=30).text
            resident.process.terminate()
            written["events"] = json.dumps(resident.wait().events) + resident.stderr
        finally:
            resident.stop()
        assert "cannot log in with ***\\x1b]0;owned\\x07\\u202e" in eventually(
            lambda: "The log of" in (text := run("explain")) and text
        )
        # The operator's message repeats a value.
        changed = files | {
            "10_app": [secret("s", "default", stringData={"word": f"{MARKER}-2"}), operator("app", "1.0.1")],
        }
        shown = run("diff", "--payload", cluster.release("1.0.1", changed))
        assert "word" in shown and "The password *** is wrong" in shown
        run("apply", "--payload", release, "--timeout", "1s")
        run("history", "--timeline")
        run("gather", "-o", tmp_path / "a.tar.gz")
        run("report", "-o", tmp_path / "a.html")
        written["status"] = json.dumps(cluster.status())
        written["journal"] = json.dumps([cluster.journal(part) for part in ("plan", "inventory", "timeline")])
        written["Events"] = cluster.request("GET", f"/api/v1/namespaces/{HOME}/events").text
    written["archive"] = gzip.decompress((tmp_path / "a.tar.gz").read_bytes()).decode(errors="replace")
    written["report"] = (tmp_path / "a.html").read_text()
    assert all("cannot log in with ***" in written[name] for name in ("archive", "report", "journal"))
    assert "written-in-the-manifest" not in written["archive"]
    for value in (MARKER, base64.b64encode(MARKER.encode()).decode(), token):
        assert [name for name, text in written.items() if value in text] == []


def test_a_secret_that_no_pod_uses_is_masked_by_commands_that_have_no_payload(cluster, ns, tmp_path):
    key = base64.b64encode(random.Random(0).randbytes(1248)).decode()
    files = {"10_app": [secret("s", ns, stringData={"word": MARKER, "key": key}), operator("app", "1.0.0")]}
    cluster.report("app", "1.0.0")
    cluster.roll("1.0.0", files)
    filled = "set-by-an-operator-1"
    cluster.patch(secret("s", ns), {"stringData": {"later": filled}})
    said = f"Tried {MARKER}, {filled} and {key} in vain"
    cluster.report("app", "1.0.0", Available=False, Upgradeable=False, message=said)
    written = {}

    def run(*args):
        result = cluster.cvo(*args)
        written[args] = result.stdout + result.stderr
        return written[args]

    minor = cluster.release("1.1.0", files, previous=["1.0.0"])
    masked = "Tried ***, *** and *** in vain"
    assert masked in run("apply", "--payload", minor)  # A precondition refuses it.
    assert masked in run("diff", "--payload", minor)
    update = cluster.start("1.0.1", files, ["1.0.0"])
    update.blocked("app", masked)
    update.stop()
    written["events"] = json.dumps(update.events)
    assert masked in run("status", "-o", "json")
    assert masked in run("explain", "-o", "json")
    run("gather", "-o", tmp_path / "a.tar.gz")
    written["archive"] = gzip.decompress((tmp_path / "a.tar.gz").read_bytes()).decode(errors="replace")
    written["stored"] = json.dumps([cluster.status(), cluster.journal("timeline")])
    assert masked in written["archive"] and masked in written["stored"]
    for value in (MARKER, filled, key[:12], key[800:812], key[-12:]):
        assert [name for name, text in written.items() if value in text] == []


def test_status_goes_on_if_it_may_not_read_secrets(cluster, ns, tmp_path):
    cluster.roll("1.0.0", {"10_app": secret("s", ns, stringData={"word": MARKER})})
    rbac, kinds = "rbac.authorization.k8s.io", ["configmaps", "leases", "clusterversions", "clusteroperators"]
    rule = {"apiGroups": ["*"], "resources": kinds, "verbs": ["get", "list"]}
    cluster.apply(manifest(f"{rbac}/v1", "ClusterRole", ns, rules=[rule]))
    role, viewer = {"kind": "ClusterRole", "name": ns}, {"kind": "User", "name": ns}
    cluster.apply(manifest(f"{rbac}/v1", "ClusterRoleBinding", ns, roleRef=role, subjects=[viewer]))
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = ns
    (tmp_path / "viewer").write_text(json.dumps(config))
    result = cvo("status", "--kubeconfig", tmp_path / "viewer")
    assert (result.returncode, "1.0.0" in result.stdout) == (0, True)
    assert result.stderr.startswith("warning: could not read 1 Secret of the release")
