"""Keeps chosen pods from being scheduled, on any provider.

An admission policy refuses to bind a pod to a node until its uid is in a ConfigMap.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import CONFIG_MAPS, PODS
from cvo.kube.retry import retry_transient
from cvo.objects import Identity, Json
from cvo.state.names import DEFAULT_REF
from cvo.testing.runtime.admission_policy import install_policy
from cvo.testing.runtime.cleanup import Cleanup
from cvo.testing.runtime.observer import Observer

_NAME = "cvo-held-pods"
_HELD = "held back by a cvo test"
_POLL = 0.02

Holds = Callable[[Json], bool]


class PodHolds:
    def __init__(
        self, client: Client, group: asyncio.TaskGroup, observer: Observer, cleanup: Cleanup
    ) -> None:
        self._client, self._group, self._observer, self._cleanup = client, group, observer, cleanup
        self._exempt = sorted(cleanup.ignored_namespaces - {DEFAULT_REF.namespace})
        self._holds: list[Holds] = []
        self._held: set[str] = set()
        self._written: Json | None = None
        self._installing: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def holding(self, holds: Holds) -> AsyncIterator[None]:
        """`holds` is called repeatedly for each pod that has no node."""
        self._holds.append(holds)
        try:
            self._installing = self._installing or self._group.create_task(self._install())
            await asyncio.shield(self._installing)
            while not await retry_transient(self._refuses):  # The server takes a second to load a policy.
                await asyncio.sleep(_POLL)
            yield
        finally:
            self._holds.remove(holds)

    def is_held(self, pod: Json) -> bool:
        return not pod["spec"].get("nodeName") and any(holds(pod) for holds in self._holds)

    async def _install(self) -> None:
        rule = {
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "operations": ["CREATE"],
            "resources": ["pods/binding"],
        }
        outside = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": self._exempt}
        allowed = "'all' in params.data || (has(object.metadata.uid) && object.metadata.uid in params.data)"
        rules = {
            "matchConstraints": {
                "resourceRules": [rule],
                "namespaceSelector": {"matchExpressions": [outside]},
            },
            "validations": [{"expression": allowed, "message": _HELD}],
        }
        await install_policy(self._client, self._cleanup, _NAME, rules)
        self._cleanup.track("v1", Identity.of(CONFIG_MAPS.new(_NAME, DEFAULT_REF.namespace)))
        self._group.create_task(self._admit())

    async def _admit(self) -> None:
        while True:
            await retry_transient(self._write_admitted)
            await asyncio.sleep(_POLL)

    async def _write_admitted(self) -> None:
        admitted = {"none" if self._holds else "all": ""}
        for pod in list(self._observer.pods.objects.values()):
            uid = pod["metadata"]["uid"]
            if pod["spec"].get("nodeName") or not self._holds:
                continue
            if not self.is_held(pod):
                admitted[uid] = ""
            elif uid not in self._held:
                self._held.add(uid)
                self._observer.mark("held", self._observer.workload_of(pod))
        if admitted != self._written:
            await self._client.apply(
                CONFIG_MAPS, CONFIG_MAPS.new(_NAME, DEFAULT_REF.namespace) | {"data": admitted}
            )
            self._written = admitted

    async def _refuses(self) -> bool:
        probe = PODS.new(_NAME, DEFAULT_REF.namespace)
        binding = probe | {"kind": "Binding", "target": {"name": "a"}}
        try:
            await self._client.post(PODS, probe, "binding", binding, dryRun="All")
        except ApiError as error:
            if error.code not in (404, 422):
                raise
            return _HELD in str(error)
        return False
