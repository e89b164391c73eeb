"""The cached ClusterVersion."""

import asyncio
import math
import time
import uuid
from collections.abc import Awaitable, Callable

from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.informer import version_of
from cvo.kube.resources import CLUSTER_VERSIONS
from cvo.kube.retry import retry_transient
from cvo.objects import Json, mappings
from cvo.state.names import PAUSED_ANNOTATION, ReleaseRef
from cvo.state.own_crds import Warn, ensure_crds
from cvo.state.pauses import pause_request
from cvo.state.restore import RestoredError, went_back

_TRUSTED_SECONDS = 1.0
"""No restore of etcd is quicker than this."""


class ClusterVersionCache:
    """Every read and write passes here, so listeners are told of each change, whoever saw it first."""

    def __init__(
        self, client: Client, ref: ReleaseRef, warn: Warn, is_in_journal: Callable[[Json], Awaitable[bool]]
    ) -> None:
        """`is_in_journal` says whether the cluster's journal has the release of a history entry."""
        self.live: Json = {}
        """As last seen, and empty until then. A status that is deleted in the cluster lives on here."""
        self.stored_status: Json | None = None
        """The status that the cluster has."""
        self._client, self._ref, self._warn = client, ref, warn
        self._listeners: list[Callable[[], None]] = []
        self._is_in_journal = is_in_journal
        self._read_at, self._restored, self._confirming = -math.inf, False, asyncio.Lock()

    def listen(self, listener: Callable[[], None]) -> None:
        self._listeners.append(listener)

    def observe(self, found: Json) -> None:
        """Takes a watch event or the answer to a write, unless a later version is already known."""
        is_same_object = self.live and found["metadata"]["uid"] == self.live["metadata"]["uid"]
        if not is_same_object or version_of(found) >= version_of(self.live):
            self._check_not_restored(bool(self.live) and went_back(self.live, found, self._client.manager))
            self._replace(found)

    async def refresh(self) -> None:
        """Reads it, and creates it if it is absent."""
        before = self.live
        found = await self._read() or await self._create()
        if before and found["metadata"]["uid"] != before["metadata"]["uid"]:
            self._warn("the ClusterVersion was deleted; it is back, with its history")
        self.observe(found)

    async def confirm(self) -> None:
        """For before a write. Raises RestoredError if the cluster is no longer the one that we remember."""
        self._check_not_restored()
        if self.live and time.monotonic() - self._read_at > _TRUSTED_SECONDS:
            async with self._confirming:
                self._check_not_restored()
                if time.monotonic() - self._read_at > _TRUSTED_SECONDS:
                    await self._read()

    async def patch_spec(self, changes: Json) -> None:
        await self._patch({"spec": changes})

    async def remove_annotation(self, key: str) -> None:
        await self._patch({"metadata": {"annotations": {key: None}}})

    async def _patch(self, patch: Json) -> None:
        self.observe(await retry_transient(lambda: self._client.patch(CLUSTER_VERSIONS, self.live, patch)))

    async def write_status(self, status: Json) -> Json | None:
        """Returns what the server kept. A conflict means that the cache needs a refresh."""
        try:
            reply = await self._client.replace(CLUSTER_VERSIONS, self.live | {"status": status}, "status")
        except ApiError as error:
            raise (ApiError(409, error.status) if error.code == 404 else error) from None
        self.observe(reply)
        return reply.get("status")

    async def _read(self) -> Json | None:
        known, began = self.live, time.monotonic()
        found = await self._client.get(CLUSTER_VERSIONS, self._ref.name)
        self._check_not_restored(bool(known and found and went_back(known, found, self._client.manager)))
        if (entries := mappings(known, "status", "history")) and not mappings(found, "status", "history"):
            # Someone may have deleted it, and then the journal still has the release.
            self._check_not_restored(not await self._is_in_journal(entries[0]))
        self._read_at = began
        return found

    def _check_not_restored(self, restored: bool = False) -> None:
        self._restored |= restored
        if self._restored:
            raise RestoredError

    def _replace(self, found: Json) -> None:
        self.live, self.stored_status = {"status": self.live.get("status")} | found, found.get("status")
        for listener in self._listeners:
            listener()

    async def _create(self) -> Json:
        spec = self.live.get("spec") or {"clusterID": str(uuid.uuid4())}
        body = CLUSTER_VERSIONS.new(self._ref.name) | {"spec": spec}
        if request := pause_request(self.live):
            body["metadata"]["annotations"] = {PAUSED_ANNOTATION: request}
        try:
            # Applied, not posted: the server delays a POST to a new CRD by two seconds.
            return (await self._client.apply(CLUSTER_VERSIONS, body)).body
        except ApiError as error:
            if error.code in (404, 405):  # Its CRD is new, or has been deleted.
                await ensure_crds(self._client, self._warn)
                raise ApiError(503, {"message": "ClusterVersion is not served yet"}) from None
            raise
