"""Connects a caller to the process behind a Service or a pod, as kube-proxy and a pod network would."""

import asyncio
from collections.abc import Mapping
from functools import partial

from cvo.kube.by_name import Key, key_of
from cvo.kube.informer import Informer
from cvo.objects import Json, dig, holds, is_terminating
from cvo.testenv.kubelet.process_pod import ProcessPod
from cvo.testenv.kubelet.service_routes import Endpoint, NodePod, pod_endpoints, service_endpoints
from cvo.testenv.tunnel import Backend, NoBackendError

_CACHE_LAG_SECONDS = 0.1


class ServiceProxy:
    def __init__(self, services: Informer, pods: Informer, running: Mapping[Key, ProcessPod]) -> None:
        self._services, self._pods, self._running = services, pods, running

    async def connect(self, host: str, port: int) -> Backend | None:
        """None if the address is not the cluster's."""
        if not self._find(host, port):  # The caller may have seen a new Service first.
            await self._services.next_change(_CACHE_LAG_SECONDS)
        if not (found := self._find(host, port)):
            return None
        name, endpoints = found
        if isinstance(endpoints, str):
            raise NoBackendError(f"no running process serves {name}: {endpoints}")
        for endpoint in endpoints:
            try:
                streams = await self._running[key_of(endpoint.pod)].connect(endpoint.container, endpoint.port)
            except (OSError, KeyError):
                continue
            return Backend(streams, partial(self._until_removed, host, port, endpoint.pod))
        place = f"port {endpoints[0].port} of the pod {endpoints[0].pod['metadata']['name']}"
        raise NoBackendError(f"no running process serves {name}: nothing listens on {place}")

    def _find(self, host: str, port: int) -> tuple[str, list[Endpoint] | str] | None:
        for key, service in self._services.objects.items():
            if service["spec"].get("clusterIP") == host:
                pods = (self._describe(pod) for at, pod in self._pods.objects.items() if at[0] == key[0])
                return f"the Service {'/'.join(key)}", service_endpoints(service, port, pods)
        for key, pod in self._pods.objects.items():
            if dig(pod, "status", "podIP") == host:
                return f"the pod {'/'.join(key)}", pod_endpoints(self._describe(pod), port)
        return None

    def _describe(self, pod: Json) -> NodePod:
        running = self._running.get(key_of(pod))
        if not running or running.uid != pod["metadata"]["uid"]:
            return NodePod(pod, holds(pod, "Ready") and not is_terminating(pod))
        # The node knows before the pod's status says so.
        ready = all(running.states[container["name"]].ready for container in pod["spec"]["containers"])
        return NodePod(pod, ready and not is_terminating(pod), running.container_names)

    async def _until_removed(self, host: str, port: int, pod: Json) -> None:
        """Returns when the address no longer leads to the pod."""
        changed = asyncio.Event()
        with (
            self._pods.listening(lambda _: changed.set(), key_of(pod)),
            self._services.listening(lambda _: changed.set()),
        ):
            while (found := self._find(host, port)) and not isinstance(endpoints := found[1], str):
                if all(each.pod["metadata"]["uid"] != pod["metadata"]["uid"] for each in endpoints):
                    return
                await changed.wait()
                changed.clear()
