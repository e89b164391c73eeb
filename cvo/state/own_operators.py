"""Which of a cluster's ClusterOperators a release is judged by. Pure."""

from collections.abc import Container

from cvo.objects import CLUSTER_OPERATOR, Identity, Json, dig, mappings
from cvo.plan.model import Plan
from cvo.state.names import GATE_ANNOTATION, ReleaseRef


def is_own_operator(
    operator: Json, ref: ReleaseRef, plan: Plan | None, inventory: Container[Identity] = ()
) -> bool:
    """One that no release has written counts for the default release, as it does upstream.

    An informer's copy has no field managers, and needs the release's `inventory`.
    """
    name, entries = operator["metadata"]["name"], mappings(operator, "metadata", "managedFields")
    if (plan and name in plan.operators) or Identity(*CLUSTER_OPERATOR, "", name) in inventory:
        return True
    if not entries:
        return ref.is_default and not dig(operator, "metadata", "annotations", GATE_ANNOTATION)
    owners = {ReleaseRef.of_manager(str(entry.get("manager"))) for entry in entries} - {None}
    return ref in owners or (ref.is_default and not owners)
