"""Creates what cvo itself needs in a cluster: its namespace, two CRDs and the ClusterVersion."""

import asyncio
import uuid
from importlib import resources

import yaml

from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import CLUSTER_VERSIONS, CRDS, NAMESPACES
from cvo.kube.retry import retry_transient
from cvo.objects import Json, dig, holds

HOME = "openshift-cluster-version"
NAME = "version"
"""The name of both the ClusterVersion and the Lease."""

_BUILT_IN = "cvo/built-in"


async def ensure_namespace(client: Client) -> None:
    if await client.get(NAMESPACES, HOME) is None:
        await client.apply(NAMESPACES, NAMESPACES.new(HOME))


async def ensure_crds(client: Client) -> None:
    await asyncio.gather(*(_ensure_crd(client, name) for name in ("clusteroperators", "clusterversions")))


async def _ensure_crd(client: Client, plural: str) -> None:
    name = f"{plural}.config.openshift.io"
    live = await retry_transient(lambda: client.get(CRDS, name))
    if live is None or dig(live, "metadata", "labels", _BUILT_IN):
        text = resources.files(__package__).joinpath("crds", f"{plural}.yaml").read_text()
        ours = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        if live is None or live["spec"]["versions"] != ours["spec"]["versions"]:
            live = (await retry_transient(lambda: client.apply(CRDS, ours))).body
    while not holds(live, "Established"):
        await asyncio.sleep(0.01)
        live = await retry_transient(lambda: client.get(CRDS, name))


async def ensure_cluster_version(client: Client, spec: Json | None = None) -> Json:
    if live := await client.get(CLUSTER_VERSIONS, NAME):
        return live
    # Applied, not posted: the server delays a POST to a new CRD by two seconds.
    body = CLUSTER_VERSIONS.new(NAME) | {"spec": spec or {"clusterID": str(uuid.uuid4())}}
    try:
        return (await client.apply(CLUSTER_VERSIONS, body)).body
    except ApiError as error:
        if error.code in (404, 405):  # Its CRD is new, or has been deleted.
            await ensure_crds(client)
            raise ApiError(503, {"message": "ClusterVersion is not served yet"}) from None
        raise
