"""The names under which cvo stores a release's state."""

from dataclasses import dataclass

from cvo.kube.client import FIELD_MANAGER

NAMESPACE = "openshift-cluster-version"
GATE_ANNOTATION = "cvo/gate"
"""On a ClusterOperator that a rollout has reached: the versions and workloads that it waits for, as JSON."""
RELEASE_ANNOTATION = "cvo/release"
"""On a Job that runs once for each release: the ID of the release that it ran for."""
TTL_ANNOTATION = "cvo/ttl-seconds-after-finished"
"""On a Job whose success is not in the journal yet: the time to live that it gets afterwards."""


@dataclass(frozen=True, slots=True)
class ReleaseRef:
    name: str = "version"
    """That of the ClusterVersion and the Lease."""
    namespace: str = NAMESPACE
    """That of the Lease, the journal and the Events."""
    field_manager: str = FIELD_MANAGER
    journal_prefix: str = "cvo-journal"

    def journal(self, part: str) -> str:
        """The name of a ConfigMap."""
        return f"{self.journal_prefix}-{part}"


DEFAULT_REF = ReleaseRef()
