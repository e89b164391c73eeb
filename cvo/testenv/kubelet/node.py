"""A simulated node: it takes every pod, runs the containers that --run maps, and simulates the rest."""

import asyncio
from collections.abc import Mapping
from datetime import timedelta
from urllib.parse import urlsplit

from cvo.health.pods import is_finished
from cvo.kube.by_name import Key
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.informer import Informer
from cvo.kube.resources import NODES, PODS, SERVICES
from cvo.kube.retry import retry_transient
from cvo.objects import Json, condition, dig, is_terminating, mappings
from cvo.testenv.check_run_images import NODE, RUN_IMAGES
from cvo.testenv.container_command import mapped_containers
from cvo.testenv.kubelet.log_server import serve_logs
from cvo.testenv.kubelet.pod_gateway import ClusterNetwork
from cvo.testenv.kubelet.pod_status import SIMULATE, ContainerState, pod_status, simulated_states
from cvo.testenv.kubelet.process_pod import ProcessPod
from cvo.testenv.kubelet.provisioner import SimulatedVolumes
from cvo.testenv.kubelet.service_proxy import ServiceProxy
from cvo.testenv.reconcile_loop import reconcile_changes
from cvo.testenv.statedir import ClusterSettings, StateDir
from cvo.times import now, parse_timestamp, timestamp

_LEFT_BEHIND = timedelta(seconds=3)
_ROLE = "node-role.kubernetes.io/"


async def label_control_plane(client: Client) -> None:
    """OpenShift's operators select the role's old name, which kubeadm no longer sets."""
    for node in await client.list(NODES, selectors={"labelSelector": f"{_ROLE}control-plane"}):
        await client.patch(NODES, node, {"metadata": {"labels": {f"{_ROLE}master": ""}}})


class SimulatedNode:
    def __init__(
        self, client: Client, group: asyncio.TaskGroup, folder: StateDir, settings: ClusterSettings
    ) -> None:
        self._client, self._group, self._folder, self._settings = client, group, folder, settings
        self._process_pods: dict[Key, ProcessPod] = {}
        self._pods = Informer(client, PODS)
        services = Informer(client, SERVICES)
        route = ServiceProxy(services, self._pods, self._process_pods).connect
        self.network = ClusterNetwork(
            urlsplit(client.transport.credentials.server).port or 443, services, route
        )
        self._queue = reconcile_changes(group, self._pods, self._reconcile)
        self._volumes = SimulatedVolumes(client, group)
        self._volumes.claims.listen(self._retry_unscheduled)

    async def start(self) -> None:
        port = await serve_logs(self._folder, lambda key: self._pods.objects.get(key))
        await retry_transient(lambda: self._register(port))
        for informer in (self._pods, self.network.services):
            self._group.create_task(informer.run())

    async def _register(self, port: int) -> None:
        labels = {"kubernetes.io/hostname": NODE, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
        labels |= {_ROLE + role: "" for role in ("control-plane", "master", "worker")}
        annotations = {RUN_IMAGES: " ".join(self._settings.runs)} if self._settings.runs else {}
        node = NODES.new(NODE, labels=labels, annotations=annotations)
        version = (await self._client.transport.request("GET", "/version")).body["gitVersion"]
        capacity = {"cpu": "1000", "memory": "1000Gi", "pods": "10000"}
        ready = {
            "type": "Ready",
            "status": "True",
            "reason": "Simulated",
            "lastTransitionTime": timestamp(now()),
        }
        status = {
            "conditions": [ready],
            "capacity": capacity,
            "allocatable": capacity,
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
            "nodeInfo": {"kubeletVersion": version, "operatingSystem": "linux"},
        }
        await self._client.apply(NODES, node)
        await self._client.patch(NODES, node, {"status": status}, "status")

    async def _reconcile(self, key: Key) -> float | None:
        pod = self._pods.objects.get(key)
        if key in self._process_pods and self._process_pods[key].uid != dig(pod, "metadata", "uid"):
            self._process_pods.pop(key).stop(0)
        if pod is None or dig(pod, "metadata", "annotations", SIMULATE) == "ignore":
            return None
        node = pod["spec"].get("nodeName")
        if not node and not is_terminating(pod) and not pod["spec"].get("schedulingGates"):
            return await self._bind(pod)
        if node == NODE and is_terminating(pod):
            return await self._terminate(pod, self._process_pods.get(key))
        if node == NODE and not is_finished(pod):
            await self._report(pod, self._states(key, pod))
        return None

    def _states(self, key: Key, pod: Json) -> Mapping[str, ContainerState]:
        scripted = dig(pod, "metadata", "annotations", SIMULATE)
        is_new = (
            key not in self._process_pods and not scripted and not dig(pod, "status", "containerStatuses")
        )
        if is_new:
            self._settings = self._folder.settings()  # The test harness maps images as it goes.
        if is_new and mapped_containers(self._settings.runs, pod["spec"]):
            running = ProcessPod(
                self._client, pod, self._folder, self._settings, self.network, lambda: self._queue.add(key)
            )
            self._process_pods[key] = running
            self._group.create_task(running.run())
        return self._process_pods[key].states if key in self._process_pods else simulated_states(pod)

    async def _terminate(self, pod: Json, running: ProcessPod | None) -> float | None:
        grace = pod["metadata"].get("deletionGracePeriodSeconds") or 0
        if running and not running.finished:
            running.stop(grace)
        elif grace:
            if running:
                await self._report(pod, running.states)
            await self._client.delete(PODS, pod, gracePeriodSeconds=0)
        elif not pod["metadata"].get("finalizers"):
            # The server removes a pod in two writes. It may have been stopped between them.
            if now() - parse_timestamp(pod["metadata"]["deletionTimestamp"]) < _LEFT_BEHIND:
                return _LEFT_BEHIND.seconds
            await self._client.delete(PODS, pod, gracePeriodSeconds=0)
        return None

    async def _report(self, pod: Json, states: Mapping[str, ContainerState]) -> None:
        status = pod_status(pod, states, now())
        if any(dig(pod, "status", field) != value for field, value in status.items()):
            changes = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
            await self._client.patch(PODS, pod, changes, "status")

    def _retry_unscheduled(self, _claim: Json | None) -> None:
        for key, pod in self._pods.objects.items():
            if not pod["spec"].get("nodeName"):
                self._queue.add(key)

    async def _bind(self, pod: Json) -> float | None:
        if why := await self._volumes.why_unschedulable(pod, _wanted_node(pod)):
            refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": why}
            if condition(pod, "PodScheduled").get("message") != why:
                refusal["lastTransitionTime"] = timestamp(now())
                await self._client.patch(PODS, pod, {"status": {"conditions": [refusal]}}, "status")
            return None
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]},
            "target": {"kind": "Node", "name": _wanted_node(pod)},
        }
        try:
            await self._client.post(PODS, pod, "binding", binding)
        except ApiError as error:
            if error.code != 422:
                raise
            return 0.1  # An admission policy holds the pod back, and a scheduler would try again.
        return None


def _wanted_node(pod: Json) -> str:
    """A DaemonSet's pod names its node."""
    required = dig(pod, "spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    fields = [
        field for term in mappings(required, "nodeSelectorTerms") for field in mappings(term, "matchFields")
    ]
    return next((str(field["values"][0]) for field in fields if field["operator"] == "In"), NODE)
