"""Deletes the objects that cvo created and that the release no longer has."""

import asyncio
import itertools
import time
from functools import partial

from cvo.apply.errors import RefusedWriteError
from cvo.deletion.finalizers import finalizers_of, may_serve_operator
from cvo.deletion.guard import DeleteGuard, NeededOperatorError, Purpose
from cvo.engine.context import ClusterContext
from cvo.engine.events import Pruned, PruneResult
from cvo.engine.prune_candidates import PruneCandidate, candidates, why_live_is_kept
from cvo.kube.errors import KubeError
from cvo.kube.resources import Resource
from cvo.kube.retry import backoff, retry_transient
from cvo.objects import JOB, WEBHOOK_CONFIGURATIONS, WORKLOADS, Identity, Json, Kind, is_terminating
from cvo.payload.kinds import is_built_in
from cvo.payload.selected_payload import Payload
from cvo.state.inventory import Inventory
from cvo.state.journal_format import INVENTORY, PLAN, Journal

FINALIZER_SECONDS = 60.0
_QUIET_TRIES = 6
_SECONDS = 5
"""For one object: a broken webhook or aggregated API must not block the rest."""
_ADMISSION_SECONDS = 3
"""An API server goes on using a deleted policy or webhook for about a second."""
ADMISSION = {
    *WEBHOOK_CONFIGURATIONS,
    *(Kind("admissionregistration.k8s.io", f"{k}AdmissionPolicyBinding") for k in ("Mutating", "Validating")),
}


async def prune_ahead(cluster: ClusterContext, payload: Payload, journal: Journal) -> None:
    """Before a rollback: what the abandoned release added that could stand in the way, or is at work."""
    if payload.release.is_stored and not journal.unreadable:
        await _Pruner(cluster, payload, journal.inventory, 0).run_ahead()


async def prune(
    cluster: ClusterContext, payload: Payload, journal: Journal, seconds: float = FINALIZER_SECONDS
) -> None:
    """For the holder of the Lease, once a rollout has succeeded. `journal` is as that rollout left it.

    `seconds` is how long finalizers may take.
    """
    for name in map(cluster.store.ref.journal, (INVENTORY, PLAN)):
        if name in journal.unreadable:
            cluster.bus.warn(f"nothing is pruned, since the journal's {name} cannot be read")
            return
    await _Pruner(cluster, payload, journal.inventory, seconds).run()


class _Pruner:
    def __init__(
        self, cluster: ClusterContext, payload: Payload, inventory: Inventory, seconds: float
    ) -> None:
        self._cluster, self._payload, self._inventory = cluster, payload, inventory
        self._guard = DeleteGuard(cluster.client, cluster.discovery, payload, inventory, cluster.bus.warn)
        self._deadline = time.monotonic() + seconds
        self._stuck: list[Identity] = []
        self._operators: list[Identity] = []
        """Workloads that are kept for the sake of a finalizer."""

    async def run(self) -> None:
        """Custom resources go first, while their operators run. Workloads go before what they need."""
        remaining = list(candidates(self._inventory, self._payload, self._cluster.store.ref))
        custom = [each for each in remaining if not is_built_in(each.identity.type)]
        built_in = [each for each in remaining if is_built_in(each.identity.type)]
        for group in (custom, sorted(built_in, key=lambda each: each.identity.type not in WORKLOADS)):
            finalizing = []
            for candidate in group:
                pruned, has_finalizers = await self._prune(candidate)
                if has_finalizers and group is custom and not self._cluster.client.dry_run:
                    finalizing.append((candidate, pruned))
                else:
                    self._cluster.bus(pruned)
            for candidate, pruned in finalizing:
                self._cluster.bus(await self._until_gone(candidate, pruned))

    async def run_ahead(self) -> None:
        """What stays is tried again, and reported, with the rest."""
        deleted = set()
        for candidate in candidates(self._inventory, self._payload, self._cluster.store.ref):
            if candidate.identity.type in (JOB, *ADMISSION):
                pruned, _ = await self._prune(candidate)
                if pruned.result is PruneResult.DELETED:
                    deleted.add(pruned.identity.type)
                    self._cluster.bus(pruned)
        if deleted & ADMISSION:
            await asyncio.sleep(_ADMISSION_SECONDS)

    async def _prune(self, candidate: PruneCandidate) -> tuple[Pruned, bool]:
        """Also whether it is on its way out, but has finalizers."""
        identity = candidate.identity
        try:
            return await retry_transient(partial(self._try_to_prune, candidate), seconds=_SECONDS)
        except RefusedWriteError as refusal:
            self._operators += [identity] if isinstance(refusal, NeededOperatorError) else []
            return Pruned(identity, PruneResult.KEPT, str(refusal)), False
        except KubeError as error:
            if candidate.why_kept:
                return Pruned(identity, PruneResult.KEPT, candidate.why_kept), False
            return Pruned(identity, PruneResult.FAILED, str(error)), False

    async def _try_to_prune(self, candidate: PruneCandidate) -> tuple[Pruned, bool]:
        identity = candidate.identity
        if (found := await self._locate(candidate)) is None:
            return Pruned(identity, PruneResult.GONE), False
        resource, live = found
        if why := candidate.why_kept or why_live_is_kept(candidate, live):
            return Pruned(identity, PruneResult.KEPT, why), False
        if is_terminating(live):
            return Pruned(identity, PruneResult.GONE), bool(finalizers_of(live))
        if why := self._why_needed(identity):
            return Pruned(identity, PruneResult.KEPT, why), False
        await self._guard.delete(resource, live, Purpose.PRUNE)
        return Pruned(identity, PruneResult.DELETED), bool(finalizers_of(live))

    def _why_needed(self, identity: Identity) -> str:
        if self._stuck:
            return f"{self._stuck[0]} is not gone yet, and its operator may need it"
        operators = [each for each in self._operators if may_serve_operator(identity, each)]
        return f"{operators[0]} is kept, and may need it" if operators else ""

    async def _until_gone(self, candidate: PruneCandidate, pruned: Pruned) -> Pruned:
        identity = candidate.identity
        for tries in itertools.count(1):
            try:
                found = await self._locate(candidate)
            except KubeError as error:
                why = str(error)
            else:
                if not found or found[1]["metadata"]["uid"] != candidate.entry.uid:
                    return pruned
                why = f"it is still held by the finalizer {', '.join(finalizers_of(found[1]))}"
            if time.monotonic() >= self._deadline:
                break
            if tries == _QUIET_TRIES:
                self._cluster.bus.info(f"Waiting until {identity} is gone: {why}")
            await asyncio.sleep(backoff(tries))
        self._stuck.append(identity)
        return Pruned(identity, PruneResult.FAILED, f"{why}. See its operator's log, then prune again")

    async def _locate(self, candidate: PruneCandidate) -> tuple[Resource, Json] | None:
        namespace = self._payload.selection.namespace
        return await self._cluster.discovery.locate(
            candidate.identity, candidate.entry.api_version, namespace
        )
