"""`auth-provider: oidc`, against an issuer on loopback whose refresh tokens work only once."""

import asyncio
import base64
import json
import os
import ssl
import time
from pathlib import Path

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from cvo import pki
from cvo.errors import UsageError
from cvo.kube import kubeconfig_edit
from cvo.kube.connection_config import ConnectionOptions, load_credentials
from cvo.kube.helm_flags import helm_flags
from cvo.kube.kubeconfig import read_file
from cvo.kube.transport import Transport

AUTHORITY = pki.issue("authority")
CONTEXT = {
    "current-context": "a",
    "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
    "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1"}}],
}
BYSTANDER = {"name": "y", "user": {"token": "1e3", "username": "0o644", "password": "wörd: #1"}}


def jwt(life):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": int(time.time()) + life}).encode())
    return f"header.{claims.decode().rstrip('=')}.signature"


class Issuer:
    def __init__(self):
        self.url, self.token_url, self.secret, self.secret_in_form = "", "", "", False
        self.refresh_token, self.id_token, self.asked = "refresh-0", jwt(3600), []

    async def answer(self, request):
        self.asked.append(request.path)
        if request.path == "/.well-known/openid-configuration":
            return web.json_response({"token_endpoint": self.token_url or f"{self.url}/token"})
        form, header = await request.post(), request.headers.get("Authorization")
        if self.secret and not self.secret_in_form:
            known = header == "Basic " + base64.b64encode(f"app:{self.secret}".encode()).decode()
        else:
            known = (header, form.get("client_id"), form.get("client_secret", "")) == (
                None,
                "app",
                self.secret,
            )
        if not known:
            return web.json_response({"error": "invalid_client"}, status=401)
        if (form["grant_type"], form["refresh_token"]) != ("refresh_token", self.refresh_token):
            refusal = {"error": "invalid_grant", "error_description": f"{form['refresh_token']} is spent"}
            return web.json_response(refusal, status=400)
        self.refresh_token += "+"
        return web.json_response({"id_token": self.id_token, "refresh_token": self.refresh_token})


@pytest.fixture
async def issuer(tmp_path):
    pki.issue("issuer", AUTHORITY).save(tmp_path, "issuer")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "issuer.crt", tmp_path / "issuer.key")
    issuer = Issuer()
    await (server := RawTestServer(issuer.answer)).start_server(ssl=tls)
    issuer.url = f"https://127.0.0.1:{server.port}"
    yield issuer
    await server.close()


@pytest.fixture
def users(issuer, tmp_path, monkeypatch):
    """Writes the second of two kubeconfigs, which is a link to the file with the user."""
    (tmp_path / "first").write_text(json.dumps(CONTEXT))
    (tmp_path / "second").symlink_to(file := tmp_path / "users")
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'first'}{os.pathsep}{tmp_path / 'second'}")

    def write(changes=(), dump=json.dumps):
        settings = {
            "idp-issuer-url": issuer.url,
            "idp-certificate-authority-data": base64.b64encode(AUTHORITY.certificate_pem).decode(),
            "client-id": "app",
            "id-token": jwt(-5),
            "refresh-token": "refresh-0",
        } | dict(changes)
        user = {"name": "a", "user": {"auth-provider": {"name": "oidc", "config": settings}}}
        file.write_text(dump({"users": [user, BYSTANDER], "preferences": {"colors": True}}))
        file.chmod(0o640)
        return file

    return write


async def log_in():
    return dict((await asyncio.to_thread(load_credentials, ConnectionOptions())).headers)["Authorization"]


