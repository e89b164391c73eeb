"""Reads and writes the state of one release in one cluster."""

import asyncio

from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.lease import holder_of, seconds_left
from cvo.kube.resources import CLUSTER_VERSIONS, CONFIG_MAPS, FEATURE_GATES, LEASES
from cvo.kube.retry import retry_transient
from cvo.objects import Json
from cvo.state.clusterversion_cache import ClusterVersionCache
from cvo.state.journal_format import PARTS, PLAN, Journal, UnreadableError, pack, unpack
from cvo.state.names import DEFAULT_REF, ReleaseRef
from cvo.state.own_crds import Warn
from cvo.state.payloads.store import StoredPayloads
from cvo.state.unrecorded import Unrecorded
from cvo.status import history
from cvo.status.observed_state import ClusterState


class StateStore:
    def __init__(self, client: Client, ref: ReleaseRef = DEFAULT_REF, warn: Warn = lambda _: None) -> None:
        self.ref = ref
        self.cluster_version = ClusterVersionCache(client, ref, warn, self._is_in_journal)
        self.payloads = StoredPayloads(client, ref)
        self._client = client
        self._unrecorded = Unrecorded(client, ref.field_manager)

    async def read(self) -> tuple[ClusterState, Journal]:
        """Takes the ClusterVersion from the cache, once that has one."""
        live, feature_gate, journal = await asyncio.gather(
            self._read_cluster_version(),
            retry_transient(lambda: self._client.get(FEATURE_GATES, "cluster")),
            self.read_journal(),
        )
        journal = await self._unrecorded.added_to(journal)
        state = ClusterState(live, journal.plan, journal.timeline.has_completed, feature_gate)
        return state, journal

    async def read_journal(self) -> Journal:
        parts, unreadable = {}, {}

        async def read(part: str) -> None:
            name, namespace = self.ref.journal(part), self.ref.namespace
            try:
                if stored := await retry_transient(lambda: self._client.get(CONFIG_MAPS, name, namespace)):
                    parts[part] = unpack(part, stored)
            except (ApiError, UnreadableError) as error:
                unreadable[name] = str(error)

        await asyncio.gather(*map(read, PARTS))
        return Journal(**parts, unreadable=unreadable)

    async def write_journal(self, part: str, value: Json) -> None:
        body = CONFIG_MAPS.new(self.ref.journal(part), self.ref.namespace, labels={"cvo/journal": part})
        await self._client.apply(CONFIG_MAPS, body | pack(value))

    async def read_lease_holder(self) -> str | None:
        """Who holds a Lease that has not expired."""
        try:
            lease = await self._client.get(LEASES, self.ref.name, self.ref.namespace)
        except ApiError as error:
            return f"unknown: {error}"
        return holder_of(lease) if lease and holder_of(lease) and seconds_left(lease) > 0 else None

    async def _is_in_journal(self, entry: Json) -> bool:
        """A journal that cannot be read contradicts nothing."""
        journal = await self.read_journal()
        if self.ref.journal(PLAN) in journal.unreadable:
            return True
        return bool(journal.plan and history.describes(entry, journal.plan.version, journal.plan.image))

    async def _read_cluster_version(self) -> Json | None:
        return self.cluster_version.live or await retry_transient(
            lambda: self._client.get(CLUSTER_VERSIONS, self.ref.name)
        )
