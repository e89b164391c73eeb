"""Reads where a cluster stands, for someone who only wants to look."""

import asyncio
from dataclasses import dataclass

from cvo.errors import CvoError, UsageError
from cvo.kube.client import Client, connect
from cvo.kube.credentials import ConnectionOptions
from cvo.kube.errors import ApiError, KubeError
from cvo.kube.lease import holder_of, seconds_left
from cvo.kube.resources import CLUSTER_OPERATORS, CLUSTER_VERSIONS, LEASES
from cvo.objects import Json, condition, holds, mappings
from cvo.state.install import HOME, NAME
from cvo.state.journal import TIMELINE, name_of, read_journal
from cvo.status.history import is_completed


@dataclass(frozen=True, slots=True)
class Standing:
    context: str
    cluster_version: Json | None
    operators: list[Json]
    writer: str | None
    """Who holds a Lease that has not expired."""

    @property
    def healthy(self) -> bool:
        """Operators are judged live: with no resident, the stored conditions are as old as the last run."""
        live, history = self.cluster_version, mappings(self.cluster_version, "status", "history")
        return (
            bool(history)
            and is_completed(history[0])
            and not holds(live, "Progressing")
            and condition(live, "Failing").get("status", "False") == "False"
            and all(
                holds(operator, "Available") and not holds(operator, "Degraded")
                for operator in self.operators
            )
        )


async def read_standing(access: ConnectionOptions) -> Standing:
    async with connect(access) as client:
        context = client.transport.credentials.context
        try:
            live = await client.get(CLUSTER_VERSIONS, NAME)
            if live is None:
                return Standing(context, None, [], None)
            return Standing(
                context, live, *await asyncio.gather(client.list(CLUSTER_OPERATORS), read_writer(client))
            )
        except KubeError as error:
            raise UsageError(f'cannot read the cluster of the context "{context}": {error}') from None


async def read_timeline(access: ConnectionOptions) -> list[Json]:
    async with connect(access) as client:
        journal = await read_journal(client)
    if why := journal.unreadable.get(TIMELINE):
        raise CvoError(f"cannot read the journal's {name_of(TIMELINE)}: {why}")
    return journal.timeline


async def read_writer(client: Client) -> str | None:
    try:
        lease = await client.get(LEASES, NAME, HOME)
    except ApiError as error:
        return f"unknown: {error}"
    return holder_of(lease) if lease and holder_of(lease) and seconds_left(lease) > 0 else None
