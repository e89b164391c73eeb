"""What a release of components needs to know of the cluster, before it has any manifests."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ClusterFacts:
    installing: frozenset[str]
    """The components that are new to the cluster. The others are updated."""
    namespace: str = "default"
    """For a component that names none."""
    kubernetes: str = ""
    """Its version. Empty leaves that to Helm."""
    apis: frozenset[str] = frozenset()
    """Each `GROUP/VERSION` and `GROUP/VERSION/KIND` that it serves."""
    helm_flags: tuple[str, ...] | None = None
    """What points Helm at it. None where there is no cluster."""
