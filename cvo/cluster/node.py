"""A simulated node: it takes every pod, and reports it running without running anything."""

import asyncio

from cvo.cluster.binaries import KUBERNETES_VERSION
from cvo.cluster.controller import Controller
from cvo.cluster.podstatus import SIMULATE, pod_status, simulated_states
from cvo.kube.client import Client
from cvo.kube.resources import NODES, PODS
from cvo.kube.watching import Key, Watch
from cvo.objects import Json, dig, mappings
from cvo.resources.pods import is_finished, is_terminating
from cvo.times import now, timestamp

NAME = "cvo-node"

_ROLES = ("control-plane", "master", "worker")


async def register(client: Client) -> None:
    labels = {"kubernetes.io/hostname": NAME, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    node = NODES.new(NAME, labels=labels | {f"node-role.kubernetes.io/{role}": "" for role in _ROLES})
    room = {"cpu": "1000", "memory": "1000Gi", "pods": "10000"}
    ready = {"type": "Ready", "status": "True", "reason": "Simulated", "lastTransitionTime": timestamp(now())}
    status = {
        "conditions": [ready],
        "capacity": room,
        "allocatable": room,
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "nodeInfo": {"kubeletVersion": f"v{KUBERNETES_VERSION}", "operatingSystem": "linux"},
    }
    await client.apply(NODES, node)
    await client.patch(NODES, node, {"status": status}, "status")


class SimulatedNode:
    def __init__(self, client: Client, group: asyncio.TaskGroup) -> None:
        self._client = client
        self._pods = Watch(client, PODS)
        self._pods.listen(Controller(group, self._reconcile).changed)
        group.create_task(self._pods.run())

    async def _reconcile(self, key: Key) -> None:
        pod = self._pods.objects.get(key)
        if pod is None or dig(pod, "metadata", "annotations", SIMULATE) == "ignore":
            return
        node = pod["spec"].get("nodeName")
        if not node:
            if not is_terminating(pod) and not pod["spec"].get("schedulingGates"):
                await self._bind(pod)
        elif node != NAME:
            return
        elif is_terminating(pod):
            if pod["metadata"].get("deletionGracePeriodSeconds"):
                await self._client.delete(PODS, pod, gracePeriodSeconds=0)
        elif not is_finished(pod):
            status = pod_status(pod, simulated_states(pod), now())
            if any(dig(pod, "status", field) != value for field, value in status.items()):
                changes = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
                await self._client.patch(PODS, pod, changes, "status")

    async def _bind(self, pod: Json) -> None:
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]},
            "target": {"kind": "Node", "name": _wanted_node(pod)},
        }
        await self._client.post(PODS, pod, "binding", binding)


def _wanted_node(pod: Json) -> str:
    """A DaemonSet's pod names its node."""
    required = dig(pod, "spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    fields = [
        field for term in mappings(required, "nodeSelectorTerms") for field in mappings(term, "matchFields")
    ]
    return next((str(field["values"][0]) for field in fields if field["operator"] == "In"), NAME)
