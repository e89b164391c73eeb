"""Catches a mistyped `cvo cluster up --run`, at the first moment when a release is at hand."""

from collections.abc import Callable

from cvo.errors import UsageError
from cvo.kube.client import Client
from cvo.kube.errors import needing_rights
from cvo.kube.resources import NODES
from cvo.kube.retry import retry_transient
from cvo.objects import dig
from cvo.payload.image_patterns import unused
from cvo.payload.release import LoadedRelease

NODE = "cvo-node"
"""The simulated node."""
RUN_IMAGES = "cvo/run-images"
"""On that node: the image patterns that it runs."""


async def check_mapped_images(
    client: Client, release: LoadedRelease, warn: Callable[[str], None], *, force: bool
) -> None:
    if not client.transport.credentials.context.startswith("cvo-"):
        return
    if release.components and release.components.has_charts:  # Their images are not known yet.
        return
    with needing_rights():
        node = await retry_transient(lambda: client.get(NODES, NODE))
    patterns = (dig(node, "metadata", "annotations", RUN_IMAGES) or "").split()
    if patterns and (idle := unused(patterns, release.manifests)):
        problem = f"the cluster's --run {', '.join(idle)} matches no image of {release.source}"
        if not force:
            raise UsageError(
                problem, "Start the cluster with the right image, or pass --force if this is meant."
            )
        warn(problem)
