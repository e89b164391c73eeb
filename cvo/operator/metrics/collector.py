"""Prometheus metrics: upstream's, and those of gates and drift, which come from the event stream."""

from collections import Counter as Tally
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cvo.engine import events
from cvo.engine.progress import Progress
from cvo.health.check_types import Severity
from cvo.health.operators import is_operator
from cvo.kube.client import Client
from cvo.kube.errors import KubeError
from cvo.kube.informer import Informer
from cvo.kube.resources import CONFIG_MAPS
from cvo.objects import dig
from cvo.operator.metrics.openshift_series import Sample, samples
from cvo.payload.release import LoadedRelease
from cvo.payload.task import Task
from cvo.plan.graph import Mode
from cvo.redact import Redactor
from cvo.state.clusterversion_cache import ClusterVersionCache
from cvo.state.inventory import Inventory
from cvo.state.names import ReleaseRef
from cvo.state.own_operators import is_own_operator
from cvo.status.paused_condition import shows_request
from cvo.times import now

_BUCKETS = (0.1, 0.5, 1, 5, 15, 60, 300, 900, 1800, 3600, 7200)
_HELP = {
    "cluster_installer": "Which installer made the cluster.",
    "cluster_operator_condition_transitions": "Changes of a condition that this process has seen.",
    "cluster_operator_conditions": "1 for a condition that is True, 0 for one that is False.",
    "cluster_operator_payload_errors": "Errors met in applying a release's manifests.",
    "cluster_operator_up": "1 while an operator is Available.",
    "cluster_version": "The releases of note, each with its moment in seconds since the epoch.",
    "cluster_version_available_updates": "How many updates are recommended.",
    "cluster_version_capability": "1 for a capability that is enabled, 0 for one that is not.",
    "cluster_version_conditional_update_condition_seconds": "When an update's condition last changed.",
    "cluster_version_operator_update_retrieval_timestamp_seconds": "When updates were last retrieved.",
    "cluster_version_risk_conditions": "1 for a risk that applies, 0 for one that does not, else -1.",
    "cluster_version_payload": "How many manifests are applied, and how many pending.",
    "cvo_drift_fight": "1 while another field manager keeps undoing the repairs of an object.",
    "cvo_gate_waiting_seconds": "How long each wait that is going on has lasted.",
    "cvo_leader": "1 in the replica that holds the Lease.",
    "cvo_paused": "1 while the operator has stopped on request.",
    "cvo_object_not_verified": "1 for an object that was awaited, and has not said whether it is healthy.",
}


class LeaderState(NamedTuple):
    """What only the leader knows."""

    cluster_version: ClusterVersionCache
    operators: Informer
    installer: dict[str, str]
    retrieved_at: Callable[[], float]
    inventory: Inventory


async def read_installer(client: Client) -> dict[str, str]:
    for name, kind in (("openshift-install", "openshift-install"), ("openshift-install-manifests", "other")):
        with suppress(KubeError):
            if found := await client.get(CONFIG_MAPS, name, "openshift-config"):
                return {"type": kind} | {
                    key: dig(found, "data", key) or "<missing>" for key in ("version", "invoker")
                }
    return dict.fromkeys(("type", "version", "invoker"), "")


class _Labelled(Collector):
    """Gives each series of a named release the label `release`."""

    def __init__(self, registry: CollectorRegistry, ref: ReleaseRef) -> None:
        self._registry, self._label = registry, {"release": ref.name}

    def collect(self) -> Iterator[Metric]:
        for family in self._registry.collect():
            family.samples = [each._replace(labels=each.labels | self._label) for each in family.samples]
            yield family


