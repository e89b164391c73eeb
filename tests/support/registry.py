"""A real registry, Debian's docker-registry, for one test or many."""

import asyncio
import json
import os
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes

from cvo import pki
from cvo.net.http import EgressConfig
from cvo.registry.connection_settings import RegistryAccess
from cvo.registry.pushing import push
from tests.support.manifests import manifest
from tests.support.tools import tool
from tests.support.waiting import eventually

USER, PASSWORD = "alice", "open-sesame"
FAR = "registry.invalid"
"""A further name in a registry's certificate, for use behind a proxy."""
_HTPASSWD = "alice:$2b$04$mdjByougs87hvH0ihbCbduHvqmRjxBpOdAGvIh7BbHs.j.2unjnwK\n"


@dataclass(frozen=True)
class Registry:
    address: str
    storage: Path
    access: RegistryAccess
    """With the credentials and the authority that it takes."""
    log: Path

    def push(self, payload, name, base=None, version=None):
        """`name` is REPOSITORY:TAG. Works inside a running event loop too."""
        work = push(Path(payload), f"{self.address}/{name}", self.access, base, version=version)
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, work).result()

    def blob(self, digest):
        """The file that holds a layer or a manifest. `digest` may be a whole pullspec."""
        code = digest.rpartition(":")[2]
        return self.storage / "docker/registry/v2/blobs/sha256" / code[:2] / code / "data"

    def manifest(self, digest):
        return json.loads(self.blob(digest).read_bytes())


def _write_certificates(folder):
    root, own = pki.issue("registry-root"), pki.issue("registry-ca")
    certificate = own.certificate
    builder = x509.CertificateBuilder(
        root.certificate.subject,
        certificate.subject,
        certificate.public_key(),
        certificate.serial_number,
        certificate.not_valid_before_utc.replace(tzinfo=None),
        certificate.not_valid_after_utc.replace(tzinfo=None),
    ).add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
    authority = pki.Pair(own.key, builder.sign(root.key, hashes.SHA256()))
    leaf, client = pki.issue("registry", authority, hosts=[FAR]), pki.issue("client", authority)
    for name, pair in {"root": root, "ca": authority, "leaf": leaf, "client": client}.items():
        pair.save(folder, name)
    (folder / "chain.crt").write_bytes(leaf.certificate_pem + authority.certificate_pem)
    return authority.certificate_pem.decode()


@contextmanager
def closed_port():
    """HOST:PORT on loopback that refuses connections. It is held, so that no other program takes it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@contextmanager
def running_registry(
    folder, host="127.0.0.1", port=0, *, tls=False, password=False, auth=None, client_certificate=False
):
    """`tls` writes its authority to folder/ca.crt. `password` demands USER and PASSWORD.

    The authority is an intermediate, whose root is folder/root.crt. The registry's own is folder/leaf.crt.
    `client_certificate` demands one, such as folder/client.crt with client.key.
    `auth` is that section of the registry's configuration, for tokens.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    http, authorities = {"addr": f"{host}:{port}", "secret": "test"}, ""
    if tls:
        authorities = _write_certificates(folder)
        http["tls"] = {"certificate": str(folder / "chain.crt"), "key": str(folder / "leaf.key")}
        if client_certificate:
            http["tls"]["clientcas"] = [str(folder / "ca.crt")]
    if password:
        (folder / "htpasswd").write_text(_HTPASSWD)
        auth = {"htpasswd": {"realm": "test", "path": str(folder / "htpasswd")}}
    storage = {"filesystem": {"rootdirectory": str(folder / "storage")}, "delete": {"enabled": True}}
    config = {"version": "0.1", "http": http, "storage": storage} | ({"auth": auth} if auth else {})
    (folder / "config.json").write_text(json.dumps(config))
    log = folder / "registry.log"
    # It takes any variable named REGISTRY_* for a setting.
    env = {name: value for name, value in os.environ.items() if not name.startswith("REGISTRY_")}
    command = [tool("docker-registry"), "serve", folder / "config.json"]
    with (
        log.open("w") as output,
        subprocess.Popen(
            command, stdout=output, stderr=output, env=env | {"OTEL_TRACES_EXPORTER": "none"}
        ) as process,
    ):
        try:
            listening = re.compile(r"listening on \S+:(\d+)[,\"]")
            eventually(lambda: listening.search(log.read_text()), log.read_text, pause=0.01)
            address = f"{host}:{listening.search(log.read_text())[1]}"
            auths = {address: {"username": USER, "password": PASSWORD}} if auth else {}
            insecure = frozenset(() if tls else (address,))
            access = RegistryAccess(EgressConfig({}, more_authorities=authorities), auths, insecure)
            yield Registry(address, folder / "storage", access, log)
        finally:
            process.kill()


def mirror_set(kind, name, source, mirrors, **fields):
    """An ImageDigestMirrorSet, ImageTagMirrorSet or ImageContentSourcePolicy with one entry."""
    api_version, key = {
        "ImageDigestMirrorSet": ("config.openshift.io/v1", "imageDigestMirrors"),
        "ImageTagMirrorSet": ("config.openshift.io/v1", "imageTagMirrors"),
        "ImageContentSourcePolicy": ("operator.openshift.io/v1alpha1", "repositoryDigestMirrors"),
    }[kind]
    return manifest(api_version, kind, name, spec={key: [{"source": source, "mirrors": mirrors} | fields]})
