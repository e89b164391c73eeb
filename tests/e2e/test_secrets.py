"""One marker is planted in Secrets and another is the token. All that cvo writes is searched for both."""

import base64
import gzip
import json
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
