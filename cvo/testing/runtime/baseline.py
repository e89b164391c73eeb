"""Remembers what a throw-away cluster holds, and puts it back as it was."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from cvo.errors import CvoError
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import ApiError, KubeError
from cvo.kube.resources import CONFIG_MAPS, CRDS, NAMESPACES, SERVICE_ACCOUNTS, Resource
from cvo.kube.retry import backoff, retry_transient
from cvo.objects import (
    API_SERVICE,
    CRD,
    NAMESPACE,
    NODE,
    POD,
    POD_SPECS,
    REPLICA_SET,
    Identity,
    Json,
    Kind,
    dig,
    holds,
    is_terminating,
)
from cvo.payload.kinds import is_built_in
from cvo.testing.runtime.leftovers import differs, keeps_coming, leftovers, without_history
from cvo.text import one_line

_SECONDS = 60
_LONGEST_PAUSE = 0.5
_AT_ONCE = 12
"""Each request under way needs a connection, and more TLS handshakes cost more than they save."""
_NAMED = 10
_POLICY_RELOAD = 1.1
"""The API server reloads admission policies once a second, and cannot be asked whether it has."""
_NOT_STORED = {Kind("", "ComponentStatus"), Kind("events.k8s.io", "Event")}
_MAKE_PODS = {*POD_SPECS, REPLICA_SET, Kind("", "ReplicationController")}
_IN_EVERY_NAMESPACE = ((SERVICE_ACCOUNTS, "default"), (CONFIG_MAPS, "kube-root-ca.crt"))
_CRD_FINALIZER = "customresourcecleanup.apiextensions.k8s.io"
_ANY_OBJECT = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}


@dataclass(frozen=True, slots=True)
class Baseline:
    built_in: list[Resource]
    resources: dict[Kind, Resource]
    objects: dict[Identity, Json]

    @classmethod
    async def take(cls, client: Client, seconds: float = _SECONDS) -> "Baseline":
        """Waits until Kubernetes has finished what it was creating, or that would count as left over."""
        last: Baseline | None = None
        try:
            async with asyncio.timeout(seconds):
                served = await retry_transient(Discovery(client).everything)
                kinds = [each for each in served if is_built_in(each.type) and each.type not in _NOT_STORED]
                while True:
                    found = await retry_transient(lambda: cls._read(client, kinds))
                    if last and found._is_complete() and not any(leftovers(last.objects, found.objects)):
                        return found
                    last = found
        except TimeoutError:
            raise CvoError(f"the cluster's objects did not stop changing in {seconds:g}s") from None

    async def restore(self, client: Client, seconds: float = _SECONDS) -> None:
        """Returns once a full read of the cluster finds no difference. End your own writers first."""
        restore = _Restore(self, client)
        try:
            async with asyncio.timeout(seconds):
                await restore.run()
        except TimeoutError:
            raise CvoError(f"the cluster was not restored in {seconds:g}s: {restore.remains()}") from None

    @classmethod
    async def _read(cls, client: Client, built_in: list[Resource]) -> "Baseline":
        objects = await _list(client, built_in)
        custom = _custom_resources(objects)
        objects |= await _list(client, custom)
        staying = {identity: obj for identity, obj in objects.items() if not is_terminating(obj)}
        return cls(built_in, {each.type: each for each in (*built_in, *custom)}, staying)

    def _is_complete(self) -> bool:
        return all(
            Identity.of(resource.new(name, identity.name)) in self.objects
            for identity in self.objects
            if identity.type == NAMESPACE
            for resource, name in _IN_EVERY_NAMESPACE
        )


class _Restore:
    """Each pass reads everything and corrects it. What fails, or is made meanwhile, is left to the next."""

    def __init__(self, baseline: Baseline, client: Client) -> None:
        self._baseline, self._client = baseline, client
        self._resources = dict(baseline.resources)
        self._live: dict[Identity, Json] = {}
        self._left: list[Identity] = []
        self._errors: dict[Identity, KubeError] = {}
        self._unreadable = "the API server did not answer"
        self._opened: set[Identity] = set()
        self._policies_gone = 0.0
        self._at_once = asyncio.Semaphore(_AT_ONCE)

    async def run(self) -> None:
        for number in itertools.count():
            try:
                await self._pass()
                if all(keeps_coming(each) and each not in self._errors for each in self._left):
                    break
            except KubeError as error:
                self._unreadable = f"it cannot be read: {error}"
            await asyncio.sleep(min(backoff(number), _LONGEST_PAUSE))
        await asyncio.sleep(self._policies_gone - time.monotonic())

    def remains(self) -> str:
        parts = [self._unreadable] if self._unreadable else []
        for identity in self._left[:_NAMED]:
            state = "is not as it was" if identity in self._baseline.objects else "remains"
            error = self._errors.get(identity)
            parts.append(f"{identity} {state}" + (f" ({error})" if error else ""))
        if len(self._left) > _NAMED:
            parts.append(f"and {len(self._left) - _NAMED} more")
        return one_line("; ".join(parts) or "it was too slow")

    async def _pass(self) -> None:
        before = self._baseline.objects
        self._live = await _list(self._client, self._baseline.built_in)
        self._unreadable = ""
        extra, changed = leftovers({i: o for i, o in before.items() if is_built_in(i.type)}, self._live)
        self._left = [*extra, *changed]
        # These can refuse or stall any other request.
        await self._each(self._delete, filter(self._intercepts, extra))
        await self._each(self._put_back, filter(self._intercepts, changed))
        await self._each(self._close_namespace, (i for i in extra if i.type == NAMESPACE))
        await self._each(self._delete, (i for i in extra if i.type in _MAKE_PODS))
        await self._each(self._delete, (i for i in extra if i.type == POD))
        await self._each(self._open_crd, (i for i in extra if i.type == CRD and i not in self._opened))
        await self._each(self._put_back, (i for i in changed if i.type in (CRD, NAMESPACE)))
        done = {i for i in extra if self._intercepts(i) or i.type in (POD, *_MAKE_PODS)}

        custom = _custom_resources(self._live)
        self._resources |= {each.type: each for each in custom}
        self._live |= await _list(self._client, custom)
        extra, changed = leftovers(before, self._live)
        self._left = list(dict.fromkeys((*self._left, *extra, *changed)))
        last = (CRD, NAMESPACE, API_SERVICE)
        await self._each(self._delete, (i for i in extra if i.type not in last and i not in done))
        if not any(i in self._errors for i in extra if i.type not in last):
            await self._each(self._delete, (i for i in extra if i.type in last and i not in done))
        await self._each(self._put_back, changed)

    def _intercepts(self, identity: Identity) -> bool:
        """An APIService with no Service belongs to a CRD, or to the server itself."""
        is_aggregated = identity.type == API_SERVICE and dig(self._live.get(identity), "spec", "service")
        return bool(is_aggregated) or identity.group == "admissionregistration.k8s.io"

    async def _each(self, act: Callable[[Identity], Awaitable[None]], chosen: Iterable[Identity]) -> None:
        async def attempt(identity: Identity) -> None:
            try:
                async with self._at_once:
                    await act(identity)
            except KubeError as error:
                if not (isinstance(error, ApiError) and error.code == 404 and identity in self._live):
                    self._errors[identity] = error
                    return
            self._errors.pop(identity, None)  # Only now, so that a timeout in mid-attempt still has a cause.

        await asyncio.gather(*map(attempt, chosen))

    async def _close_namespace(self, identity: Identity) -> None:
        """Nothing more can be created in it.

        The finalizer goes first, so that the namespace controller never acts. It would act by name, and
        late, when the next test may have a namespace of that name.
        """
        live = self._live[identity]
        if dig(live, "spec", "finalizers"):
            await self._client.replace(NAMESPACES, live | {"spec": {}}, "finalize")
        if not is_terminating(live):
            await self._client.delete(NAMESPACES, live)

    async def _open_crd(self, identity: Identity, *, force: bool = False) -> None:
        """Its objects can then be read and changed with no webhook. Or they would stay in etcd."""
        spec = self._live[identity]["spec"]
        has_webhook = dig(spec, "conversion", "strategy") == "Webhook"
        if force or has_webhook or not any(each["served"] for each in spec["versions"]):
            versions = [
                {"name": each["name"], "storage": each["storage"], "served": True, "schema": _ANY_OBJECT}
                for each in spec["versions"]
            ]
            changes = {"spec": {"conversion": {"strategy": "None", "webhook": None}, "versions": versions}}
            self._live[identity] = await self._client.patch(CRDS, self._live[identity], changes)
            self._opened.add(identity)

    async def _delete(self, identity: Identity) -> None:
        resource, live = self._resources[identity.type], self._live[identity]
        await self._client.delete(resource, live, gracePeriodSeconds=0)
        if "AdmissionPolicy" in identity.kind:
            self._policies_gone = time.monotonic() + _POLICY_RELOAD
        if not set(dig(live, "metadata", "finalizers") or ()) - {_CRD_FINALIZER}:
            return
        try:
            kept = [_CRD_FINALIZER] if identity.type == CRD and not is_terminating(live) else None
            await self._client.patch(resource, live, {"metadata": {"finalizers": kept}})
        except ApiError as error:
            crd = Identity.of(CRDS.new(f"{resource.plural}.{identity.group}"))
            if error.missing_namespace:  # The server changes nothing in a namespace that has gone.
                await self._client.create(NAMESPACES, NAMESPACES.new(identity.namespace))
            elif error.code == 422 and crd in self._live:  # Its schema has become stricter.
                await self._open_crd(crd, force=True)
            raise

    async def _put_back(self, identity: Identity) -> None:
        resource, old = self._baseline.resources[identity.type], self._baseline.objects[identity]
        live = await self._client.get(resource, identity.name, identity.namespace)
        if is_terminating(live) or (live and not differs(old, live)):
            return
        is_new, body = live is None, without_history(old)
        # A create would be held for two seconds while the object's CRD is new.
        live = live or (await self._client.apply(resource, body)).body

        def over(live: Json) -> Json:
            own = {"resourceVersion": live["metadata"]["resourceVersion"]}
            own["managedFields"] = old["metadata"].get("managedFields") or [{}]
            return body | {"metadata": body["metadata"] | own}

        try:
            live = await self._client.replace(resource, over(live))
        except ApiError as error:
            if error.code == 422 and identity in self._live and "denied request" not in str(error):
                await self._delete(identity)  # An immutable field has changed.
            raise
        if resource.has_status and (not is_built_in(identity.type) or (is_new and identity.type == NODE)):
            live = await self._client.replace(resource, over(live), "status")
        # Each write so far made us the manager of the fields that it changed.
        await self._client.replace(resource, over(live))
        if "AdmissionPolicy" in identity.kind:
            self._policies_gone = time.monotonic() + _POLICY_RELOAD


async def _list(client: Client, resources: list[Resource]) -> dict[Identity, Json]:
    at_once = asyncio.Semaphore(_AT_ONCE)

    async def read(resource: Resource) -> list[Json]:
        try:
            async with at_once:
                items = await client.list(resource)
        except ApiError as error:
            if error.code not in (404, 405):  # Some kinds, such as TokenReview, are only ever posted.
                raise
            return []
        return [item | {"apiVersion": resource.api_version, "kind": resource.kind} for item in items]

    return {Identity.of(obj): obj for items in await asyncio.gather(*map(read, resources)) for obj in items}


def _custom_resources(objects: dict[Identity, Json]) -> list[Resource]:
    """From the CRDs themselves, which discovery trails. The stored version needs no conversion."""
    found = []
    for crd in (obj for identity, obj in objects.items() if identity.type == CRD):
        spec = crd["spec"]
        served = sorted((each for each in spec["versions"] if each["served"]), key=lambda v: not v["storage"])
        if served and holds(crd, "Established"):
            names, has_status = spec["names"], "status" in (served[0].get("subresources") or {})
            api_version, namespaced = f"{spec['group']}/{served[0]['name']}", spec["scope"] == "Namespaced"
            found.append(Resource(api_version, names["kind"], names["plural"], namespaced, has_status))
    return found
