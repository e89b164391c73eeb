"""Against the real docker-registry, oc and skopeo."""

import asyncio
import base64
import json
import os
import subprocess
import time
from dataclasses import replace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from cvo import pki
from cvo.net.http import EgressConfig
from cvo.payload.release import load_release
from cvo.registry import cache, repository, transport
from cvo.registry.connection_settings import RegistryAccess
from cvo.registry.credentials import RegistryCredentials
from cvo.registry.errors import RegistryError
from cvo.registry.manifests import OCI
from cvo.registry.pulling import pull, resolve
from cvo.registry.pushing import push
from cvo.registry.references import Reference
from tests.support.manifests import config_map, write_files, write_release
from tests.support.registry import PASSWORD, USER, running_registry
from tests.support.runs import cvo
from tests.support.tools import tool

ANONYMOUS = RegistryAccess(EgressConfig({}))


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture
def payload(tmp_path, name):
    return write_release(tmp_path / "payload", "1.0.0", {f"10_{name}": config_map(name)})


def run(program, *args):
    result = subprocess.run([tool(program), *map(str, args)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_plain_folder_is_pushed_reproducibly_and_read_by_cvo_and_oc(registry, tmp_path):
    folder = write_files(tmp_path / "plain", {"10-a.yaml": json.dumps(config_map("ant")), ".env": "x"})
    flags = ("release", "push", "--payload", folder, "--to", f"{registry.address}/plain:1")
    assert cvo(*flags).returncode == 2
    image = cvo(*flags, "--version", "1.2.3").stdout.strip()
    assert registry.push(folder, "plain:2", version="1.2.3") == image
    env = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    assert (
        "ant" in cvo("plan", "-o", "json", "--payload", f"oci://{registry.address}/plain:1", env=env).stdout
    )
    assert cvo("plan", "--payload", f"oci://{registry.address}/plain:none", env=env).returncode == 2
    info = json.loads(run("oc", "adm", "release", "info", "--insecure", "-o", "json", image))
    assert (
        info["metadata"]["version"] == info["config"]["config"]["Labels"]["io.openshift.release"] == "1.2.3"
    )
    run("oc", "adm", "release", "extract", "--insecure", "--to", tmp_path / "out", image)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "10-a.yaml",
        "image-references",
        "release-metadata",
    ]


async def test_a_docker_format_base_is_mounted_hidden_and_never_downloaded(registry, payload, tmp_path):
    old = registry.push(write_release(tmp_path / "old", "0.1.0", {"10_old": config_map("old")}), "old:1")
    base = f"{registry.address}/docker:1"
    flags = ("--insecure-policy", "copy", "--src-tls-verify=false", "--dest-tls-verify=false")
    run("skopeo", *flags, "--format=v2s2", f"docker://{old}", f"docker://{base}")
    image = registry.push(payload, "based:1", base)
    run("skopeo", *flags, f"docker://{image}", f"dir:{tmp_path}/copy")
    assert "from=docker" in registry.log.read_text()
    registry.blob(registry.manifest(image)["layers"][0]["digest"]).unlink()
    pulled = await pull(image, ANONYMOUS, tmp_path / "cache")
    assert len(load_release(pulled.folder).manifests) == 1


async def test_an_index_is_extended_for_each_architecture(registry, payload, tmp_path):
    one = registry.push(payload, "multi:one")
    entry = {
        "mediaType": OCI.manifest,
        "digest": one.partition("@")[2],
        "size": registry.blob(one).stat().st_size,
    }
    entries = [entry | {"platform": {"os": "linux", "architecture": a}} for a in ("s390x", "arm64", "amd64")]
    index = json.dumps({"schemaVersion": 2, "mediaType": OCI.listing, "manifests": entries})
    async with repository.connect(Reference.parse(one), ANONYMOUS) as target:
        await target.put_manifest("all", OCI.listing, index.encode())
    image = registry.push(payload, "multi:release", f"{registry.address}/multi:all")
    assert [e["platform"] for e in registry.manifest(image)["manifests"]] == [e["platform"] for e in entries]
    pulls = (pull(f"{registry.address}/multi:release", ANONYMOUS, tmp_path / "cache") for _ in "ab")
    first, second = await asyncio.gather(*pulls)
    assert first == second and image.endswith(first.digest)


@pytest.mark.parametrize("part", ["manifest", "layer"])
async def test_tampering_leaves_nothing_in_the_cache(registry, payload, tmp_path, name, part):
    image = registry.push(payload, f"{name}:1")
    blob = registry.blob(image if part == "manifest" else registry.manifest(image)["layers"][0]["digest"])
    content = blob.read_bytes()
    blob.write_bytes(content + b" " if part == "manifest" else content[:4] + b"x" + content[5:])
    with pytest.raises(RegistryError, match="does not match its digest"):
        await pull(image, ANONYMOUS, tmp_path / "cache")
    assert not list((tmp_path / "cache").iterdir())


async def test_a_password_and_a_private_authority_are_needed_until_it_is_cached(registry, payload, tmp_path):
    with running_registry(tmp_path / "private", tls=True, password=True) as private:
        image = private.push(payload, "a:1", registry.push(payload, "public:1"))
        wrong = json.dumps({"auths": {private.address: {"username": USER, "password": "wrong"}}})
        for access, problem in (
            (ANONYMOUS, "is not trusted"),
            (replace(private.access, auths={}), "no credentials"),
            (private.access.with_docker_config(wrong), "credentials given"),
        ):
            with pytest.raises(RegistryError, match=problem):
                await resolve(image, access)
        pulled = await pull(image, private.access, tmp_path / "cache")
    assert await pull(image, ANONYMOUS, tmp_path / "cache") == pulled


async def test_tokens_are_fetched_for_each_scope(payload, tmp_path):
    issuer = pki.issue("tokens")
    issuer.save(tmp_path, "tokens")
    chain = [base64.b64encode(issuer.certificate.public_bytes(serialization.Encoding.DER)).decode()]

    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    async def issue(request):
        if request.headers.get("Authorization") != RegistryCredentials(USER, PASSWORD).basic:
            return web.Response(status=401)
        scopes = (scope.split(":") for scope in request.query.getall("scope"))
        access = [{"type": kind, "name": name, "actions": verbs.split(",")} for kind, name, verbs in scopes]
        claims = {
            "iss": "test",
            "aud": request.query["service"],
            "exp": int(time.time()) + 99,
            "access": access,
        }
        signed = b".".join(encode(json.dumps(p).encode()) for p in ({"alg": "ES256", "x5c": chain}, claims))
        r, s = utils.decode_dss_signature(issuer.key.sign(signed, ec.ECDSA(hashes.SHA256())))
        return web.json_response(
            {"token": (signed + b"." + encode(r.to_bytes(32) + s.to_bytes(32))).decode()}
        )

    async with RawTestServer(issue) as service:
        token = {"realm": str(service.make_url("/token")), "service": "registry", "issuer": "test"}
        token["rootcertbundle"] = str(tmp_path / "tokens.crt")
        with running_registry(tmp_path / "guarded", auth={"token": token}) as guarded:
            base = await push(payload, f"{guarded.address}/a:1", guarded.access)
            image = await push(payload, f"{guarded.address}/b:1", guarded.access, base)
            await pull(image, guarded.access, tmp_path / "cache")
            with pytest.raises(RegistryError, match="no credentials"):
                await resolve(image, ANONYMOUS)


async def ask(handler):
    async with RawTestServer(handler) as server:
        host = f"127.0.0.1:{server.port}"
        auths = {host: {"username": USER, "password": PASSWORD}}
        await resolve(f"{host}/a:1", RegistryAccess(EgressConfig({}), auths, frozenset({host})))


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ({"body": b"[" * 9999}, "not a JSON object"),
        ({"body": bytes(5 * 2**20)}, "larger than"),
        ({"body": b'{"schemaVersion": 2, "layers": [{"digest": "../x"}]}'}, "no valid digest"),
        ({"status": 503}, "answered 503"),
        ({"status": 307, "headers": {"Location": "/again"}}, "redirects more than"),
        ({"status": 307, "headers": {"Location": "nonsense:x"}}, "not an HTTP URL"),
        (None, "did not answer in time"),
    ],
)
async def test_a_bad_reply_is_an_error(monkeypatch, reply, problem):
    monkeypatch.setattr(repository, "FIRST_RETRY_DELAY", 0)
    monkeypatch.setattr(transport, "STALL_SECONDS", 30 if reply else 0.1)

    async def answer(request):
        return web.Response(**reply) if reply else await asyncio.Event().wait()

    with pytest.raises(RegistryError, match=problem):
        await ask(answer)


