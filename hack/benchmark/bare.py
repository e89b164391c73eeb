"""A bare loop that sends a release's objects side by side, and awaits nothing: the server's own cost."""

import asyncio
import sys
import time
from pathlib import Path

from cvo.apply import placeholder_crds
from cvo.apply.request_body import normalize
from cvo.apply.unknown_fields import drop_unknown
from cvo.kube.client import Client, connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.kube.discovery import Discovery
from cvo.kube.errors import ApiError
from cvo.kube.resources import NAMESPACES, Resource
from cvo.objects import CLUSTER_OPERATOR, CRD, Identity, Json
from cvo.payload.selected_payload import Payload
from cvo.plan.graph import Mode
from cvo.plan.model import Plan
from hack.benchmark.rig import SETTLE_SECONDS
from tests.support.manifests import payload_of

_IN_FLIGHT = 32
# It recreates nothing, so the server may refuse a few objects.
_MAY_FAIL = 5

Requests = list[tuple[Resource, Json]]


def bare(kubeconfig: Path, release: Path) -> float:
    return asyncio.run(_bare(kubeconfig, payload_of(release)))


async def _bare(kubeconfig: Path, payload: Payload) -> float:
    """Only the sending is timed: namespaces and CRDs, and then the rest."""
    async with connect(ConnectionOptions(kubeconfig)) as client:
        requests = await _requests(client, payload)
        first = [request for request in requests if request[0].type in (NAMESPACES.type, CRD)]
        rest = [request for request in requests if request[0].type not in (NAMESPACES.type, CRD)]
        await asyncio.sleep(SETTLE_SECONDS)
        began = time.monotonic()
        failures = await _send(client, first) + await _send(client, rest)
        took = time.monotonic() - began
    if len(failures) > _MAY_FAIL:
        sys.exit("\n".join(["the bare apply failed:", *failures]))
    return took


async def _requests(client: Client, payload: Payload) -> Requests:
    discovery = Discovery(client)
    bodies = await placeholder_crds.needed(client, discovery, Plan.of(payload, Mode.INSTALL))
    bodies += [payload.body(task) for task in payload.tasks if task.applies]
    for body in bodies:
        if Identity.of(body).type == CRD:
            discovery.learn(body)
        elif Identity.of(body).type == CLUSTER_OPERATOR:
            body["spec"] = {}
    resources = [await discovery.resolve(body["apiVersion"], body["kind"]) for body in bodies]
    return [
        (resource, normalize(body, resource, Identity.of(body).namespace or "default"))
        for resource, body in zip(resources, bodies, strict=True)
    ]


async def _send(client: Client, requests: Requests) -> list[str]:
    queue, failures = iter(requests), []

    async def work() -> None:
        for resource, body in queue:
            while True:
                try:
                    await client.apply(resource, body)
                except ApiError as error:
                    if error.code == 404 and not error.missing_namespace:  # Its CRD is not served yet.
                        await asyncio.sleep(0.05)
                        continue
                    if drop_unknown(body, str(error)):
                        continue
                    failures.append(f"{Identity.of(body)}: {error}")
                break

    async with asyncio.timeout(300):
        await asyncio.gather(*(work() for _ in range(_IN_FLIGHT)))
    return failures
