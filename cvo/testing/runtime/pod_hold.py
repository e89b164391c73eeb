"""Keeps chosen pods from being scheduled, on any provider.

An admission policy refuses to bind a pod to a node until its uid is in a ConfigMap.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager

from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import CONFIG_MAPS, PODS, Resource
from cvo.kube.retry import retry_transient
from cvo.objects import Identity, Json
from cvo.state.install import HOME
from cvo.testing.runtime.observer import Observer

_NAME = "cvo-held-pods"
_HELD = "held back by a cvo test"
_POLICIES, _BINDINGS = (
    Resource("admissionregistration.k8s.io/v1", kind, plural, False)
    for kind, plural in (
        ("ValidatingAdmissionPolicy", "validatingadmissionpolicies"),
        ("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"),
    )
)
_POLL = 0.02

Holds = Callable[[Json], bool]


class PodHolds:
    def __init__(
        self,
        client: Client,
        group: asyncio.TaskGroup,
        observer: Observer,
        exempt_namespaces: Collection[str],
        created: list[tuple[str, Identity]],
    ) -> None:
        self._client, self._group, self._observer, self._created = client, group, observer, created
        self._exempt = sorted(set(exempt_namespaces) - {HOME})
        self._holds: list[Holds] = []
        self._held: set[str] = set()
        self._written: Json | None = None
        self._installing: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def holding(self, holds: Holds) -> AsyncIterator[None]:
        """`holds` is asked again and again of each pod that has no node."""
        self._holds.append(holds)
        try:
            await asyncio.shield(self.prepare())
            while not await retry_transient(self._refuses):
                await asyncio.sleep(_POLL)
            yield
        finally:
            self._holds.remove(holds)

    def prepare(self) -> asyncio.Task[None]:
        """The server takes a second to load a policy."""
        self._installing = self._installing or self._group.create_task(self._install())
        return self._installing

    async def _install(self) -> None:
        rule = {
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "operations": ["CREATE"],
            "resources": ["pods/binding"],
        }
        outside = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": self._exempt}
        allowed = "'all' in params.data || (has(object.metadata.uid) && object.metadata.uid in params.data)"
        policy = {
            "failurePolicy": "Ignore",
            "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
            "matchConstraints": {
                "resourceRules": [rule],
                "namespaceSelector": {"matchExpressions": [outside]},
            },
            "validations": [{"expression": allowed, "message": _HELD}],
        }
        parameters = {"name": _NAME, "namespace": HOME, "parameterNotFoundAction": "Allow"}
        binding = {"policyName": _NAME, "validationActions": ["Deny"], "paramRef": parameters}
        for resource, spec in ((_POLICIES, policy), (_BINDINGS, binding)):
            self._created.append((resource.api_version, Identity.of(resource.new(_NAME))))
            await self._client.apply(resource, resource.new(_NAME) | {"spec": spec})
        self._created.append(("v1", Identity.of(CONFIG_MAPS.new(_NAME, HOME))))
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
            if not any(holds(pod) for holds in self._holds):
                admitted[uid] = ""
            elif uid not in self._held:
                self._held.add(uid)
                self._observer.mark("held", self._observer.workload_of(pod))
        if admitted != self._written:
            await self._client.apply(CONFIG_MAPS, CONFIG_MAPS.new(_NAME, HOME) | {"data": admitted})
            self._written = admitted

    async def _refuses(self) -> bool:
        probe = PODS.new(_NAME, HOME)
        try:
            await self._client.post(
                PODS, probe, "binding", probe | {"kind": "Binding", "target": {"name": "a"}}, dryRun="All"
            )
        except ApiError as error:
            if error.code not in (404, 422):
                raise
            return _HELD in str(error)
        return False
