"""Stands before each write of one release, and hands over the objects that it may take."""

from collections.abc import Collection
from typing import NamedTuple

from cvo.apply.deploy_tools import HANDED_TO
from cvo.apply.live_object import despite_status
from cvo.apply.origin import Origin
from cvo.apply.placeholder_crds import is_placeholder
from cvo.apply.result import WritePermit
from cvo.deletion.claims import is_written_by_another, releases_of, writers_of_versions
from cvo.engine.context import ClusterContext
from cvo.engine.ownership import shared
from cvo.engine.ownership.owner import (
    SHARED,
    OwnedError,
    handed_over,
    mark_if_empty,
    owned_by,
    owner_of,
    sharers_of,
)
from cvo.engine.ownership.shared import Step
from cvo.engine.preflight import CheckedRelease
from cvo.kube.resources import Resource
from cvo.objects import CRD, NAMESPACE, Identity, Json, dig
from cvo.payload.kinds import Definition
from cvo.payload.task import Task
from cvo.plan.graph import Mode
from cvo.state.names import ReleaseRef
from cvo.state.other_releases import ReleaseContents
from cvo.status.stored_versions import removed_stored_versions

_FRESH_SECONDS = 1.0


class CrdWrite(NamedTuple):
    is_written: bool
    warning: str = ""
    changes_spec: bool = False
    """Then its labels and annotations, which may describe that spec, win too."""


