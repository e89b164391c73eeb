"""Which container answers at a Service's or a pod's address, or why none does. Pure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from cvo.health.pods import selects
from cvo.objects import Json, containers, mappings
from cvo.testenv.container_command import declared_ports, port_number


@dataclass(frozen=True, slots=True)
class NodePod:
    pod: Json
    ready: bool
    """It is ready, and is not being deleted."""
    running: Sequence[str] = ()
    """The names of its containers that are processes, and not simulated."""


@dataclass(frozen=True, slots=True)
class Endpoint:
    pod: Json
    container: Json
    port: int


def service_ports(service: Json) -> list[Json]:
    return [port for port in mappings(service, "spec", "ports") if port.get("protocol", "TCP") == "TCP"]


def service_endpoints(service: Json, port: int, pods: Iterable[NodePod]) -> list[Endpoint] | str:
    """The endpoints, with the newest pod first, or the reason why there is none."""
    target = next((each["targetPort"] for each in service_ports(service) if each["port"] == port), None)
    if target is None:
        return f"it has no port {port}"
    if not (selector := service["spec"].get("selector")):
        return "it has no selector"
    selected = [
        each
        for each in pods
        if each.pod["metadata"]["namespace"] == service["metadata"]["namespace"]
        and selects({"matchLabels": selector}, each.pod)
    ]
    unready_too = service["spec"].get("publishNotReadyAddresses")
    ready = [each for each in selected if each.ready or unready_too]
    ready.sort(key=lambda each: each.pod["metadata"]["creationTimestamp"], reverse=True)
    found = [pod_endpoints(each, target) for each in ready]
    if endpoints := [endpoint for each in found if not isinstance(each, str) for endpoint in each]:
        return endpoints
    # A real pod that is still starting is the better explanation, beside a simulated one that is ready.
    if not found or any(each.running and not each.ready for each in selected):
        return "it has no ready pod"
    return found[0]


def pod_endpoints(pod: NodePod, target: int | str) -> list[Endpoint] | str:
    """A port belongs to the container that declares it. If none does, any of them may listen on it."""
    every = [container for _, container in containers((), pod.pod["spec"])]
    lasting = [c for c in every if c in pod.pod["spec"]["containers"] or c.get("restartPolicy") == "Always"]
    if (port := port_number(target, lasting)) is None:
        return f'the pod {pod.pod["metadata"]["name"]} has no port named "{target}"'
    owners = [c for c in lasting if any(each["containerPort"] == port for each in declared_ports(c))]
    if real := [c for c in owners or lasting if c["name"] in pod.running]:
        return [Endpoint(pod.pod, container, port) for container in real]
    images = ", ".join(dict.fromkeys(container["image"] for container in owners or lasting))
    if pod.running and owners:
        return f"its container {owners[0]['name']} is simulated, because no --run maps its image {images}"
    return f"its pods are simulated, because no --run maps their image {images}"


def hosts_file(hostname: str, namespace: str, services: Mapping[tuple[str, str], Json]) -> str:
    """The names that cluster DNS would answer for a pod in `namespace`."""
    lines = [f"127.0.0.1 localhost {hostname}"]
    for (home, name), service in sorted(services.items()):
        if (address := service["spec"].get("clusterIP")) not in (None, "", "None"):
            names = [f"{name}.{home}{ending}" for ending in (".svc.cluster.local", ".svc", "")]
            lines.append(" ".join([address, *names, *([name] if home == namespace else [])]))
    return "\n".join(lines) + "\n"
