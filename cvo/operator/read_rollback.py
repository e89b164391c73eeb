"""Reads the stored payload for a rollback that the resident operator is asked for, or finds begun."""

from cvo.engine.context import ClusterContext
from cvo.engine.preflight import Proposal
from cvo.engine.rollback.inputs import RollbackInputs
from cvo.errors import UsageError
from cvo.kube.resources import CLUSTER_VERSIONS
from cvo.objects import Json, dig
from cvo.operator.background_fetch import FetchedRelease, failed
from cvo.plan.model import Plan, Rollback
from cvo.state import rollbacks
from cvo.state.names import ROLLBACK_ANNOTATION
from cvo.status import spec
from cvo.status.conditions import Condition
from cvo.status.spec import Request


class RollbackReader:
    def __init__(self, cluster: ClusterContext) -> None:
        self._cluster = cluster
        self._read: tuple[Rollback, FetchedRelease, set[str]] | None = None
        """With the IDs of all the stored releases."""

    async def wanted(self, live: Json, own: Proposal) -> FetchedRelease | Condition | None:
        """The release of the request, or else of the journal's rollback. `own` is the operator's."""
        plan, requested = own.journal.plan, rollbacks.requested(live)
        if rollbacks.annotation_of(live) and not requested:
            await self._forget_request(live)
        if not (rollback := requested or (plan.rollback if plan else None)):
            return None
        if not self._read or self._read[0] != rollback:
            try:
                self._read = await self._load(rollback, plan)
            except UsageError as error:
                return failed("LoadPayload", spec.request(live) or Request("", ""), str(error))
        _, fetched, stored_ids = self._read
        # The operator has been given corrected contents, under the same version and image.
        has_newer = own.state.is_at(own.payload.release) and own.payload.release_id not in stored_ids
        return None if has_newer and own.state.is_at(fetched.release) else fetched

    async def _load(self, rollback: Rollback, plan: Plan | None) -> tuple[Rollback, FetchedRelease, set[str]]:
        payloads = self._cluster.store.payloads
        entries = await payloads.index()
        if not (entry := next((each for each in entries if each.digest == rollback.digest), None)):
            raise UsageError(f"the cluster has no stored payload with the digest {rollback.digest}")
        inputs = RollbackInputs.of(await payloads.read(entry), rollback, plan)
        fetched = FetchedRelease(inputs.load_options, inputs.release, rollback=inputs)
        return rollback, fetched, {each.release_id for each in entries}

    async def _forget_request(self, live: Json) -> None:
        """Or a later request for the same image would pass for a rollback."""
        metadata = {
            "resourceVersion": dig(live, "metadata", "resourceVersion"),
            "annotations": {ROLLBACK_ANNOTATION: None},
        }
        reply = await self._cluster.client.patch(CLUSTER_VERSIONS, live, {"metadata": metadata})
        self._cluster.store.cluster_version.observe(reply)
