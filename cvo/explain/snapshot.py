"""All that a diagnosis knows of a cluster at one time. Pure, and free of Secret values."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from cvo.health.check_types import Observed
from cvo.health.checks_by_kind import CHECKS
from cvo.health.operators import absent
from cvo.health.pods import creation_time, is_finished, owned_by
from cvo.objects import CLUSTER_OPERATOR, Identity, Json, Kind, dig, holds, mappings
from cvo.payload.task import Task
from cvo.plan.model import Plan
from cvo.state.inventory import Inventory
from cvo.state.timeline import JournalTimeline
from cvo.status.release_health import is_complete
from cvo.times import parse_timestamp

API_SERVICE = Kind("apiregistration.k8s.io", "APIService")
ENDPOINT_SLICE = Kind("discovery.k8s.io", "EndpointSlice")
EVENT = Kind("", "Event")
NODE = Kind("", "Node")
POD = Kind("", "Pod")
WEBHOOKS = tuple(
    Kind("admissionregistration.k8s.io", f"{k}WebhookConfiguration") for k in ("Mutating", "Validating")
)


@dataclass(frozen=True)
class Snapshot:
    taken: datetime
    context: str
    cluster_version: Json | None = None
    writer: str | None = None
    """Who holds a Lease that has not expired."""
    plan: Plan | None = None
    inventory: Inventory = field(default_factory=dict)
    timeline: JournalTimeline = field(default_factory=JournalTimeline)
    objects: list[Json] = field(default_factory=list)
    """Of a ConfigMap or Secret, `data` has only the size of each value."""
    related: dict[str, list[Identity]] = field(default_factory=dict)
    """For each operator that was looked into, the identities of those of its related objects that exist."""
    absent: list[Identity] = field(default_factory=list)
    """The identities that were looked for and not found."""
    logs: dict[str, str] = field(default_factory=dict)
    """Tails, by NAMESPACE/POD/CONTAINER."""
    gaps: list[str] = field(default_factory=list)
    """What could not be read, and why."""

    @cached_property
    def _index(self) -> dict[Kind, dict[Identity, Json]]:
        index: dict[Kind, dict[Identity, Json]] = {}
        for obj in self.objects:
            index.setdefault((identity := Identity.of(obj)).type, {})[identity] = obj
        return index

    def get(self, identity: Identity) -> Json | None:
        return self._index.get(identity.type, {}).get(identity)

    def lacks(self, identity: Identity) -> bool:
        """It was looked for and not found. `get` also gives None for what was never read."""
        return identity in self.absent

    def of(self, *kinds: Kind, namespace: str | None = None) -> list[Json]:
        pairs = (pair for kind in kinds for pair in self._index.get(kind, {}).items())
        return [obj for identity, obj in pairs if namespace in (None, identity.namespace)]

    def observe(self, identity: Identity, task: Task | None = None) -> Observed | None:
        """What its health check needs. A ClusterOperator is judged even if it does not exist."""
        live = self.get(identity) or (absent(identity.name) if identity.type == CLUSTER_OPERATOR else None)
        if not live:
            return None
        pods = self.pods_of(live) if identity.type in CHECKS and CHECKS[identity.type].has_pods else []
        return Observed(live, task, pods, self.down_nodes, release_version=self.version)

    def is_applied(self, identity: Identity) -> bool:
        """For the release of the plan, in any pass."""
        entry = self.inventory.get(identity)
        return bool(entry and self.plan and entry.release == self.plan.image)

    def seconds_since(self, time: datetime) -> float:
        return (self.taken - time).total_seconds()

    def pods_of(self, workload: Json) -> list[Json]:
        """Newest first. A bare pod is its own workload."""
        if workload["kind"] == "Pod":
            return [workload]
        pods = owned_by(workload, self.of(POD, namespace=workload["metadata"]["namespace"]))
        pods = [pod for pod in pods if workload["kind"] == "Job" or not is_finished(pod)]
        return sorted(pods, key=creation_time, reverse=True)

    def warnings_about(self, obj: Json) -> list[Json]:
        """Newest first. A Deployment's include those of its ReplicaSets."""
        name, uid = obj["metadata"]["name"], obj["metadata"].get("uid")

        def concerns(about: Json) -> bool:
            if obj["kind"] == "Deployment" and about.get("kind") == "ReplicaSet":
                return bool(str(about.get("name")).rpartition("-")[0] == name)
            return bool(uid and about.get("uid") == uid)

        events = self.of(EVENT, namespace=obj["metadata"].get("namespace", ""))
        return sorted(
            (e for e in events if e.get("type") == "Warning" and concerns(e.get("involvedObject") or {})),
            key=event_time,
            reverse=True,
        )

    @cached_property
    def down_nodes(self) -> dict[str, Json]:
        return {node["metadata"]["name"]: node for node in self.of(NODE) if not holds(node, "Ready")}

    @cached_property
    def complete(self) -> bool:
        return is_complete(self.cluster_version)

    @property
    def history(self) -> list[Json]:
        return mappings(self.cluster_version, "status", "history")

    @property
    def accepted(self) -> datetime | None:
        return parse_time(self.history[0].get("startedTime")) if self.history else None

    @property
    def version(self) -> str:
        return str(dig(self.cluster_version, "status", "desired", "version") or "")


def parse_time(text: object) -> datetime | None:
    """Operators write their own times, so any of them may be invalid."""
    try:
        parsed = parse_timestamp(str(text))
    except ValueError:
        return None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC) if 1970 < parsed.year < 9000 else None


def event_time(event: Json) -> str:
    last = dig(event, "series", "lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
    return str(last or "")
