"""Reads what `cvo status` and `cvo history` show."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cvo.errors import CvoError, UsageError
from cvo.health.check_types import Blocker
from cvo.health.checks_by_kind import is_optional, judge
from cvo.kube.client import Client, connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.kube.discovery import Discovery
from cvo.kube.errors import ApiError, KubeError
from cvo.kube.resources import CLUSTER_OPERATORS, CLUSTER_VERSIONS
from cvo.objects import Identity, Json
from cvo.redact import Redactor
from cvo.state.journal_format import PLAN, TIMELINE, Journal
from cvo.state.live_objects import LiveObjects
from cvo.state.live_secrets import hide_live_secrets
from cvo.state.names import DEFAULT_REF, ReleaseRef
from cvo.state.own_operators import is_own_operator
from cvo.state.release_notes import uninstall_began
from cvo.state.releases import cluster_versions, no_such_release
from cvo.state.store import StateStore
from cvo.state.timeline import JournalTimeline
from cvo.status.object_health import expected, fault_of, not_awaited, why_not_verified
from cvo.status.release_health import is_complete, unhealthy_operators, unusual_conditions


@dataclass(frozen=True, slots=True)
class StatusSummary:
    context: str
    cluster_version: Json | None = None
    operators: list[Json] = field(default_factory=list)
    lease_holder: str | None = None
    unhealthy: dict[str, Blocker] = field(default_factory=dict)
    """By operator. They are judged live: with no resident, the conditions are as old as the last run."""
    faults: dict[Identity, Blocker] = field(default_factory=dict)
    """The other objects of a completed release that are missing or do not work."""
    not_verified: dict[Identity, str] = field(default_factory=dict)
    other_releases: list[str] = field(default_factory=list)
    """Their names, where the cluster has no default release."""

    @property
    def healthy(self) -> bool:
        failing = unusual_conditions(self.cluster_version, "Failing")
        wrong = failing or self.unhealthy or self.faults or uninstall_began(self.cluster_version)
        return is_complete(self.cluster_version) and not wrong


async def read_release(client: Client, ref: ReleaseRef) -> tuple[Json | None, list[str]]:
    """Its ClusterVersion, or else the names of the other releases. Only the default one may be absent."""
    with _reading(client.transport.credentials.context):
        if live := await client.get(CLUSTER_VERSIONS, ref.name):
            return live, []
        if not ref.is_default:
            raise await no_such_release(client, ref)
        try:
            return None, [other.name for other in await cluster_versions(client) if other != ref]
        except ApiError:  # Someone may have the right to read one, and not to list them.
            return None, []


async def read_status(
    connection: ConnectionOptions, warn: Callable[[str], None], ref: ReleaseRef = DEFAULT_REF
) -> StatusSummary:
    async with connect(connection) as client:
        context, store = client.transport.credentials.context, StateStore(client, ref)
        live, others = await read_release(client, ref)
        if live is None:
            return StatusSummary(context, other_releases=others)
        with _reading(context):
            operators, holder, journal = await asyncio.gather(
                client.list(CLUSTER_OPERATORS), store.read_lease_holder(), store.read_journal()
            )
        operators = [each for each in operators if is_own_operator(each, ref, journal.plan)]
        redactor = await _redactor(client, journal, warn, ref)
        objects = LiveObjects(client, Discovery(client), journal.plan.namespace if journal.plan else "")
        await objects.read(expected(live, journal.plan))
    for gap in objects.gaps:
        warn(redactor.text(f"could not read {gap}"))
    read = sorted([*objects.missing, *objects.whole], key=lambda task: task.index)
    observed = {task: objects.observe(task) if task in objects.whole else None for task in read}
    everything = bool(journal.plan and journal.plan.wait_for_all)
    faults = {
        t.identity: f for t, each in observed.items() if (f := fault_of(t, each, everything=everything))
    }
    for task, each in observed.items():
        if each and task.identity not in faults and is_optional(task) and (blocker := judge(each)):
            warn(redactor.text(not_awaited(blocker)))
    doubts = {
        task.identity: why_not_verified(entry.not_verified, observed.get(task), store.ref.field_manager)
        for task in (expected(live, journal.plan) if everything else ())
        if task.identity not in faults and (entry := journal.inventory.get(task.identity))
    }
    plan_unreadable = store.ref.journal(PLAN) in journal.unreadable
    unhealthy = unhealthy_operators(live, operators, journal.plan, plan_unreadable=plan_unreadable)
    return redactor.scrub(
        StatusSummary(
            context, live, operators, holder, unhealthy, faults, {k: why for k, why in doubts.items() if why}
        )
    )


async def read_history(
    connection: ConnectionOptions, warn: Callable[[str], None], ref: ReleaseRef = DEFAULT_REF
) -> StatusSummary:
    """With only the ClusterVersion."""
    async with connect(connection) as client:
        context, (live, others) = client.transport.credentials.context, await read_release(client, ref)
        with _reading(context):
            journal = await StateStore(client, ref).read_journal() if live else Journal()
        redactor = await _redactor(client, journal, warn, ref)
        return redactor.scrub(StatusSummary(context, live, other_releases=others))


async def read_timeline(
    connection: ConnectionOptions, warn: Callable[[str], None], ref: ReleaseRef = DEFAULT_REF
) -> tuple[JournalTimeline, list[str]]:
    """With the names of the other releases, where there is no timeline."""
    async with connect(connection) as client:
        journal = await StateStore(client, ref).read_journal()
        if why := journal.unreadable.get(name := ref.journal(TIMELINE)):
            raise CvoError(f"cannot read the journal's {name}: {why}")
        others = [] if journal.timeline.entries else (await read_release(client, ref))[1]
        redactor = await _redactor(client, journal, warn, ref)
    return JournalTimeline(redactor.scrub(journal.timeline.entries)), others


@contextmanager
def _reading(context: str) -> Iterator[None]:
    try:
        yield
    except KubeError as error:
        raise UsageError(f'cannot read the cluster of the context "{context}": {error}') from None


async def _redactor(
    client: Client, journal: Journal, warn: Callable[[str], None], ref: ReleaseRef
) -> Redactor:
    for gap in await hide_live_secrets(redactor := Redactor(), client, journal, ref=ref):
        warn(f"could not read {gap}")
    return redactor
