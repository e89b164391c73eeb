"""Protects a cluster that outlives the test, and deletes what the test created there."""

import asyncio
from dataclasses import dataclass, field

from cvo.errors import CvoError, UsageError
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.resources import CLUSTER_OPERATORS, CLUSTER_VERSIONS, CONFIG_MAPS, CRDS, NAMESPACES
from cvo.kube.retry import retry_transient
from cvo.objects import CRD, NAMESPACE, WORKLOADS, Identity, Json, is_terminating
from cvo.state import journal_format
from cvo.state.names import DEFAULT_REF
from cvo.state.payloads.store import StoredPayloads

_SYSTEM_NAMESPACES = frozenset({"kube-system", "local-path-storage"})
_DELETE_SECONDS = 120


@dataclass(slots=True)
class Cleanup:
    client: Client
    ephemeral: bool
    ignored_namespaces: frozenset[str] = _SYSTEM_NAMESPACES
    """Their pods are neither watched nor held back."""
    _created: list[tuple[str, Identity]] = field(default_factory=list)

    @classmethod
    async def prepare(cls, client: Client, *, ephemeral: bool) -> "Cleanup":
        if ephemeral:
            return cls(client, ephemeral)
        if await client.get(CLUSTER_VERSIONS, DEFAULT_REF.name):
            raise UsageError(
                f'the context "{client.transport.credentials.context}" already has a release',
                "A test would replace it. Use a cluster that has no ClusterVersion.",
            )
        namespaces = frozenset(namespace["metadata"]["name"] for namespace in await client.list(NAMESPACES))
        ours: list[Json] = [CLUSTER_VERSIONS.new(DEFAULT_REF.name)]
        for part in journal_format.PARTS:
            ours.append(CONFIG_MAPS.new(DEFAULT_REF.journal(part), DEFAULT_REF.namespace))
        ours += [] if DEFAULT_REF.namespace in namespaces else [NAMESPACES.new(DEFAULT_REF.namespace)]
        for resource in (CLUSTER_OPERATORS, CLUSTER_VERSIONS):
            name = f"{resource.plural}.{resource.type.group}"
            ours += [] if await client.get(CRDS, name) else [CRDS.new(name)]
        return cls(client, ephemeral, namespaces, [(obj["apiVersion"], Identity.of(obj)) for obj in ours])

    def track(self, api_version: str, identity: Identity) -> None:
        self._created.append((api_version, identity))

    async def delete_created(self) -> None:
        """Workloads go first, since operators would create things again. CRDs and namespaces go last."""
        if self.ephemeral:
            return
        left, last = list(dict.fromkeys(self._created)), {CRD, NAMESPACE}
        try:
            async with asyncio.timeout(_DELETE_SECONDS):
                await StoredPayloads(self.client, DEFAULT_REF).delete_all()
                for kinds in (WORKLOADS, {identity.type for _, identity in left} - last, last):
                    batch = [item for item in left if item[1].type in kinds]
                    await asyncio.gather(*(self._remove(item, left) for item in batch))
        except TimeoutError:
            names = ", ".join(str(identity) for _, identity in left[:10])
            raise CvoError(f"the test's objects were not deleted in time: {names}") from None

    async def _remove(self, item: tuple[str, Identity], left: list[tuple[str, Identity]]) -> None:
        (api_version, identity), discovery = item, Discovery(self.client)
        policy = "Foreground" if identity.type in WORKLOADS else "Background"

        async def remains() -> bool:
            found = await discovery.locate(identity, api_version)
            if found and not is_terminating(found[1]):
                await self.client.delete(*found, propagationPolicy=policy)
            return found is not None

        while await retry_transient(remains):
            await asyncio.sleep(0.1)
        left.remove(item)
