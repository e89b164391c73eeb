"""One line's worth of each release in a cluster."""

import asyncio
from typing import NamedTuple

from cvo.kube.client import Client
from cvo.kube.retry import retry_transient
from cvo.objects import Json, dig, holds, mappings
from cvo.state.names import PAUSED_ANNOTATION, UNINSTALLING_ANNOTATION, ReleaseRef
from cvo.state.releases import cluster_versions
from cvo.state.store import StateStore


class ReleaseSummary(NamedTuple):
    name: str
    version: str | None
    state: str | None
    """That of the newest entry in its history."""
    image: str | None
    updated: str | None
    failing: bool
    paused: bool
    uninstalling: bool
    writer: str | None


async def list_releases(client: Client) -> list[ReleaseSummary]:
    async def summary(ref: ReleaseRef, live: Json) -> ReleaseSummary:
        head = (mappings(live, "status", "history") or [{}])[0]
        annotations = dig(live, "metadata", "annotations") or {}
        return ReleaseSummary(
            ref.name,
            head.get("version"),
            head.get("state"),
            head.get("image"),
            head.get("completionTime") or head.get("startedTime"),
            holds(live, "Failing"),
            PAUSED_ANNOTATION in annotations,
            UNINSTALLING_ANNOTATION in annotations,
            await retry_transient(StateStore(client, ref).read_lease_holder),
        )

    return await asyncio.gather(*(summary(*pair) for pair in (await cluster_versions(client)).items()))
