"""Holds a component's task until its turn: a post hook, or an object that a webhook has to see."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial

from cvo.engine.context import ClusterContext
from cvo.engine.error_triage import DEPENDENCY_PENDING
from cvo.engine.events import TaskBlocked, TaskCleared
from cvo.engine.manifest_applier import Applier
from cvo.engine.preflight import CheckedRelease
from cvo.engine.retry import RetryPolicy
from cvo.engine.scheduler import TaskFailedError, WorkerSlot
from cvo.health.check_types import Blocker, Severity
from cvo.kube.errors import KubeError
from cvo.kube.resources import Resource
from cvo.kube.retry import backoff
from cvo.objects import dig, mappings
from cvo.payload.kinds import is_built_in
from cvo.payload.task import Task
from cvo.plan.admission import Admission, Admissions
from cvo.plan.graph import Mode

SECONDS_TO_ANSWER = 15
"""For a webhook that the server may skip, once its pods are ready."""

_NO_CA = "it has no caBundle"
_ENDPOINT_SLICES = Resource("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", True)


class ComponentOrder:
    def __init__(
        self, cluster: ClusterContext, release: CheckedRelease, applier: Applier, retry: RetryPolicy
    ) -> None:
        self._client, self._bus, self._applier, self._retry = cluster.client, cluster.bus, applier, retry
        self._plan, self._admissions = release.plan, Admissions(release.payload, release.plan)
        self._waits = release.options.wait_workloads and release.plan.mode is not Mode.RECONCILE
        self._checked: set[tuple[Task, str]] = set()

    async def before_hook(self, hook: Task, slot: WorkerSlot) -> None:
        """A post hook waits until all the rest of its component is ready."""
        if hook.hook and hook.hook.post:
            chain = self._plan.graph.chain_of(hook)
            await slot.idle(self._until_finished([t for t in chain if t.index < hook.index and t.applies]))

    async def before_object(self, task: Task, slot: WorkerSlot) -> None:
        if is_built_in(task.type) or not self._admissions:
            return
        resource = await self._retry.retry(task, slot, partial(self._applier.resource_of, task))
        for admission in self._admissions.of(task, resource.plural):
            if unfinished := self._unfinished(admission.workloads):
                self._block(task, admission, f"{unfinished[0].identity} is not ready")
                await slot.idle(self._until_finished(unfinished))
            # The server refuses the object until any other webhook has answered, and it is sent again.
            if self._waits and admission.webhook.get("failurePolicy") == "Ignore":
                await slot.idle(self._until_reachable(task, admission))
        self._bus(TaskCleared(task))

    def _unfinished(self, tasks: Sequence[Task]) -> list[Task]:
        progress = self._bus.progress
        return [task for task in tasks if task not in progress.finished and task not in progress.skipped]

    async def _until_finished(self, tasks: Sequence[Task]) -> None:
        changed, blocked = asyncio.Event(), self._bus.progress.blocked
        with self._bus.subscribed(lambda _: changed.set()):
            while tasks := self._unfinished(tasks):
                if not self._retry.forever and any(
                    t in blocked and blocked[t].blocker.terminal for t in tasks
                ):
                    raise TaskFailedError
                changed.clear()
                await changed.wait()

    async def _until_reachable(self, task: Task, admission: Admission) -> None:
        key = admission.configuration, admission.name
        deadline, tries = time.monotonic() + SECONDS_TO_ANSWER, 0
        while key not in self._checked and (why := await self._why_unreachable(admission)):
            # A chart may give its webhook a certificate only in a post hook.
            if admission.has_post_hooks and why is _NO_CA:
                break
            if time.monotonic() > deadline:
                self._bus.warn(
                    f"the webhook {admission.name} cannot answer, since {why}. Its failurePolicy is Ignore, "
                    f"so {task.identity} and others are applied without it"
                )
                break
            self._block(task, admission, why)
            await asyncio.sleep(backoff(tries := tries + 1))
        self._checked.add(key)

    async def _why_unreachable(self, admission: Admission) -> str:
        if not (service := dig(admission.webhook, "clientConfig", "service")):
            return ""
        try:
            configuration = admission.configuration
            live = await self._client.get(await self._applier.resource_of(configuration), configuration.name)
            selector = {"labelSelector": f"kubernetes.io/service-name={service['name']}"}
            slices = await self._client.list(_ENDPOINT_SLICES, service["namespace"], selector)
        except KubeError as error:
            return str(error)
        if not any(dig(e, "conditions", "ready") for each in slices for e in mappings(each, "endpoints")):
            return f"the Service {service['namespace']}/{service['name']} has no ready endpoint"
        own = (each for each in mappings(live, "webhooks") if each.get("name") == admission.name)
        return "" if any(dig(each, "clientConfig", "caBundle") for each in own) else _NO_CA

    def _block(self, task: Task, admission: Admission, why: str) -> None:
        message = f"{task} needs the webhook {admission.name}"
        ref = admission.configuration.identity.ref
        self._bus(TaskBlocked(task, Blocker(DEPENDENCY_PENDING, Severity.WAIT, ref, message, detail=why)))
