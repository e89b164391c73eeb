"""The real skopeo and cvo read the same files, and must get the same image, or both fail.

In a row, $NAME stands for a value of the `world` fixture. A row with `skopeo=` is a deliberate difference,
which docs/registries.md lists.
"""

import asyncio
import base64
import json
import os
import re
import shutil
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from string import Template
from urllib.parse import parse_qs, urlsplit

import pytest

from cvo.digests import digest_of
from cvo.registry.auth_files import auth_file_paths
from cvo.registry.connection_settings import RegistryAccess
from cvo.registry.errors import RegistryError
from cvo.registry.pulling import resolve
from tests.support import gateways
from tests.support.manifests import config_map, write_files, write_release
from tests.support.registry import FAR, PASSWORD, USER, closed_port, running_registry
from tests.support.tools import tool

RUNTIME, PODMAN, DOCKER = "run/containers/auth.json", ".config/containers/auth.json", ".docker/config.json"
CONF, DROP_INS = ".config/containers/registries.conf", ".config/containers/registries.conf.d"
CERTS = ".config/containers/certs.d"
REFRESH_TOKEN = "refresh-me"
HELPERS = {
    "good": f"""echo '{{"Username": "{USER}", "Secret": "{PASSWORD}"}}'""",
    "lower": f"""echo '{{"username": "{USER}", "secret": "{PASSWORD}"}}'""",
    "wrong": """echo '{"Username": "bob", "Secret": "expired"}'""",
    "token": f"""echo '{{"Username": "<token>", "Secret": "{REFRESH_TOKEN}"}}'""",
    "empty": "echo credentials not found in native keychain; exit 1",
    "locked": "echo the vault is locked; exit 1",
    "garbled": "echo hello",
}


@dataclass(frozen=True)
class Fails:
    """With words of cvo's message."""

    words: str = ""


FAILS = Fails()
NOT_RUN = "skopeo would ask Docker Hub, or its answer depends on its version"
DENIED, ANONYMOUS = Fails("with the credentials given by"), Fails("there are no credentials")


@dataclass(frozen=True)
class Row:
    image: str
    files: dict
    outcome: str | Fails
    """The repository whose image arrives."""
    env: dict = field(default_factory=dict)
    skopeo: str | Fails | None = None


def encoded(pair):
    return base64.b64encode(pair.encode()).decode()


GOOD, STALE = {"auth": encoded(f"{USER}:{PASSWORD}")}, {"auth": encoded("bob:expired")}


def auths(entry, key="$private", **more):
    return json.dumps({"auths": {key: entry}} | more)


def helper(name, host="$private", **more):
    return json.dumps({"credHelpers": {host: name}} | more)


def table(*mirrors, **fields):
    """One [[registry]]. A mirror is a location on a plain HTTP registry, or its fields."""

    def lines(values):
        return "".join(f"{key.replace('_', '-')} = {json.dumps(value)}\n" for key, value in values.items())

    text = f"[[registry]]\n{lines(fields)}"
    for mirror in mirrors:
        text += f"[[registry.mirror]]\n{lines(plain(mirror) if isinstance(mirror, str) else mirror)}"
    return text


def plain(location, **fields):
    return {"location": location, "insecure": True} | fields


def mirrored(*mirrors, **fields):
    """For $open/source."""
    return table(*mirrors, location="$open/source", insecure=True, **fields)


def login(files, outcome="team/app", **more):
    return Row("$private/team/app:1", {f"{CERTS}/$private/ca.crt": "$ca"} | files, outcome, **more)


def token(files, outcome="source/app", **more):
    conf = {CONF: table(location="$tokens", insecure=True)}
    return Row("$tokens/source/app:1", conf | files, outcome, **more)


def tls(files, outcome="team/app", **more):
    return Row("$private/team/app:1", {RUNTIME: auths(GOOD)} | files, outcome, **more)


def mutual(files, outcome="team/app"):
    files = {"ca.crt": "$mutual_ca"} | files
    return Row("$mutual/team/app:1", {f"{CERTS}/$mutual/{n}": text for n, text in files.items()}, outcome)


def conf(text, outcome, image="$open/source/app:1", files=None, **more):
    return Row(image, {CONF: text} | (files or {}), outcome, **more)


