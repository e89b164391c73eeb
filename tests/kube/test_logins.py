"""Real kubectl and cvo log in with the same files, and the API server says who each of them is."""

import asyncio
import base64
import json
import os
import re
import shutil
import socket
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa

from cvo import pki
from cvo.errors import UsageError
from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.testenv.binaries import find_programs
from tests.support import gateways
from tests.support.manifests import namespace

V1, BETA = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
# It notes all that it is given, which must be the same from both clients.
PLUGIN = """#!/bin/sh
printf '%s\\n' "$KUBERNETES_EXEC_INFO" "$(pwd)" "$#: $*" "$INHERITED" > "$HOME/seen"
printf '%s' "$ANSWER"
exit "${CODE:-0}"
"""
EXPIRED = f"e30.{base64.urlsafe_b64encode(json.dumps({'exp': 1}).encode()).decode().rstrip('=')}.e30"

ROOT = pki.issue("root")
INTERMEDIATE = gateways.signed_again(pki.issue("intermediate"), ROOT)
LEAF = pki.issue("leaf", INTERMEDIATE)
NAMELESS = gateways.signed_again(pki.issue("localhost", ROOT), ROOT, x509.SubjectAlternativeName)


@dataclass(frozen=True)
class Fails:
    words: str
    """Of cvo's error."""


@dataclass(frozen=True)
class Row:
    """`<name>` stands for a value of the fixture `values`. Files are in `kube/`; clients run above it."""

    outcome: str | Fails
    user: dict = field(default_factory=lambda: ALICE)
    cluster: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)
    kubeconfig: str | None = "kube/config"
    context: str | None = None
    kubectl: str | Fails | None = None
    """Only where cvo differs on purpose. docs/connecting.md lists those."""


def encoded(pem):
    return base64.b64encode(pem).decode()


def config(user, cluster=(), name="it", **more):
    cluster = {"server": "<server>", "certificate-authority-data": "<ca64>"} | dict(cluster)
    return {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
    } | more


def plugin(status=(), answer=None, variables=(), **settings):
    version = settings.get("apiVersion", V1)
    credential = {
        "apiVersion": version,
        "kind": "ExecCredential",
        "status": {"token": "<bob>"} | dict(status),
    }
    variables = {"ANSWER": json.dumps(credential) if answer is None else answer} | dict(variables)
    env = [{"name": name, "value": value} for name, value in variables.items()]
    return {
        "exec": {"apiVersion": V1, "command": "./plugin", "interactiveMode": "Never", "env": env} | settings
    }


def answering(**answer):
    return plugin(answer=json.dumps(answer))


def oidc(changes=()):
    settings = {
        "idp-issuer-url": "https://<issuer>",
        "idp-certificate-authority-data": encoded(ROOT.certificate_pem),
        "client-id": "app",
        "id-token": EXPIRED,
        "refresh-token": "first",
    }
    return {"auth-provider": {"name": "oidc", "config": settings | dict(changes)}}


def behind(server, trusted=ROOT):
    return {"server": server, "certificate-authority-data": encoded(trusted.certificate_pem)}


def weak_pair():
    pair = gateways.signed_again(pki.Pair(rsa.generate_private_key(65537, 1024), LEAF.certificate), ROOT)
    return {
        "client-certificate-data": encoded(pair.certificate_pem),
        "client-key-data": encoded(pair.key_pem),
    }


def listing(*names, **files):
    return {"kubeconfig": None, "env": {"KUBECONFIG": os.pathsep.join(names)}, "files": files}


ALICE, BOB = {"token": "<alice>"}, {"token": "<bob>"}
ADMIN = {"client-certificate-data": "<certificate64>", "client-key-data": "<key64>"}
ADMIN_FILES = {"client-certificate": "me.crt", "client-key": "me.key"}
PAIR = {"clientCertificateData": "<certificate>", "clientKeyData": "<key>"}
PASSWORD = {"username": "me", "password": "hush"}
NO_AUTHORITY = {"certificate-authority-data": None}
AUTHORITY_FILE = NO_AUTHORITY | {"certificate-authority": "ca.crt"}
INSECURE = {"insecure-skip-tls-verify": True}
# Only a proxy leads there.
FAR = {"server": "https://api.cluster.invalid", "tls-server-name": "localhost"}
BY_NAME = {"server": "https://localhost:<port>"}
EXTENSIONS = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": ["a"]}}, {"name": "b"}]
UNTRUSTED = Fails("is not trusted")

