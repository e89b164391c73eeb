"""Deletes the objects that cvo created and that the release no longer has."""

from functools import partial

from cvo.apply.delete import is_terminating, locate
from cvo.engine.events import Emit, Pruned, PruneResult, Warned
from cvo.engine.prune_candidates import PruneCandidate, candidates, why_live_stays
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import KubeError
from cvo.kube.retry import retry_transient
from cvo.payload.selection import Payload
from cvo.state.journal import INVENTORY, PLAN, Journal, name_of

_PATIENCE = 5
"""For one object: a broken webhook or aggregated API must not hold up the rest."""


async def prune(client: Client, discovery: Discovery, payload: Payload, journal: Journal, emit: Emit) -> None:
    """For the holder of the Lease, once a pass has succeeded. `journal` is its recorder's, as it is now."""
    if why := why_not_at_all(journal):
        emit(Warned(why))
        return
    for leftover in candidates(journal.inventory, payload):
        emit(await prune_one(client, discovery, payload, leftover))


def why_not_at_all(journal: Journal) -> str:
    part = next((part for part in (INVENTORY, PLAN) if part in journal.unreadable), None)
    return f"nothing is pruned, since the journal's {name_of(part)} cannot be read" if part else ""


async def prune_one(
    client: Client, discovery: Discovery, payload: Payload, leftover: PruneCandidate
) -> Pruned:
    """Deletes one leftover, if it may be."""
    try:
        return await retry_transient(
            partial(_settle, client, discovery, payload, leftover), seconds=_PATIENCE
        )
    except KubeError as error:
        if leftover.stays:
            return Pruned(leftover.identity, PruneResult.KEPT, leftover.stays)
        return Pruned(leftover.identity, PruneResult.FAILED, str(error))


async def _settle(client: Client, discovery: Discovery, payload: Payload, leftover: PruneCandidate) -> Pruned:
    identity = leftover.identity
    found = await locate(client, discovery, identity, leftover.entry.api_version, payload.selection.namespace)
    if found is None:
        return Pruned(identity, PruneResult.GONE)
    resource, live = found
    if why := leftover.stays or why_live_stays(leftover, live):
        return Pruned(identity, PruneResult.KEPT, why)
    if is_terminating(live):
        return Pruned(identity, PruneResult.GONE)
    await client.delete(resource, live)
    return Pruned(identity, PruneResult.DELETED)
