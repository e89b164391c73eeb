"""The state of the operators' own pods, and the Leases that those before them held."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from cvo.health.pods import is_finished, pod_problem, revision
from cvo.kube.by_name import key_of
from cvo.kube.errors import KubeError
from cvo.kube.resources import EVENTS, LEASES
from cvo.objects import Json, condition, dig, holds, is_terminating, mappings
from cvo.testenv.container_command import mapped_containers, pattern_for
from cvo.testing.general.record import OperatorPod
from cvo.testing.general.requests import Request
from cvo.testing.runtime import operator_logs
from cvo.testing.runtime.session import Session
from cvo.times import parse_timestamp

EXPIRED_LEASE = {"holderIdentity": "", "leaseDurationSeconds": 1}
_PROBES = ("startupProbe", "livenessProbe", "readinessProbe")
_CLASH = "address already in use"


def name_of(pod: Json) -> str:
    return "/".join(key_of(pod))


def pods_of(session: Session, workloads: Collection[str]) -> list[Json]:
    pods = session.observer.pods.objects.values()
    alive = (pod for pod in pods if not is_terminating(pod) and not is_finished(pod))
    return [pod for pod in alive if session.observer.workload_of(pod) in workloads]


def restarts_of(pod: Json) -> int:
    """A container that has exited counts before it starts again."""
    statuses = mappings(pod, "status", "containerStatuses")
    exited = (
        bool(dig(each, "lastState", "terminated") and not dig(each, "state", "running")) for each in statuses
    )
    return max((each["restartCount"] + more for each, more in zip(statuses, exited, strict=True)), default=0)


def first_probe_due(session: Session, pod: Json) -> float:
    """The seconds from its start until a real kubelet has tried each of its probes."""
    probes = [each[key] for each in pod["spec"]["containers"] for key in _PROBES if key in each]
    delays = (each.get("initialDelaySeconds", 0) + each.get("periodSeconds", 10) + 1 for each in probes)
    return 0 if session.provider.runs_processes else max(delays, default=0)


async def describe(session: Session, pod: Json) -> OperatorPod:
    restarts, runs = restarts_of(pod), session.commands
    events = await _events(session, pod)
    failed_probes = _failed_probes(pod, events)
    # A liveness probe that fails leaves the pod ready until the kubelet has had enough.
    is_ready = holds(pod, "Ready") and not any(each.startswith("Liveness") for each in failed_probes[-1:])
    on_host = [
        c for c in mapped_containers(runs, pod["spec"]) if not runs[pattern_for(runs, c) or ""].isolated
    ]
    texts = await operator_logs.of_pod(session, pod)
    crashed = dict(list(texts.items())[:-1]) if restarts and holds(pod, "Ready") else texts
    unprobed = [each.get("message", "") for each in events if each.get("reason") == "NotProbed"]
    if any(key in container for container in on_host for key in _PROBES):
        unprobed.append("it ran on the host's network")
    return OperatorPod(
        name_of(pod),
        session.observer.workload_of(pod),
        is_ready,
        restarts,
        (*_problems(pod), *failed_probes[-2:]),
        tuple(operator_logs.tails(session, crashed or texts, 1)) if restarts or not is_ready else (),
        tuple(operator_logs.last_errors(session, texts)),
        "; ".join(unprobed),
        bool(on_host),
        bool(on_host) and any(_CLASH in text.lower() for text in texts.values()),
    )


def _problems(pod: Json) -> Iterator[str]:
    exits = [
        f"container {status['name']} exited with code {ended.get('exitCode')}"
        for status in mappings(pod, "status", "containerStatuses")
        if (ended := dig(status, "lastState", "terminated"))
    ]
    yield from exits
    if not exits and (problem := pod_problem([pod])):
        yield problem.text


async def _events(session: Session, pod: Json) -> list[Json]:
    with suppress(KubeError):
        selector = {"fieldSelector": f"involvedObject.uid={pod['metadata']['uid']}"}
        return await session.client.list(EVENTS, key_of(pod)[0], selector)
    return []


def _failed_probes(pod: Json, events: list[Json]) -> list[str]:
    """Oldest first. Those from before it last became ready are left out."""
    since = condition(pod, "Ready")["lastTransitionTime"] if holds(pod, "Ready") else ""
    failures = (each for each in events if each.get("reason") == "Unhealthy")
    dated = sorted((each.get("lastTimestamp") or "", each.get("message", "")) for each in failures)
    return [message for when, message in dated if when > since]


def new_enough(session: Session, pods: list[Json]) -> list[Json]:
    """Of each workload's pods, those of its newest revision. An old one stays while the new is not ready."""
    newest = {
        session.observer.workload_of(pod): revision(pod)
        for pod in sorted(pods, key=lambda pod: session.observer.first_seen(name_of(pod)))
    }
    return [pod for pod in pods if revision(pod) == newest[session.observer.workload_of(pod)]]


class Leases:
    """A process that has gone keeps its Lease for 15 s or more. Expiring it only saves that time."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._last_writes: dict[tuple[str, str], Request] = {}
        self._read = 0

    async def expire_abandoned(self) -> None:
        session = self._session
        for request in session.activity.requests[self._read :]:
            if request.is_lease and request.verb in ("create", "update", "patch") and request.succeeded:
                self._last_writes[request.namespace, request.name] = request
        self._read = len(session.activity.requests)
        for (namespace, name), request in list(self._last_writes.items()):
            if self._has_gone(request):
                del self._last_writes[namespace, name]
                with suppress(KubeError):  # Another may have taken it this moment.
                    await self._expire(namespace, name, request)

    def _has_gone(self, request: Request) -> bool:
        observer = self._session.observer
        is_there = tuple(request.pod.split("/")) in observer.pods.objects
        return not is_there or observer.last_restart(request.pod) > request.time

    async def _expire(self, namespace: str, name: str, last: Request) -> None:
        client = self._session.client
        lease = await client.get(LEASES, name, namespace)
        renewed = dig(lease, "spec", "renewTime")
        if lease and renewed and parse_timestamp(renewed).timestamp() <= last.time:
            lease["spec"] |= EXPIRED_LEASE
            await client.replace(LEASES, lease)
