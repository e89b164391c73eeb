"""Asks the resident operator to pause or to go on, and waits until it has."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from cvo.errors import CvoError, RefusedError
from cvo.kube.client import Client
from cvo.kube.lease import holder_of, is_resident, seconds_left
from cvo.kube.resources import CLUSTER_VERSIONS, LEASES
from cvo.kube.retry import retry_transient
from cvo.objects import Json
from cvo.state.names import PAUSED_ANNOTATION, ReleaseRef
from cvo.state.pauses import is_paused, pause_request
from cvo.state.releases import no_such_release
from cvo.status import paused_condition
from cvo.times import format_duration, now, timestamp

_LOOK_AGAIN = 0.2
_RETRY_SECONDS = 10


@dataclass(frozen=True, slots=True)
class PauseOutcome:
    live: Json
    changed: bool
    """It was not as asked already."""
    resident: str | None
    """The resident operator that holds the Lease, if any."""


async def pause(client: Client, ref: ReleaseRef, seconds: float | None, *, dry_run: bool) -> PauseOutcome:
    live, lease = await _read(client, ref)
    if lease and not is_resident(lease):
        raise RefusedError(
            f"{holder_of(lease)} is working on the release, and only a resident operator can be paused",
            "Stop that command with Ctrl-C; it goes on when it is run again. Next time, pass --until LEVEL.",
        )
    changed = not is_paused(live)
    if dry_run:
        return PauseOutcome(live, changed, _resident(lease))
    if changed:
        live = await _annotate(client, live, timestamp(now(), "milliseconds"))

    def has_stopped(found: Json, lease: Json | None) -> bool:
        if not (request := pause_request(found)):
            raise CvoError("someone has lifted the pause meanwhile", f"See `{ref.command('status')}`.")
        return not lease or (is_resident(lease) and paused_condition.confirms(found, request))

    live, resident = await _confirmed(client, ref, seconds, has_stopped, "stopped")
    return PauseOutcome(live, changed, resident)


async def resume(client: Client, ref: ReleaseRef, seconds: float | None, *, dry_run: bool) -> PauseOutcome:
    live, lease = await _read(client, ref)
    changed = is_paused(live)
    if not (changed or lease) and (stop := paused_condition.stop_of(live)):
        raise RefusedError(
            f"the release was stopped after level {stop.level} by --until, and no resident operator runs",
            f"To go on, run `{ref.command('apply')}` again without --until.",
        )
    if dry_run:
        return PauseOutcome(live, changed, _resident(lease))
    if changed:
        await _annotate(client, live, None)

    def has_gone_on(found: Json, lease: Json | None) -> bool:
        if is_paused(found):
            raise CvoError("someone has paused it again meanwhile", f"See `{ref.command('status')}`.")
        return not (_resident(lease) and paused_condition.shows_request(found))

    live, resident = await _confirmed(client, ref, seconds, has_gone_on, "gone on")
    if paused_condition.shows_request(live):  # No resident is there to take it out of the status.
        status = paused_condition.without_pause(live["status"], now())
        live = await client.replace(CLUSTER_VERSIONS, live | {"status": status}, "status")
    return PauseOutcome(live, changed, resident)


async def _confirmed(
    client: Client,
    ref: ReleaseRef,
    seconds: float | None,
    is_done: Callable[[Json, Json | None], bool],
    what: str,
) -> tuple[Json, str | None]:
    """The Lease is read after the annotation is written: a resident that takes it later sees that first."""
    holder = "the resident operator"
    try:
        async with asyncio.timeout(seconds):
            while True:
                live, lease = await _read(client, ref)
                if is_done(live, lease):
                    return live, _resident(lease)
                holder = holder_of(lease)
                await asyncio.sleep(_LOOK_AGAIN)
    except TimeoutError:
        raise CvoError(
            f"the request is recorded, but {holder} has not confirmed in {format_duration(seconds or 0)} "
            f"that it has {what}",
            "It may have died, or be an operator that knows no pause: see its log. "
            "Run the same command to wait again.",
        ) from None


def _resident(lease: Json | None) -> str | None:
    return holder_of(lease) if lease and is_resident(lease) else None


async def _read(client: Client, ref: ReleaseRef) -> tuple[Json, Json | None]:
    """The ClusterVersion, and the Lease if that has a live holder."""
    live, lease = await asyncio.gather(
        retry_transient(lambda: client.get(CLUSTER_VERSIONS, ref.name), seconds=_RETRY_SECONDS),
        retry_transient(lambda: client.get(LEASES, ref.name, ref.namespace), seconds=_RETRY_SECONDS),
    )
    if not live:
        raise await no_such_release(client, ref)
    return live, lease if lease and holder_of(lease) and seconds_left(lease) > 0 else None


async def _annotate(client: Client, live: Json, value: str | None) -> Json:
    changes = {"metadata": {"annotations": {PAUSED_ANNOTATION: value}}}
    return await retry_transient(
        lambda: client.patch(CLUSTER_VERSIONS, live, changes), seconds=_RETRY_SECONDS
    )
