"""The end of an uninstall: lets go of what stays, and deletes cvo's own state."""

import asyncio
from collections.abc import Iterable, Sequence
from functools import partial

from cvo.apply.managed_fields import KEEPER, entries_of
from cvo.deletion.claims import release_of
from cvo.engine.uninstall import own_state
from cvo.engine.uninstall.model import LEFT_ANNOTATION, Member, Survey, uid_of
from cvo.engine.uninstall.remove import AGAIN
from cvo.engine.uninstall.survey import kinds_of, list_objects
from cvo.engine.uninstall.waiter import Waiter
from cvo.errors import CvoError
from cvo.kube.client import Client
from cvo.kube.errors import ApiError, KubeError
from cvo.kube.resources import CLUSTER_OPERATORS, CLUSTER_VERSIONS, CRDS, NAMESPACES
from cvo.kube.retry import retry_transient
from cvo.objects import CRD, Identity, Json, is_terminating
from cvo.state.names import OWNER_ANNOTATION, UNINSTALLING_ANNOTATION
from cvo.times import now

_retry = partial(retry_transient, seconds=15)


async def let_go(client: Client, survey: Survey, members: Iterable[Member]) -> list[str]:
    """Takes the release's field manager off each, and leaves every field. Returns what failed.

    `client` writes as KEEPER. What cvo created is marked so, for the release that has it last.
    """

    async def once(member: Member) -> None:
        identity, resource = member.identity, survey.resources[member.identity.type]
        live = await client.get_metadata(resource, identity.name, identity.namespace)
        if not live or uid_of(live) != uid_of(survey.objects[identity]):
            return
        rest = [each for each in entries_of(live) if release_of(each | {"subresource": ""}) != survey.ref]
        # An empty list would mean "no change".
        changes: Json = {"managedFields": rest or [{}]} if rest != entries_of(live) else {}
        notes = live["metadata"].get("annotations") or {}
        if member.is_ours and notes.get(LEFT_ANNOTATION) != uid_of(live):
            changes["annotations"] = {LEFT_ANNOTATION: uid_of(live)}
        if notes.get(OWNER_ANNOTATION) == survey.ref.name:
            changes.setdefault("annotations", {})[OWNER_ANNOTATION] = None
        if changes:
            version = {"resourceVersion": live["metadata"]["resourceVersion"]}
            await client.patch(resource, live, {"metadata": changes | version})

    async def attempt(member: Member) -> str:
        try:
            async with client.kinds_at_once:
                await _retry(partial(once, member))
        except KubeError as error:
            return f"{member.identity} stays, and still names this release as a field manager: {error}"
        return ""

    return list(filter(None, await asyncio.gather(*(attempt(m) for m in members if not m.is_unmanaged))))


async def delete_state(client: Client, survey: Survey, state: Iterable[Identity], waiter: Waiter) -> None:
    """One after another, in that order."""
    for identity in state:
        resource = survey.resources[identity.type]
        if live := await _retry(partial(client.get_metadata, resource, identity.name, identity.namespace)):
            try:
                await _retry(partial(client.delete, resource, live))
            except KubeError as error:
                raise CvoError(f"cannot delete {identity}: {error}", f"Fix that, then {AGAIN}") from None
            await waiter.until_gone({identity: uid_of(live)}, survey.resources)


class SharedState:
    """cvo's namespace and CRDs, which another release may begin to use at any moment.

    That release takes its Lease, and then removes the mark from each. This one sets the marks, and then
    looks for Leases. So either it sees the Lease, or its delete finds the object changed, and fails.
    """

    def __init__(self, client: Client, survey: Survey, shown: Sequence[Identity]) -> None:
        self.kept: dict[Identity, str] = {}
        """Of those that were shown as going."""
        self._client, self._ref = Client(client.transport, manager=KEEPER), survey.ref
        self._shown = shown
        self._marked: dict[Identity, Json] = {}

    async def mark(self) -> None:
        for identity in self._shown:
            if live := await _retry(partial(self._annotate, identity, own_state.mark_of(self._ref, now()))):
                self._marked[identity] = live
        if self._marked:
            reasons = own_state.why_shared_stays(await self._rest() | self._marked)
            await self._keep({each: why for each, why in reasons.items() if why})

    async def delete(self, identity: Identity, waiter: Waiter) -> bool:
        """Whether it is gone."""
        resource = CRDS if identity.type == CRD else NAMESPACES
        if live := self._marked.get(identity):
            conditions = {key: live["metadata"][key] for key in ("uid", "resourceVersion")}
            try:
                if not is_terminating(live):
                    await self._client.delete(resource, live, preconditions=conditions)
            except ApiError as error:
                if error.code != 409:
                    raise
                await self._keep(dict.fromkeys(self._marked, "another release has begun to use it"))
            else:
                await waiter.until_gone(
                    {identity: uid_of(self._marked.pop(identity))}, {resource.type: resource}
                )
        return identity not in self.kept

    async def _keep(self, reasons: dict[Identity, str]) -> None:
        self.kept |= reasons
        for identity in reasons:
            del self._marked[identity]
            await _retry(partial(self._annotate, identity, None))

    async def _annotate(self, identity: Identity, text: str | None) -> Json | None:
        resource = CRDS if identity.type == CRD else NAMESPACES
        if (live := await self._client.get_metadata(resource, identity.name)) is None:
            return None
        return await self._client.patch(
            resource, live, {"metadata": {"annotations": {UNINSTALLING_ANNOTATION: text}}}
        )

    async def _rest(self) -> dict[Identity, Json]:
        kinds = (each for each in (await kinds_of(self._client)).values() if each.namespaced)
        inside, unlisted = await list_objects(self._client, kinds, self._ref.namespace)
        outside, more = await list_objects(self._client, (CLUSTER_VERSIONS, CLUSTER_OPERATORS))
        for kind, why in (unlisted | more).items():
            await self._keep(dict.fromkeys(self._marked, f"no {kind.name} can be listed: {why}"))
        inside.pop(own_state.lease_of(self._ref), None)
        return inside | outside
