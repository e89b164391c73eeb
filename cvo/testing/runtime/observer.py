"""Records the timeline of a test cluster, from watches and from the harness's own marks."""

import asyncio
import hashlib
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

import orjson

from cvo.health import pods as podset
from cvo.health.check_types import Observed
from cvo.health.checks_by_kind import judge
from cvo.kube.by_name import key_of
from cvo.kube.client import Client
from cvo.kube.informer import Informer, version_of
from cvo.kube.resources import CLUSTER_OPERATORS, PODS, WORKLOAD_RESOURCES
from cvo.kube.retry import retry_transient
from cvo.objects import Identity, Json, dig, holds, is_terminating, mappings
from cvo.testing.timeline import Entry, Timeline

_CATCH_UP_SECONDS = 10


class Observer:
    """Watches race, so entries are sorted by resourceVersion, which one etcd orders across all kinds."""

    def __init__(self, client: Client, group: asyncio.TaskGroup, ignored_namespaces: Collection[str]) -> None:
        self._client, self._ignored = client, ignored_namespaces
        self._entries: list[tuple[int, Entry]] = []
        self._latest: dict[tuple[str, str], Entry] = {}
        self._planted: set[int] = set()
        self._owners: dict[str, str] = {}
        self._revision = 0
        self._first_seen: dict[str, int] = {}
        self._restarted: dict[str, float] = {}
        self.shipped: set[str] = set()
        """The workloads of every release so far. They are watched even in a namespace that is ignored."""
        self.operators = Informer(client, CLUSTER_OPERATORS, back_off=False)
        self.pods = Informer(client, PODS, back_off=False)
        workloads = [Informer(client, resource, back_off=False) for resource in WORKLOAD_RESOURCES.values()]
        self._informers = [self.operators, self.pods, *workloads]
        for informer in self._informers:
            informer.listen(partial(self._changed, informer))
            group.create_task(informer.run())

    def mark(self, kind: str, name: str, **data: object) -> None:
        """It follows all that has been seen. After `catch_up`, that is all that has happened."""
        self._entries.append((self._revision, Entry(time.time(), kind, name, data)))

    def mark_planted(self, written: Json) -> None:
        """Records that the test made this write, and not an operator."""
        self._planted.add(version_of(written))

    def latest(self, kind: str) -> list[Entry]:
        return [e for (of, _), e in self._latest.items() if of == kind and not e.data.get("deleted")]

    def workload_named(self, pod: str) -> str:
        """Of the pod `NS/NAME`, even if it has gone. Empty if it was never seen."""
        return str(self._latest["pod", pod].data["workload"]) if ("pod", pod) in self._latest else ""

    def last_change(self, pod: str) -> float:
        return self._latest["pod", pod].time

    def last_restart(self, pod: str) -> float:
        """When it was seen, or 0. The pod's own status has only whole seconds."""
        return self._restarted.get(pod, 0)

    def first_seen(self, pod: str) -> int:
        """A resourceVersion, which orders pods that were created in the same second."""
        return self._first_seen[pod]

    def timeline(self) -> Timeline:
        entries = [
            replace(entry, data=entry.data | {"planted": True})
            if entry.kind == "operator" and at in self._planted
            else entry
            for at, entry in sorted(self._entries, key=lambda pair: pair[0])
        ]
        return Timeline([*entries, Entry(time.time(), "now", "")])

    def workload_of(self, pod: Json) -> str:
        """An orphaned pod still counts as its workload's."""
        for owner in mappings(pod, "metadata", "ownerReferences"):
            kind, name = owner["kind"].lower(), owner["name"]
            if kind == "replicaset":
                kind, name = "deployment", name.removesuffix(f"-{podset.revision(pod)}")
            self._owners[pod["metadata"]["uid"]] = f"{kind}/{pod['metadata']['namespace']}/{name}"
        return self._owners.get(pod["metadata"]["uid"], "")

    async def catch_up(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_CATCH_UP_SECONDS):
                await asyncio.gather(
                    *(retry_transient(partial(self._catch_up, informer)) for informer in self._informers)
                )

    async def _catch_up(self, informer: Informer) -> None:
        pages = [page async for page in self._client.pages(informer.resource)]
        listed = {key_of(item): version_of(item) for page in pages for item in page["items"]}
        while not (
            informer.live
            and informer.version >= max(listed.values(), default=0)
            and all(
                key in listed or version_of(obj) > version_of(pages[0])
                for key, obj in informer.objects.items()
            )
        ):
            await asyncio.sleep(0.005)

    def _changed(self, informer: Informer, obj: Json | None) -> None:
        if obj is None:
            return
        if key_of(obj)[0] in self._ignored:
            workload = self.workload_of(obj) if informer is self.pods else Identity.of(obj).ref
            if workload not in self.shipped:
                return
        if informer is self.operators:
            kind, name = "operator", key_of(obj)[1]
            data = {"uid": obj["metadata"]["uid"], "status": obj.get("status") or {}}
        elif informer is self.pods:
            kind, name, data = "pod", "/".join(key_of(obj)), self._pod(obj)
            self._first_seen.setdefault(name, version_of(obj))
            if (kind, name) in self._latest and data["restarts"] > self._latest[kind, name].data["restarts"]:
                self._restarted[name] = time.time()
        else:
            kind, name, data = "workload", Identity.of(obj).ref, _workload(obj)
        revision = version_of(obj)
        if key_of(obj) not in informer.objects or podset.is_finished(obj):
            data["deleted"], revision = True, informer.version
        self._revision = max(self._revision, revision)
        if (kind, name) not in self._latest or self._latest[kind, name].data != data:
            self._latest[kind, name] = entry = Entry(time.time(), kind, name, data)
            self._entries.append((revision, entry))

    def _pod(self, pod: Json) -> Json:
        containers = mappings(pod, "status", "containerStatuses")
        before = self._latest.get(("pod", "/".join(key_of(pod))))
        return {
            "workload": self.workload_of(pod),
            "revision": podset.revision(pod) or (before and before.data["revision"]),
            "images": _images(pod["spec"]),
            "running": any(dig(container, "state", "running") for container in containers),
            "ready": holds(pod, "Ready"),
            "terminating": is_terminating(pod),
            "restarts": max((container["restartCount"] for container in containers), default=0),
        }


def _images(pod_spec: Json) -> list[str]:
    return list(dict.fromkeys(container.get("image", "") for container in pod_spec["containers"]))


def _workload(live: Json) -> Json:
    template, status = live["spec"]["template"], live.get("status") or {}
    return {
        "template": hashlib.sha256(orjson.dumps(template)).hexdigest()[:10],
        "images": _images(template["spec"]),
        "wanted": status.get("desiredNumberScheduled", live["spec"].get("replicas", 0)),
        "available": status.get("availableReplicas", status.get("numberAvailable", 0)),
        "rolled_out": judge(Observed(live)) is None,
    }