def behind(proxy, files, outcome="team/app", **env):
    """No proxy is used for loopback, so the registry goes by a name that only the proxy knows."""
    image = f"{FAR}/{'team/app' if isinstance(outcome, Fails) else outcome}:1"
    return Row(image, {RUNTIME: auths(GOOD, FAR)} | files, outcome, env={"HTTPS_PROXY": proxy} | env)


CREDENTIALS = {
    "none": login({}, ANONYMOUS),
    "podman's runtime file": login({RUNTIME: auths(GOOD), PODMAN: auths(STALE), DOCKER: auths(STALE)}),
    "podman's lasting file before docker's": login({PODMAN: auths(GOOD), DOCKER: auths(STALE)}),
    "a stale login hides a later one": login({RUNTIME: auths(STALE), DOCKER: auths(GOOD)}, DENIED),
    "a file for other hosts": login({RUNTIME: auths(STALE, "$open"), DOCKER: auths(GOOD)}),
    "an earlier file beats a longer key": login(
        {RUNTIME: auths(GOOD), DOCKER: auths(STALE, "$private/team")}
    ),
    "a legacy .dockercfg": login({".dockercfg": json.dumps({"https://$private/v1/": GOOD})}),
    "DOCKER_CONFIG": login(
        {"d/config.json": auths(GOOD), DOCKER: auths(STALE)}, env={"DOCKER_CONFIG": "$home/d"}
    ),
    "XDG_CONFIG_HOME": login({"x/containers/auth.json": auths(GOOD)}, env={"XDG_CONFIG_HOME": "$home/x"}),
    "REGISTRY_AUTH_FILE": login(
        {"a": auths(GOOD), RUNTIME: auths(STALE)}, env={"REGISTRY_AUTH_FILE": "$home/a"}
    ),
    "an XDG_RUNTIME_DIR that is gone": login({DOCKER: auths(GOOD)}, env={"XDG_RUNTIME_DIR": "$home/gone"}),
    "the longest key": login({DOCKER: json.dumps({"auths": {"$private/team": GOOD, "$private": STALE}})}),
    "a key for another path": login({DOCKER: auths(GOOD, "$private/tea")}, ANONYMOUS),
    "a host before a URL": login(
        {DOCKER: json.dumps({"auths": {"$private": GOOD, "http://$private": STALE}})}
    ),
    "a URL with any path": login({DOCKER: auths(GOOD, "https://$private/artifactory/api")}),
    "an empty entry": login({RUNTIME: auths({}), DOCKER: auths(GOOD)}),
    "an auth with no colon": login({RUNTIME: auths({"auth": encoded("bob")}), DOCKER: auths(GOOD)}),
    "an auth that is not base64": login({DOCKER: auths({"auth": "a"})}, Fails("config.json: the auth for")),
    "a password that ends in NUL": login({DOCKER: auths({"auth": encoded(f"{USER}:{PASSWORD}\0")})}),
    "keys in another case": login({DOCKER: json.dumps({"Auths": {"$private": {"Auth": GOOD["auth"]}}})}),
    "a file that is not JSON": login(
        {RUNTIME: "{\n,", DOCKER: auths(GOOD)}, Fails("auth.json:2 is not JSON")
    ),
    "a later file that is not JSON": login({DOCKER: auths(GOOD), ".dockercfg": "{"}),
    "a later file that is no config": login({RUNTIME: auths(GOOD), DOCKER: "[]"}),
    "a broken file, and no login": login({".dockercfg": "{"}, Fails(".dockercfg:1 is not JSON")),
    "a helper after a broken file": login(
        {CONF: 'credential-helpers = ["containers-auth.json", "good"]', DOCKER: "{"}
    ),
    "a helper before a stale entry": login({DOCKER: helper("good", auths={"$private": STALE})}),
    "a helper with a stale login": login(
        {DOCKER: helper("wrong", auths={"$private": GOOD})}, Fails("given by docker-credential-wrong")
    ),
    "a helper in an earlier file": login({RUNTIME: helper("good"), DOCKER: auths(STALE)}),
    "a helper in a later file": login({RUNTIME: auths(GOOD), DOCKER: helper("wrong")}),
    "a helper with none": login({RUNTIME: helper("empty", auths={"$private": STALE}), DOCKER: auths(GOOD)}),
    "a helper that answers in lower case": login({DOCKER: helper("lower")}),
    "a helper that fails": login(
        {DOCKER: helper("locked", auths={"$private": GOOD})},
        Fails("config.json: docker-credential-locked failed: the vault is locked"),
    ),
    "a helper that is absent": login({DOCKER: helper("absent")}, Fails("credential-absent is not on PATH")),
    "a helper that is garbled": login({DOCKER: helper("garbled")}, Fails("did not answer with a Username")),
    "an entry before credsStore": login({DOCKER: auths(GOOD, credsStore="wrong")}),
    "a later file before credsStore": login({RUNTIME: '{"credsStore": "wrong"}', DOCKER: auths(GOOD)}),
    "credential-helpers": login({CONF: 'credential-helpers = ["good"]', DOCKER: auths(STALE)}),
    "credential-helpers without the files": login(
        {CONF: 'credential-helpers = ["empty"]', DOCKER: auths(GOOD)}, ANONYMOUS
    ),
    "credential-helpers in turn": login(
        {CONF: 'credential-helpers = ["locked", "containers-auth.json", "wrong"]', DOCKER: auths(GOOD)}
    ),
    "a token for a password": token({DOCKER: auths(GOOD, "$tokens")}),
    "no token for a stale password": token({DOCKER: auths(STALE, "$tokens")}, DENIED),
    "an identity token": token(
        {DOCKER: auths({"auth": encoded("00000000:"), "identitytoken": REFRESH_TOKEN}, "$tokens")}
    ),
    "an insecure registry's token service on plain HTTP": Row(
        "$secure_tokens/source/app:1",
        {CONF: table(**plain("$secure_tokens")), DOCKER: auths(GOOD, "$secure_tokens")},
        "source/app",
    ),
    "an identity token from a helper": token({DOCKER: helper("token", "$tokens")}),
}