class OwnershipGuard:
    def __init__(self, cluster: ClusterContext, release: CheckedRelease, *, at_rest: bool = False) -> None:
        self._client, self._others, self._warn = cluster.client, cluster.others, cluster.bus.warn
        self._ref, self._at_rest, self._namespace = cluster.store.ref, at_rest, release.plan.namespace
        follows_rollout = at_rest and release.plan.mode is not Mode.RECONCILE
        self._take_from = () if follows_rollout else release.options.take_from
        self._own = ReleaseContents(self._ref, release.journal)
        self._had: set[Identity] = set()
        """Each is taken only once, or two resident operators with --take-from would never stop."""
        self._lost: dict[Identity, ReleaseRef] = {}
        self.origins: dict[str, Origin] = {}
        """By UID, the objects whose earlier release had the right to prune them, which comes with them."""

    async def admit(
        self, task: Task, resource: Resource, body: Json, live: Json | None, digest: str = ""
    ) -> WritePermit:
        """Raises OwnedError. It may change `body`."""
        if task.type in SHARED:
            return await self._share(task, resource, body, live, digest) if live else WritePermit(None)
        # No apply follows for a create-only manifest, so its fields are not there to be sorted out.
        live = await self.take(resource, Identity.of(body), live, as_they_are=task.create_only)
        mark_if_empty(body, live, self._ref)
        return WritePermit(live)

    async def take(
        self, resource: Resource, identity: Identity, live: Json | None, *, as_they_are: bool = False
    ) -> Json | None:
        """The object, with no other release left among its field managers. Raises OwnedError."""
        await self._catch_up(identity, live)
        owner, givers = self._owner(identity, live), releases_of(live)
        if owner and not self.may_take(owner, identity):
            await self._others.read(_FRESH_SECONDS)
            if owner := self._owner(identity, live):
                self._lost[identity] = owner
                raise owned_by(owner)
        if live:
            self._note_origin(identity, live, [owner] if owner else givers)
            live = await self._hand_over(resource, live, givers, as_they_are=as_they_are)
        self._lost.pop(identity, None)
        return live

    def note_applied(self, identity: Identity) -> None:
        if not self._client.dry_run:
            self._had.add(identity._replace(namespace=identity.namespace or self._namespace))

    def may_take(self, owner: ReleaseRef, identity: Identity) -> bool:
        return owner.name in self._take_from and not self._has_applied(identity)

    def _has_applied(self, identity: Identity) -> bool:
        return identity._replace(namespace=identity.namespace or self._namespace) in self._had

    def is_known_to_others(self, identity: Identity) -> bool:
        return any(other.entry(identity) for other in self._others.known.values())

    async def for_deletion(self, resource: Resource, live: Json) -> Json | None:
        """None for a Namespace or CRD that another release still needs. Raises OwnedError."""
        identity = Identity.of(live)
        if identity.type not in SHARED:
            return await self.take(resource, identity, live)
        others = await self._others.read(_FRESH_SECONDS)
        kind = Definition.of(live).kind if identity.type == CRD else None
        users = {other.ref for other in sharers_of(identity, live, others)} | {
            other.ref
            for other in others.values()
            for task in other.tasks
            if task.type == kind or (identity.type == NAMESPACE and task.namespace == identity.name)
        }
        users |= {other.ref for other in others.values() if not other.is_readable}
        if users:
            self._warn(f"{identity} is not deleted, since it is shared with {_named(users)}")
            return None
        return await self._hand_over(resource, live, releases_of(live))

    def crd_write(self, task: Task, body: Json, live: Json, digest: str) -> CrdWrite:
        """Raises OwnedError."""
        sharers = sharers_of(task.identity, live, self._others.known)
        entry, by_another = self._own.entry(task.identity), is_written_by_another(live, self._ref)
        if not (sharers or by_another) or is_placeholder(live) or not isinstance(body.get("spec"), dict):
            return CrdWrite(True)
        is_repeat = (
            bool(entry and entry.digest == digest) or self._at_rest or self._has_applied(task.identity)
        )
        verdict = shared.judge_crd(
            live, body, is_update=bool(entry) and not is_repeat, is_edited=None in writers_of_versions(live)
        )
        if verdict.step is Step.WRITE:
            return CrdWrite(True, changes_spec=not shared.is_same_spec(body["spec"], live["spec"]))
        refs, about = [other.ref for other in sharers], f"{task.source}: {task.identity}"
        entries = [other.entry(task.identity) for other in sharers]
        # The last release to move to this manifest writes it, unless the cluster has moved on from it.
        agreed = bool(entries) and all(each and each.digest == digest for each in entries) and not is_repeat
        removed = removed_stored_versions(live, body)
        if agreed and entry and not removed:
            return CrdWrite(True, changes_spec=True)
        shares = f"is shared with {_named(refs)}" if refs else "was written by another release"
        is_chosen = all(self.may_take(ref, task.identity) for ref in refs) and bool(refs or not is_repeat)
        if verdict.step is Step.LEAVE or (is_repeat and not is_chosen):
            why = f"by this manifest, {verdict.loss}" if verdict.loss else "it has all that this manifest has"
            lack = f". By the cluster's, {verdict.lack}" if verdict.lack else ""
            return CrdWrite(False, f"{about} {shares}, and is left as it is: {why}{lack}")
        if removed:
            raise OwnedError(
                f"it {shares}, and objects may be stored at {', '.join(removed)}, which this manifest lacks",
                "Add that version to the manifest, or migrate the objects and update status.storedVersions.",
                refs,
            )
        if is_chosen:
            return CrdWrite(True, f"{about} {shares}, and is replaced: {verdict.loss}", changes_spec=True)
        raise OwnedError(
            f"it {shares}, and neither CRD covers the other: by this manifest, {verdict.loss}; "
            f"by the cluster's, {verdict.lack}",
            "Keep that in the manifest until every release has moved on. Or, if no object needs it, pass "
            f"{' '.join(f'--take-from {ref.name}' for ref in refs)} to replace the CRD.",
            refs,
        )

    async def _share(
        self, task: Task, resource: Resource, body: Json, live: Json, digest: str
    ) -> WritePermit:
        identity = task.identity
        if task.create_only:
            return WritePermit(live)
        await self._catch_up(identity, live)
        if is_placeholder(live):  # Its label must go, whichever release made it.
            return WritePermit(await self._hand_over(resource, live, releases_of(live)))
        write = self.crd_write(task, body, live, digest) if task.type == CRD else CrdWrite(True)
        if write.warning:
            self._warn(write.warning)
        if not write.is_written:
            return WritePermit(live, is_left=True)
        refs = [other.ref for other in sharers_of(identity, live, self._others.known)]
        if not write.changes_spec and (contested := shared.contested_keys(live, body, refs)):
            for section, key in contested:
                del body["metadata"][section][key]
                if not body["metadata"][section]:
                    del body["metadata"][section]
            self._warn(
                f"{task.source}: {identity} is shared with {_named(refs)}, whose value stays for "
                + ", ".join(key for _, key in contested)
            )
        return WritePermit(live, is_shared=bool(refs))

    async def _catch_up(self, identity: Identity, live: Json | None) -> None:
        """Only an object that bears another release's name costs a read."""
        writers = set(releases_of(live)) - {self._ref}
        if writers - self._others.known.keys():
            await self._others.read()  # It may have begun a moment ago.
        elif identity in self._lost or any(ref.name not in self._take_from for ref in writers):
            await self._others.read(_FRESH_SECONDS)

    def _owner(self, identity: Identity, live: Json | None) -> ReleaseRef | None:
        others = self._others.known
        if live is None and (lost := self._lost.get(identity)) in others and lost:
            return lost if others[lost].has(identity) else None
        return owner_of(identity, live, self._own, others, expected=False)

    def _note_origin(self, identity: Identity, live: Json, givers: Collection[ReleaseRef]) -> None:
        for giver in filter(None, map(self._others.known.get, givers)):
            entry = giver.entry(identity)
            if entry and entry.is_ours and entry.uid == dig(live, "metadata", "uid"):
                self.origins[entry.uid] = Origin(str(giver.ref), entry.helm_release)

    async def _hand_over(
        self, resource: Resource, live: Json, givers: Collection[ReleaseRef], *, as_they_are: bool = False
    ) -> Json:
        """In one write, so that the object is never nobody's."""
        manager = self._client.manager if as_they_are else HANDED_TO + self._ref.name

        async def write(latest: Json) -> Json:
            if (entries := handed_over(latest, set(givers) - {self._ref}, manager)) is None:
                return latest
            metadata = {"resourceVersion": latest["metadata"]["resourceVersion"], "managedFields": entries}
            return await self._client.patch(resource, latest, {"metadata": metadata})

        return await despite_status(self._client, resource, live, write)


def _named(refs: Collection[ReleaseRef]) -> str:
    return " and ".join(map(str, sorted(refs)))
