"""All that a diagnosis knows of a cluster at one moment. Pure, and free of Secret values."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from cvo.health.pods import creation_time, is_finished, owned_by
from cvo.objects import CLUSTER_OPERATOR, Identity, Json, Kind, dig, mappings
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
    plan: Json | None = None
    inventory: list[Json] = field(default_factory=list)
    timeline: list[Json] = field(default_factory=list)
    objects: list[Json] = field(default_factory=list)
    """Of a ConfigMap or Secret, `data` has only the size of each value."""
    related: dict[str, list[list[str]]] = field(default_factory=dict)
    """For each operator that was looked into, the identities of those of its related objects that exist."""
    absent: list[list[str]] = field(default_factory=list)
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
        """Not the same as that `get` gives None, which it also does for what nobody looked for."""
        return list(identity) in self.absent

    def of(self, *kinds: Kind, namespace: str | None = None) -> list[Json]:
        pairs = (pair for kind in kinds for pair in self._index.get(kind, {}).items())
        return [obj for identity, obj in pairs if namespace in (None, identity.namespace)]

    def operator(self, name: str) -> Json | None:
        return self.get(Identity(*CLUSTER_OPERATOR, "", name))

    def pods_of(self, workloads: Iterable[Json]) -> list[Json]:
        """Newest first."""
        pods = (
            pod
            for workload in workloads
            for pod in owned_by(workload, self.of(POD, namespace=workload["metadata"]["namespace"]))
            if workload["kind"] == "Job" or not is_finished(pod)
        )
        return sorted(pods, key=creation_time, reverse=True)

    def warnings_about(self, obj: Json) -> list[Json]:
        """Newest first. A workload's take in those of its ReplicaSets."""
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

    @property
    def history(self) -> list[Json]:
        return mappings(self.cluster_version, "status", "history")

    @property
    def version(self) -> str:
        return str(dig(self.cluster_version, "status", "desired", "version") or "")


def moment(text: object) -> datetime | None:
    """Operators write their own times, so any of them may be no time at all."""
    try:
        parsed = parse_timestamp(str(text))
    except ValueError:
        return None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC) if 1970 < parsed.year < 9000 else None


def event_time(event: Json) -> str:
    last = dig(event, "series", "lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
    return str(last or "")
