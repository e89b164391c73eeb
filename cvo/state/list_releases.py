"""One line's worth of each release in a cluster."""

import asyncio
from typing import NamedTuple

from cvo.kube.client import Client
from cvo.kube.retry import retry_transient
from cvo.objects import Json, holds
from cvo.state.names import ReleaseRef
from cvo.state.pauses import is_paused
from cvo.state.release_notes import head_of, uninstall_began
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
        head = head_of(live)
        return ReleaseSummary(
            ref.name,
            head.get("version"),
            head.get("state"),
            head.get("image"),
            head.get("completionTime") or head.get("startedTime"),
            holds(live, "Failing"),
            is_paused(live),
            bool(uninstall_began(live)),
            await retry_transient(StateStore(client, ref).read_lease_holder),
        )

    return await asyncio.gather(*(summary(*pair) for pair in (await cluster_versions(client)).items()))
