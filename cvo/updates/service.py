"""Fetches the update graph from an update service."""

import asyncio
import uuid
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from cvo.net import http
from cvo.net.errors import BodyError, StatusError, WebError
from cvo.status.spec import is_url
from cvo.updates.graph import Offers, UpdatesError, read_offers

MAX_SIZE = 32 * 2**20
SECONDS = 60

TRANSIENT_REASONS = ("RemoteFailed", "ResponseFailed", "ResponseInvalid")
"""Reasons that are transient: the cached updates are kept."""


class GraphQuery(NamedTuple):
    service: str
    channel: str
    cluster_id: str
    version: str
    architecture: str
    to_multi: bool = False


async def fetch_offers(query: GraphQuery, egress: http.EgressConfig) -> Offers:
    url = url_of(query)
    try:
        content = await http.get(
            url, egress, limit=MAX_SIZE, seconds=SECONDS, headers={"Accept": "application/json"}
        )
        return await asyncio.to_thread(
            read_offers, content, query.version, query.channel, to_multi=query.to_multi
        )
    except WebError as error:
        reason = "ResponseFailed" if isinstance(error, StatusError | BodyError) else "RemoteFailed"
        problem = UpdatesError(reason, str(error))
    except UpdatesError as error:
        problem = error
    raise UpdatesError(problem.reason, f"Unable to retrieve available updates: {problem}")


def url_of(query: GraphQuery) -> str:
    """Raises UpdatesError if the service, channel or cluster ID is missing or invalid."""
    if query.service and not is_url(query.service):
        raise UpdatesError("InvalidURI", "failed to parse update service URL: it is not an http or https URL")
    try:
        cluster_id = str(uuid.UUID(query.cluster_id))
    except ValueError:
        if query.channel:
            raise UpdatesError(
                "InvalidID", f'invalid cluster ID: "{query.cluster_id}" is not a UUID'
            ) from None
    if not query.channel:
        raise UpdatesError("NoChannel", "The update channel has not been configured.")
    if not query.service:
        raise UpdatesError("NoUpstream", "No update service has been configured. Set spec.upstream to one.")
    parts = urlsplit(query.service)
    ours = {
        "arch": query.architecture,
        "channel": query.channel,
        "id": cluster_id,
        "version": query.version,
    }
    theirs = [pair for pair in parse_qsl(parts.query, keep_blank_values=True) if pair[0] not in ours]
    return parts._replace(
        query=urlencode(sorted([*theirs, *ours.items()], key=lambda pair: pair[0]))
    ).geturl()
