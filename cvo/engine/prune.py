"""Deletes the objects that cvo created and that the release no longer has."""

from functools import partial

from cvo.engine.context import ClusterContext
from cvo.engine.events import Pruned, PruneResult
from cvo.engine.prune_candidates import PruneCandidate, candidates, why_live_is_kept
from cvo.kube.errors import KubeError
from cvo.kube.retry import retry_transient
from cvo.objects import is_terminating
from cvo.payload.selected_payload import Payload
from cvo.state.journal_format import INVENTORY, PLAN, Journal

_SECONDS = 5
"""For one object: a broken webhook or aggregated API must not block the rest."""


async def prune(cluster: ClusterContext, payload: Payload, journal: Journal) -> None:
    """For the holder of the Lease, once a rollout has succeeded. `journal` is as that rollout left it."""
    for name in map(cluster.store.ref.journal, (INVENTORY, PLAN)):
        if name in journal.unreadable:
            cluster.bus.warn(f"nothing is pruned, since the journal's {name} cannot be read")
            return
    for candidate in candidates(journal.inventory, payload, cluster.store.ref):
        cluster.bus(await _prune_one(cluster, payload, candidate))


async def _prune_one(cluster: ClusterContext, payload: Payload, candidate: PruneCandidate) -> Pruned:
    try:
        return await retry_transient(partial(_try_to_prune, cluster, payload, candidate), seconds=_SECONDS)
    except KubeError as error:
        if candidate.why_kept:
            return Pruned(candidate.identity, PruneResult.KEPT, candidate.why_kept)
        return Pruned(candidate.identity, PruneResult.FAILED, str(error))


async def _try_to_prune(cluster: ClusterContext, payload: Payload, candidate: PruneCandidate) -> Pruned:
    identity, api_version = candidate.identity, candidate.entry.api_version
    found = await cluster.discovery.locate(identity, api_version, payload.selection.namespace)
    if found is None:
        return Pruned(identity, PruneResult.GONE)
    resource, live = found
    if why := candidate.why_kept or why_live_is_kept(candidate, live):
        return Pruned(identity, PruneResult.KEPT, why)
    if is_terminating(live):
        return Pruned(identity, PruneResult.GONE)
    await cluster.client.delete(resource, live)
    return Pruned(identity, PruneResult.DELETED)
