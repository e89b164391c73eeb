"""Ways of reaching a real API server."""

import asyncio
import json
import sys
import time
from datetime import timedelta

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from cvo.errors import UsageError
from cvo.kube import kubeconfig_user
from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions, load_credentials
from cvo.kube.errors import ApiError
from cvo.kube.transport import Transport
from cvo.times import now, timestamp
from tests.support.clusters import needs_kubernetes
from tests.support.manifests import config_map, manifest
from tests.support.runs import Rollout
from tests.support.waiting import LIMIT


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
    return cluster.token("robot", ns)


def plugin(code):
    command = {"command": sys.executable, "args": ["-c", code]}
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never"} | command}


async def who(kubeconfig):
    async with connect(ConnectionOptions(kubeconfig), retry_seconds=0) as client:
        return await name_of(client)


async def name_of(client):
    reply = await client.transport.request(
        "POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body={}
    )
    return reply.body["status"]["userInfo"]["username"]


async def timed(request):
    started = time.monotonic()
    return await request, time.monotonic() - started


async def until_named(client, account):
    """No request on the way may fail."""
    async with asyncio.timeout(LIMIT):
        while not (await name_of(client)).endswith(f":{account}"):
            await asyncio.sleep(0.1)


@pytest.mark.parametrize("revoked", [False, True])
async def test_a_rotated_token_file_is_read_again(
    cluster, as_user, token, ns, tmp_path, monkeypatch, revoked
):
    """Either its time comes, or the server refuses the old token."""
    monkeypatch.setattr(kubeconfig_user, "_TOKEN_FILE_TTL", 10 * LIMIT if revoked else 0.3)
    (file := tmp_path / "token").write_text(token)
    async with connect(ConnectionOptions(as_user({"tokenFile": str(file)}))) as client:
        await until_named(client, "robot")
        file.write_text(cluster.token("successor", ns))
        if revoked:
            cluster.delete(manifest("v1", "ServiceAccount", "robot", ns))
        await until_named(client, "successor")


async def test_an_exec_plugin_runs_again_when_its_token_is_about_to_expire(
    cluster, as_user, token, ns, tmp_path
):
    def offer(token, life):
        status = {"token": token, "expirationTimestamp": timestamp(now() + timedelta(seconds=life))}
        answer = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}
        (tmp_path / "answer").write_text(json.dumps(answer))

    offer(token, 12)
    async with connect(
        ConnectionOptions(as_user(plugin(f"print(open({str(tmp_path / 'answer')!r}).read())")))
    ) as client:
        await until_named(client, "robot")
        offer(cluster.token("successor", ns), 3600)
        await until_named(client, "successor")
        (tmp_path / "answer").unlink()  # It would fail if it ran for every request.
        await until_named(client, "successor")


async def test_a_token_outlasts_its_file_until_the_server_refuses_it(as_user, token, tmp_path, monkeypatch):
    monkeypatch.setattr(kubeconfig_user, "_TOKEN_FILE_TTL", 0)
    (file := tmp_path / "token").write_text(token)
    async with connect(ConnectionOptions(as_user({"tokenFile": "token"}))) as client:
        file.unlink()
        assert (await name_of(client)).endswith(":robot")
        client.transport.credentials.headers[:] = [("Authorization", "Bearer revoked")]
        with pytest.raises(ApiError, match="No such file"):
            await name_of(client)


@needs_kubernetes("1.30")
async def test_a_429_is_sent_again_when_the_server_says(cluster, as_user, token, ns):
    """The server's own flow control turns this user away, until the test lifts the limit."""
    version, everything = "flowcontrol.apiserver.k8s.io/v1", ["*"]
    seats = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    level = manifest(version, "PriorityLevelConfiguration", ns, spec={"type": "Limited", "limited": seats})
    robot = {"kind": "ServiceAccount", "serviceAccount": {"name": "robot", "namespace": ns}}
    reviews = {"verbs": everything, "apiGroups": everything, "resources": everything, "clusterScope": True}
    rules = [{"subjects": [robot], "resourceRules": [reviews]}]
    spec = {"matchingPrecedence": 2, "priorityLevelConfiguration": {"name": ns}, "rules": rules}
    schema = manifest(version, "FlowSchema", ns, spec=spec)

    async def rejected(admin):
        metrics = await admin.transport.text("/metrics", {})
        return f'apiserver_flowcontrol_rejected_requests_total{{flow_schema="{ns}"' in metrics

    async with (
        connect(ConnectionOptions(cluster.kubeconfig)) as admin,
        connect(ConnectionOptions(as_user({"token": token}))) as client,
        asyncio.timeout(LIMIT),
    ):
        cluster.apply(level)
        cluster.apply(schema)
        requests = None
        while not await rejected(admin):
            if requests is None or requests.done():
                requests = asyncio.gather(*(timed(name_of(client)) for _ in range(8)))
            await asyncio.wait([requests], timeout=0.5)
        cluster.delete(schema)
        names, durations = zip(*await requests, strict=True)
    cluster.delete(level)
    assert set(names) == {f"system:serviceaccount:{ns}:robot"}
    assert max(durations) >= 1


async def test_a_429_waits_for_as_long_as_retry_after_says(tmp_path):
    replies = [web.Response(status=429, headers={"Retry-After": "2"}), web.json_response({})]

    async def answer(_request):
        return replies.pop(0)

    async with RawTestServer(answer) as server:
        config = {
            "contexts": [{"name": "it", "context": {"cluster": "it"}}],
            "clusters": [{"name": "it", "cluster": {"server": str(server.make_url(""))}}],
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        options = ConnectionOptions(tmp_path / "kubeconfig", "it")
        client = Transport(options, load_credentials(options))
        reply, duration = await timed(client.request("GET", "/version"))
        await client.close()
    assert reply.code == 200
    assert duration >= 2


def test_too_few_rights_are_reported_before_anything_is_written(cluster, as_user, token, ns):
    run = Rollout(as_user({"token": token}), cluster.release("1.0.0", {"10_a": config_map("c", ns)}))
    with pytest.raises(UsageError, match="forbidden"):
        run.wait()
    assert cluster.history() == []


def test_an_omitted_namespace_is_the_context_s(cluster, as_user, ns):
    Rollout(as_user(None, namespace=ns), cluster.release("1.0.0", {"10_a": config_map("c", None)})).wait()
    assert cluster.get(config_map("c", ns))
