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

PASSING = ("RemoteFailed", "ResponseFailed", "ResponseInvalid")
"""Reasons that are transient: the cached updates are kept."""


class Question(NamedTuple):
    service: str
    channel: str
    cluster_id: str
    version: str
    architecture: str
    to_multi: bool = False


async def ask(question: Question, egress: http.EgressConfig) -> Offers:
    url = url_of(question)
    try:
        content = await http.get(
            url, egress, limit=MAX_SIZE, seconds=SECONDS, headers={"Accept": "application/json"}
        )
        return await asyncio.to_thread(
            read_offers, content, question.version, question.channel, to_multi=question.to_multi
        )
    except WebError as error:
        reason = "ResponseFailed" if isinstance(error, StatusError | BodyError) else "RemoteFailed"
        problem = UpdatesError(reason, str(error))
    except UpdatesError as error:
        problem = error
    raise UpdatesError(problem.reason, f"Unable to retrieve available updates: {problem}")


def url_of(question: Question) -> str:
    """Raises UpdatesError if the service, channel or cluster ID is missing or invalid."""
    if question.service and not is_url(question.service):
        raise UpdatesError("InvalidURI", "failed to parse update service URL: it is not an http or https URL")
    try:
        cluster_id = str(uuid.UUID(question.cluster_id))
    except ValueError:
        if question.channel:
            raise UpdatesError(
                "InvalidID", f'invalid cluster ID: "{question.cluster_id}" is not a UUID'
            ) from None
    if not question.channel:
        raise UpdatesError("NoChannel", "The update channel has not been configured.")
    if not question.service:
        raise UpdatesError("NoUpstream", "No update service has been configured. Set spec.upstream to one.")
    parts = urlsplit(question.service)
    ours = {
        "arch": question.architecture,
        "channel": question.channel,
        "id": cluster_id,
        "version": question.version,
    }
    theirs = [pair for pair in parse_qsl(parts.query, keep_blank_values=True) if pair[0] not in ours]
    return parts._replace(
        query=urlencode(sorted([*theirs, *ours.items()], key=lambda pair: pair[0]))
    ).geturl()