FILES = {
    "a list's first user wins": Row("bob", **listing("kube/a", "kube/config", a=config(BOB))),
    "a list's users are not mixed": Row(
        "bob", ADMIN | {"as": "guest"}, **listing("kube/a", "kube/config", a=config(BOB))
    ),
    "a list's first current context wins": Row(
        "bob", **listing("kube/a", "kube/config", a=config(BOB, name="b"))
    ),
    "a list with gaps": Row(
        "alice", **listing("", "absent", "kube/a", "kube/b", "kube/config", a="", b="# no")
    ),
    "a list with a broken file": Row(Fails("not valid YAML"), **listing("kube/config", "kube/a", a="a: [")),
    "a list's paths start at their own file": Row(
        "bob",
        cluster=AUTHORITY_FILE,
        files={"a/config": config({"tokenFile": "token"}, clusters=None), "a/token": "<bob>"},
        env={"KUBECONFIG": f"kube/a/config{os.pathsep}kube/config"},
        kubeconfig=None,
    ),
    "a list does not expand ~": Row("alice", **listing("~/kube/a", "kube/config", a=config(BOB))),
    "the flag overrides the list": Row("alice", files={"a": config(BOB)}, env={"KUBECONFIG": "kube/a"}),
    "the flag is no list": Row("bob", files={"arn:a:b": config(BOB)}, kubeconfig="kube/arn:a:b"),
    "the flag names no file": Row(Fails("does not exist"), kubeconfig="absent"),
    "the flag names a folder": Row(Fails("Is a directory"), kubeconfig="kube"),
    "the default file": Row("bob", files={"../.kube/config": config(BOB)}, kubeconfig=None),
    "another context": Row("bob", context="b", **listing("kube/config", "kube/a", a=config(BOB, name="b"))),
    "an unknown context": Row(Fails('no context "b"'), context="b"),
    "no current context": Row(
        Fails("no current context"), files={"config": config(BOB, **{"current-context": ""})}
    ),
    "a name twice in a file": Row(
        Fails('the user "it" twice'),
        files={"config": config(BOB, users=[{"name": "it", "user": user} for user in (ALICE, BOB)])},
    ),
    "unknown fields": Row("alice", ALICE | {"colour": 1}, {"colour": 1}),
}
USERS = {
    "a certificate": Row("admin", ADMIN),
    "a certificate in files": Row("admin", ADMIN_FILES),
    "a certificate in a file and as data": Row(Fails("both client-certificate"), ADMIN | ADMIN_FILES),
    "a certificate without a key": Row(Fails("no client-key"), {"client-certificate": "me.crt"}),
    "a key without a certificate": Row("alice", ALICE | {"client-key": "absent"}),
    "a weak key": Row(Fails("2048 bits"), ALICE | weak_pair(), behind("https://<gateway>"), kubectl="alice"),
    "a certificate and a token": Row("admin", ADMIN | ALICE),
    "a token file": Row("bob", {"tokenFile": "token"}, files={"token": " <bob>\r\n"}),
    "a token file and a token": Row("bob", ALICE | {"tokenFile": "token"}, files={"token": "<bob>"}),
    "an absent token file and a token": Row("alice", ALICE | {"tokenFile": "token"}),
    "an empty token file and a token": Row("alice", ALICE | {"tokenFile": "token"}, files={"token": "\n"}),
    "an absent token file": Row(Fails("kube/token"), {"tokenFile": "token"}),
    "an empty token file": Row(Fails("is empty"), {"tokenFile": "token"}, files={"token": "\n"}),
    "a token of two lines": Row(Fails("line break"), {"token": "<alice>\nb"}),
    "a token that ends its line": Row("alice", {"token": "<alice>\n"}, kubectl=Fails("")),
    "a wrong token": Row(Fails("Unauthorized"), {"token": "wrong"}),
    "no credentials": Row(Fails("system:anonymous"), {}),
    "a password": Row("bob", PASSWORD, behind("https://<gateway>")),
    "a password and a token": Row(Fails("both a token and"), PASSWORD | ALICE, behind("https://<gateway>")),
    "a password in the URL": Row("bob", ALICE, behind("https://me:hush@<gateway>")),
    "impersonation": Row(
        "gäst",
        ADMIN | {"as": "gäst", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"a/b%": ["c", "d"]}},
    ),
    "impersonation of groups alone": Row(Fails("without `as`"), ADMIN | {"as-groups": ["a"]}),
    "impersonation of no list": Row(Fails("as-groups"), ADMIN | {"as": "guest", "as-groups": "ab"}),
}
PLUGINS = {
    "a plugin": Row("bob", plugin(args=["a b", "", "$HOME"]), env={"INHERITED": "ours"}),
    "a plugin's env wins": Row("bob", plugin(variables={"INHERITED": "its own"}), env={"INHERITED": "ours"}),
    "a plugin on PATH": Row("bob", plugin(command="plugin"), env={"PATH": "<home>/kube"}),
    "a plugin only on its own PATH": Row(
        Fails("not found"), plugin(command="plugin", variables={"PATH": "<home>/kube"})
    ),
    "a plugin by its full path": Row("bob", plugin(command="<home>/kube/plugin")),
    "a plugin above the file": Row(
        "bob", files={"a/config": config(plugin(command="../plugin"))}, kubeconfig="kube/a/config"
    ),
    "a plugin's bare name is no path": Row(Fails("Ask Ann"), plugin(command="plugin", installHint="Ask Ann")),
    "a plugin that is no program": Row(Fails("Permission denied"), plugin(command="./config")),
    "a plugin that fails": Row(Fails("exited with 3"), plugin(variables={"CODE": "3"})),
    "a plugin with null settings": Row("bob", plugin(args=None, installHint=None, provideClusterInfo=None)),
    "a plugin with a number in args": Row(Fails("args[0]"), plugin(args=[1])),
    "a plugin with no command": Row(Fails("command"), plugin(command="")),
    "a beta plugin needs no mode": Row("bob", plugin(apiVersion=BETA, interactiveMode=None)),
    "a v1 plugin needs a mode": Row(Fails("interactiveMode"), plugin(interactiveMode=None)),
    "a plugin that may prompt": Row("bob", plugin(interactiveMode="IfAvailable")),
    "a plugin that must prompt": Row(Fails("not a terminal"), plugin(interactiveMode="Always")),
    "an alpha plugin": Row(Fails("v1alpha1"), plugin(apiVersion=f"{V1}alpha1")),
    "a plugin is told of the cluster": Row(
        "bob",
        plugin(provideClusterInfo=True),
        AUTHORITY_FILE
        | FAR
        | {"proxy-url": "http://me:hush@<proxy>", "disable-compression": True, "extensions": EXTENSIONS},
    ),
    "a plugin is told of an insecure cluster": Row(
        "bob", plugin(provideClusterInfo=True), NO_AUTHORITY | INSECURE
    ),
    "an answer of another version": Row(
        Fails(BETA), answering(apiVersion=BETA, kind="ExecCredential", status=BOB)
    ),
    "an answer with no version": Row(Fails("apiVersion"), answering(kind="ExecCredential", status=BOB)),
    "an answer with no kind": Row("bob", answering(apiVersion=V1, status=BOB)),
    "an answer of another kind": Row(
        Fails("ExecCredential"), answering(apiVersion=V1, kind="Pod", status=BOB)
    ),
    "an answer with no status": Row(Fails("no token"), answering(apiVersion=V1, kind="ExecCredential")),
    "an answer in YAML": Row(
        "bob", plugin(answer=f"apiVersion: {V1}\nkind: ExecCredential\nstatus:\n  token: <bob>")
    ),
    "an answer that is a bare token": Row(Fails("ExecCredential"), plugin(answer="<bob>")),
    "an empty answer": Row(Fails("ExecCredential"), plugin(answer="")),
    "an empty token": Row(Fails("no token"), plugin({"token": ""})),
    "an empty token and a certificate": Row("admin", plugin(PAIR | {"token": ""})),
    "an answer with a token and a certificate": Row("admin", plugin(PAIR)),
    "an answer with no key": Row(Fails("clientKeyData"), plugin({"clientCertificateData": "<certificate>"})),
    "a null expiry": Row("bob", plugin({"expirationTimestamp": None})),
    "Go's zero expiry": Row("bob", plugin({"expirationTimestamp": "0001-01-01T00:00:00Z"})),
    "a past expiry": Row("bob", plugin({"expirationTimestamp": "2001-01-01T00:00:00Z"})),
    "a fine expiry": Row("bob", plugin({"expirationTimestamp": "9999-12-31T23:59:59.123456789-08:00"})),
    "an expiry with no zone": Row(
        Fails("expirationTimestamp"), plugin({"expirationTimestamp": "2999-01-01T00:00:00"})
    ),
    "a plugin and a token": Row("alice", plugin() | ALICE),
    "a plugin and a certificate": Row("admin", plugin() | ADMIN),
    "a plugin and a password": Row(
        "bob", plugin({"token": "<alice>"}) | PASSWORD, behind("https://<gateway>")
    ),
    "a plugin and a provider": Row(Fails("both exec and auth-provider"), plugin() | oidc()),
}
PROVIDERS = {
    "a valid id-token": Row("alice", oidc({"id-token": "<alice>"})),
    "an expired id-token": Row("bob", oidc()),
    "an id-token that is no JWT": Row(Fails("not a JWT"), oidc({"id-token": "wrong"})),
    "an id-token with no issuer": Row(
        Fails("idp-issuer-url"), oidc({"id-token": "<alice>", "idp-issuer-url": ""})
    ),
    "a spent refresh-token": Row(Fails("invalid_grant"), oidc({"refresh-token": "spent"})),
    "an issuer that is not trusted": Row(UNTRUSTED, oidc({"idp-certificate-authority-data": ""})),
    "an issuer's authority in a file": Row(
        "bob",
        oidc({"idp-certificate-authority-data": "", "idp-certificate-authority": "kube/idp"}),
        files={"idp": INTERMEDIATE.certificate_pem.decode()},
    ),
    "a provider and a token": Row("alice", oidc() | ALICE),
    "a provider and a password": Row(
        "bob", oidc({"id-token": "<alice>"}) | PASSWORD, behind("https://<gateway>")
    ),
    "a provider that was removed": Row(
        Fails("exec"), {"auth-provider": {"name": "gcp", "config": {"access-token": "<bob>"}}}
    ),
}
CLUSTERS = {
    "an authority in a file": Row("alice", cluster=AUTHORITY_FILE),
    "an authority in a file and as data": Row(
        Fails("both certificate-authority"), cluster={"certificate-authority": "ca.crt"}
    ),
    "an authority among other text": Row(
        "alice", cluster=AUTHORITY_FILE, files={"ca.crt": "# Ünï\r\n<key>\n<ca>\nend"}
    ),
    "the root authority": Row("alice", cluster=behind("https://<gateway>")),
    "an intermediate authority": Row("alice", cluster=behind("https://<gateway>", INTERMEDIATE)),
    "a pinned certificate": Row("alice", cluster=behind("https://<gateway>", LEAF)),
    "a pinned sibling": Row(UNTRUSTED, cluster=behind("https://<gateway>", pki.issue("leaf", INTERMEDIATE))),
    "the system's authorities": Row("alice", cluster=NO_AUTHORITY, env={"SSL_CERT_FILE": "kube/ca.crt"}),
    "no authority": Row(UNTRUSTED, cluster=NO_AUTHORITY),
    "no verification": Row("admin", ADMIN, NO_AUTHORITY | INSECURE),
    "no verification and an authority": Row(Fails("insecure-skip-tls-verify"), cluster=INSECURE),
    "another server name": Row("alice", cluster={"tls-server-name": "kubernetes"}),
    "a wrong server name": Row(UNTRUSTED, cluster={"tls-server-name": "wrong"}),
    "a name only in the subject": Row(
        UNTRUSTED, cluster=behind("https://<nameless>") | {"tls-server-name": "localhost"}
    ),
    "a server with a path": Row("alice", cluster=behind("https://<gateway>/prefix/")),
    "a server with a query": Row("alice", cluster=behind("HTTPS://<gateway>/prefix?a=b#c")),
    "a server that redirects": Row(
        Fails("redirects"), cluster=behind("https://<gateway>/moved"), kubectl="alice"
    ),
    "an http server gets no token": Row("visitor", cluster={"server": "http://<plain>"}),
    "an http server runs no plugin": Row("visitor", plugin(), {"server": "http://<plain>"}),
    "an http server gets no password": Row(
        "visitor", cluster={"server": "http://me:hush@<plain>"}, kubectl="bob"
    ),
    "no scheme is http": Row("visitor", cluster={"server": "<plain>"}),
    "no scheme for a TLS server": Row(Fails("https://"), cluster={"server": "127.0.0.1:<port>"}),
    "no scheme and a path": Row(Fails("not an http or https URL"), cluster={"server": "<plain>/prefix"}),
    "a proxy": Row("admin", ADMIN, FAR | {"proxy-url": "http://me:hush@<proxy>"}),
    "a proxy that refuses": Row(Fails("407"), cluster={"proxy-url": "http://me:wrong@<proxy>"}),
    "a proxy with TLS": Row(
        "alice",
        cluster=AUTHORITY_FILE | FAR | {"proxy-url": "https://me:hush@<tls_proxy>"},
        files={"ca.crt": f"<ca>{ROOT.certificate_pem.decode()}"},
    ),
    "a SOCKS proxy": Row("admin", ADMIN, BY_NAME | {"proxy-url": "socks5://<socks>"}),
    "a SOCKS proxy with a login": Row("alice", cluster=BY_NAME | {"proxy-url": "socks5://me:hush@<socks>"}),
    "a SOCKS proxy that refuses": Row(
        Fails("SOCKS"), cluster=BY_NAME | {"proxy-url": "socks5://me:no@<socks>"}
    ),
    "a SOCKS proxy that is down": Row(Fails("SOCKS"), cluster={"proxy-url": "socks5://me:hush@<closed>"}),
    "a SOCKS proxy to a stranger": Row(
        UNTRUSTED, cluster=BY_NAME | NO_AUTHORITY | {"proxy-url": "socks5://<socks>"}
    ),
    "a SOCKS proxy and a server name": Row(
        Fails("tls-server-name"), cluster=FAR | {"proxy-url": "socks5://<socks>"}, kubectl="alice"
    ),
    "a socks5h proxy": Row(
        "alice", cluster=BY_NAME | {"proxy-url": "socks5h://<socks>"}, kubectl=Fails("socks5h")
    ),
    "a proxy with no scheme": Row(Fails("proxy-url"), cluster={"proxy-url": "me:hush@<proxy>"}),
    "a proxy in the environment": Row(
        "alice", cluster=FAR, env={"HTTPS_PROXY": "me:hush@<proxy>", "https_proxy": "<closed>"}
    ),
    "NO_PROXY's dot is for subdomains": Row(
        "alice", cluster=FAR, env={"https_proxy": "me:hush@<proxy>", "NO_PROXY": ".api.cluster.invalid"}
    ),
    "NO_PROXY leaves proxy-url alone": Row(
        Fails("the proxy"), cluster={"proxy-url": "http://<closed>"}, env={"NO_PROXY": "*"}
    ),
    "loopback has no proxy": Row("alice", env={"HTTPS_PROXY": "<closed>"}),
}
ROWS = FILES | USERS | PLUGINS | PROVIDERS | CLUSTERS


