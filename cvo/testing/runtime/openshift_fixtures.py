"""The OpenShift objects and services that a real operator needs, and the objects that a test adds."""

import asyncio
import base64
import copy
from collections.abc import Sequence

from cvo import pki
from cvo.apply import placeholder_crds
from cvo.apply.errors import invalid_fields
from cvo.apply.request_body import normalize
from cvo.errors import UsageError
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import ApiError
from cvo.kube.informer import Informer, Key
from cvo.kube.resources import CONFIG_MAPS, CRDS, FEATURE_GATES, NAMESPACES, SECRETS, SERVICES, Resource
from cvo.kube.retry import retry_transient
from cvo.objects import CRD, NAMESPACE, Identity, Json, dig, holds, mappings
from cvo.payload.kinds import is_built_in
from cvo.testenv.reconcile_loop import reconcile_changes
from cvo.testing.runtime.cleanup import Cleanup

_SERVING_CERT = [f"service.{level}.openshift.io/serving-cert-secret-name" for level in ("beta", "alpha")]
_INJECT_CA = "service.beta.openshift.io/inject-cabundle"
_NETWORK: Json = {
    "clusterNetwork": [{"cidr": "10.244.0.0/16", "hostPrefix": 24}],
    "serviceNetwork": ["10.96.0.0/16"],
    "networkType": "OVNKubernetes",
}


def _preset(server: str) -> list[Json]:
    infrastructure = {
        "infrastructureName": "cvo-test",
        "platform": "None",
        "platformStatus": {"type": "None"},
        "controlPlaneTopology": "HighlyAvailable",
        "infrastructureTopology": "HighlyAvailable",
        "apiServerURL": server,
        "apiServerInternalURI": server,
    }
    configs: dict[str, tuple[Json, Json]] = {
        "Infrastructure": ({"platformSpec": {"type": "None"}}, infrastructure),
        "Network": (_NETWORK, _NETWORK | {"clusterNetworkMTU": 1400}),
        "Proxy": ({"trustedCA": {"name": ""}}, {}),
        "FeatureGate": ({}, {"featureGates": []}),
    }
    head = {"apiVersion": "config.openshift.io/v1", "metadata": {"name": "cluster"}}
    return [
        *(NAMESPACES.new(name) for name in ("openshift-config", "openshift-config-managed")),
        *(head | {"kind": kind, "spec": spec, "status": status} for kind, (spec, status) in configs.items()),
    ]


class OpenShiftFixtures:
    def __init__(self, client: Client, group: asyncio.TaskGroup, cleanup: Cleanup) -> None:
        self._client, self._cleanup = client, cleanup
        self._discovery = Discovery(client)
        self._authority = pki.issue("cvo-service-ca")
        self._services = Informer(client, SERVICES)
        self._config_maps = Informer(client, CONFIG_MAPS, transform=lambda obj: {"metadata": obj["metadata"]})
        for informer, reconcile in (
            (self._services, self._issue_serving_cert),
            (self._config_maps, self._inject_ca_bundle),
        ):
            reconcile_changes(group, informer, reconcile)
            group.create_task(informer.run())

    async def set_up(self) -> None:
        preset = _preset(self._client.transport.credentials.server)
        await asyncio.gather(*(self._put(obj, overwrite=False) for obj in copy.deepcopy(preset)))

    async def add_version(self, version: str) -> None:
        """Operators wait for FeatureGate's entry for their version. Each version gets the same gates."""
        live = await retry_transient(lambda: self._client.get(FEATURE_GATES, "cluster"))
        entries = mappings(live, "status", "featureGates")
        if live and all(entry.get("version") != version for entry in entries):
            entry = (entries[0] if entries else {"enabled": [], "disabled": []}) | {"version": version}
            changes = {"status": {"featureGates": [entry, *entries]}}
            await retry_transient(lambda: self._client.patch(FEATURE_GATES, live, changes, "status"))

    async def apply(self, objects: Sequence[Json]) -> None:
        """An object that exists is merged with what is given."""
        for obj in sorted(objects, key=lambda obj: Identity.of(obj).type not in (NAMESPACE, CRD)):
            try:
                await self._put(copy.deepcopy(obj), overwrite=True)
            except ApiError as error:
                problem = invalid_fields(error)
                raise UsageError(f"the given {Identity.of(obj)} was refused: {problem}") from None

    async def _put(self, obj: Json, *, overwrite: bool) -> None:
        identity, status = Identity.of(obj), obj.get("status")
        resource = await self._resource(obj)
        body = normalize(obj, resource, identity.namespace or "default")
        namespace = body["metadata"].get("namespace", "")
        if namespace:
            await self._put(
                NAMESPACES.new(namespace, labels={placeholder_crds.LABEL: "true"}), overwrite=False
            )
        if not await retry_transient(lambda: self._client.get(resource, identity.name, namespace)):
            await retry_transient(lambda: self._client.apply(resource, body))
            self._cleanup.track(resource.api_version, Identity.of(body))
        elif overwrite:
            await retry_transient(lambda: self._client.patch(resource, body, body))
        else:
            return
        if identity.type == CRD:
            while not holds(live := await self._client.get(CRDS, identity.name), "Established"):
                if any(c["status"] == "False" for c in mappings(live, "status", "conditions")[:1]):
                    raise UsageError(f"the names of the given {identity} are taken")
                await asyncio.sleep(0.01)
            self._discovery.learn(live or {})
        elif status and resource.has_status:
            await retry_transient(lambda: self._client.patch(resource, body, {"status": status}, "status"))

    async def _resource(self, obj: Json) -> Resource:
        identity, api_version = Identity.of(obj), obj["apiVersion"]
        found = await self._discovery.find(api_version, identity.kind)
        if found is None and not is_built_in(identity.type):
            versions = {api_version.rpartition("/")[2]}
            await self._put(
                placeholder_crds.crd_for(identity.type, versions, bool(identity.namespace)),
                overwrite=False,
            )
            found = await self._discovery.find(api_version, identity.kind)
        if found is None or found.api_version != api_version:
            raise UsageError(f"the given {identity} has a kind that is not served at {api_version}")
        return found

    async def _issue_serving_cert(self, key: Key) -> None:
        annotations = dig(self._services.objects.get(key), "metadata", "annotations") or {}
        (namespace, service), name = key, next(filter(None, map(annotations.get, _SERVING_CERT)), None)
        if name and not await self._client.get(SECRETS, name, namespace):
            host = f"{service}.{namespace}.svc"
            pair = pki.issue(host[:64], self._authority, hosts=(host, f"{host}.cluster.local"))
            files = {
                "tls.crt": pair.certificate_pem + self._authority.certificate_pem,
                "tls.key": pair.key_pem,
            }
            data = {file: base64.b64encode(content).decode() for file, content in files.items()}
            secret = SECRETS.new(name, namespace) | {"type": "kubernetes.io/tls", "data": data}
            await self._client.apply(SECRETS, secret)
            self._cleanup.track("v1", Identity.of(secret))

    async def _inject_ca_bundle(self, key: Key) -> None:
        live = self._config_maps.objects.get(key)
        if live and dig(live, "metadata", "annotations", _INJECT_CA) == "true":
            changes = {"data": {"service-ca.crt": self._authority.certificate_pem.decode()}}
            await self._client.patch(CONFIG_MAPS, live, changes)
