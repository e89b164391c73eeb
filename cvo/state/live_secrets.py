"""Tells a redactor of the release's Secrets, as the cluster holds them."""

import asyncio
from collections.abc import Iterable

from cvo.kube.client import Client
from cvo.kube.errors import KubeError
from cvo.kube.resources import SECRETS
from cvo.objects import SECRET, Identity
from cvo.redact import Redactor
from cvo.state.journal_format import INVENTORY, PLAN, Journal
from cvo.state.names import DEFAULT_REF, ReleaseRef
from cvo.text import counted

_AT_ONCE = 16
_SECONDS = 10


async def hide_live_secrets(
    redactor: Redactor,
    client: Client,
    journal: Journal,
    more: Iterable[Identity] = (),
    ref: ReleaseRef = DEFAULT_REF,
) -> list[str]:
    """Those that the journal names, of this release or an earlier one, and any among `more`.

    Returns what could not be read, in words that follow "could not read".
    """
    named = {*more, *(identity for identity, entry in journal.inventory.items() if not entry.deleted)}
    if plan := journal.plan:
        named.update(task.identity for task in (*plan.tasks, *plan.excluded))
        redactor.add_public([plan.version, plan.image])
    redactor.add_public(identity.ref for identity in named)
    secrets = sorted(identity for identity in named if identity.type == SECRET)
    unread, pool = dict.fromkeys(secrets, f"no answer in {_SECONDS}s"), asyncio.Semaphore(_AT_ONCE)

    async def read(identity: Identity) -> None:
        namespace = identity.namespace or client.transport.credentials.namespace
        try:
            async with pool:
                if live := await client.get(SECRETS, identity.name, namespace):
                    redactor.add_secret(identity, live)
            del unread[identity]
        except KubeError as error:
            unread[identity] = str(error)

    try:
        async with asyncio.timeout(_SECONDS):
            await asyncio.gather(*map(read, secrets))
    except TimeoutError:
        pass
    gaps = []
    if journal.unreadable.keys() & {ref.journal(PLAN), ref.journal(INVENTORY)}:
        gaps.append("the journal's list of Secrets, so a message that quotes one may not be masked")
    if unread:
        count, why = counted(len(unread), "Secret"), next(iter(unread.values()))
        gaps.append(f"{count} of the release, so a message that quotes one may not be masked: {why}")
    return gaps
