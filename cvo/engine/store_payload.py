"""Stores an accepted release in the cluster, for a later rollback. A failure blocks no rollout."""

import asyncio
import math

from cvo.digests import digest_of
from cvo.engine.context import ClusterContext
from cvo.engine.preflight import CheckedRelease
from cvo.kube.errors import KubeError
from cvo.plan.graph import Mode
from cvo.state.payloads import format, index
from cvo.state.payloads.index import IndexEntry
from cvo.state.payloads.store import PART_SIZE, DamagedPayloadError
from cvo.status.release_health import is_complete


async def store_payload(cluster: ClusterContext, release: CheckedRelease) -> None:
    try:
        await _store(cluster, release)
    except (KubeError, DamagedPayloadError) as error:
        version = release.plan.version
        cluster.bus.warn(f"going on without storing {version}, so no rollback can go back to it: {error}")


async def _store(cluster: ClusterContext, release: CheckedRelease) -> None:
    payloads, plan, state = cluster.store.payloads, release.plan, release.state
    entries = await payloads.index()
    completed = state.plan.release_id if state.plan and is_complete(state.effective) else ""
    if plan.rollback:
        # It is stored already, with the hooks that it was first applied with.
        for found in (each for each in entries[1:] if each.digest == plan.rollback.digest):
            await payloads.write_index(index.with_entry(entries, found, completed))
        return
    if plan.mode is Mode.RECONCILE and entries:
        same = (entries[0].release_id, entries[0].version_hash) == (plan.release_id, plan.version_hash)
        if same and await payloads.has_parts(entries[0]):
            return
    packed = await asyncio.to_thread(format.pack, release.payload, wait_for_all=plan.wait_for_all)
    names = plan.version, plan.image, plan.release_id, plan.version_hash
    entry = IndexEntry(*names, digest_of(packed), math.ceil(len(packed) / PART_SIZE), plan.visit)
    # The index names only parts that exist, whenever this is killed.
    await payloads.write_parts(entry, packed)
    await payloads.write_index(index.with_entry(entries, entry, completed))
