"""Deletes the objects of one step through the guard, and waits until they are gone."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Sequence

from cvo.apply.errors import RefusedWriteError
from cvo.deletion.dependents import is_incidental
from cvo.deletion.guard import Consent, DeleteGuard, Purpose
from cvo.engine.context import ClusterContext
from cvo.engine.events import PruneResult
from cvo.engine.ownership.owner import SHARED
from cvo.engine.prune import ADMISSION
from cvo.engine.uninstall.members import why_theirs
from cvo.engine.uninstall.model import Member, Step, Survey, uid_of
from cvo.engine.uninstall.needs import RUNS_PODS
from cvo.engine.uninstall.record import UninstallRecord
from cvo.engine.uninstall.waiter import Waiter
from cvo.errors import CvoError
from cvo.kube.discovery import Discovery
from cvo.kube.errors import ApiError, KubeError
from cvo.kube.retry import retry_transient
from cvo.objects import NAMESPACE, POD, Identity, is_terminating

AGAIN = "run the same command to continue."

_SECONDS = 15
_ADMISSION_SECONDS, _PAUSE = 5, 0.25
"""An API server goes on using a deleted policy or webhook for a moment."""
_AT_ONCE = 16


class Remover:
    def __init__(
        self, cluster: ClusterContext, record: UninstallRecord, waiter: Waiter, deleted: list[Identity]
    ) -> None:
        """Each object is added to `deleted` once it is gone."""
        self._client, self._bus = cluster.client, cluster.bus
        self._record, self._waiter, self._deleted = record, waiter, deleted
        self._admission_changed = -math.inf

    async def remove(self, survey: Survey, step: Step, consent: Consent) -> None:
        """Components go side by side, and each one's objects in turn."""
        known = {
            m.identity: self._record.inventory[m.key]
            for m in step.members
            if m.key and m.key in self._record.inventory
        }
        namespaces = {
            m.identity.name if m.identity.type == NAMESPACE else m.identity.namespace for m in step.members
        }
        # A new guard has no list from before the last step.
        guard = DeleteGuard(
            self._client,
            Discovery(self._client),
            None,
            known,
            self._bus.warn,
            consent,
            namespaces=namespaces,
        )
        pool = asyncio.Semaphore(_AT_ONCE)
        chains: dict[object, list[Member]] = defaultdict(list)
        for member in step.members:
            is_alone = member.identity.type in SHARED or not member.component
            chains[member.identity if is_alone else member.component].append(member)

        async def in_turn(members: Sequence[Member]) -> None:
            async with pool:
                for member in members:
                    await self._delete(survey, member.identity, guard)

        # One that fails does not cancel the others' requests, whose outcome would then be unknown.
        for error in await asyncio.gather(*map(in_turn, chains.values()), return_exceptions=True):
            if error:
                raise error
        await self._until_gone(survey, step)
        if any(member.identity.type in ADMISSION for member in step.members):
            self._admission_changed = time.monotonic()

    async def _delete(self, survey: Survey, identity: Identity, guard: DeleteGuard) -> None:
        resource = survey.resources[identity.type]
        # So it stays in view until its pods are gone, also for a later try.
        options = {"propagationPolicy": "Foreground"} if identity.type in RUNS_PODS - {POD} else {}

        async def once() -> None:
            live = await self._client.get(resource, identity.name, identity.namespace)
            if live and uid_of(live) == uid_of(survey.objects[identity]) and not is_terminating(live):
                if why := why_theirs(survey, identity, live):
                    raise RefusedWriteError(why, "")
                await guard.delete(resource, live, Purpose.UNINSTALL, **options)

        try:
            while True:
                try:
                    return await retry_transient(once, seconds=_SECONDS)
                except ApiError:
                    if time.monotonic() > self._admission_changed + _ADMISSION_SECONDS:
                        raise
                    await asyncio.sleep(_PAUSE)
        except (RefusedWriteError, KubeError) as error:
            self._record.note(identity, PruneResult.FAILED, self._bus.redactor.text(str(error), identity))
            changed = "The cluster has changed since the preview. Run the same command to see what stays now."
            advice = changed if isinstance(error, RefusedWriteError) else f"Fix that, then {AGAIN}"
            raise CvoError(f"cannot delete {identity}: {error}", advice) from None

    async def _until_gone(self, survey: Survey, step: Step) -> None:
        members = dict.fromkeys(member.identity for member in step.members)
        owned = [each for key, found in step.followers.items() if key.type not in SHARED for each in found]
        owned = [each for each in owned if each.type == POD or not is_incidental(each, survey.objects[each])]

        def note(identity: Identity) -> None:
            if identity in members:
                self._deleted.append(identity)
                self._record.note(identity, PruneResult.DELETED)
                self._bus.info(f"Deleted {identity}")

        uids = {each: uid_of(survey.objects[each]) for each in (*members, *owned)}
        await self._waiter.until_gone(uids, survey.resources, note)
