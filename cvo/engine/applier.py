"""Sends one task's manifest to the cluster, once: no waiting and no retries."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import orjson

from cvo.apply import placeholders
from cvo.apply.delete import is_terminating, locate
from cvo.apply.inject import inject
from cvo.apply.normalize import normalize
from cvo.apply.server_side import Applied, ApplyResult, apply, create_if_absent
from cvo.engine.census import Census
from cvo.engine.events import Emit, Warned
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import ApiError, NotServedError
from cvo.kube.informer import InformerFactory, key_of
from cvo.kube.resources import CLUSTER_OPERATORS, CRDS, Resource
from cvo.objects import CRD, JOB, NAMESPACE, WORKLOADS, Identity, Json, Kind, dig, mappings, versions_of
from cvo.payload.kinds import Definition
from cvo.payload.selection import Payload, Task
from cvo.plan.graph import Graph
from cvo.state.inventory import InventoryEntry

GATE = "cvo/gate"
"""On a ClusterOperator that a pass has reached: the versions and workloads that it waits for, as JSON."""


class Applier:
    def __init__(
        self,
        client: Client,
        discovery: Discovery,
        watches: InformerFactory,
        payload: Payload,
        graph: Graph,
        inventory: Mapping[Identity, InventoryEntry],
        emit: Emit,
        census: Census | None = None,
    ) -> None:
        """With a `census`, the answer for an unchanged object may hold no more than its receipt."""
        self._census = census
        self._client, self._discovery, self._watches = client, discovery, watches
        self._payload, self._graph, self._inventory, self._emit = payload, graph, inventory, emit
        self._new_namespaces: set[str] = set()
        self._new_kinds: set[Kind] = set()
        self._heard: set[str] = set()
        self._sent: set[Identity] = set()
        self._namesakes: dict[Identity, list[Task]] = defaultdict(list)
        for task in payload.tasks:
            if task.applies:
                self._namesakes[task.manifest.identity].append(task)

    async def apply(self, task: Task) -> Applied:
        manifest, identity = task.manifest, task.manifest.identity
        resource = await self._discovery.resolve(manifest.api_version, identity.kind)
        body = await self.body_for(task, resource)
        if identity.type == CRD:
            await self._displace_stand_in(body)
        try:
            applied = await self._send(task, resource, body)
        except ApiError as error:
            if error.code == 404 and not dig(error.status, "details", "kind"):
                self._discovery.forget(identity.type)
                raise NotServedError(manifest.api_version, identity.kind) from None
            raise
        if applied.outcome is ApplyResult.CREATED and identity.type == NAMESPACE:
            self._new_namespaces.add(identity.name)
        elif applied.outcome is ApplyResult.CREATED and identity.type == CRD:
            self._new_kinds.add(Definition.of(applied.live).kind)
        for warning in applied.warnings:
            if warning not in self._heard:  # One deprecation can touch every Deployment of a release.
                self._heard.add(warning)
                self._emit(Warned(f"{manifest.source}: the server warns of {identity}: {warning}"))
        return applied

    async def body_for(self, task: Task, resource: Resource) -> Json:
        """What is sent for the task."""
        namespace = task.manifest.identity.namespace or self._payload.selection.namespace
        body = normalize(self._body(task), resource, namespace)
        await inject(self._client, body)
        return body

    async def delete(self, task: Task) -> Applied | None:
        """None where there is nothing to delete."""
        manifest, namespace = task.manifest, self._payload.selection.namespace
        found = await locate(
            self._client, self._discovery, manifest.identity, manifest.api_version, namespace
        )
        if found is None:
            return None
        resource, live = found
        if not is_terminating(live):
            entry = self._inventory.get(manifest.identity)
            if entry and entry.deleted and entry.release == self._payload.release.image:
                self._emit(
                    Warned(f"{manifest.identity} has reappeared after having been deleted; leaving it")
                )
                return None
            await self._client.delete(resource, live)
        return Applied(ApplyResult.DELETED, live)

    async def announce_operator(self, task: Task, chain: Sequence[Task] | None) -> Applied:
        """Creates the ClusterOperator if it is absent. With `chain`, marks it as the one awaited."""
        manifest = task.manifest.body()
        body = normalize(task.manifest.body() | {"spec": {}}, CLUSTER_OPERATORS, "")
        body = {key: body[key] for key in ("apiVersion", "kind", "metadata", "spec")}
        if chain is not None:
            workloads = [
                other.manifest.identity.ref
                for other in chain
                if other.applies and other.index < task.index and other.manifest.identity.type in WORKLOADS
            ]
            gate = {"versions": dict(versions_of(manifest)), "workloads": workloads}
            body["metadata"].setdefault("annotations", {})[GATE] = orjson.dumps(gate).decode()
        before = self._watches.of(CLUSTER_OPERATORS).objects.get(("", task.manifest.identity.name))
        reply = await self._client.apply(CLUSTER_OPERATORS, body)
        live = reply.body
        if not live.get("status") and (related := mappings(manifest, "status", "relatedObjects")):
            live = await self._seed_related_objects(live, related)
        if reply.code == 201:
            return Applied(ApplyResult.CREATED, live)
        same = before and all(
            before["metadata"].get(k) == live["metadata"].get(k) for k in ("annotations", "labels")
        )
        return Applied(ApplyResult.UNCHANGED if same else ApplyResult.CONFIGURED, live)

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

    async def _send(self, task: Task, resource: Resource, body: Json) -> Applied:
        manifest, identity = task.manifest, task.manifest.identity
        if manifest.create_only:
            return await create_if_absent(
                self._client, resource, body, new_kind=identity.type in self._new_kinds
            )
        seen = await self._glimpse(task, resource, body)
        entry = self._inventory.get(identity)
        receipt = entry.receipt if entry else None
        return await apply(
            self._client, resource, body, receipt=receipt, recreate=manifest.recreates, seen=seen
        )

    async def _glimpse(self, task: Task, resource: Resource, body: Json) -> Json | None:
        """What is known of the object with no read of its own: {} for absent, and None for nothing."""
        identity = task.manifest.identity
        if identity in self._sent:
            return None
        self._sent.add(identity)
        if identity.type in self._new_kinds or (
            resource.namespaced and identity.namespace in self._new_namespaces
        ):
            if self._census:
                self._census.skip(task)
            return {}
        if identity.type == CRD and (crds := self._watches.if_live(CRDS)):
            return None if key_of(body) in crds.objects else {}
        return await self._census.look(task, resource, key_of(body)) if self._census else None

    def _body(self, task: Task) -> Json:
        """Several files may hold one object. Their labels and annotations add up, and the last one wins."""
        namesakes = self._namesakes[task.manifest.identity]
        if len(namesakes) == 1:
            return task.manifest.body()
        # Only an ordered pass can take an object through the files' stages; any other would make it flap.
        staged = self._graph.by_levels or task.manifest.identity.type == JOB
        chosen = task if staged else namesakes[-1]
        body = (chosen if chosen.manifest.api_version == task.manifest.api_version else task).manifest.body()
        for section in ("annotations", "labels"):
            maps = [other.manifest.body()["metadata"].get(section) or {} for other in namesakes]
            if merged := {key: value for entries in maps for key, value in entries.items()}:
                body["metadata"][section] = merged
        return body

    async def _displace_stand_in(self, real: Json) -> None:
        # A list of all CRDs can take seconds, and is not worth waiting for.
        crds = self._watches.if_live(CRDS) or self._watches.of(CRDS, placeholders.LABEL)
        await crds.settled()
        if stand_in := placeholders.conflicting(real, list(crds.objects.values())):
            await self.give_way(stand_in, real)

    async def give_way(self, stand_in: Json, real: Json) -> None:
        await placeholders.replace_placeholder(
            self._client, stand_in, real, lambda text: self._emit(Warned(text))
        )
