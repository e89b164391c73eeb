"""Simulates OpenShift's service CA: serving certificates for Services, and its bundle where asked for."""

import asyncio
import base64

from cvo import pki
from cvo.kube.by_name import Key
from cvo.kube.client import Client
from cvo.kube.resources import CONFIG_MAPS, SECRETS, SERVICES
from cvo.objects import Identity, dig
from cvo.testenv.reconcile_loop import reconcile_changes
from cvo.testing.runtime.ca_injector import CaInjector, annotations_informer
from cvo.testing.runtime.cleanup import Cleanup
from cvo.testing.runtime.real_controllers import really_runs

_SERVING_CERT = [f"service.{level}.openshift.io/serving-cert-secret-name" for level in ("beta", "alpha")]
_INJECT_CA = "service.beta.openshift.io/inject-cabundle"


class ServiceCa:
    def __init__(
        self, client: Client, group: asyncio.TaskGroup, cleanup: Cleanup, injector: CaInjector
    ) -> None:
        self._client, self._cleanup = client, cleanup
        self._authority = pki.issue("cvo-service-ca")
        self._services = annotations_informer(client, SERVICES)
        self._config_maps = annotations_informer(client, CONFIG_MAPS)
        for informer, reconcile in ((self._services, self._issue), (self._config_maps, self._fill)):
            reconcile_changes(group, informer, reconcile)
            group.create_task(informer.run())
        injector.add_sources({_INJECT_CA: self._bundle})

    async def _is_needed(self) -> bool:
        return not await really_runs(
            self._client, lease="service-ca-controller-lock", labels={"app": "service-ca"}
        )

    async def _issue(self, key: Key) -> None:
        annotations = dig(self._services.objects.get(key), "metadata", "annotations") or {}
        (namespace, service), name = key, next(filter(None, map(annotations.get, _SERVING_CERT)), None)
        if name and not await self._client.get_metadata(SECRETS, name, namespace) and await self._is_needed():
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

    async def _fill(self, key: Key) -> None:
        live = self._config_maps.objects.get(key)
        if live and dig(live, "metadata", "annotations", _INJECT_CA) == "true" and await self._is_needed():
            changes = {"data": {"service-ca.crt": self._authority.certificate_pem.decode()}}
            await self._client.patch(CONFIG_MAPS, live, changes)

    async def _bundle(self, value: str) -> str | None:
        is_due = value == "true" and await self._is_needed()
        return base64.b64encode(self._authority.certificate_pem).decode() if is_due else None
