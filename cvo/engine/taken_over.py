"""Says what a release has taken over, and warns while Helm still has a record of those objects."""

import asyncio
import shlex
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from cvo.engine.context import ClusterContext
from cvo.kube.client import METADATA_LIST
from cvo.kube.errors import KubeError
from cvo.kube.resources import SECRETS
from cvo.state.inventory import Inventory
from cvo.text import counted

_SECONDS = 5


async def report_taken_over(cluster: ClusterContext, before: Inventory, after: Inventory) -> None:
    known = {entry.uid for entry in before.values() if entry.taken_from}
    tools = Counter(e.taken_from for e in after.values() if e.taken_from and e.uid not in known)
    for tool, count in sorted(tools.items()):
        cluster.bus.info(f"Took over {counted(count, 'object')} from {tool}")
    await warn_of_helm_records(cluster, (entry.helm_release for entry in after.values()))


async def warn_of_helm_records(cluster: ClusterContext, releases: Iterable[str]) -> None:
    """`releases` are `NAMESPACE/NAME`. A failure to look changes nothing, so it fails no run."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_SECONDS):
            for release in sorted(set(releases) - {""}):
                with suppress(KubeError):
                    await _warn_of_record(cluster, *release.split("/", 1))


async def _warn_of_record(cluster: ClusterContext, namespace: str, name: str) -> None:
    selector = f"owner=helm,name={name}"
    in_use = {"labelSelector": f"{selector},status notin (superseded,uninstalled)"}
    if any([page["items"] async for page in cluster.client.pages(SECRETS, namespace, in_use, METADATA_LIST)]):
        command = shlex.join(["kubectl", "-n", namespace, "delete", "secret", "-l", selector])
        cluster.bus.warn(
            f'Helm still has a record of its release "{name}" in "{namespace}": `helm uninstall` would '
            "delete the objects that cvo takes over, and `helm upgrade` would undo cvo's changes. Once "
            f"`cvo apply` has completed, remove only that record, with its history and values: {command}"
        )
