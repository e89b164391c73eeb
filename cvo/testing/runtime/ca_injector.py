"""Puts a CA bundle into the webhook configurations, CRDs and APIServices whose annotations ask for one."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import partial

from cvo.kube.by_name import Key
from cvo.kube.client import Client
from cvo.kube.informer import Informer
from cvo.kube.resources import CRDS, Resource
from cvo.kube.workqueue import WorkQueue
from cvo.objects import Json, dig, is_terminating, mappings
from cvo.testenv.reconcile_loop import reconcile_changes

BundleSource = Callable[[str], Awaitable[str | None]]
"""From an annotation's value, the bundle in base64. None if there is none to inject for now."""

_ADMISSION = "admissionregistration.k8s.io/v1"
_RESOURCES = (
    Resource(_ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", False, False),
    Resource(_ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", False, False),
    Resource("apiregistration.k8s.io/v1", "APIService", "apiservices", False),
    CRDS,
)
_KEPT = ("name", "namespace", "uid", "resourceVersion", "deletionTimestamp")
_ANNOTATIONS = ("cert-manager.io/", "service.beta.openshift.io/", "service.alpha.openshift.io/")


def annotations_informer(client: Client, resource: Resource) -> Informer:
    """It is sent only metadata, and keeps only the annotations that are about certificates."""

    def trim(obj: Json) -> Json:
        metadata = obj["metadata"]
        kept = {k: v for k, v in (metadata.get("annotations") or {}).items() if k.startswith(_ANNOTATIONS)}
        return {"metadata": {key: metadata[key] for key in _KEPT if key in metadata} | {"annotations": kept}}

    return Informer(client, resource, transform=trim, back_off=False, metadata_only=True)


class CaInjector:
    def __init__(self, client: Client, group: asyncio.TaskGroup) -> None:
        self._client = client
        self._sources: dict[str, BundleSource] = {}
        self._watched: list[tuple[Informer, WorkQueue[Key]]] = []
        for resource in _RESOURCES:
            informer = annotations_informer(client, resource)
            queue = reconcile_changes(group, informer, partial(self._inject, informer))
            self._watched.append((informer, queue))
            group.create_task(informer.run())
        self.crds = self._watched[-1][0]

    def add_sources(self, by_annotation: Mapping[str, BundleSource]) -> None:
        self._sources |= by_annotation

    def refresh(self) -> None:
        """Call it when a source may have a new bundle."""
        for informer, queue in self._watched:
            for key, obj in informer.objects.items():
                if self._request(obj):
                    queue.add(key)

    def _request(self, obj: Json | None) -> tuple[BundleSource, str] | None:
        annotations = {} if is_terminating(obj) else dig(obj, "metadata", "annotations") or {}
        asked = ((source, annotations[key]) for key, source in self._sources.items() if key in annotations)
        return next(((source, value) for source, value in asked if value != "false"), None)

    async def _inject(self, informer: Informer, key: Key) -> None:
        request = self._request(informer.objects.get(key))
        if not request:
            return
        source, value = request
        bundle, live = await asyncio.gather(source(value), self._client.get(informer.resource, key[1]))
        if bundle and live and self._request(live) == request and (changes := _bundle_patch(live, bundle)):
            await self._client.patch(informer.resource, live, changes)


def _bundle_patch(live: Json, bundle: str) -> Json | None:
    """A merge patch, or None if nothing lacks the bundle."""
    if dig(live, "spec", "service") and not dig(live, "spec", "insecureSkipTLSVerify"):
        return None if live["spec"].get("caBundle") == bundle else {"spec": {"caBundle": bundle}}
    # The patch repeats what was read, so it must fail if someone has changed that since.
    changes: Json = {"metadata": {"resourceVersion": live["metadata"]["resourceVersion"]}}
    if "webhooks" in live:
        changes["webhooks"] = copy.deepcopy(live["webhooks"])
    else:
        changes["spec"] = {"conversion": copy.deepcopy(dig(live, "spec", "conversion"))}
    stale = [config for config in _client_configs(changes) if config.get("caBundle") != bundle]
    for config in stale:
        config["caBundle"] = bundle
    return changes if stale else None


def _client_configs(obj: Json) -> Iterator[Json]:
    for webhook in (*mappings(obj, "webhooks"), dig(obj, "spec", "conversion", "webhook")):
        if config := dig(webhook, "clientConfig"):
            yield config