CERTIFICATES = {
    "an unknown authority": tls({}, Fails("is not trusted")),
    "the root": tls({f"{CERTS}/$private/any.crt": "$root"}),
    "an intermediate": tls({f"{CERTS}/$private/ca.crt": "$ca"}),
    "a pinned leaf": tls({f"{CERTS}/$private/ca.crt": "$leaf"}),
    "an intermediate in each program's variable": tls(
        {"ca.pem": "$ca"}, env={"SSL_CERT_FILE": "$home/ca.pem", "CVO_REGISTRY_CA": "$home/ca.pem"}
    ),
    "another authority": tls({f"{CERTS}/$private/ca.crt": "$mutual_ca"}, Fails("is not trusted")),
    "another port's folder": tls({f"{CERTS}/127.0.0.1/ca.crt": "$ca"}, Fails("is not trusted")),
    "an authority named .pem": tls({f"{CERTS}/$private/ca.pem": "$ca"}, Fails("is not trusted")),
    "an authority named .cert": tls({f"{CERTS}/$private/ca.cert": "$ca"}, Fails("An authority is NAME.crt")),
    "a file that is no certificate": tls({f"{CERTS}/$private/a.crt": "no", f"{CERTS}/$private/b.crt": "$ca"}),
    "insecure": tls({CONF: table(location="$private", insecure=True)}),
    "insecure for another path": tls(
        {CONF: table(location="$private/a", insecure=True)}, Fails("not trusted")
    ),
    "insecure by a wildcard": tls({CONF: table(prefix="*.0.0.1", insecure=True)}),
    "insecure in version 1": tls({CONF: '[registries.insecure]\nregistries = ["$private"]'}),
    "a client certificate": mutual({"client.cert": "$client", "client.key": "$client_key"}),
    "no client certificate": mutual({}, Fails("client certificate")),
    "a key alone": mutual({"client.key": "$client_key"}, Fails("client.cert with client.key")),
    "another's key": mutual({"client.cert": "$leaf", "client.key": "$client_key"}, Fails("not a pair")),
}

