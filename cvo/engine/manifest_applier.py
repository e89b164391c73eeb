"""Sends one task's manifest to the cluster, once: no waiting and no retries."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from cvo.apply import autoscalers, kept_fields, placeholder_crds
from cvo.apply.create_only import create_if_absent
from cvo.apply.errors import ManifestError, StaleSchemaError
from cvo.apply.ignored_values import with_live_values
from cvo.apply.origin import Origin, origin_of
from cvo.apply.proxy_and_tls import inject
from cvo.apply.request_body import normalize
from cvo.apply.result import Applied, ApplyResult, LastApplied
from cvo.apply.server_side import apply, check_as_new, digest_of_body, if_unchanged
from cvo.deletion.guard import DeleteGuard, Purpose
from cvo.deletion.recreate import Recreator
from cvo.deletion.reshape_placeholder import reshape
from cvo.engine.context import ClusterContext
from cvo.engine.operator_applier import OperatorApplier
from cvo.engine.ownership.guard import OwnershipGuard
from cvo.engine.preflight import CheckedRelease, field_check
from cvo.engine.read_ahead import ReadAhead
from cvo.kube.by_name import Key
from cvo.kube.errors import ApiError, NotServedError
from cvo.kube.resources import CLUSTER_OPERATORS, CRDS, Resource
from cvo.objects import CLUSTER_OPERATOR, CRD, JOB, NAMESPACE, Identity, Json, dig, is_terminating
from cvo.payload.task import Task
from cvo.state.inventory import InventoryEntry
from cvo.state.unrecorded import was_created_again

Amend = Callable[[Json], None]
"""Changes the body that is about to be sent."""


class Applier:
    def __init__(
        self,
        cluster: ClusterContext,
        release: CheckedRelease,
        *,
        read_ahead: bool = False,
        at_rest: bool = False,
    ) -> None:
        """`at_rest` is for drift repair, which may come long after the other releases were read."""
        self._cluster, self._client, self._warn = cluster, cluster.client, cluster.bus.warn
        self._payload, self._plan, self._inventory = release.payload, release.plan, release.inventory
        self._server_warnings: set[str] = set()
        self._created_earlier: set[str] = set()
        self._new_namespaces: set[str] = set()
        self._tried: set[Identity] = set()
        self._keys: dict[Resource, frozenset[Key]] = {}
        self._origins: dict[str, Origin] = {}
        """By UID. A try that fails may already have removed the signs of the earlier tool."""
        self._fields = field_check(cluster, release.payload, release.options)
        self._guard = DeleteGuard(
            cluster.client, cluster.discovery, self._payload, self._inventory, self._warn
        )
        self._ahead = ReadAhead(cluster, self._plan, self._inventory) if read_ahead else None
        self._ownership = OwnershipGuard(cluster, release, at_rest=at_rest)
        self._operators = OperatorApplier(cluster, release, self._ownership, at_rest=at_rest)
        self._backups = cluster.backups
        self._recreator = Recreator(cluster.client, self._guard, self._backups)

    async def resource_of(self, task: Task) -> Resource:
        if task.type == CLUSTER_OPERATOR:
            return CLUSTER_OPERATORS
        return await self._cluster.discovery.resolve(task.api_version, task.kind)

    def namespace_of(self, task: Task) -> str:
        return task.namespace or self._payload.selection.namespace

    def key_of(self, task: Task, resource: Resource) -> Key:
        return resource.key(task.name, self.namespace_of(task))

    def keys_of(self, resource: Resource) -> frozenset[Key]:
        """Of all the release's objects of that kind."""
        if resource not in self._keys:
            tasks = (task for task in self._plan.tasks if task.type == resource.type)
            self._keys[resource] = frozenset(self.key_of(task, resource) for task in tasks)
        return self._keys[resource]

    async def apply(self, task: Task, amend: Amend = lambda _: None) -> Applied:
        if task.type == CLUSTER_OPERATOR:
            return await self._operators.apply(task)
        resource = await self.resource_of(task)
        await self._fields.before_sending(task)
        body = await self.body_for(task, resource)
        amend(body)
        if task.type == CRD:
            await self._replace_placeholder(body)
        try:
            applied = await self._send(task, resource, body)
        except ApiError as error:
            if error.code == 404 and not dig(error.status, "details", "kind"):
                self._cluster.discovery.forget(task.type)
                raise NotServedError(task.api_version, task.kind) from None
            raise
        self._ownership.note_applied(task.identity)
        if task.type == NAMESPACE and applied.outcome is ApplyResult.CREATED and not self._client.dry_run:
            self._new_namespaces.add(task.name)
        for warning in applied.warnings:
            if warning not in self._server_warnings:  # One deprecation can touch every Deployment.
                self._server_warnings.add(warning)
                self._warn(f"{task.source}: the server warns of {task.identity}: {warning}")
        return applied

    async def apply_in_full(self, task: Task) -> Applied:
        """Raises StaleSchemaError if the object lacks a field that the release's CRD names."""
        applied = await self.apply(task)
        if applied.pending:
            raise StaleSchemaError(applied.pending)
        return applied

    async def replace(
        self, task: Task, live: Json, amend: Amend, before_create: Callable[[], Awaitable[object]]
    ) -> Applied:
        """Deletes the object and creates it again, whether or not it could be changed."""
        resource = await self.resource_of(task)
        await check_as_new(self._client, resource, body := await self.body_for(task, resource))
        live = await self._ownership.take(resource, Identity.of(body), live) or live
        await self._recreator.remove(resource, live, body)
        await before_create()
        return replace(await self.apply(task, amend), outcome=ApplyResult.RECREATED)

    def warn_about(self, task: Task, applied: Applied) -> None:
        for field in () if applied.pending else applied.dropped:
            self._warn(f"{task.source}: {task.identity}: dropped {field}, which its schema lacks")

    async def precreate_operator(self, task: Task) -> Applied:
        return await self._operators.precreate(task)

    async def body_for(self, task: Task, resource: Resource) -> Json:
        """What is sent for the task."""
        body = normalize(self.merged_body(task), resource, self.namespace_of(task))
        await inject(self._client, body)
        return body

    async def delete(self, task: Task) -> Applied | None:
        """None where there is nothing to delete."""
        place = task.identity, task.api_version, self.namespace_of(task)
        if (found := await self._cluster.discovery.locate(*place)) is None:
            return None
        resource, live = found
        if not is_terminating(live):
            entry = self._inventory.get(task.identity)
            if entry and entry.deleted and entry.release_id == self._plan.release_id:
                if not self._ownership.is_known_to_others(task.identity):
                    self._warn(f"{task.identity} has reappeared after having been deleted; leaving it")
                return None
            if (ours := await self._ownership.for_deletion(resource, live)) is None:
                return None
            await self._guard.delete(resource, ours, Purpose.ANNOTATION)
        return Applied(ApplyResult.DELETED, live)

    async def delete_hook(self, task: Task, uid: str) -> None:
        """Only the very object that was applied for the hook."""
        found = await self._cluster.discovery.locate(task.identity, task.api_version, self.namespace_of(task))
        if found and found[1]["metadata"]["uid"] == uid and not is_terminating(found[1]):
            await self._guard.delete(*found, Purpose.HOOK)

    async def _send(self, task: Task, resource: Resource, body: Json) -> Applied:
        crd, admit = self._plan.schema_of(task), partial(self._ownership.admit, task, resource, body)
        if task.create_only:
            required = kept_fields.fields_named(self._payload.body(crd), body) if crd else set()
            applied = await create_if_absent(self._client, resource, body, required, admit)
            self._note_origin(task, body, applied.live)
            return self._with_origin(applied)
        entry, recreates = self._inventory.get(task.identity), self._payload.manifest(task).recreates
        recreates |= bool(task.hook) or (self._plan.has_components and task.type == JOB)
        last_applied = _last_applied(entry) if entry else None
        ignored = self._payload.manifest(task).ignored_fields
        if self._ahead and entry and entry.digest and entry.digest == digest_of_body(resource, body, ignored):
            metadata = await self._ahead.metadata_of(task)
            if unchanged := if_unchanged(resource, metadata, entry.digest, last_applied):
                return unchanged
        autoscaled = partial(autoscalers.in_release, self._payload, body)
        send = partial(
            apply,
            self._client,
            resource,
            body,
            last_applied=last_applied,
            autoscaled=autoscaled,
            ignored=ignored,
            before_write=partial(self._note_origin, task, body),
            admit=admit,
        )
        created = None if recreates else await self._create_unread(task, body, send)
        applied = created or await self._recreator.apply(resource, body, send, may_recreate=recreates)
        if crd:
            applied = await self._check_fields(task, crd, resource, applied)
        return self._with_origin(applied)

    async def _create_unread(
        self, task: Task, body: Json, send: Callable[..., Awaitable[Applied]]
    ) -> Applied | None:
        """A new namespace is all but empty, so there a read before each write would find nothing."""
        if Identity.of(body).namespace not in self._new_namespaces or task.identity in self._tried:
            return None
        self._tried.add(task.identity)
        try:
            return await send(expect_absent=True)
        except ApiError as error:
            if error.code != 409:
                raise
        return None

    def _with_origin(self, applied: Applied) -> Applied:
        uid = applied.live["metadata"].get("uid")
        origin = self._ownership.origins.get(uid) or self._origins.get(uid)
        origin = None if applied.outcome is ApplyResult.RECREATED else origin
        return replace(applied, taken_from=origin, created_earlier=uid in self._created_earlier)

    def taken_from(self, task: Task, body: Json, live: Json) -> Origin | None:
        """The tool from which applying `body` takes the object over, unless it is the release's already."""
        entry = self._inventory.get(task.identity)
        if entry and entry.is_ours and entry.uid == live["metadata"]["uid"]:
            return None
        if not self._plan.has_components or task.hook or task.create_only or task.type == CLUSTER_OPERATOR:
            return None
        if self._ownership.is_known_to_others(Identity.of(body)):
            return None
        return origin_of(live, body, self._client.manager)

    def _note_origin(self, task: Task, body: Json, live: Json) -> None:
        uid, entry = live["metadata"]["uid"], self._inventory.get(task.identity)
        if origin := self.taken_from(task, body, live):
            self._origins.setdefault(uid, origin)
        elif was_created_again(entry, live, self._client.manager):
            self._created_earlier.add(uid)

    async def _check_fields(self, task: Task, crd: Task, resource: Resource, applied: Applied) -> Applied:
        """An old schema refuses some new fields, and prunes others in silence, so the result is checked."""
        manifest, ignored = await self.body_for(task, resource), self._payload.manifest(task).ignored_fields
        is_new = applied.outcome in (ApplyResult.CREATED, ApplyResult.RECREATED)
        body = manifest if is_new else with_live_values(applied.live, manifest, ignored)
        missing = kept_fields.fields_of(body) - kept_fields.fields_of(applied.live)
        if not missing or not (missing := missing & kept_fields.fields_named(self._payload.body(crd), body)):
            return applied
        if lost := missing & kept_fields.fields_not_stored(self._payload.body(crd), body):
            problem = f"the storage version in {crd.source} lacks {', '.join(sorted(lost))}"
            raise ManifestError(problem, "Add that to its schema, or give the CRD a conversion webhook.")
        unknown = applied.dropped + await kept_fields.unknown_to_server(self._client, resource, body)
        if not kept_fields.among(unknown, missing):
            # The server has just caught up, or it is a webhook that removes them.
            again = await apply(self._client, resource, manifest, ignored=() if is_new else ignored)
            outcome = again.outcome if applied.outcome is ApplyResult.UNCHANGED else applied.outcome
            applied, unknown = (
                replace(again, outcome=outcome, new_spec=applied.new_spec or again.new_spec),
                again.dropped,
            )
        if pending := kept_fields.among(unknown, missing):
            return replace(applied, digest="", pending=pending)
        if removed := sorted(missing - kept_fields.fields_of(applied.live)):
            self._warn(f"{task.source}: {task.identity}: a webhook removed {', '.join(removed)}")
        return applied

    def merged_body(self, task: Task) -> Json:
        """Several files may hold one object. Their labels and annotations add up, and the last one wins."""
        duplicates, body_of = self._plan.applying[task.identity], self._payload.body
        duplicates = [other for other in duplicates if not other.hook]
        if task.hook or len(duplicates) == 1:
            return body_of(task)
        # Only an ordered rollout can take an object through the files in turn; another would make it flap.
        chosen = task if self._plan.graph.by_levels or task.type == JOB else duplicates[-1]
        body = body_of(chosen if chosen.api_version == task.api_version else task)
        for section in ("annotations", "labels"):
            maps = [body_of(other)["metadata"].get(section) or {} for other in duplicates]
            if merged := {key: value for entries in maps for key, value in entries.items()}:
                body["metadata"][section] = merged
        return body

    async def _replace_placeholder(self, real: Json) -> None:
        crds = await self._cluster.informers.of(CRDS, placeholder_crds.LABEL).synced()
        if placeholder := placeholder_crds.conflicting(real, list(crds.objects.values())):
            await reshape(self._client, self._guard, self._backups, placeholder, real, self._warn)


def _last_applied(entry: InventoryEntry) -> LastApplied:
    return LastApplied(entry.uid, entry.resource_version, entry.digest)
