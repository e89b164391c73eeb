"""Simulates cert-manager where none runs. One authority signs for every issuer."""

import asyncio
import base64
from functools import partial
from typing import NamedTuple

from cvo import pki
from cvo.kube.by_name import Key, key_of
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.informer import Informer
from cvo.kube.resources import CRDS, SECRETS, Resource
from cvo.kube.workqueue import WorkQueue
from cvo.objects import Identity, Json, condition, dig, holds, is_terminating, mappings
from cvo.payload.kinds import Definition
from cvo.testenv.reconcile_loop import reconcile_changes
from cvo.testing.runtime.ca_injector import CaInjector, annotations_informer
from cvo.testing.runtime.cleanup import Cleanup
from cvo.testing.runtime.real_controllers import really_runs
from cvo.times import now, timestamp

_GROUP = "cert-manager.io"
_CERTIFICATES = f"certificates.{_GROUP}"
_CRDS = (_CERTIFICATES, f"issuers.{_GROUP}", f"clusterissuers.{_GROUP}")
_OWNER = f"{_GROUP}/certificate-name"
_FILES = ("tls.crt", "tls.key", "ca.crt")


class _Watch(NamedTuple):
    """Of the objects of one CRD, for as long as that CRD exists."""

    uid: str
    informer: Informer
    queue: WorkQueue[Key]
    task: asyncio.Task[None]


class CertManager:
    """It watches nothing of its own until the cluster has one of cert-manager's CRDs or annotations."""

    def __init__(
        self, client: Client, group: asyncio.TaskGroup, cleanup: Cleanup, injector: CaInjector
    ) -> None:
        self._client, self._group, self._cleanup, self._injector = client, group, cleanup, injector
        self._authority = pki.issue("cvo-cert-manager")
        self._watches: dict[str, _Watch] = {}
        self._secrets: Informer | None = None
        self._injected_secrets: set[Key] = set()
        reconcile_changes(group, injector.crds, self._follow_crd)
        injector.add_sources(
            {
                f"{_GROUP}/inject-ca-from": self._bundle_of_certificate,
                f"{_GROUP}/inject-ca-from-secret": self._bundle_of_secret,
            }
        )

    async def _is_needed(self) -> bool:
        return not await really_runs(
            self._client,
            lease="cert-manager-controller",
            labels={"app.kubernetes.io/name": "cert-manager"},
            image="cert-manager-controller",
        )

    async def _follow_crd(self, key: Key) -> None:
        if (name := key[1]) not in _CRDS:
            return
        crd = await self._client.get(CRDS, name)
        wanted = (crd["metadata"]["uid"], _served(crd)) if crd and holds(crd, "Established") else None
        if watch := self._watches.get(name):
            if wanted == (watch.uid, watch.informer.resource):
                return
            self._watches.pop(name).task.cancel()
            watch.informer.objects.clear()
        if wanted and wanted[1]:
            informer = Informer(self._client, wanted[1], back_off=False)
            queue = reconcile_changes(self._group, informer, partial(self._reconcile, informer))
            self._watches[name] = _Watch(wanted[0], informer, queue, self._group.create_task(informer.run()))

    async def _reconcile(self, informer: Informer, key: Key) -> None:
        live, resource = informer.objects.get(key), informer.resource
        if not live or is_terminating(live) or not await self._is_needed():
            return
        try:
            problem = await self._issue(live) if resource.kind == "Certificate" else ""
            if status := _new_status(live, problem, resource.has_status):
                subresource = "status" if resource.has_status else ""
                await self._client.patch(resource, live, {"status": status}, subresource)
        except ApiError as error:
            if error.code != 404:
                raise

    async def _issue(self, certificate: Json) -> str:
        """Returns why it cannot."""
        (namespace, owner), name = key_of(certificate), dig(certificate, "spec", "secretName")
        if not namespace:
            return "it has no namespace, so its Secret has none. Give it one in its manifest"
        if not name or not isinstance(name, str):
            return "it has no spec.secretName"
        self._watch_secrets()
        live = await self._client.get(SECRETS, name, namespace)
        other = dig(live, "metadata", "annotations", _OWNER)
        if other != owner and self._secret_of((namespace, other)) == (namespace, name):
            return f'the Secret "{name}" belongs to the Certificate "{other}"'
        try:
            secret = _secret_for(certificate, live, self._authority)
            if not _contains(live, secret):
                await self._client.apply(SECRETS, secret)
        except (TypeError, ValueError) as error:
            return f"its spec is not valid: {error}"
        except ApiError as error:
            if error.code not in (400, 403, 422):
                raise
            return f"its Secret was refused: {error}"
        if not live:
            self._cleanup.track("v1", Identity.of(secret))
        self._injector.refresh()
        return ""

    def _secret_of(self, certificate: Key) -> Key | None:
        watch = self._watches.get(_CERTIFICATES)
        name = dig(watch and watch.informer.objects.get(certificate), "spec", "secretName")
        return (certificate[0], name) if name and isinstance(name, str) else None

    def _watch_secrets(self) -> None:
        if not self._secrets:
            self._secrets = annotations_informer(self._client, SECRETS)
            self._secrets.listen(lambda obj: self._secret_changed(key_of(obj)) if obj else None)
            self._group.create_task(self._secrets.run())

    def _secret_changed(self, secret: Key) -> None:
        if secret in self._injected_secrets:
            self._injector.refresh()
        if watch := self._watches.get(_CERTIFICATES):
            for key in watch.informer.objects:
                if self._secret_of(key) == secret:
                    watch.queue.add(key)

    async def _bundle_of_certificate(self, place: str) -> str | None:
        namespace, _, name = place.partition("/")
        secret = self._secret_of((namespace, name))
        return await self._bundle(secret, direct=False) if secret else None

    async def _bundle_of_secret(self, place: str) -> str | None:
        namespace, _, name = place.partition("/")
        return await self._bundle((namespace, name), direct=True) if namespace and name else None

    async def _bundle(self, secret: Key, *, direct: bool) -> str | None:
        if not await self._is_needed():
            return None
        self._injected_secrets.add(secret)
        self._watch_secrets()
        live = await self._client.get(SECRETS, secret[1], secret[0])
        allows = dig(live, "metadata", "annotations", f"{_GROUP}/allow-direct-injection") == "true"
        return dig(live, "data", "ca.crt") if allows or not direct else None