BY_DIGEST = "$closed/source/app@$one"
TRUSTED_LOGIN = {f"{CERTS}/$private/ca.crt": "$ca", RUNTIME: auths(GOOD)}
MIRRORS = {
    "no mirror": conf(mirrored(), "source/app"),
    "the first mirror": conf(mirrored("$open/one", "$open/two"), "one/app"),
    "past those that fail": conf(
        mirrored("$closed/one", "$open/none", "$private/team", "$open/two"), "two/app"
    ),
    "the source last": conf(mirrored("$open/none"), "source/app"),
    "a source that is down": conf(table("$open/one", location="$closed/source"), "one/app", BY_DIGEST),
    "a mirror with another digest": conf(
        table("$open/two", location="$closed/source"),
        Fails(
            "[$open/two/app: http://$open answered 404: manifest unknown] [$closed/source/app: cannot conn"
        ),
        BY_DIGEST,
    ),
    "another location": conf(table(prefix="$closed/x", **plain("$open/two")), "two/app", "$closed/x/app:1"),
    "a whole repository": conf(table("$open/one/app", location="$closed/x"), "one/app", "$closed/x:1"),
    "a whole host": conf(table("$open", location="$closed"), "two/app", "$closed/two/app:1"),
    "a slash at the end": conf(table("$open/one", location="$open/source/"), "one/app"),
    "half a name": conf(table("$open/one", location="$open/sour") + table(**plain("$open")), "source/app"),
    "a prefix with a tag": conf(
        table("$open/one/app:1", **plain("$open/source/app:1")) + mirrored("$open/two"), "two/app"
    ),
    "a prefix with a digest": conf(
        table("$open/one/app@$one", location=BY_DIGEST), Fails("cannot connect"), BY_DIGEST
    ),
    "a blocked tag": conf(table(location="$open/source/app:1", blocked=True) + mirrored(), "source/app"),
    "the longest prefix": conf(table("$open/x", **plain("$open")) + mirrored("$open/two"), "two/app"),
    "only the longest prefix": conf(
        table("$open/one", **plain("$open/source")) + table(**plain("$open/source/app")), "source/app"
    ),
    "the first of two tables": conf(mirrored("$open/one") + mirrored("$open/two"), "one/app"),
    "a wildcard": conf(table("localhost", prefix="*.0.1", blocked=True), "source/app"),
    "by digest only, for a tag": conf(mirrored("$open/one", mirror_by_digest_only=True), "source/app"),
    "by digest only, for a digest": conf(
        table("$open/one", location="$closed/source", mirror_by_digest_only=True), "one/app", BY_DIGEST
    ),
    "each mirror's own, for a tag": conf(
        mirrored(
            plain("$open/one", pull_from_mirror="digest-only"),
            plain("$open/two", pull_from_mirror="tag-only"),
        ),
        "two/app",
    ),
    "by tag only, for a digest": conf(
        table(plain("$open/one", pull_from_mirror="tag-only"), location="$closed/source"),
        Fails("cannot connect"),
        BY_DIGEST,
    ),
    "blocked": conf(mirrored(blocked=True), Fails("$open/source is blocked by $home/.config")),
    "blocked in version 1": conf('[registries.block]\nregistries = ["$open"]', Fails("is blocked")),
    "blocked, with a mirror": conf(mirrored("$open/one", blocked=True), "one/app"),
    "blocked, with a mirror that lacks it": conf(mirrored("$open/none", blocked=True), Fails("is blocked")),
    "blocked, with another location": conf(
        table(prefix="$open/source", blocked=True, **plain("$open/two")), "two/app"
    ),
    "a blocked mirror": conf(
        mirrored("$open/one", "$open/two") + table(location="$open/one", blocked=True), "two/app"
    ),
    "a mirror's own login": conf(mirrored({"location": "$private/team"}), "team/app", files=TRUSTED_LOGIN),
    "not the source's login": conf(
        mirrored("$private/team"), "source/app", files={RUNTIME: auths(GOOD, "$open")}
    ),
    "not the source's insecure": conf(
        mirrored({"location": "$private/team"}), "source/app", files={RUNTIME: auths(GOOD)}
    ),
    "drop-ins in order": conf(
        mirrored("$open/none"),
        "two/app",
        files={f"{DROP_INS}/1.conf": mirrored("$open/one"), f"{DROP_INS}/2.conf": mirrored("$open/two")},
    ),
    "a drop-in alone": Row("$open/source/app:1", {f"{DROP_INS}/a.conf": mirrored("$open/one")}, "one/app"),
    "what is no drop-in": conf(
        mirrored("$open/one"), "one/app", files={f"{DROP_INS}/a.conf~": "=", f"{DROP_INS}/b.conf/c.conf": "="}
    ),
    "CONTAINERS_REGISTRIES_CONF": conf(
        mirrored("$open/one"),
        "two/app",
        files={"r": mirrored("$open/two")},
        env={"CONTAINERS_REGISTRIES_CONF": "$home/r"},
    ),
    "a CONTAINERS_REGISTRIES_CONF that is absent": conf(
        mirrored(), Fails("cannot read $home/r"), env={"CONTAINERS_REGISTRIES_CONF": "$home/r"}
    ),
    "other settings": conf(f'short-name-mode = "enforcing"\nnew = 1\n{mirrored("$open/one")}', "one/app"),
    "keys in another case": conf(mirrored(Blocked=True), Fails("is blocked")),
    "bad TOML": conf(f"{mirrored()}prefix = x", Fails("registries.conf:4: invalid TOML")),
    "a string for a boolean": conf(mirrored(blocked="true"), Fails("registry[0].blocked")),
    "a scheme": conf(mirrored("http://$open/one"), Fails("with no scheme")),
    "no location": conf(table(prefix="$open", insecure=True), Fails("it needs a location")),
    "a wildcard with a path": conf(
        mirrored() + table(prefix="*.0.1/a"), Fails("registry number 2: a prefix")
    ),
    "tables that disagree": conf(
        mirrored() + mirrored(blocked=True), Fails("differs in insecure or blocked")
    ),
    "an unknown pull-from-mirror": conf(mirrored(plain("$open/one", pull_from_mirror="x")), Fails("'x'")),
    "pull-from-mirror for the source": conf(mirrored(pull_from_mirror="all"), Fails("belongs in")),
    "both ways to say by digest": conf(
        mirrored(plain("$open/one", pull_from_mirror="all"), mirror_by_digest_only=True), Fails("have both")
    ),
}

