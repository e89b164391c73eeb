"""Watches one install, and the steps that follow it, and records each stage for the rules G1 to G11."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from cvo.health.check_types import Health, Observed, State
from cvo.health.checks_by_kind import health_of
from cvo.health.pods import is_finished
from cvo.kube.discovery import Discovery
from cvo.kube.errors import KubeError
from cvo.kube.resources import CRDS
from cvo.kube.retry import retry_transient
from cvo.objects import CLUSTER_OPERATOR, POD, SECRET, WORKLOADS, Identity, Json, holds, is_terminating
from cvo.payload.kinds import Definition, is_built_in
from cvo.payload.manifests import Manifest
from cvo.testing.general.record import Stage
from cvo.testing.general.rest import awaits_lease, quiet_until
from cvo.testing.general.running import CRASH_LOOP
from cvo.testing.runtime import operator_pods
from cvo.testing.runtime.operator_pods import name_of, pods_of
from cvo.testing.runtime.samples import create_sample
from cvo.testing.runtime.session import Session

T = TypeVar("T")

_POLL = 0.1
_READ_SECONDS = 2


class Recorder:
    def __init__(self, session: Session) -> None:
        self.samples: dict[Identity, Manifest] = {}
        self._session, self._leases = session, operator_pods.Leases(session)
        self._first = len(session.activity.requests)
        self._requests = self._changes = 0
        self._began, self._rested = time.time(), True
        self._prompted = 0.0
        self.begin()

    def begin(self) -> None:
        """A new stage starts."""
        activity = self._session.activity
        activity.read()
        self._requests, self._changes = len(activity.requests), len(activity.changes)
        self._began = time.time()

    def expect_a_change(self) -> None:
        """The operator has been given something to do, so its silence is not rest."""
        self._prompted = time.time()

    async def create(self, samples: Sequence[Manifest]) -> None:
        session = self._session
        if samples:
            self.expect_a_change()
        for sample in (each for each in samples if each.identity.type == SECRET):
            session.redactor.add_secret(sample.identity, sample.body())
        for sample in samples:
            with session.redactor.masking_errors():
                placed = await create_sample(
                    session.client,
                    session.context.cleanup,
                    sample,
                    session.namespace,
                    session.thresholds.settle,
                )
            self.samples[placed.identity] = placed

    async def rest(
        self, *, watch: bool = False, insist: bool = False, stop: Callable[[], object] = lambda: False
    ) -> None:
        """Until the operators are up and have stopped changing things, or that is clearly not to be.

        With `watch`, until their pods have also stayed up for that threshold. See `quiet_until` for `insist`.
        """
        session, thresholds = self._session, self._session.thresholds
        await session.observer.catch_up()
        started = working_since = time.time()
        self._rested = False
        while True:
            session.activity.read()
            await self._leases.expire_abandoned()
            pods = operator_pods.new_enough(session, pods_of(session, session.operator_workloads()))
            if stop() or any(operator_pods.restarts_of(pod) >= CRASH_LOOP for pod in pods):
                return
            now = time.time()
            if not self._are_working(pods):
                working_since = now
                if now - started > thresholds.finish:
                    return
            elif now >= (until := self._quiet_until(pods, started, watch=watch, insist=insist)):
                # An operator that says that it has not finished gets longer.
                if now >= until + thresholds.watch - thresholds.hold or not await self._is_busy():
                    self._rested = True
                    return
            elif now - working_since > thresholds.settle + self._watch_for(pods):
                return
            await asyncio.sleep(_POLL)

    def _watch_for(self, pods: Sequence[Json]) -> float:
        session = self._session
        return max([session.thresholds.watch, *(operator_pods.first_probe_due(session, pod) for pod in pods)])

    def _are_working(self, pods: Sequence[Json]) -> bool:
        session, observer = self._session, self._session.observer
        # Those of each pod's present process.
        requests = [
            r for r in session.activity.requests[self._first :] if r.time > observer.last_restart(r.pod)
        ]
        states = {entry.name: entry.data for entry in observer.latest("workload")}
        for workload in session.operator_workloads().intersection(states):
            own = [pod for pod in pods if observer.workload_of(pod) == workload]
            if not states[workload]["rolled_out"] or not all(holds(pod, "Ready") for pod in own):
                return False
            if not own and states[workload]["wanted"]:
                return False
            names = set(map(name_of, own))
            silence = time.time() - max(map(observer.last_change, names), default=0)
            has_asked = not session.activity.audited or any(each.pod in names for each in requests)
            # With no probe, a process is ready long before it has loaded its libraries.
            if not has_asked and silence < session.thresholds.settle / 2:
                return False
            if awaits_lease(requests, names) and silence < session.thresholds.settle:
                return False
        return True

    def _quiet_until(self, pods: Sequence[Json], started: float, *, watch: bool, insist: bool) -> float:
        session, thresholds, activity = self._session, self._session.thresholds, self._session.activity
        names = set(map(name_of, pods))
        requests = [each for each in activity.requests[self._requests :] if each.pod in names]
        up_since = max(map(session.observer.last_change, names), default=0)
        leads = (each for each in requests if each.is_lease and each.is_write and each.succeeded)
        has_answered = (
            not self._prompted
            or not activity.audited
            or any(c.request.time > self._prompted for c in activity.changes[-1:])
        )
        return max(
            0 if has_answered else max(self._prompted, up_since) + thresholds.settle,
            quiet_until(requests, activity.changes[self._changes :], thresholds, insist=insist),
            up_since + (self._watch_for(pods) if watch else thresholds.hold),
            next((each.time for each in leads if each.time > up_since - thresholds.hold), 0)
            + thresholds.hold,
            started + thresholds.hold / 2,
        )

    async def _is_busy(self) -> bool:
        if not all(entry.data["rolled_out"] for entry in self._session.observer.latest("workload")):
            return True
        discovery = Discovery(self._session.client)
        with suppress(KubeError):
            for identity, sample in self.samples.items():
                found = await discovery.locate(identity, sample.api_version)
                if found and self._health(found[1]).state is State.IN_PROGRESS:
                    return True
        return False

    def _health(self, live: Json) -> Health:
        rules = (t for t in self._session.payloads[-1].tasks if t.rule and t.type == Identity.of(live).type)
        return health_of(Observed(live, next(rules, None)))

    async def look(self) -> Stage:
        """The stage so far."""
        session, activity = self._session, self._session.activity
        await session.observer.catch_up()
        activity.read()
        workloads, rollout = session.operator_workloads(), session.rollouts[-1]
        shipped = {task.identity: task for task in session.payloads[-1].tasks}
        created = {
            identity: request
            for request in activity.requests[self._first :]
            if request.workload in workloads and (identity := request.created) and not request.is_routine
            if identity not in shipped and identity not in self.samples
        }
        versions = {
            **{i: t.api_version for i, t in shipped.items() if t.stays and not t.create_only},
            **{identity: (request.stored or {})["apiVersion"] for identity, request in created.items()},
            **{identity: sample.api_version for identity, sample in self.samples.items()},
        }
        discovery, objects = Discovery(session.client), dict[Identity, Json]()
        unusable: dict[Identity, tuple[str, ...]] = {}

        async def read(identity: Identity) -> None:
            try:
                found = await self._briefly(
                    lambda: discovery.locate(identity, versions[identity], session.namespace)
                )
                objects.update({identity: found[1]} if found else {})
            except KubeError as error:
                unusable[identity] = (f"cannot be read at {versions[identity]}: {error}",)
                return
            if found and identity in self.samples and (problems := await self._try_using(found[1])):
                unusable[identity] = problems

        await asyncio.gather(*(read(each) for each in versions if each.type != CLUSTER_OPERATOR))
        session.redactor.add_public(identity.ref for identity in versions)
        for identity in (each for each in objects if each.type == SECRET):
            session.redactor.add_secret(identity, objects[identity])
        pods = operator_pods.new_enough(session, pods_of(session, workloads))
        return Stage(
            rollout.plan["version"],
            "" if rollout.completed else rollout.failure_message(),
            tuple([await operator_pods.describe(session, pod) for pod in pods]),
            tuple(activity.requests[self._requests :]),
            tuple(activity.changes[self._changes :]),
            self._rested,
            objects,
            {identity: request.workload for identity, request in created.items() if identity in objects},
            {i: uids for i in created if i in objects and (uids := self._pod_uids(i))},
            {identity: self._health(objects[identity]) for identity in self.samples if identity in objects},
            unusable,
            time.time() - self._began,
            session.redactor,
        )

    async def _briefly(self, action: Callable[[], Awaitable[T]]) -> T:
        return await retry_transient(action, seconds=_READ_SECONDS)

    def _pod_uids(self, operand: Identity) -> frozenset[str]:
        observer = self._session.observer
        if operand.type in WORKLOADS:
            pods = pods_of(self._session, [operand.ref])
        else:
            pods = [pod for pod in observer.pods.objects.values() if name_of(pod) == operand.place]
            pods = [p for p in pods if operand.type == POD and not is_finished(p) and not is_terminating(p)]
        return frozenset(pod["metadata"]["uid"] for pod in pods)

    async def _try_using(self, live: Json) -> tuple[str, ...]:
        """Reads a custom resource at each version that is served, and saves it unchanged as a dry run."""
        client, identity, problems = self._session.client, Identity.of(live), []
        if is_built_in(identity.type) or is_terminating(live):
            return ()
        resource = await Discovery(client).resolve(live["apiVersion"], identity.kind)
        crd = await client.get(CRDS, f"{resource.plural}.{identity.group}")
        for version in Definition.of(crd).versions if crd else ():
            at = resource._replace(api_version=f"{identity.group}/{version}")
            try:
                await self._briefly(lambda: client.get(at, identity.name, identity.namespace))  # noqa: B023
            except KubeError as error:
                problems.append(f"cannot be read at {at.api_version}: {error}")

        async def save() -> None:
            if current := await client.get(resource, identity.name, identity.namespace):
                await client.try_replace(resource, current)

        try:
            await self._briefly(save)
        except KubeError as error:
            problems.append(f"cannot be saved unchanged: {error}")
        return tuple(problems)
