"""Deletes the objects that cvo created and that the release no longer has."""

from functools import partial

from cvo.apply.delete import is_leaving, locate
from cvo.engine.events import Emit, Fate, Pruned, Warned
from cvo.engine.prune_candidates import Leftover, leftovers, why_live_stays
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import KubeError
from cvo.kube.retry import persist
from cvo.payload.selection import Payload
from cvo.state.journal import INVENTORY, PLAN, Journal, name_of

_PATIENCE = 5
"""For one object: a broken webhook or aggregated API must not hold up the rest."""


async def prune(client: Client, discovery: Discovery, payload: Payload, journal: Journal, emit: Emit) -> None:
    """For the holder of the Lease, once a pass has succeeded. `journal` is its recorder's, as it is now."""
    if why := why_not_at_all(journal):
        emit(Warned(why))
        return
    for leftover in leftovers(journal.inventory, payload):
        emit(await settle(client, discovery, payload, leftover))


def why_not_at_all(journal: Journal) -> str:
    part = next((part for part in (INVENTORY, PLAN) if part in journal.unreadable), None)
    return f"nothing is pruned, since the journal's {name_of(part)} cannot be read" if part else ""


async def settle(client: Client, discovery: Discovery, payload: Payload, leftover: Leftover) -> Pruned:
    """Deletes one leftover, if it may be."""
    try:
        return await persist(partial(_settle, client, discovery, payload, leftover), seconds=_PATIENCE)
    except KubeError as error:
        if leftover.stays:
            return Pruned(leftover.identity, Fate.KEPT, leftover.stays)
        return Pruned(leftover.identity, Fate.FAILED, str(error))


async def _settle(client: Client, discovery: Discovery, payload: Payload, leftover: Leftover) -> Pruned:
    identity = leftover.identity
    found = await locate(client, discovery, identity, leftover.entry.api_version, payload.selection.namespace)
    if found is None:
        return Pruned(identity, Fate.GONE)
    resource, live = found
    if why := leftover.stays or why_live_stays(leftover, live):
        return Pruned(identity, Fate.KEPT, why)
    if is_leaving(live):
        return Pruned(identity, Fate.GONE)
    await client.delete(resource, live)
    return Pruned(identity, Fate.DELETED)