TRUSTED = {f"{CERTS}/{FAR}/ca.crt": "$ca"}
PROXIES = {
    "HTTP": behind("http://me:hush@$http_proxy", TRUSTED),
    "SOCKS": behind("socks5://$socks", TRUSTED),
    "SOCKS with a login": behind("socks5://me:hush@$socks", TRUSTED),
    "SOCKS that refuses": behind("socks5://me:expired@$socks", TRUSTED, Fails("cannot use the SOCKS proxy")),
    "SOCKS that is down": behind("socks5://$closed", TRUSTED, Fails("cannot use the SOCKS proxy")),
    "SOCKS to a stranger": behind("socks5://$socks", {}, Fails("is not trusted")),
    "SOCKS to plain HTTP": behind("socks5://$socks_to_open", {}, Fails("If it serves plain HTTP")),
    "SOCKS to an insecure registry": behind(
        "socks5://$socks_to_open",
        {CONF: table(**plain(FAR))},
        "one/app",
        HTTP_PROXY="socks5://$socks_to_open",
    ),
    "another proxy for plain HTTP": behind(
        "socks5://$closed", {CONF: table(**plain(FAR))}, "one/app", HTTP_PROXY="socks5://$socks_to_open"
    ),
    "none for loopback": tls({f"{CERTS}/$private/ca.crt": "$ca"}, env={"HTTPS_PROXY": "socks5://$closed"}),
}