@pytest.mark.parametrize(
    "dump", [json.dumps, lambda config: f"# mine\n{json.dumps(config)}"], ids=["json", "yaml"]
)
async def test_new_tokens_are_stored_in_the_user_s_file_and_nothing_else_changes(
    issuer, users, tmp_path, dump
):
    wanted = read_file(file := users(dump=dump))
    assert await log_in() == f"Bearer {issuer.id_token}"
    tokens = {"id-token": issuer.id_token, "refresh-token": "refresh-0+"}
    wanted["users"][0]["user"]["auth-provider"]["config"] |= tokens
    assert read_file(file) == yaml.safe_load(file.read_text()) == wanted
    assert (file.stat().st_mode & 0o777, (tmp_path / "second").is_symlink()) == (0o640, True)
    assert ((tmp_path / "first").read_text(), list(tmp_path.glob("*.lock"))) == (json.dumps(CONTEXT), [])


@pytest.mark.parametrize("in_form", [False, True])
async def test_a_client_s_secret_goes_where_the_issuer_wants_it(issuer, users, in_form):
    issuer.secret, issuer.secret_in_form = "hush", in_form
    users({"client-secret": "hush"})
    assert await log_in() == f"Bearer {issuer.id_token}"


async def test_logins_at_the_same_time_refresh_once(issuer, users):
    users()
    assert set(await asyncio.gather(log_in(), log_in(), log_in())) == {f"Bearer {issuer.id_token}"}
    assert issuer.asked.count("/token") == 1


async def test_a_valid_token_needs_no_issuer(issuer, users):
    users({"id-token": (token := jwt(600))})
    assert (await log_in(), issuer.asked) == (f"Bearer {token}", [])


@pytest.mark.parametrize("authority", [b"", pki.issue("other").certificate_pem], ids=["system", "other"])
async def test_an_issuer_that_is_not_trusted_gets_no_request(issuer, users, authority):
    users({"idp-certificate-authority-data": base64.b64encode(authority).decode()})
    with pytest.raises(UsageError, match="certificate"):
        await log_in()
    assert issuer.asked == []


async def test_a_refusal_says_why_without_the_token(users):
    before = (file := users({"refresh-token": "old-token"})).read_text()
    with pytest.raises(UsageError, match=r"invalid_grant: \*\*\* is spent"):
        await log_in()
    assert file.read_text() == before


async def test_a_refresh_token_is_not_spent_if_the_next_cannot_be_stored(
    issuer, users, tmp_path, monkeypatch
):
    monkeypatch.setattr(kubeconfig_edit, "_LOCK_SECONDS", 0)
    users()
    (tmp_path / "second.lock").touch()
    with pytest.raises(UsageError, match="it is locked"):
        await log_in()
    assert (issuer.refresh_token, (tmp_path / "second.lock").exists()) == ("refresh-0", True)


async def test_a_refresh_token_from_a_pipe_is_not_spent(issuer, users):
    content = (file := users()).read_bytes()
    file.unlink()
    os.mkfifo(file)
    with pytest.raises(UsageError, match="it is not a regular file"):
        await asyncio.gather(asyncio.to_thread(file.write_bytes, content), log_in())
    assert issuer.refresh_token == "refresh-0"


async def test_helm_s_copy_has_the_new_id_token_and_no_refresh_token(issuer, users, tmp_path):
    users()
    (pipe := tmp_path / "first").unlink()
    os.mkfifo(pipe)
    _, credentials = await asyncio.gather(
        asyncio.to_thread(pipe.write_text, json.dumps(CONTEXT)),
        asyncio.to_thread(load_credentials, ConnectionOptions()),
    )
    transport = Transport(ConnectionOptions(), credentials)
    with helm_flags(transport) as flags:
        copy = read_file(Path(flags[-1].removeprefix("--kubeconfig=")))
    await transport.close()
    assert copy["users"][0]["user"] == {"token": issuer.id_token}


async def test_a_token_endpoint_without_tls_must_be_on_loopback(issuer, users, monkeypatch):
    monkeypatch.setattr("cvo.net.http.is_loopback", lambda _host: False)
    issuer.token_url = issuer.url.replace("https", "http")
    users()
    with pytest.raises(UsageError, match="is not an https URL"):
        await log_in()
