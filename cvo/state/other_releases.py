"""What the cluster's other releases have, by their journals."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from cvo.kube.client import Client
from cvo.objects import Identity
from cvo.payload.task import Task
from cvo.state.inventory import InventoryEntry
from cvo.state.journal_format import INVENTORY, PLAN, Journal
from cvo.state.names import ReleaseRef
from cvo.state.releases import journals_of_others

_ALONE_SECONDS = 5.0


@dataclass(frozen=True)
class ReleaseContents:
    """Each method takes an object's identity as the server has it: with a namespace only if its kind has."""

    ref: ReleaseRef
    journal: Journal

    @property
    def is_readable(self) -> bool:
        return not any(self.ref.journal(part) in self.journal.unreadable for part in (PLAN, INVENTORY))

    def has(self, identity: Identity) -> bool:
        plan = self.journal.plan
        return plan is not None and any(key in plan.applying for key in self._keys(identity))

    def entry(self, identity: Identity) -> InventoryEntry | None:
        return next(filter(None, map(self.journal.inventory.get, self._keys(identity))), None)

    def has_dropped(self, identity: Identity, uid: str) -> bool:
        """A journal lags behind a rollout, so an object that it does not mention may be a new one."""
        entry = self.entry(identity)
        return bool(self.journal.plan and entry and entry.uid == uid) and not self.has(identity)

    def may_know(self, identity: Identity) -> bool:
        """For a manifest's identity, whose namespace may be missing or have no meaning."""
        return not self.is_readable or identity._replace(namespace="") in self._by_name

    @property
    def tasks(self) -> Iterable[Task]:
        return self.journal.plan.applied if self.journal.plan else ()

    def _keys(self, identity: Identity) -> list[Identity]:
        implied = self.journal.plan.namespace if self.journal.plan else ""
        keys = self._by_name.get(identity._replace(namespace=""), ())
        return [key for key in keys if identity.namespace in ("", key.namespace or implied)]

    @cached_property
    def _by_name(self) -> dict[Identity, set[Identity]]:
        found: dict[Identity, set[Identity]] = {}
        for key in (*self.journal.inventory, *(task.identity for task in self.tasks)):
            found.setdefault(key._replace(namespace=""), set()).add(key)
        return found


class OtherReleases:
    def __init__(self, client: Client, ref: ReleaseRef) -> None:
        self.known: dict[ReleaseRef, ReleaseContents] = {}
        """As they were last read."""
        self._client, self._ref = client, ref
        self._began = float("-inf")
        self._reading = asyncio.Lock()

    async def read(self, max_age: float = 0) -> dict[ReleaseRef, ReleaseContents]:
        """Callers at the same moment share one read. With no other release, that is one list."""
        oldest = time.monotonic() - max_age
        async with self._reading:
            if self._began < oldest:
                began, journals = time.monotonic(), await journals_of_others(self._client, self._ref)
                self.known = {ref: ReleaseContents(ref, journal) for ref, journal in journals.items()}
                self._began = began
        return self.known

    async def read_unless_alone(self) -> dict[ReleaseRef, ReleaseContents]:
        """The steps before one rollout share a read that has found no other release."""
        return await self.read(0 if self.known else _ALONE_SECONDS)
