"""One run of `cvo uninstall`: take the Lease, remove the release step by step, and then cvo's own state."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from cvo.apply.managed_fields import KEEPER
from cvo.concurrency import run_until
from cvo.engine.bus import EventBus
from cvo.engine.context import ClusterContext, open_cluster
from cvo.engine.events import Result
from cvo.engine.uninstall import leave, own_state
from cvo.engine.uninstall.model import uid_of
from cvo.engine.uninstall.preview import UninstallOptions, UninstallPreview, examine, preview
from cvo.engine.uninstall.remove import AGAIN
from cvo.engine.uninstall.teardown import Teardown
from cvo.engine.uninstall.waiter import Waiter
from cvo.errors import CvoError, RefusedError, UsageError
from cvo.kube.client import Client
from cvo.kube.errors import first_cause, needing_rights
from cvo.kube.lease import Lease, is_resident
from cvo.kube.resources import LEASES, NAMESPACES
from cvo.objects import Identity, is_terminating
from cvo.state.names import ReleaseRef


@dataclass(slots=True)
class UninstallOutcome:
    """Filled in as the run goes on, so that it is true however that ends."""

    result: Result = Result.FAILED
    seconds: float = 0
    deleted: list[Identity] = field(default_factory=list)
    also_kept: dict[Identity, str] = field(default_factory=dict)
    """What all releases share, where another has begun to use it since the preview."""


async def look(client: Client, ref: ReleaseRef, options: UninstallOptions, bus: EventBus) -> UninstallPreview:
    """It writes nothing."""
    try:
        async with asyncio.timeout(options.timeout), open_cluster(client, ref, bus) as cluster:
            with needing_rights():
                found = await preview(cluster, options)
                if holder := await cluster.store.read_lease_holder():
                    found.warnings.append(f"{holder} holds the Lease. While it runs, an uninstall is refused")
                return found
    except TimeoutError:
        raise CvoError("timed out while reading the cluster", "Nothing was deleted.") from None
    except BaseExceptionGroup as errors:
        raise first_cause(errors) from None


class Uninstall:
    def __init__(self, client: Client, ref: ReleaseRef, options: UninstallOptions, bus: EventBus) -> None:
        self.outcome = UninstallOutcome()
        self._client, self._ref, self._options, self._bus = client, ref, options, bus
        self._lease = Lease(client, ref.namespace, ref.name)
        self._waiter = Waiter(client, bus.info)

    async def run(self, agree: Callable[[UninstallPreview], None], stop: asyncio.Event) -> None:
        """Raises unless all is gone. `agree` sees what is about to be done, and may raise."""
        limit, began = asyncio.timeout(self._options.timeout), time.monotonic()
        try:
            with suppress(TimeoutError):
                async with limit:
                    await run_until(stop, self._run(agree))
        except BaseExceptionGroup as errors:
            raise first_cause(errors) from None
        finally:
            await self._lease.release()
            self.outcome.seconds = time.monotonic() - began
        if self.outcome.result is not Result.COMPLETED:
            self.outcome.result = Result.TIMED_OUT if limit.expired() else Result.INTERRUPTED
            raise self._unfinished("timed out" if limit.expired() else "interrupted")

    def _unfinished(self, how: str) -> CvoError:
        for task, blocked in self._bus.progress.blocked.items():
            return CvoError(
                f"{how}, waiting for the hook {task.identity}: {blocked.blocker.description}",
                AGAIN.capitalize(),
            )
        if not (what := self._waiter.waiting_for):
            return CvoError(how, AGAIN.capitalize())
        advice = "If a finalizer holds it, see the log of the operator that set it. Then"
        return CvoError(f"{how}, waiting for the deletion of {what}", f"{advice} {AGAIN}")

    async def _run(self, agree: Callable[[UninstallPreview], None]) -> None:
        lease, ref, transport = self._lease, self._ref, self._client.transport
        async with open_cluster(self._client, ref, self._bus, lease) as cluster, asyncio.TaskGroup() as group:
            with needing_rights():
                try:
                    findings = await examine(cluster, self._options)
                    if findings.only_state and await self._await_namespace(cluster, agree):
                        return
                except UsageError:
                    # A live writer may not have stored all of it yet. It is read again with the Lease.
                    if not await cluster.store.read_lease_holder():
                        raise
                await self._acquire()
            renewing = group.create_task(lease.keep())
            # The last holder of the Lease may have changed anything until a moment ago.
            agree(found := await preview(cluster, self._options))
            if not found.findings.only_state:
                await Teardown(cluster, found, self._waiter, self.outcome.deleted).run()
            # Not the cluster's client: that would take a missing ClusterVersion for a restore of etcd.
            keeper = Client(transport, lease.guard_write, KEEPER)
            shared = [each for each in found.state if each in own_state.SHARED]
            kept = [*found.verdicts.staying.values()]
            for failure in await leave.let_go(keeper, found.survey, kept):
                self._bus.warn(failure)
            own = [each for each in found.state if each not in (*shared, own_state.lease_of(ref))]
            await leave.delete_state(keeper, found.survey, own, self._waiter)
            self.outcome.deleted += own
            await self._leave_shared(found, leave.SharedState(self._client, found.survey, shared), renewing)
        self.outcome.result = Result.COMPLETED

    async def _await_namespace(
        self, cluster: ClusterContext, agree: Callable[[UninstallPreview], None]
    ) -> bool:
        """Whether an earlier try has deleted cvo's namespace, in which no Lease can be taken any more."""
        home = await self._client.get_metadata(NAMESPACES, self._ref.namespace)
        if not home or not is_terminating(home):
            return False
        agree(await preview(cluster, self._options))
        await self._waiter.until_gone({own_state.HOME: uid_of(home)}, {NAMESPACES.type: NAMESPACES})
        self.outcome.result = Result.COMPLETED
        return True

    async def _acquire(self) -> None:
        ref = self._ref
        try:
            await self._lease.acquire(self._bus.info)
        except RefusedError as refusal:
            lease = await self._client.get(LEASES, ref.name, ref.namespace)
            if not (lease and is_resident(lease)):
                raise
            raise RefusedError(
                str(refusal),
                "It would put back all that is deleted. Stop it first: end its `cvo start`, or scale its "
                f"Deployment to 0 (`kubectl -n {ref.namespace} get deployments`). Then run this again.",
            ) from None

    async def _leave_shared(
        self, found: UninstallPreview, shared: leave.SharedState, renewing: "asyncio.Task[None]"
    ) -> None:
        """The Lease is the last sign of an unfinished uninstall. It goes with the namespace, if that goes."""
        await shared.mark()
        for identity in own_state.SHARED:
            if identity == own_state.HOME:
                renewing.cancel()  # Or it would create the Lease and its namespace again.
                await asyncio.wait([renewing])
            if identity in found.state and await shared.delete(identity, self._waiter):
                self.outcome.deleted.append(identity)
        lease = own_state.lease_of(self._ref)
        if own_state.HOME not in self.outcome.deleted:
            await leave.delete_state(self._client, found.survey, [lease], self._waiter)
        self.outcome.deleted.append(lease)
        self.outcome.also_kept = shared.kept
