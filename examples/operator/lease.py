"""Leader election. During a rollout two operator pods run at once, and only one may write."""

import time
from datetime import UTC, datetime

from kube import Json, Kube

_DURATION = 15
_RENEW_AFTER = 5


class Lease:
    def __init__(self, kube: Kube, namespace: str, name: str, identity: str) -> None:
        self._kube, self._name, self._identity = kube, name, identity
        self._path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}"
        self._renewed = float("-inf")
        self._seen: tuple[Json, float] = ({}, 0)

    def hold(self) -> bool:
        """Whether this pod leads, and will for long enough to reconcile once."""
        began = time.monotonic()
        if began - self._renewed < _RENEW_AFTER:
            return True
        lease = self._kube.get(self._path)
        spec = lease.get("spec", {})
        if spec != self._seen[0]:
            self._seen = spec, began  # Expiry is judged by this pod's clock alone.
        expired = began - self._seen[1] > spec.get("leaseDurationSeconds", 0)
        if spec.get("holderIdentity") not in (None, "", self._identity) and not expired:
            return False
        self._write(lease, self._identity)
        self._renewed = began
        return True

    def release(self) -> None:
        """So that the next pod need not wait."""
        lease = self._kube.get(self._path)
        if lease.get("spec", {}).get("holderIdentity") == self._identity:
            self._write(lease, "")

    def _write(self, lease: Json, holder: str) -> None:
        """The server refuses this if another pod has written since `lease` was read."""
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": holder, "leaseDurationSeconds": _DURATION, "renewTime": now}
        self._kube.send("PUT", self._path, {"metadata": {"name": self._name}} | lease | {"spec": spec})