def _served(crd: Json) -> Resource | None:
    defined = Definition.of(crd)
    version = next((each for each in mappings(crd, "spec", "versions") if each.get("served")), None)
    if not version:
        return None
    has_status = "status" in (version.get("subresources") or {})
    return Resource(
        f"{_GROUP}/{version['name']}", defined.kind.name, defined.plural, defined.namespaced, has_status
    )


def _secret_for(certificate: Json, live: Json | None, authority: pki.Pair) -> Json:
    """It keeps the key of `live` while that is for the same names."""
    (namespace, owner), spec = key_of(certificate), certificate["spec"]
    hosts, common_name = spec.get("dnsNames") or [], spec.get("commonName") or ""
    if not isinstance(hosts, list):
        raise TypeError("dnsNames must be a list")
    names = {f"{_GROUP}/alt-names": ",".join(hosts), f"{_GROUP}/common-name": common_name, _OWNER: owner}
    data = {file: dig(live, "data", file) for file in _FILES}
    if not all(data.values()) or not names.items() <= (dig(live, "metadata", "annotations") or {}).items():
        name = (common_name or next(iter(hosts), owner))[:64]
        # What an operator signs with a CA of its own must verify against every ca.crt too.
        pair = authority if spec.get("isCA") else pki.issue(name, authority, hosts=hosts)
        files = (pair.certificate_pem, pair.key_pem, authority.certificate_pem)
        data = {file: base64.b64encode(pem).decode() for file, pem in zip(_FILES, files, strict=True)}
    annotations, labels = (dict(dig(spec, "secretTemplate", key) or {}) for key in ("annotations", "labels"))
    secret = SECRETS.new(spec["secretName"], namespace, annotations=annotations | names, labels=labels)
    return secret | {"type": dig(live, "type") or "kubernetes.io/tls", "data": data}


def _contains(live: Json | None, secret: Json) -> bool:
    parts = (("data",), ("metadata", "annotations"), ("metadata", "labels"))
    return all(dig(secret, *part).items() <= (dig(live, *part) or {}).items() for part in parts)


def _new_status(live: Json, problem: str, has_status: bool) -> Json | None:
    ready = {
        "type": "Ready",
        "status": str(not problem),
        "reason": "Failed" if problem else "Ready",
        "message": problem or "cvo simulates cert-manager",
    }
    if has_status:  # Otherwise this very write would raise the generation.
        ready["observedGeneration"] = live["metadata"]["generation"]
    earlier = condition(live, "Ready")
    if all(earlier.get(key, value) == value for key, value in ready.items()) and "status" in earlier:
        return None
    return {"conditions": [ready | {"lastTransitionTime": timestamp(now())}]}