@pytest.fixture(scope="module")
def secrets(control_plane):
    control_plane.apply(namespace("logins"))
    found = {name: control_plane.token(name, "logins") for name in ("alice", "bob", "visitor")}
    admin = yaml.safe_load(control_plane.kubeconfig.read_text())
    given = admin["clusters"][0]["cluster"] | admin["users"][0]["user"]
    for name, key in {
        "ca": "certificate-authority",
        "certificate": "client-certificate",
        "key": "client-key",
    }.items():
        found[f"{name}64"] = given[f"{key}-data"]
        found[name] = base64.b64decode(given[f"{key}-data"]).decode()
    return found


@pytest.fixture
async def values(control_plane, secrets, tmp_path):
    async def issue(request):
        if request.method == "GET":
            return web.json_response({"token_endpoint": f"https://{request.host}/token"})
        if (await request.post())["refresh_token"] != "first":
            return web.json_response({"error": "invalid_grant"}, status=400)
        return web.json_response({"access_token": "a", "id_token": secrets["bob"], "refresh_token": "second"})

    server, tls = control_plane.server, gateways.serving(tmp_path / "pem", LEAF, INTERMEDIATE)
    port = int(server.rpartition(":")[2])
    target = server, secrets["ca"], {gateways.BASIC: secrets["bob"], None: secrets["visitor"]}
    listeners = {
        "gateway": gateways.gateway(*target, tls),
        "nameless": gateways.gateway(*target, gateways.serving(tmp_path / "pem", NAMELESS)),
        "plain": gateways.gateway(*target),
        "proxy": gateways.tunnel(port, gateways.http_connect),
        "tls_proxy": gateways.tunnel(port, gateways.http_connect, tls),
        "socks": gateways.tunnel(port, gateways.socks5),
    }
    async with AsyncExitStack() as stack:
        found = {name: await stack.enter_async_context(each) for name, each in listeners.items()}
        await (issuer := RawTestServer(issue)).start_server(ssl=tls)
        stack.push_async_callback(issuer.close)
        (closed := stack.enter_context(socket.socket())).bind(("127.0.0.1", 0))
        yield secrets | found | {
            "server": server,
            "port": str(port),
            "issuer": f"127.0.0.1:{issuer.port}",
            "closed": f"127.0.0.1:{closed.getsockname()[1]}",
            "home": str(tmp_path),
        }  # fmt: skip


