"""The life of `cvo start`: serve, wait for the Lease, lead, and hand over cleanly."""

import asyncio
from contextlib import AsyncExitStack, suppress

from cvo.concurrency import run_to_end, run_until
from cvo.engine import events, preflight
from cvo.engine.bus import EventBus
from cvo.engine.context import ClusterContext, open_cluster
from cvo.engine.ownership_check import check_names
from cvo.kube import lease as leases
from cvo.kube.client import Client, connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.kube.errors import KubeError, first_cause, needing_rights
from cvo.kube.resources import INFRASTRUCTURES
from cvo.kube.retry import retry_transient
from cvo.objects import dig
from cvo.operator.controller import run_controller
from cvo.operator.event_recorder import EventRecorder
from cvo.operator.metrics.collector import Metrics
from cvo.operator.server.endpoints import serving
from cvo.operator.settings import Settings
from cvo.operator.verify_and_pull import Retriever
from cvo.payload.release import LoadedRelease
from cvo.payload.selected_payload import Payload
from cvo.state import own_crds
from cvo.state.restore import RestoredError

_CONNECT_SECONDS = 5
_LAST_EVENTS_SECONDS = 4


async def run_operator(
    connection: ConnectionOptions,
    release: LoadedRelease,
    settings: Settings,
    bus: EventBus,
    stop: asyncio.Event,
) -> None:
    """Returns once `stop` is set. `release` is the operator's own."""
    while not stop.is_set():
        try:
            await run_until(stop, _run(connection, release, settings, bus))
        except (BaseExceptionGroup, KubeError) as error:
            if not (isinstance(error, BaseExceptionGroup) and error.subgroup(RestoredError)):
                raise first_cause(error) from None
            bus.record("ClusterRestored", f"{RestoredError()}; deciding again", warning=True)


async def _run(
    connection: ConnectionOptions, release: LoadedRelease, settings: Settings, bus: EventBus
) -> None:
    metrics, ref = Metrics(release, bus.progress, bus.redactor, settings.ref), settings.ref
    async with AsyncExitStack() as stack:
        stack.enter_context(bus.subscribed(metrics))
        client = await stack.enter_async_context(connect(connection, retry_seconds=_CONNECT_SECONDS))
        credentials = client.transport.credentials
        bus(events.Announced(credentials.context, credentials.server, f"Starting with {release.version}"))
        with needing_rights():
            # What is wrong with the flags must be said now, not on some later day when this one leads.
            async with open_cluster(client, ref, bus) as cluster:
                proposal = await preflight.propose(cluster, settings.load_options, release)
                own = proposal.payload
                if not proposal.state.history:  # Otherwise it may never be applied, so the controller checks.
                    await preflight.field_check(cluster, own, settings.rollout).before_rollout()
                    await check_names(cluster, settings.rollout.take_from)
            for warning in Retriever(client, own, allow_unsigned=settings.updates.allow_unsigned).warnings:
                bus.warn(warning)
            lease = leases.Lease(client, ref.namespace, ref.name, await _timings(client, settings))
            if settings.listen:
                server = serving(settings.listen, client, metrics.render, lambda: _why_not_ready(lease), bus)
                await stack.enter_async_context(server)
            await retry_transient(lambda: own_crds.ensure_namespace(client))
            await stack.enter_async_context(lease.informer().running())
            stack.push_async_callback(lease.release)
            await lease.stand_by(bus.info)
        await _lead(client, lease, own, settings, bus, metrics)


async def _lead(
    client: Client, lease: leases.Lease, own: Payload, settings: Settings, bus: EventBus, metrics: Metrics
) -> None:
    writer = Client(client.transport, lease.guard_write, settings.ref.field_manager)
    recorder = EventRecorder(writer, settings.ref, lease.identity)
    with bus.subscribed(recorder):
        bus.record("LeaderElection", f"{lease.identity} became leader")
        try:
            async with (
                open_cluster(client, settings.ref, bus, lease) as cluster,
                asyncio.TaskGroup() as group,
            ):
                group.create_task(_keep(lease, cluster))
                group.create_task(recorder.run())
                await run_controller(cluster, own, settings, metrics)
        finally:
            if lease.may_write():
                bus.record("LeaderElection", f"{lease.identity} stopped leading")
                await run_to_end(_LAST_EVENTS_SECONDS, recorder.flush())


async def _keep(lease: leases.Lease, cluster: ClusterContext) -> None:
    try:
        await lease.keep(lambda text: cluster.bus.record("LeaderElection", text, warning=True))
    except leases.LeaseLostError:
        with suppress(KubeError):  # A restore of etcd brings back an earlier holder, too.
            await cluster.store.cluster_version.confirm()
        raise


async def _timings(client: Client, settings: Settings) -> leases.Timings:
    if settings.lease_duration:
        return leases.RESIDENT.scaled_to(settings.lease_duration)
    infrastructure = await retry_transient(lambda: client.get(INFRASTRUCTURES, "cluster"))
    alone = dig(infrastructure, "status", "controlPlaneTopology") == "SingleReplica"
    return leases.RESIDENT_ON_ONE_NODE if alone else leases.RESIDENT


def _why_not_ready(lease: leases.Lease) -> str:
    """One that stands by is ready too, or a rolling update could never replace the leader."""
    return "" if lease.informer().live else "not in touch with the API server"
