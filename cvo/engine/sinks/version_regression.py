"""Notes which pods of an operator were alive when its version went back: they are soon gone."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from cvo.engine import events
from cvo.health.pods import brief, is_finished, selector_of
from cvo.kube.client import Client
from cvo.kube.errors import KubeError
from cvo.kube.resources import PODS
from cvo.objects import CLUSTER_OPERATOR, WORKLOADS, Json, versions_of
from cvo.payload.selection import Task

_TIMES = 3
"""For one operator in one pass, since two of its pods may take turns many times a second."""
_PODS = 10


class VersionRegressions:
    def __init__(self, client: Client, note: Callable[[str, list[Json]], None]) -> None:
        self._client, self._note = client, note
        self._chains: dict[str, tuple[Task, list[Task]]] = {}
        self._arrived: set[str] = set()
        self._times: Counter[str] = Counter()
        self._wanted: asyncio.Queue[str] = asyncio.Queue()

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.PassStarted):
            gates = (
                pair
                for pair in event.graph.chains().items()
                if pair[0].manifest.identity.type == CLUSTER_OPERATOR
            )
            self._chains = {task.manifest.identity.name: (task, chain) for task, chain in gates}
        elif isinstance(event, events.OperatorChanged) and (name := event.name) in self._chains:
            if set(versions_of(self._chains[name][0].manifest.body())) <= event.versions.items():
                self._arrived.add(name)
            elif name in self._arrived and self._times[name] < _TIMES:
                self._arrived.remove(name)
                self._times[name] += 1
                self._wanted.put_nowait(name)

    async def run(self) -> None:
        while True:
            name = await self._wanted.get()
            pods: list[Json] = []
            with suppress(KubeError, KeyError):
                for task in self._chains[name][1]:
                    if task.applies and (identity := task.manifest.identity).type in WORKLOADS:
                        selectors = {"labelSelector": selector_of(task.manifest.body())}
                        pods += await self._client.list(PODS, identity.namespace, selectors)
                self._note(name, [brief(pod) for pod in pods if not is_finished(pod)][:_PODS])
