"""Decides which of a release's components are new to a cluster, as Helm's install is. Pure."""

from collections.abc import Collection, Mapping

from cvo.plan.model import Plan


def known_components(namespaces: Mapping[str, str], earlier: Plan | None) -> set[str]:
    """Those that the last Plan had in the same namespace. In another, a component starts from nothing."""
    return {
        name for name, _ in namespaces.items() & (earlier.component_namespaces.items() if earlier else ())
    }


def new_components(
    namespaces: Mapping[str, str], release_id: str, earlier: Plan | None, finished: Collection[int]
) -> frozenset[str]:
    """`namespaces` has that of each component. `finished` are indexes of the earlier Plan's tasks."""
    if earlier is None:
        return frozenset(namespaces)
    new = set(earlier.installing)
    if earlier.release_id != release_id:  # A second run must render what the first one did.
        new &= {t.component for t in earlier.applied if t.index not in finished and not earlier.rollback}
    return frozenset(namespaces) - (known_components(namespaces, earlier) - new)
