"""Sends a ClusterOperator's manifest to the cluster, once."""

import orjson

from cvo.apply.request_body import normalize
from cvo.apply.result import Applied, ApplyResult
from cvo.apply.validation import ValidatedRequest
from cvo.engine.context import ClusterContext
from cvo.engine.ownership.guard import OwnershipGuard
from cvo.engine.preflight import CheckedRelease
from cvo.kube.errors import ApiError
from cvo.kube.resources import CLUSTER_OPERATORS
from cvo.kube.transport import Reply
from cvo.objects import CLUSTER_OPERATOR, Json, dig, mappings
from cvo.payload.task import Task
from cvo.state.names import GATE_ANNOTATION


class OperatorApplier:
    def __init__(
        self, cluster: ClusterContext, release: CheckedRelease, ownership: OwnershipGuard, *, at_rest: bool
    ) -> None:
        self._cluster, self._client, self._ownership = cluster, cluster.client, ownership
        self._payload, self._plan = release.payload, release.plan
        operators = (pair for pair in release.journal.inventory.items() if pair[0].type == CLUSTER_OPERATOR)
        self._checked = {} if at_rest else {identity: entry.uid for identity, entry in operators}
        """The UIDs of those that can be applied once with no read. Empty for one just created."""

    async def apply(self, task: Task) -> Applied:
        workloads = [other.identity.ref for other in self._plan.workloads_before(task)]
        gate = orjson.dumps({"versions": dict(task.versions), "workloads": workloads}).decode()
        applied = await self._apply(task, {GATE_ANNOTATION: gate})
        self._ownership.note_applied(task.identity)
        return applied

    async def precreate(self, task: Task) -> Applied:
        applied = await self._apply(task, {})
        self._checked[task.identity] = ""
        return applied

    async def _apply(self, task: Task, annotations: dict[str, str]) -> Applied:
        """Only its metadata: the status is the operator's to write."""
        body = normalize(self._payload.body(task) | {"spec": {}}, CLUSTER_OPERATORS, "")
        body = {key: body[key] for key in ("apiVersion", "kind", "metadata", "spec")}
        if annotations:
            body["metadata"].setdefault("annotations", {}).update(annotations)
        before = self._cluster.informers.of(CLUSTER_OPERATORS).objects.get(("", task.name))
        reply = await self._send(task, body, before)
        live, related = reply.body, mappings(self._payload.body(task), "status", "relatedObjects")
        if related and not live.get("status"):
            live = await self._seed_related_objects(live, related)
        if reply.code == 201:
            return Applied(ApplyResult.CREATED, live)
        same = before and all(
            before["metadata"].get(k) == live["metadata"].get(k) for k in ("annotations", "labels")
        )
        origin = self._ownership.origins.get(live["metadata"].get("uid"))
        return Applied(ApplyResult.UNCHANGED if same else ApplyResult.CONFIGURED, live, taken_from=origin)

    async def _send(self, task: Task, body: Json, cached: Json | None) -> Reply:
        request = ValidatedRequest(self._client, CLUSTER_OPERATORS, body)
        is_own = self._checked.pop(task.identity, None) in ("", dig(cached, "metadata", "uid") or "")
        if is_own and not self._cluster.others.known:
            return await request.send()
        if cached is None and not self._client.dry_run:
            await self._ownership.take(CLUSTER_OPERATORS, task.identity, None)
            try:
                return await request.send_if_absent()
            except ApiError as error:
                if error.code != 409:
                    raise
        # The informer keeps no field managers.
        live = await self._client.get(CLUSTER_OPERATORS, task.name)
        await self._ownership.take(CLUSTER_OPERATORS, task.identity, live, as_they_are=True)
        return await request.send()

    async def _seed_related_objects(self, live: Json, related: list[Json]) -> Json:
        """So that there is somewhere to look even if the operator never starts."""
        filled = [
            {"group": "", "resource": "", "name": ""} | {k: v or "" for k, v in r.items()} for r in related
        ]
        try:
            return await self._client.replace(
                CLUSTER_OPERATORS, live | {"status": {"relatedObjects": filled}}, "status"
            )
        except ApiError as error:
            if error.code in (409, 422):  # The operator wrote first, or the list is malformed.
                return live
            raise