async def test_credentials_follow_no_redirect_and_show_in_no_message():
    seen = []

    async def storage(request):
        seen.append(request.headers.get("Authorization"))
        return web.json_response({"errors": [{"message": PASSWORD}]}, status=404)

    async def front(request):
        if "Authorization" not in request.headers:
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="a, b"'})
        return web.Response(status=307, headers={"Location": str(elsewhere.make_url("/x"))})

    async with RawTestServer(storage) as elsewhere:
        with pytest.raises(RegistryError, match=r"404: \*\*\*$"):
            await ask(front)
    assert seen == [None]


def test_the_cache_drops_the_oldest_once_they_are_out_of_use(tmp_path):
    store = cache.Cache.open(tmp_path)
    entries = [store.keep(f"sha256:{n:064}", store.scratch()) for n in range(cache.MAX_ENTRIES + 1)]
    assert all(entry.exists() for entry in entries)
    os.utime(entries[3], (0, 0))
    store.trim(time.time())
    assert set(entries) - set(tmp_path.iterdir()) == {entries[3]}


def test_the_cache_keeps_an_entry_that_is_held(tmp_path):
    store = cache.Cache.open(tmp_path)
    entries = [store.keep(f"sha256:{n:064}", store.scratch()) for n in range(cache.MAX_ENTRIES + 2)]
    cache.hold(entries[0])
    for entry in entries[:2]:
        os.utime(entry, (0, 0))
    store.trim(time.time())
    assert set(entries) - set(tmp_path.iterdir()) == {entries[1]}