class Metrics(Collector):
    def __init__(self, own: LoadedRelease, progress: Progress, redactor: Redactor, ref: ReleaseRef) -> None:
        self._ref = ref
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._own, self._progress, self._redactor = own, progress, redactor
        self._cluster: LeaderState | None = None
        self._errors: Tally[str] = Tally()
        self._transitions: Tally[tuple[str, str]] = Tally()
        self._conditions: dict[str, dict[str, str]] = {}
        self._registry = registry = CollectorRegistry()
        self._waits = Histogram(
            "cvo_gate_wait_seconds",
            "How long gates took to pass.",
            ["kind"],
            registry=registry,
            buckets=_BUCKETS,
        )
        self._repairs = Counter(
            "cvo_drift_repairs", "Objects restored to their manifests.", ["kind"], registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def lead(self, state: LeaderState) -> None:
        self._cluster = state

    def render(self) -> bytes:
        return generate_latest(
            self._registry if self._ref.is_default else _Labelled(self._registry, self._ref)
        )

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.TaskFinished(task=task) if task.applies and self._has_gate(task):
                waited = event.time - self._progress.started[task]
                self._waits.labels(task.kind).observe(waited.total_seconds())
            case events.Repaired():
                self._repairs.labels(event.task.kind).inc()
            case events.OperatorChanged():
                self._count_transitions(event)
            case events.DriftUnrepaired(blocker=blocker) | events.TaskBlocked(blocker=blocker):
                if blocker.severity is Severity.FAIL and not is_operator(blocker) and self._progress.rollout:
                    self._errors[self._progress.rollout.plan.version] += 1

    def _has_gate(self, task: Task) -> bool:
        return bool(self._progress.rollout and self._progress.rollout.plan.check_of(task))

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families: dict[str, GaugeMetricFamily] = {}
        for name, labels, value in self._samples():
            family = families.setdefault(name, GaugeMetricFamily(name, _HELP[name]))
            family.add_sample(name, self._redactor.scrub(labels), float(value))
        return iter(families.values())

    def _samples(self) -> Iterator[Sample]:
        yield Sample("cvo_leader", {}, bool(self._cluster))
        if not self._cluster:
            return
        cluster_version, operators, installer, retrieved_at, inventory = self._cluster
        plan = self._progress.rollout.plan if self._progress.rollout else None
        own = [
            each
            for (_, name), each in operators.objects.items()
            if name in self._conditions or is_own_operator(each, self._ref, plan, inventory)
        ]
        yield from samples(cluster_version.live, own, self._own)
        yield Sample("cvo_paused", {}, paused := shows_request(cluster_version.live))
        yield Sample("cluster_installer", installer, 1)
        if retrieved_at():
            yield Sample(
                "cluster_version_operator_update_retrieval_timestamp_seconds", {"name": ""}, retrieved_at()
            )
        for (name, kind), count in self._transitions.items():
            yield Sample("cluster_operator_condition_transitions", {"name": name, "condition": kind}, count)
        progress = self._progress
        if progress.rollout:
            version, applied = progress.rollout.plan.version, len(progress.finished)
            completed = progress.end and progress.end.result is events.Result.COMPLETED
            if completed or progress.rollout.plan.mode is Mode.RECONCILE:
                applied = sum(not task.skip and task not in progress.drifting for task in progress.tasks)
            for kind, count in (("applied", applied), ("pending", len(progress.tasks) - applied)):
                yield Sample("cluster_version_payload", {"version": version, "type": kind}, count)
            yield Sample("cluster_operator_payload_errors", {"version": version}, self._errors[version])
        if paused:  # Nothing is awaited or repaired.
            return
        waits = {
            (each.blocker.subject, each.blocker.reason): each.since for each in progress.blocked.values()
        }
        for (subject, reason), since in waits.items():
            labels = {"waiting_on": subject, "reason": reason}
            yield Sample("cvo_gate_waiting_seconds", labels, (now() - since).total_seconds())
        for task in progress.not_verified:
            yield Sample("cvo_object_not_verified", {"object": task.identity.ref}, 1)
        for task, unrepaired in progress.drifting.items():
            for manager in unrepaired.managers:
                yield Sample("cvo_drift_fight", {"object": task.identity.ref, "manager": manager}, 1)

    def _count_transitions(self, event: events.OperatorChanged) -> None:
        after = {} if event.deleted else {c.get("type", ""): c.get("status", "") for c in event.conditions}
        before = self._conditions.get(event.name, after)
        self._conditions[event.name] = after
        for kind in before.keys() | after.keys():
            if before.get(kind) != after.get(kind):
                self._transitions[event.name, kind] += 1
