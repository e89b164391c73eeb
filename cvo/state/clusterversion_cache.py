"""The cached ClusterVersion."""

import uuid
from collections.abc import Callable

from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.informer import version_of
from cvo.kube.resources import CLUSTER_VERSIONS
from cvo.kube.retry import retry_transient
from cvo.objects import Json
from cvo.state.names import ReleaseRef
from cvo.state.own_crds import Warn, ensure_crds


class ClusterVersionCache:
    """Every read and write passes here, so listeners are told of each change, whoever saw it first."""

    def __init__(self, client: Client, ref: ReleaseRef, warn: Warn) -> None:
        self.live: Json = {}
        """As last seen, and empty until then. A status that is deleted in the cluster lives on here."""
        self.stored_status: Json | None = None
        """The status that the cluster has."""
        self._client, self._ref, self._warn = client, ref, warn
        self._listeners: list[Callable[[], None]] = []

    def listen(self, listener: Callable[[], None]) -> None:
        self._listeners.append(listener)

    def observe(self, found: Json) -> None:
        """Takes a watch event or the answer to a write, unless a later version is already known."""
        is_same_object = self.live and found["metadata"]["uid"] == self.live["metadata"]["uid"]
        if not is_same_object or version_of(found) >= version_of(self.live):
            self._replace(found)

    async def refresh(self) -> None:
        """Reads it, and creates it if it is absent."""
        before = self.live
        found = await self._client.get(CLUSTER_VERSIONS, self._ref.name) or await self._create()
        if before and found["metadata"]["uid"] != before["metadata"]["uid"]:
            self._warn("the ClusterVersion was deleted; it is back, with its history")
        if self.live is before:
            self._replace(found)  # Even at a lower version, as after a restore of etcd.
        else:
            self.observe(found)

    async def patch_spec(self, changes: Json) -> None:
        patch = {"spec": changes}
        self.observe(await retry_transient(lambda: self._client.patch(CLUSTER_VERSIONS, self.live, patch)))

    async def write_status(self, status: Json) -> Json | None:
        """Returns what the server kept. A conflict means that the cache needs a refresh."""
        try:
            reply = await self._client.replace(CLUSTER_VERSIONS, self.live | {"status": status}, "status")
        except ApiError as error:
            raise (ApiError(409, error.status) if error.code == 404 else error) from None
        self.observe(reply)
        return reply.get("status")

    def _replace(self, found: Json) -> None:
        self.live, self.stored_status = {"status": self.live.get("status")} | found, found.get("status")
        for listener in self._listeners:
            listener()

    async def _create(self) -> Json:
        spec = self.live.get("spec") or {"clusterID": str(uuid.uuid4())}
        body = CLUSTER_VERSIONS.new(self._ref.name) | {"spec": spec}
        try:
            # Applied, not posted: the server delays a POST to a new CRD by two seconds.
            return (await self._client.apply(CLUSTER_VERSIONS, body)).body
        except ApiError as error:
            if error.code in (404, 405):  # Its CRD is new, or has been deleted.
                await ensure_crds(self._client, self._warn)
                raise ApiError(503, {"message": "ClusterVersion is not served yet"}) from None
            raise