async def test_a_cancelled_pull_leaves_nothing(registry, payload, tmp_path):
    """It is cancelled while a thread unpacks a layer, which has enough files to take a while."""
    write_files(payload, {f"0000_20_a_{n}.yaml": "" for n in range(5000)})
    pulling = asyncio.create_task(pull(registry.push(payload, "cancelled:1"), ANONYMOUS, tmp_path / "cache"))
    while not pulling.done() and not any((tmp_path / "cache").glob(".partial-*/[0-9]*")):
        await asyncio.sleep(0.001)
    pulling.cancel()
    with pytest.raises(asyncio.CancelledError):
        await pulling
    assert not list((tmp_path / "cache").iterdir())


async def test_a_layer_that_trickles_is_a_stall(registry, payload, tmp_path, monkeypatch):
    manifest = registry.blob(registry.push(payload, "slow:1")).read_bytes()
    monkeypatch.setattr(transport, "STALL_SECONDS", 0.3)

    async def answer(request):
        if "/manifests/" in request.path:
            return web.Response(body=manifest)
        response = web.StreamResponse()
        await response.prepare(request)
        while True:
            await response.write(b"x")
            await asyncio.sleep(0.05)

    async with RawTestServer(answer) as server:
        with pytest.raises(RegistryError, match="did not answer in time"):
            await pull(f"127.0.0.1:{server.port}/a:1", ANONYMOUS, tmp_path / "cache")
