"""All that a diagnosis knows of a cluster at one time. Pure, and free of Secret values."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from cvo.apply.placeholder_crds import plural
from cvo.explain.needs import ANY_KIND, Need, ObjectList, OneObject, PodLogs, RelatedObjects
from cvo.health.check_types import Health, Observed
from cvo.health.checks_by_kind import CHECKS
from cvo.health.operators import absent
from cvo.health.pods import creation_time, is_finished, owned_by, selector_of, selects
from cvo.objects import (
    CLAIM,
    CLUSTER_OPERATOR,
    NODE,
    POD,
    SECRET,
    STORAGE_CLASS,
    WORKLOADS,
    Identity,
    Json,
    Kind,
    dig,
    holds,
    mappings,
)
from cvo.payload.pod_references import mounted
from cvo.payload.task import Task
from cvo.plan.model import Plan
from cvo.state.inventory import Inventory
from cvo.state.names import DEFAULT_REF, ReleaseRef
from cvo.state.timeline import JournalTimeline
from cvo.status.release_health import is_complete
from cvo.times import parse_timestamp

ENDPOINT_SLICE = Kind("discovery.k8s.io", "EndpointSlice")
EVENT = Kind("", "Event")
POOL = Kind("machineconfiguration.openshift.io", "MachineConfigPool")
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
    """For each object that was looked into, those of its related objects that exist. See `related_key`."""
    absent: list[Identity] = field(default_factory=list)
    """The identities that were looked for and not found."""
    logs: dict[str, str] = field(default_factory=dict)
    """Tails, by NAMESPACE/POD/CONTAINER."""
    gaps: list[str] = field(default_factory=list)
    """What could not be read, and why."""
    lists: list[str] | None = None
    """The keys of the lists that were read whole. Early archives lack it."""
    verdicts: dict[str, Health] = field(default_factory=dict)
    """By `verdict_key`, those of `require-health` and of rules, which read more than `objects` has."""
    name: str = DEFAULT_REF.name
    """The release's."""
    other_releases: list[str] = field(default_factory=list)
    """Their names, where the cluster has no default release."""

    @property
    def ref(self) -> ReleaseRef:
        return ReleaseRef(self.name)

    @cached_property
    def needs(self) -> set[Need]:
        """What the `ask` methods were asked for. They answer with as much of it as has been read."""
        return set()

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
        return identity in self.absent or identity._replace(namespace="") in self.absent

    def of(self, *kinds: Kind, namespace: str | None = None) -> list[Json]:
        pairs = (pair for kind in kinds for pair in self._index.get(kind, {}).items())
        return [obj for identity, obj in pairs if namespace in (None, identity.namespace)]

    def ask(self, identity: Identity) -> Json | None:
        """A reference does not say whether its kind has namespaces, so both are tried."""
        found = self.get(identity) or self.get(identity._replace(namespace=""))
        if not found and identity.type != NODE:  # All nodes have been read.
            self.needs.add(OneObject(identity))
        return found

    def ask_all(self, *kinds: Kind) -> list[Json]:
        self.needs.update(map(ObjectList, kinds))
        return self.of(*kinds)

    def ask_list(self, wanted: ObjectList) -> list[Json]:
        """The caller applies any selectors again, since other reads may have brought more."""
        self.needs.add(wanted)
        group, name = wanted.kind
        kinds = [k for k in self._index if k.group == group and name in (ANY_KIND, k.name, plural(k.name))]
        return list(filter(wanted.admits, self.of(*kinds, namespace=wanted.namespace or None)))

    def has_read(self, wanted: ObjectList) -> bool:
        return self.lists is None or wanted.key in self.lists

    def ask_selected(self, obj: Json, fields: str = "") -> list[Json]:
        """The pods that its `spec.selector` matches."""
        pods = self.ask_list(ObjectList(POD, obj["metadata"]["namespace"], selector_of(obj), fields))
        return [pod for pod in pods if selects(dig(obj, "spec", "selector") or {}, pod)]

    def ask_pods_of(self, workload: Json) -> list[Json]:
        self.ask_selected(workload)
        return self.pods_of(workload)

    def ask_workloads_of(self, owner: Json) -> list[Json]:
        namespace, uid = Identity.of(owner).namespace, owner["metadata"].get("uid")
        lists = (ObjectList(kind, namespace, owner=uid) for kind in sorted(WORKLOADS) if uid)
        return [workload for wanted in lists for workload in self.ask_list(wanted)]

    def ask_related(self, obj: Json) -> dict[Identity, Json]:
        if mappings(obj, "status", "relatedObjects"):
            self.needs.add(RelatedObjects(Identity.of(obj)))
        listed = self.related.get(related_key(Identity.of(obj)), ())
        return {identity: found for identity in listed if (found := self.get(identity))}

    def ask_warnings_about(self, obj: Json) -> list[Json]:
        """Newest first. The events of an object with no namespace are in `default`."""
        uid, namespace = obj["metadata"].get("uid"), obj["metadata"].get("namespace") or "default"
        wanted = ObjectList(EVENT, namespace, fields=f"type=Warning,involvedObject.uid={uid}")
        events = (each for each in (self.ask_list(wanted) if uid else ()) if each.get("type") == "Warning")
        return sorted(
            (e for e in events if dig(e, "involvedObject", "uid") == uid), key=event_time, reverse=True
        )

    def ask_secrets_of(self, pod: Json) -> None:
        """So that their values can be masked in what its containers wrote."""
        self.needs.update(OneObject(used) for used, _ in mounted(pod) if used.type == SECRET)

    def ask_logs_of(self, pod: Json) -> dict[str, str]:
        self.needs.add(PodLogs(identity := Identity.of(pod)))
        return {name: text for name, text in self.logs.items() if name.startswith(f"{identity.place}/")}

    def observe(self, identity: Identity, task: Task | None = None) -> Observed | None:
        """A ClusterOperator is judged even if it does not exist."""
        live = self.get(identity) or (absent(identity.name) if identity.type == CLUSTER_OPERATOR else None)
        return self.observed(live, task) if live else None

    def observed(self, live: Json, task: Task | None = None) -> Observed:
        """What its health check needs."""
        kind, classes = Identity.of(live).type, None
        if kind == CLAIM and dig(live, "status", "phase") != "Bound":
            listed = {each["metadata"]["name"]: each for each in self.ask_all(STORAGE_CLASS)}
            classes = listed if self.lists and self.has_read(ObjectList(STORAGE_CLASS)) else None
        pods = self.pods_of(live) if kind in CHECKS and CHECKS[kind].has_pods else []
        verdict = self.verdict_on(live)
        if verdict and self.plan:
            task = task or self.plan.task_of.get(Identity.of(live))
        return Observed(
            live, task, pods, self.down_nodes, classes, verdict=verdict, release_version=self.version
        )

    def verdict_on(self, live: Json) -> Health | None:
        return self.verdicts.get(verdict_key(Identity.of(live)))

    def is_applied(self, identity: Identity) -> bool:
        """For the release of the plan, in any pass."""
        entry = self.inventory.get(identity)
        if not (entry and self.plan and entry.release == self.plan.image):
            return False
        # A rollback does not apply a Job. It leaves the entry's image, and writes its own release's id.
        return entry.hook or entry.release_id in ("", self.plan.release_id)

    def seconds_since(self, time: datetime) -> float:
        return (self.taken - time).total_seconds()

    def pods_of(self, workload: Json) -> list[Json]:
        """Newest first."""
        pods = owned_by(workload, self.of(POD, namespace=workload["metadata"]["namespace"]))
        pods = [pod for pod in pods if workload["kind"] == "Job" or not is_finished(pod)]
        return sorted(pods, key=creation_time, reverse=True)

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


def verdict_key(identity: Identity) -> str:
    return "/".join(identity)


def related_key(identity: Identity) -> str:
    return identity.name if identity.type == CLUSTER_OPERATOR else identity.ref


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