DIFFERENCES = {
    "a public image, and a broken file": conf(mirrored(), "source/app", files={DOCKER: "{"}, skopeo=FAILS),
    "credsStore": login({DOCKER: auths({}, credsStore="good")}, skopeo=FAILS),
    "helm's file": login({".config/helm/registry/config.json": auths(GOOD)}, skopeo=FAILS),
    "username and password": login({DOCKER: auths({"username": USER, "password": PASSWORD})}, skopeo=FAILS),
    "a wildcard key": login({DOCKER: auths(GOOD, "*.0.0.1:$private_port")}, skopeo=FAILS),
    "past REGISTRY_AUTH_FILE": login(
        {"a": "{}", DOCKER: auths(GOOD)}, env={"REGISTRY_AUTH_FILE": "$home/a"}, skopeo=NOT_RUN
    ),
    "past a helper that fails": login({RUNTIME: helper("locked"), DOCKER: auths(GOOD)}, skopeo=FAILS),
    "a public image, and an absent helper": conf(
        mirrored(), "source/app", files={DOCKER: helper("absent", "$open")}, skopeo=FAILS
    ),
    "from HTTPS to a token service on plain HTTP": Row(
        "$secure_tokens/source/app:1",
        {f"{CERTS}/$secure_tokens/ca.crt": "$ca", DOCKER: auths(GOOD, "$secure_tokens")},
        Fails("points from HTTPS to plain http://$tokens"),
        skopeo="source/app",
    ),
    "a name with no registry": Row("shop:1", {}, Fails("it names no registry"), skopeo=NOT_RUN),
    "plain HTTP on loopback": conf("", "source/app", skopeo=FAILS),
    "past a mirror that is no name": conf(mirrored("nohost/one", "$open/two"), "two/app", skopeo=FAILS),
}
ROWS = {
    f"{topic}: {name}": row
    for topic, rows in {
        "credentials": CREDENTIALS,
        "certificates": CERTIFICATES,
        "mirrors": MIRRORS,
        "proxies": PROXIES,
        "differences": DIFFERENCES,
    }.items()
    for name, row in rows.items()
}


@contextmanager
def token_registry(manifest, service=None, certificates=None):
    """Serves one manifest, for a token that it gives for a password or for a refresh token."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url, authorization = urlsplit(self.path), self.headers["Authorization"]
            if url.path == "/token":
                self.issue(
                    parse_qs(url.query), account=[USER], valid=authorization == f"Basic {GOOD['auth']}"
                )
            elif authorization == "Bearer issued":
                self.reply(200, manifest, {"Content-Type": json.loads(manifest)["mediaType"]})
            else:
                challenge = f'Bearer realm="http://{service or self.headers["Host"]}/token",service="test"'
                self.reply(401, b"{}", {"WWW-Authenticate": challenge})

        def do_POST(self):
            size = int(self.headers["Content-Length"] or 0) or int(self.rfile.readline(), 16)  # One chunk.
            form = parse_qs(self.rfile.read(size).decode())
            self.issue(form, grant_type=["refresh_token"], refresh_token=[REFRESH_TOKEN])

        def issue(self, fields, valid=True, **needed):
            needed |= {"service": ["test"], "scope": ["repository:source/app:pull"]}
            if valid and all(fields.get(name) == value for name, value in needed.items()):
                self.reply(200, b'{"access_token": "issued"}', {})
            else:
                self.reply(401, b"{}", {})

        def reply(self, status, body, headers):
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificates / "chain.crt", certificates / "leaf.key")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@contextmanager
def proxy_to(registry, greet):
    """It has a thread of its own, since the test waits for skopeo."""
    loop = asyncio.new_event_loop()
    tunnel = gateways.tunnel(int(registry.address.partition(":")[2]), greet)
    address = loop.run_until_complete(tunnel.__aenter__())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield address
    finally:
        asyncio.run_coroutine_threadsafe(tunnel.__aexit__(None, None, None), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Each repository has an image of its own under the tag 1, so a digest shows which one answered."""
    folder = tmp_path_factory.mktemp("world")
    for name, script in HELPERS.items():
        write_files(folder, {f"bin/docker-credential-{name}": f"#!/bin/sh\nread server\n{script}\n"})
        (folder / f"bin/docker-credential-{name}").chmod(0o755)
    with ExitStack() as stack:
        public = stack.enter_context(running_registry(folder / "open"))
        private = stack.enter_context(running_registry(folder / "private", tls=True, password=True))
        guarded = stack.enter_context(running_registry(folder / "mutual", tls=True, client_certificate=True))
        values = {"open": public.address, "private": private.address, "mutual": guarded.address}
        for name, registry in {"source": public, "one": public, "two": public, "team": private}.items():
            release = write_release(folder / name, "1.0.0", {"10_a": config_map(name)})
            values[name] = registry.push(release, f"{name}/app:1").partition("@")[2]
        shutil.copytree(private.storage, guarded.storage, dirs_exist_ok=True)
        files = {name: f"private/{name}.crt" for name in ("root", "ca", "leaf")}
        files |= {
            "mutual_ca": "mutual/ca.crt",
            "client": "mutual/client.crt",
            "client_key": "mutual/client.key",
        }
        manifest = public.blob(values["source"]).read_bytes()
        tokens = stack.enter_context(token_registry(manifest))
        yield (
            values
            | {name: (folder / file).read_text() for name, file in files.items()}
            | {
                "tokens": tokens,
                "secure_tokens": stack.enter_context(token_registry(manifest, tokens, folder / "private")),
                "http_proxy": stack.enter_context(proxy_to(private, gateways.http_connect)),
                "socks": stack.enter_context(proxy_to(private, gateways.socks5)),
                "socks_to_open": stack.enter_context(proxy_to(public, gateways.socks5)),
                "closed": stack.enter_context(closed_port()),
                "private_port": private.address.partition(":")[2],
                "path": f"{folder}/bin{os.pathsep}{os.defpath}",
            }
        )


