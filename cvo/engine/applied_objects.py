"""Applies a rollout's manifests, and applies one again if someone changes its object before the end."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from cvo.apply.errors import keeps_changing
from cvo.apply.field_owners import FieldOwners
from cvo.apply.managed_fields import IGNORER
from cvo.apply.result import Applied, ApplyResult
from cvo.engine.callbacks import Callbacks
from cvo.engine.context import ClusterContext
from cvo.engine.events import TaskApplied
from cvo.engine.manifest_applier import Applier
from cvo.engine.retry import RetryPolicy
from cvo.engine.scheduler import WorkerSlot
from cvo.kube.by_name import Key, read_metadata
from cvo.kube.resources import Resource
from cvo.objects import Identity, Json
from cvo.payload.task import Task
from cvo.status.object_health import may_have_status

Send = Callable[[Task], Awaitable[Applied]]

_MOST_CHANGES = 3
"""An awaited object that others have changed this often fails its task."""


class _Record(NamedTuple):
    task: Task
    resource: Resource
    key: Key
    owners: FieldOwners


class AppliedObjects:
    def __init__(
        self, cluster: ClusterContext, applier: Applier, retry: RetryPolicy, callbacks: Callbacks
    ) -> None:
        self._client, self._bus = cluster.client, cluster.bus
        self._applier, self._retry, self._callbacks = applier, retry, callbacks
        self._records: dict[Identity, _Record] = {}
        self.with_status: set[Task] = set()
        """Of the objects that `confirm_all` has read, those whose health there is to judge."""
        self.untouched_at: dict[Identity, str] = {}
        """Of those that nobody has changed, the resourceVersion, which a status write may have moved."""
        self._changes: Counter[Identity] = Counter()
        # Several manifests may name one object, and the later one's apply is nobody's change.
        self._writing: dict[Identity, asyncio.Lock] = defaultdict(asyncio.Lock)

    def __iter__(self) -> Iterator[Identity]:
        return iter(self._records)

    async def apply(self, task: Task, slot: WorkerSlot, send: Send | None = None) -> Applied:
        async def once() -> Applied:
            async with self._writing[task.identity]:
                return await self._send(task, send or self._applier.apply)

        return await self._retry.retry(task, slot, once)

    async def forget(self, identity: Identity) -> None:
        """For an object that the release is about to delete."""
        async with self._writing[identity]:
            self._records.pop(identity, None)

    async def confirm(self, identity: Identity) -> Json | None:
        """The object, read now, and applied again if need be. None if the release has deleted it since."""
        if (record := self._records.get(identity)) is None:
            return None
        live, change = await self._retry.retry(record.task, WorkerSlot(), partial(self._restore, identity))
        self._changes[identity] += bool(change)
        if change and self._changes[identity] >= _MOST_CHANGES:
            await self._retry.fail(record.task, WorkerSlot(), keeps_changing(record.task, change))
        return live

    async def confirm_all(self, identities: Iterable[Identity]) -> None:
        """For objects that no gate waits for. Nothing is read again afterwards, so this always ends."""
        async with asyncio.TaskGroup() as group:
            for identity, metadata in (await self.read(identities)).items():
                record = self._records[identity]
                if metadata and may_have_status(record.task, metadata):
                    self.with_status.add(record.task)
                if metadata and FieldOwners.of(metadata).is_untouched_since(record.owners):
                    self.untouched_at[identity] = metadata["metadata"]["resourceVersion"]
                else:
                    restore = partial(self._restore, identity)
                    group.create_task(self._retry.retry(record.task, WorkerSlot(), restore))

    async def read(self, identities: Iterable[Identity]) -> dict[Identity, Json | None]:
        """Their metadata, from the server. A watch can be dead for most of a minute before that shows."""
        by_kind: dict[Resource, dict[Key, Task]] = defaultdict(dict)
        for record in filter(None, map(self._records.get, identities)):
            by_kind[record.resource][record.key] = record.task
        result: dict[Identity, Json | None] = {}

        async def read_kind(resource: Resource, tasks: dict[Key, Task]) -> None:
            read = partial(read_metadata, self._client, resource, tasks)
            found = await self._retry.retry(next(iter(tasks.values())), WorkerSlot(), read)
            result.update({task.identity: found.get(key) for key, task in tasks.items()})

        async with asyncio.TaskGroup() as group:
            for resource, tasks in by_kind.items():
                group.create_task(read_kind(resource, tasks))
        return result

    async def _restore(self, identity: Identity) -> tuple[Json | None, str]:
        """The live object, and what someone had done to it."""
        async with self._writing[identity]:
            if (record := self._records.get(identity)) is None:
                return None, ""
            live = await self._client.get(record.resource, record.key[1], record.key[0])
            found = FieldOwners.of(live) if live else None
            if found and found.is_untouched_since(record.owners):
                return live, ""
            applied = await self._send(record.task, self._applier.apply)
        if applied.outcome is ApplyResult.UNCHANGED:
            return applied.live, ""
        if found is None or applied.outcome is ApplyResult.CREATED:
            self._bus.warn(f"{identity} was deleted during the rollout; creating it again")
            return applied.live, "deleted"
        names = ", ".join(sorted(found.writers_since(record.owners) - {self._client.manager, IGNORER}))
        change = f"changed by the field manager {names}" if names else "changed by someone"
        self._bus.warn(f"{identity} was {change} during the rollout; applying {record.task.source} again")
        return applied.live, change

    async def _send(self, task: Task, send: Send) -> Applied:
        resource = await self._applier.resource_of(task)
        applied = await send(task)
        key = self._applier.key_of(task, resource)
        self._records[task.identity] = _Record(task, resource, key, FieldOwners.of(applied.live))
        self.untouched_at.pop(task.identity, None)
        self._callbacks.after_apply(task, applied.live)
        self._bus(TaskApplied.of(task, applied))
        self._applier.warn_about(task, applied)
        return applied
