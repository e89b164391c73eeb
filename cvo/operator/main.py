"""The life of `cvo start`: serve, stand by for the Lease, lead, and hand over in good order."""

import asyncio
from contextlib import AsyncExitStack, suppress

from cvo.engine import events
from cvo.engine.bus import EventBus
from cvo.engine.survey import survey
from cvo.errors import UsageError
from cvo.kube import lease as leases
from cvo.kube.client import Client, connect
from cvo.kube.credentials import ConnectionOptions
from cvo.kube.discovery import Discovery
from cvo.kube.errors import KubeError, first_cause
from cvo.kube.resources import INFRASTRUCTURES
from cvo.kube.retry import retry_transient
from cvo.objects import dig
from cvo.operator.controller import Controller
from cvo.operator.event_recorder import EventRecorder
from cvo.operator.memory import keep_trim
from cvo.operator.metrics.collector import Metrics
from cvo.operator.retrieval import Retriever
from cvo.operator.server.endpoints import serving
from cvo.operator.settings import Settings
from cvo.payload.release import LoadedRelease
from cvo.payload.selection import Payload
from cvo.state import install

_CONNECT_SECONDS = 5
# Within a pod's default grace period, with time left to release the Lease.
_CLOSING_SECONDS = 10


async def run_operator(
    access: ConnectionOptions,
    release: LoadedRelease,
    settings: Settings,
    emit: events.Emit,
    stop: asyncio.Event,
) -> None:
    """Returns once `stop` is set. `release` is the operator's own."""
    work = asyncio.create_task(_reside(access, release, settings, emit))
    stopping = asyncio.create_task(stop.wait())
    await asyncio.wait((work, stopping), return_when="FIRST_COMPLETED")
    stopping.cancel()
    work.cancel()
    try:
        with suppress(asyncio.CancelledError):
            await work
    except (BaseExceptionGroup, KubeError) as error:
        raise first_cause(error) from None


async def _reside(
    access: ConnectionOptions, release: LoadedRelease, settings: Settings, emit: events.Emit
) -> None:
    metrics = Metrics(release)
    stream = EventBus(emit, metrics)
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(connect(access, patience=_CONNECT_SECONDS))
        credentials = client.transport.credentials
        stream(events.Announced(credentials.context, credentials.server, f"Starting with {release.version}"))
        try:
            # What is wrong with the flags must be said now, not on some later day when this one leads.
            own = (await survey(client, Discovery(client), settings.choices, release)).payload
            for warning in Retriever(client, own, allow_unsigned=settings.updates.allow_unsigned).warnings:
                stream(events.Warned(warning))
            lease = leases.Lease(client, install.HOME, install.NAME, await _timings(client, settings))
            if settings.listening:
                server = serving(
                    settings.listening, client, metrics.render, lambda: _why_not_ready(lease), stream
                )
                await stack.enter_async_context(server)
            await retry_transient(lambda: install.ensure_namespace(client))
            await stack.enter_async_context(lease.watch().running())
            stack.push_async_callback(lease.release)
            await lease.stand_by(lambda text: stream(events.Noted(text)))
        except KubeError as error:
            raise UsageError(
                f"cannot work in this cluster: {error}", "cvo needs cluster-admin rights."
            ) from None
        await _lead(Client(client.transport, lease.permit), lease, own, settings, stream, metrics)


async def _lead(
    client: Client,
    lease: leases.Lease,
    own: Payload,
    settings: Settings,
    stream: EventBus,
    metrics: Metrics,
) -> None:
    notices = EventRecorder(client, lease.identity)
    leader = Controller(client, own, settings, stream, metrics)
    stream.consumers.append(notices)
    stream(events.Milestone(f"{lease.identity} became leader", "LeaderElection"))
    try:
        async with asyncio.TaskGroup() as group:
            for work in (
                lease.keep(lambda text: stream(events.Milestone(text, "LeaderElection", warning=True))),
                notices.run(),
                leader.run(),
                keep_trim(),
            ):
                group.create_task(work)
    finally:
        if lease.may_write():
            stream(events.Milestone(f"{lease.identity} stopped leading", "LeaderElection"))
            with suppress(TimeoutError):
                async with asyncio.timeout(_CLOSING_SECONDS):
                    await asyncio.gather(leader.flush(), notices.flush(), return_exceptions=True)


async def _timings(client: Client, settings: Settings) -> leases.Timings:
    if settings.lease_duration:
        return leases.RESIDENT.scaled_to(settings.lease_duration)
    infrastructure = await retry_transient(lambda: client.get(INFRASTRUCTURES, "cluster"))
    alone = dig(infrastructure, "status", "controlPlaneTopology") == "SingleReplica"
    return leases.RESIDENT_ON_ONE_NODE if alone else leases.RESIDENT


def _why_not_ready(lease: leases.Lease) -> str:
    """One that stands by is ready too, or a rolling update could never replace the leader."""
    return "" if lease.watch().live else "not in touch with the API server"
