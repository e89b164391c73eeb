"""The OpenShift objects and services that a real operator needs, and the objects that a test adds."""

import asyncio
from collections.abc import Collection, Iterable, Sequence

from cvo.kube.client import Client
from cvo.kube.resources import FEATURE_GATES, NAMESPACES
from cvo.objects import Json, Kind, mappings
from cvo.testing.runtime import retry_policy
from cvo.testing.runtime.ca_injector import CaInjector
from cvo.testing.runtime.cert_manager import CertManager
from cvo.testing.runtime.cleanup import Cleanup
from cvo.testing.runtime.given_objects import GivenObjects
from cvo.testing.runtime.service_ca import ServiceCa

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
    def __init__(self, client: Client, group: asyncio.TaskGroup, cleanup: Cleanup, seconds: float) -> None:
        self._client, self._seconds = client, seconds
        self._given = GivenObjects(client, cleanup, seconds)
        injector = CaInjector(client, group)
        # Each goes on running in the group's tasks.
        CertManager(client, group, cleanup, injector)
        ServiceCa(client, group, cleanup, injector)

    async def set_up(self) -> None:
        await self._given.add_defaults(_preset(self._client.transport.credentials.server))

    async def add_version(self, version: str) -> None:
        """Operators wait for FeatureGate's entry for their version. Each version gets the same gates."""

        async def add() -> None:
            live = await self._client.get(FEATURE_GATES, "cluster")
            entries = mappings(live, "status", "featureGates")
            if live and all(entry.get("version") != version for entry in entries):
                entry = (entries[0] if entries else {"enabled": [], "disabled": []}) | {"version": version}
                changes = {"status": {"featureGates": [entry, *entries]}}
                await self._client.patch(FEATURE_GATES, live, changes, "status")

        await retry_policy.retry(add, self._seconds)

    async def apply(self, objects: Sequence[Json], defined: Collection[Kind] = ()) -> None:
        """Merges with an object that exists. `defined` are the kinds of the releases' CRDs."""
        await self._given.apply(objects, defined)

    def check_stand_ins(self, defined: Collection[Kind], crds: Iterable[Json] = ()) -> None:
        """Call it before each rollout, for what was given while its kind had no CRD.

        Raises UsageError for a misspelt kind, and for a field that one of the release's `crds` would prune.
        """
        self._given.check_stand_ins(defined, crds)