def filled(value, values):
    if isinstance(value, dict):
        return {key: filled(each, values) for key, each in value.items()}
    if isinstance(value, list):
        return [filled(each, values) for each in value]
    if not isinstance(value, str):
        return value
    if value.startswith("{"):  # A plugin's answer.
        return json.dumps(filled(json.loads(value), values))
    return re.sub(r"<(\w+)>", lambda match: values[match[1]], value)


def write_files(row, values, home):
    shutil.rmtree(home / "kube", ignore_errors=True)
    (home / "seen").write_text("")
    usual = {"plugin": PLUGIN, "ca.crt": "<ca>", "me.crt": "<certificate>", "me.key": "<key>"}
    for name, content in filled(
        usual | {"config": config(row.user, row.cluster)} | row.files, values
    ).items():
        (file := home / "kube" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
    (home / "kube/plugin").chmod(0o700)


def traces(home):
    """What the plugin was given, and the users as they are stored now."""
    seen = [
        json.loads(line) if "{" in line else line for line in (home / "seen").read_text().split("\n") if line
    ]
    return seen, yaml.safe_load((home / "kube/config").read_text())["users"]


async def ask_kubectl(kubectl, row):
    flags = [f"--{flag}={value}" for flag in ("kubeconfig", "context") if (value := getattr(row, flag))]
    command = kubectl, *flags, "auth", "whoami", "--output=json"
    process = await asyncio.create_subprocess_exec(*command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE)
    output, said = await process.communicate()
    return Fails(said.decode()) if process.returncode else json.loads(output)["status"]["userInfo"]


async def ask_cvo(row):
    options = ConnectionOptions(row.kubeconfig and Path(row.kubeconfig), row.context)
    try:
        async with connect(options, retry_seconds=0) as client:
            return (await client.transport.request("POST", REVIEWS, body={})).body["status"]["userInfo"]
    except UsageError as error:
        return Fails(f"{error}\n{error.advice}")


def check(found, wanted):
    if isinstance(wanted, Fails):
        assert isinstance(found, Fails), found
        assert wanted.words in found.words
    else:
        assert not isinstance(found, Fails), found.words
        assert found["username"].rpartition(":")[2] == wanted


@pytest.fixture(scope="module")
def kubectl():
    return find_programs() / "kubectl"


@pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
async def test_a_login_ends_as_it_does_for_kubectl(row, values, kubectl, tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("KUBE", "SSL_CERT")):
            monkeypatch.delenv(name)
    # With no cluster, kubectl would try localhost:8080.
    for name, value in filled(
        {"HOME": "<home>", "KUBERNETES_MASTER": "http://<closed>"} | row.env, values
    ).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)

    write_files(row, values, tmp_path)
    theirs, their_traces = await ask_kubectl(kubectl, row), traces(tmp_path)
    check(theirs, row.kubectl or (Fails("") if isinstance(row.outcome, Fails) else row.outcome))
    write_files(row, values, tmp_path)
    ours = await ask_cvo(row)
    check(ours, row.outcome)
    assert traces(tmp_path) == their_traces
    if isinstance(ours, Fails):
        assert not [each for each in (values["alice"], values["bob"], "hush") if each in ours.words]
    elif not row.kubectl:
        assert ours == theirs
