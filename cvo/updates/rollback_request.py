"""Asks the resident operator for a rollback, and follows it to its end."""

import asyncio
import time
from collections.abc import Callable

from cvo.errors import CvoError
from cvo.kube.client import Client
from cvo.kube.resources import CLUSTER_VERSIONS
from cvo.kube.retry import retry_transient
from cvo.objects import Json
from cvo.plan.model import Rollback
from cvo.state import rollbacks
from cvo.state.journal_format import Journal
from cvo.state.names import PAUSED_ANNOTATION, ROLLBACK_ANNOTATION, ReleaseRef
from cvo.state.pauses import is_paused
from cvo.state.store import StateStore
from cvo.status import spec
from cvo.status.spec import Request
from cvo.updates import upgrade_client

_POLL = 0.3
_HANDOVER_SECONDS = 60
_PRUNE_SECONDS = 90


async def request_rollback(
    client: Client, ref: ReleaseRef, request: Request, rollback: Rollback, report: Callable[[str], None]
) -> None:
    """Returns once it is complete. It lifts a pause."""
    live = await upgrade_client.read_cluster_version(client, ref)
    was_paused = is_paused(live)
    annotations = {
        ROLLBACK_ANNOTATION: rollbacks.as_annotation(request.image, rollback),
        PAUSED_ANNOTATION: None,
    }
    changes = {
        "metadata": {"annotations": annotations},
        "spec": {"desiredUpdate": spec.desired_update(request)},
    }
    live = await retry_transient(lambda: client.patch(CLUSTER_VERSIONS, live, changes), seconds=10)
    report("Asked the resident operator for the rollback" + (", and lifted its pause" if was_paused else ""))
    work = [
        asyncio.create_task(_follow(client, ref, live, request, rollback, report)),
        asyncio.create_task(_fail_with_no_operator(client, ref)),
    ]
    try:
        await next(asyncio.as_completed(work))
    finally:
        for task in work:
            task.cancel()


async def _fail_with_no_operator(client: Client, ref: ReleaseRef) -> None:
    """The bad release may have broken the operator itself."""
    seen = time.monotonic()
    while time.monotonic() - seen < _HANDOVER_SECONDS:
        await asyncio.sleep(5)
        if await retry_transient(lambda: upgrade_client.has_resident(client, ref)):
            seen = time.monotonic()
    raise CvoError("the resident operator has stopped", "Run the same command again, to go on without it.")


async def _follow(
    client: Client,
    ref: ReleaseRef,
    live: Json,
    request: Request,
    rollback: Rollback,
    report: Callable[[str], None],
) -> None:
    store = StateStore(client, ref)
    await upgrade_client.follow(client, live, request.image, None, report)
    # History cannot tell two releases apart that have the same version and image.
    while not _is_for(await store.read_journal(), rollback):
        await asyncio.sleep(_POLL)
    await upgrade_client.follow(client, live, request.image, None, lambda _: None)
    deadline = time.monotonic() + _PRUNE_SECONDS
    while (failed := rollbacks.unpruned((await store.read_journal()).timeline)) is None:
        if time.monotonic() > deadline:
            raise CvoError(f"{request.version} is applied, but the operator has not finished pruning")
        await asyncio.sleep(_POLL)
    if failed:
        causes = "; ".join(f"{record.object}: {record.message}" for record in failed)
        raise CvoError(
            f"{request.version} is applied, but not all is pruned: {causes}", "The operator tries again."
        )


def _is_for(journal: Journal, rollback: Rollback) -> bool:
    return bool(journal.plan and journal.plan.rollback and journal.plan.rollback.digest == rollback.digest)
