"""Ways of reaching a real API server."""

import json
import sys

import pytest
import yaml

from cvo.errors import UsageError
from cvo.kube.client import connect
from cvo.kube.credentials import Access, proxy_for
from tests.support.manifests import config_map, manifest
from tests.support.runs import Rollout


@pytest.fixture
def as_user(cluster, tmp_path):
    def write(user, **context):
        config = yaml.safe_load(cluster.kubeconfig.read_text())
        config["users"][0]["user"] = user or config["users"][0]["user"]
        config["contexts"][0]["context"] |= context
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        return tmp_path / "kubeconfig"

    return write


@pytest.fixture
def token(cluster, ns):
    account = manifest("v1", "ServiceAccount", "robot", ns)
    cluster.apply(account)
    return cluster.request("POST", f"{cluster.path(account)}/token", {"spec": {}}).json()["status"]["token"]


def plugin(code):
    command = {"command": sys.executable, "args": ["-c", code]}
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never"} | command}


async def who(kubeconfig):
    async with connect(Access(kubeconfig), patience=0) as client:
        reply = await client.transport.request(
            "POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body={}
        )
        return reply.body["status"]["userInfo"]["username"]


@pytest.mark.parametrize("way", ["token", "tokenFile", "exec"])
async def test_a_bearer_token_is_sent(as_user, token, ns, tmp_path, way):
    (tmp_path / "token").write_text(token + "\n")
    credential = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "kind": "ExecCredential",
        "status": {"token": token},
    }
    users = {
        "token": {"token": token},
        "tokenFile": {"tokenFile": str(tmp_path / "token")},
        "exec": plugin(f"print({json.dumps(credential)!r})"),
    }
    assert await who(as_user(users[way])) == f"system:serviceaccount:{ns}:robot"


async def test_impersonation_is_honoured(cluster, as_user):
    admin = yaml.safe_load(cluster.kubeconfig.read_text())["users"][0]["user"]
    assert await who(as_user(admin | {"as": "guest"})) == "guest"


@pytest.mark.parametrize(
    ("user", "words"),
    [(plugin("raise SystemExit('log in first')"), "log in first"), ({"token": "x"}, "Unauthorized")],
)
async def test_a_failed_login_says_why(as_user, user, words):
    with pytest.raises(UsageError, match=words):
        await who(as_user(user))


def test_too_few_rights_are_reported_before_anything_is_written(cluster, as_user, token, ns):
    run = Rollout(as_user({"token": token}), cluster.release("1.0.0", {"10_a": config_map("c", ns)}))
    with pytest.raises(UsageError, match="forbidden"):
        run.wait()
    assert cluster.history() == []


def test_an_omitted_namespace_is_the_context_s(cluster, as_user, ns):
    Rollout(as_user(None, namespace=ns), cluster.release("1.0.0", {"10_a": config_map("c", None)})).wait()
    assert cluster.get(config_map("c", ns))


@pytest.mark.parametrize(
    ("server", "exempt", "proxied"),
    [
        ("https://127.0.0.1:6443", "", False),
        ("https://api.cluster.invalid", "", True),
        ("https://api.cluster.invalid", ".cluster.invalid", False),
        ("https://api.cluster.invalid", "ter.invalid", True),
        ("https://192.0.2.7", "a,192.0.2.0/24", False),
    ],
)
def test_proxies_are_chosen_as_kubectl_chooses_them(server, exempt, proxied):
    assert proxy_for(server, {"https": "proxy.invalid", "no": exempt}) == (
        "http://proxy.invalid" if proxied else None
    )
