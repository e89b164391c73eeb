"""The journal's record of the release in hand: what was chosen from it, and in what order. Pure."""

from dataclasses import dataclass

from cvo.engine.events import PassStarted
from cvo.objects import CLUSTER_OPERATOR, Identity, Json, versions_of
from cvo.payload.manifests import Manifest

_ORDER = ("mode", "attempt", "nodes")


@dataclass(frozen=True, slots=True)
class Plan:
    """The parts that the next run reads."""

    stored: Json
    image: str
    attempt: int
    profile: str
    exclude: str
    feature_set: str
    feature_gates: frozenset[str]
    unmanaged: tuple[str, ...]
    identities: frozenset[Identity]
    admitted: frozenset[Identity]


def to_json(event: PassStarted) -> Json:
    payload, selection = event.payload, event.payload.selection
    return {
        "version": payload.release.version,
        "image": payload.release.image,
        "versionHash": payload.version_hash,
        "profile": selection.profile,
        "exclude": selection.exclude,
        "featureSet": selection.feature_set,
        "featureGates": sorted(selection.feature_gates),
        "unmanaged": sorted(map(str, selection.unmanaged)),
        "tasks": [
            _manifest(task.manifest)
            | {"index": task.index, "skip": task.skip, "disabled": task.disabled}
            | _gate(task.manifest)
            for task in payload.tasks
        ],
        "excluded": [_manifest(manifest) | {"why": why} for manifest, why in payload.excluded],
        "mode": event.mode.value,
        "attempt": event.attempt,
        "nodes": [
            {"stage": node.stage, "chain": node.chain, "tasks": [t.index for t in node.tasks]}
            for node in event.graph.nodes
        ],
    }


def from_json(stored: Json) -> Plan:
    tasks = [(Identity(*(task[key] for key in Identity._fields)), task) for task in stored["tasks"]]
    return Plan(
        stored,
        stored["image"],
        int(stored["attempt"]),
        stored["profile"],
        stored["exclude"],
        stored["featureSet"],
        frozenset(stored["featureGates"]),
        tuple(stored["unmanaged"]),
        identities=frozenset(identity for identity, _ in tasks),
        admitted=frozenset(
            identity for identity, task in tasks if not task["disabled"] and not task["delete"]
        ),
    )


def is_whole(stored: Json) -> bool:
    """Whether the graph has each task once."""
    placed = sorted(index for node in stored["nodes"] for index in node["tasks"])
    return placed == [task["index"] for task in stored["tasks"]] == list(range(1, len(placed) + 1))


def same_contents(one: Json, other: Json) -> bool:
    return all(one.get(key) == other.get(key) for key in one.keys() - _ORDER)


def _manifest(manifest: Manifest) -> Json:
    file = manifest.file
    return manifest.identity._asdict() | {
        "apiVersion": manifest.api_version,
        "file": file.name,
        "level": file.level,
        "component": file.component,
        "delete": manifest.deletes,
    }


def _gate(manifest: Manifest) -> Json:
    is_gate = manifest.identity.type == CLUSTER_OPERATOR
    return {"versions": dict(versions_of(manifest.body()))} if is_gate else {}
