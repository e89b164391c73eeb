"""Keeps a version that another release has stored in a CRD from blocking the release that is behind."""

from collections.abc import Mapping
from functools import partial

from cvo.deletion.claims import is_written_by_another
from cvo.engine.context import ClusterContext
from cvo.kube.resources import CRDS
from cvo.kube.retry import retry_transient
from cvo.objects import Json
from cvo.payload.selected_payload import Payload
from cvo.plan.model import Plan
from cvo.status.stored_versions import removed_stored_versions


async def without_shared(
    cluster: ClusterContext, earlier: Plan | None, payload: Payload, crds: Mapping[str, Json]
) -> dict[str, Json]:
    """The CRDs that the preconditions judge. The ownership check leaves the others alone, or refuses."""
    result = dict(crds)
    for task in payload.tasks:
        live = result.get(task.name) if task.defines else None
        if not live or not removed_stored_versions(live, payload.body(task)):
            continue
        others = (await cluster.others.read_unless_alone()).values()
        before = earlier.task_of.get(task.identity) if earlier else None
        metadata = await retry_transient(partial(cluster.client.get_metadata, CRDS, task.name))
        is_behind = before and before.defines == task.defines
        if any(other.has(task.identity) for other in others) or (
            is_behind and is_written_by_another(metadata, cluster.store.ref)
        ):
            del result[task.name]
    return result
