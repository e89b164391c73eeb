"""Tells whether a controller that the harness would simulate really runs in the cluster."""

import asyncio

from cvo.kube.by_name import named
from cvo.kube.client import Client
from cvo.kube.resources import DEPLOYMENTS, LEASES, NODES
from cvo.objects import Json, dig, mappings
from cvo.testenv.check_run_images import NODE


async def really_runs(client: Client, *, lease: str, labels: dict[str, str], image: str = "") -> bool:
    """By the name of its leader election's Lease, or the labels or image of its Deployment's pods.

    A Deployment shows it before it has started, but means nothing where pods are simulated.
    """
    leases, simulated_node = await asyncio.gather(
        client.list(LEASES, selectors=named(lease)), client.get_metadata(NODES, NODE)
    )
    if any(dig(each, "spec", "holderIdentity") for each in leases):
        return True
    if simulated_node:
        return False

    def is_it(template: Json) -> bool:
        images = (str(each.get("image")) for each in mappings(template, "spec", "containers"))
        has_labels = labels.items() <= (dig(template, "metadata", "labels") or {}).items()
        return has_labels or bool(image and any(image in each for each in images))

    specs = (deployment["spec"] for deployment in await client.list(DEPLOYMENTS))
    return any(is_it(spec["template"]) for spec in specs if spec.get("replicas"))
