"""Finds the releases that a cluster has."""

import asyncio

from cvo.errors import UsageError
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import CLUSTER_VERSIONS
from cvo.kube.retry import retry_transient
from cvo.objects import Json
from cvo.state.journal_format import Journal
from cvo.state.names import ReleaseRef
from cvo.state.store import StateStore


async def cluster_versions(client: Client) -> dict[ReleaseRef, Json]:
    """In the order of their names."""
    try:
        found = await retry_transient(lambda: client.list(CLUSTER_VERSIONS))
    except ApiError as error:
        if error.code == 404:
            return {}
        raise
    return {ReleaseRef(live["metadata"]["name"]): live for live in found}


async def journals_of_others(client: Client, ref: ReleaseRef) -> dict[ReleaseRef, Journal]:
    others = [other for other in await cluster_versions(client) if other != ref]
    journals = await asyncio.gather(*(StateStore(client, other).read_journal() for other in others))
    return dict(zip(others, journals, strict=True))


async def no_such_release(client: Client, ref: ReleaseRef, first_step: str = "apply") -> UsageError:
    """The error for a release that the cluster lacks. It lists those that exist."""
    context = client.transport.credentials.context
    if not (names := [other.name for other in await cluster_versions(client) if other != ref]):
        return UsageError(
            f'no release has been applied to the context "{context}"', f"See `cvo {first_step} --help`."
        )
    which = "without a name" if ref.is_default else f'named "{ref.name}"'
    return UsageError(
        f'the context "{context}" has no release {which}', f"Its releases, for --name: {', '.join(names)}."
    )