def prepare(row, world, home, monkeypatch):
    """Writes the row's files, and makes its environment the only one. Returns what fills in $NAME."""

    def fill(text):
        return Template(text).substitute(world, home=home)

    write_files(home, {"run/exists": ""} | {fill(name): fill(text) for name, text in row.files.items()})
    env = {"HOME": "$home", "XDG_RUNTIME_DIR": "$home/run", "PATH": "$path"}
    # Loading the system's authorities would take most of the time.
    env |= {"SSL_CERT_FILE": os.devnull, "SSL_CERT_DIR": "$home/run"} | row.env
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in env.items():
        monkeypatch.setenv(name, fill(value))
    return fill


@pytest.fixture(scope="module")
def skopeo():
    program = tool("skopeo")

    def inspect(image, *flags):
        if chosen := os.environ.get("CONTAINERS_REGISTRIES_CONF"):  # Older ones have only the flag.
            flags += ("--registries-conf", chosen)
        command = [program, *flags, "inspect", "--raw", f"docker://{image}"]
        return subprocess.run(command, capture_output=True, timeout=60)

    return inspect


@pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
def test_cvo_gets_what_skopeo_gets(row, world, skopeo, tmp_path, monkeypatch):
    fill = prepare(row, world, tmp_path, monkeypatch)
    image, expected = fill(row.image), row.skopeo or row.outcome
    if expected is not NOT_RUN:
        theirs = skopeo(image)
        if isinstance(expected, Fails):
            assert theirs.returncode != 0
        else:
            assert digest_of(theirs.stdout) == world[expected.removesuffix("/app")], theirs.stderr

    def ours():
        return asyncio.run(resolve(image, RegistryAccess.from_environment()))

    if isinstance(row.outcome, Fails):
        with pytest.raises(RegistryError) as caught:
            ours()
        said = f"{caught.value} {caught.value.advice}"
        assert fill(row.outcome.words) in said
        assert PASSWORD not in said and "expired" not in said
    else:
        assert ours() == world[row.outcome.removesuffix("/app")]


@pytest.mark.parametrize("runtime", ["$home/run", ""])
def test_the_files_are_those_that_skopeo_reads_and_then_helm_s(runtime, world, skopeo, tmp_path, monkeypatch):
    """With no XDG_RUNTIME_DIR, podman's file is outside the home, where no test may write."""
    prepare(replace(login({}), env={"XDG_RUNTIME_DIR": runtime}), world, tmp_path, monkeypatch)
    log = skopeo(f"{world['closed']}/a:1", "--debug").stderr.decode()
    theirs = dict.fromkeys(re.findall(r'No credentials matching \S+ found in ([^"\s]+)', log))
    assert list(map(str, auth_file_paths(tmp_path))) == [
        *theirs,
        f"{tmp_path}/.config/helm/registry/config.json",
    ]
