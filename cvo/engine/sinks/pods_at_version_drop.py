"""Records which pods of an operator were running when its version went back: they are soon gone."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from cvo.engine import events
from cvo.health.pods import brief, is_finished, selector_of
from cvo.kube.client import Client
from cvo.kube.errors import KubeError
from cvo.kube.resources import PODS, WORKLOAD_RESOURCES
from cvo.objects import Json
from cvo.plan.model import Plan
from cvo.state.timeline import PodsRecord
from cvo.times import now

_TIMES = 3
"""For one operator in one rollout, since two of its pods may take turns many times a second."""
_PODS = 10


class VersionRegressions:
    def __init__(self, client: Client, plan: Plan, record: Callable[[PodsRecord], None]) -> None:
        self._client, self._plan, self._record = client, plan, record
        self._updated: set[str] = set()
        self._times: Counter[str] = Counter()
        self._regressed: asyncio.Queue[str] = asyncio.Queue()

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.OperatorChanged) and (name := event.name) in self._plan.operators:
            if set(self._plan.operators[name].versions) <= event.versions.items():
                self._updated.add(name)
            elif name in self._updated and self._times[name] < _TIMES:
                self._updated.remove(name)
                self._times[name] += 1
                self._regressed.put_nowait(name)

    async def run(self) -> None:
        while True:
            name = await self._regressed.get()
            pods: list[Json] = []
            with suppress(KubeError):
                for task in self._plan.workloads_of(self._plan.operators[name]):
                    if live := await self._client.get(
                        WORKLOAD_RESOURCES[task.type], task.name, task.namespace
                    ):
                        pods += await self._client.list(
                            PODS, task.namespace, {"labelSelector": selector_of(live)}
                        )
                self._record(
                    PodsRecord(now(), name, [brief(pod) for pod in pods if not is_finished(pod)][:_PODS])
                )
