"""Creates what cvo itself needs in a cluster: its namespace and two CRDs."""

import asyncio
import time
from collections.abc import Callable
from importlib import resources

import yaml

from cvo.errors import CvoError
from cvo.health.check_types import Observed
from cvo.health.checks_by_kind import judge
from cvo.kube.by_name import named
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.informer import Informer
from cvo.kube.resources import CRDS, NAMESPACES, Resource
from cvo.kube.retry import retry_transient
from cvo.objects import Json, dig, holds, is_terminating
from cvo.state.names import NAMESPACE, UNINSTALLING_ANNOTATION

Warn = Callable[[str], None]

_BUILT_IN = "cvo/built-in"
_GONE_SECONDS = 60
_QUIET_SECONDS = 2
"""A new CRD is established in milliseconds, which is not worth a warning."""


async def ensure_namespace(client: Client) -> None:
    live = await _unless_removed(client, NAMESPACES, NAMESPACE)
    if live is None:
        await client.apply(NAMESPACES, NAMESPACES.new(NAMESPACE))


async def ensure_crds(client: Client, warn: Warn) -> None:
    """Returns once both are established."""
    async with asyncio.TaskGroup() as group:
        # An uninstall may have marked it between the first look and the Lease.
        group.create_task(retry_transient(lambda: ensure_namespace(client)))
        for plural in ("clusteroperators", "clusterversions"):
            group.create_task(_ensure_crd(client, plural, warn))


async def _unless_removed(client: Client, resource: Resource, name: str) -> Json | None:
    """The last release's uninstall marks these, and deletes them only if the mark is still there."""
    deadline = time.monotonic() + _GONE_SECONDS
    while live := await client.get(resource, name):
        if is_terminating(live):
            if time.monotonic() > deadline:
                raise CvoError(
                    f"cvo's own {resource.kind} {name} is being deleted, and is not gone yet",
                    f"`kubectl describe {resource.plural} {name}` says why. Then run the same command again.",
                )
            await asyncio.sleep(0.2)
        elif dig(live, "metadata", "annotations", UNINSTALLING_ANNOTATION):
            unmarked = {"metadata": {"annotations": {UNINSTALLING_ANNOTATION: None}}}
            try:
                await client.patch(resource, live, unmarked)
            except ApiError as error:
                if error.code != 404:
                    raise
        else:
            return live
    return None


async def _ensure_crd(client: Client, plural: str, warn: Warn) -> None:
    text = resources.files(__package__).joinpath("crds", f"{plural}.yaml").read_text()
    ours = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    while True:
        live = await retry_transient(lambda: _unless_removed(client, CRDS, ours["metadata"]["name"]))
        if live is None or _is_outdated(live, ours):
            live = (await retry_transient(lambda: client.apply(CRDS, ours))).body
        if holds(live, "Established") or await _wait_established(client, ours["metadata"]["name"], warn):
            return


def _is_outdated(live: Json, ours: Json) -> bool:
    """A CRD that someone else installed is never overwritten."""
    return (
        bool(dig(live, "metadata", "labels", _BUILT_IN))
        and live["spec"]["versions"] != ours["spec"]["versions"]
    )


async def _wait_established(client: Client, name: str, warn: Warn) -> bool:
    """False if the CRD is deleted meanwhile."""
    clock = asyncio.get_running_loop().time
    warn_at = clock() + _QUIET_SECONDS
    async with Informer(client, CRDS, selectors=named(name)).running() as informer:
        await informer.synced()
        while (live := informer.objects.get(("", name))) and (blocker := judge(Observed(live))):
            if (quiet := warn_at - clock()) <= 0:
                why = " ".join(filter(None, (f"{blocker.detail or blocker.message}.", blocker.advice)))
                warn(f"waiting for cvo's own CRD {name} to be established: {why}")
            await informer.next_change(quiet if quiet > 0 else None)
        return live is not None
