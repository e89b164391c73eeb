"""Reads the metadata of a stage's objects together, since an update leaves most of them unchanged."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from cvo.engine.context import ClusterContext
from cvo.health.checks_by_kind import check_of
from cvo.kube.by_name import read_metadata
from cvo.kube.errors import KubeError
from cvo.objects import CLUSTER_OPERATOR, Json
from cvo.payload.task import Task
from cvo.plan.graph import Node
from cvo.plan.model import Plan
from cvo.state.inventory import Inventory

_FRESH_SECONDS = 1.0


class ReadAhead:
    """An edit that it misses is like one just after the object's turn: the final check finds it."""

    def __init__(self, cluster: ClusterContext, plan: Plan, inventory: Inventory) -> None:
        self._client, self._discovery = cluster.client, cluster.discovery
        self._plan, self._inventory = plan, inventory
        self._unread = {stage[0].stage: stage for stage in plan.graph.stages()}
        self._found: dict[Task, Json] = {}
        self._read_at, self._reading = 0.0, asyncio.Lock()

    async def metadata_of(self, task: Task) -> Json | None:
        """Only once, and only for a moment. With None, the caller reads the object itself."""
        async with self._reading:
            if stage := self._unread.pop(self._plan.graph.node_of[task].stage, None):
                await self._read_stage(stage)
        found = self._found.pop(task, None)
        return found if time.monotonic() - self._read_at < _FRESH_SECONDS else None

    async def _read_stage(self, stage: Sequence[Node]) -> None:
        by_kind: dict[tuple[str, str], list[Task]] = defaultdict(list)
        for node in stage:
            # An operator may change what comes after its gate.
            for task in filter(self._suits, takewhile(lambda t: t.type != CLUSTER_OPERATOR, node.tasks)):
                by_kind[task.api_version, task.kind].append(task)
        self._found, self._read_at = {}, time.monotonic()
        await asyncio.gather(*map(self._read, by_kind.values()))

    def _suits(self, task: Task) -> bool:
        """A health check needs the whole object, and an object in several files changes between them."""
        entry, is_alone = self._inventory.get(task.identity), self._plan.applying.get(task.identity) == [task]
        return bool(entry and entry.digest) and is_alone and not check_of(task)

    async def _read(self, tasks: list[Task]) -> None:
        with suppress(KubeError):  # Each task meets that again, and reports it.
            resource = await self._discovery.resolve(tasks[0].api_version, tasks[0].kind)
            keys = {resource.key(t.name, t.namespace or self._plan.namespace): t for t in tasks}
            found = await read_metadata(self._client, resource, keys)
            self._found |= {keys[key]: metadata for key, metadata in found.items()}
