"""Creates what cvo itself needs in a cluster: its namespace and two CRDs."""

import asyncio
from collections.abc import Callable
from importlib import resources

import yaml

from cvo.health.check_types import Observed
from cvo.health.checks_by_kind import judge
from cvo.kube.client import Client
from cvo.kube.informer import Informer, named
from cvo.kube.resources import CRDS, NAMESPACES
from cvo.kube.retry import retry_transient
from cvo.objects import Json, dig, holds
from cvo.state.names import NAMESPACE

Warn = Callable[[str], None]

_BUILT_IN = "cvo/built-in"
_QUIET_SECONDS = 2
"""A new CRD is established in milliseconds, which is not worth a warning."""


async def ensure_namespace(client: Client) -> None:
    if await client.get(NAMESPACES, NAMESPACE) is None:
        await client.apply(NAMESPACES, NAMESPACES.new(NAMESPACE))


async def ensure_crds(client: Client, warn: Warn) -> None:
    """Returns once both are established."""
    async with asyncio.TaskGroup() as group:
        for plural in ("clusteroperators", "clusterversions"):
            group.create_task(_ensure_crd(client, plural, warn))


async def _ensure_crd(client: Client, plural: str, warn: Warn) -> None:
    text = resources.files(__package__).joinpath("crds", f"{plural}.yaml").read_text()
    ours = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    while True:
        live = await retry_transient(lambda: client.get(CRDS, ours["metadata"]["name"]))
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
