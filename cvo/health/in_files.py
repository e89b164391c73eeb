"""Judges the objects in files, with no cluster."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from cvo.health.check_types import Health, Observed, State
from cvo.health.checks_by_kind import CHECKS, health_of
from cvo.health.pods import owned_by
from cvo.health.release_rules import by_rule
from cvo.objects import POD, STORAGE_CLASS, WORKLOADS, Identity, Json, dig, owner_uids
from cvo.payload.errors import LineError
from cvo.payload.health_rules import HealthRule
from cvo.payload.yaml_documents import decode, to_text


class Judged(NamedTuple):
    identity: Identity
    health: Health


class Entry(NamedTuple):
    place: str
    """`FILE:LINE`"""
    live: Any
    problem: str = ""


def entries_of(file: str, data: bytes) -> Iterator[Entry]:
    """Each document, or each item of a list. Raises LineError if the file is not text."""
    for document in decode(to_text(data)):
        place = f"{file}:{document.line}"
        if isinstance(document, LineError):
            yield Entry(place, None, str(document))
            continue
        value = document.value
        is_list = str(dig(value, "kind")).endswith("List") and isinstance(value.get("items"), list)
        for item in value["items"] if is_list else value if isinstance(value, list) else [value]:
            yield Entry(place, item)


def judge_all(entries: Sequence[Entry], rules: Iterable[HealthRule] = ()) -> list[Judged]:
    """The pods, workloads and StorageClasses among them are taken into account."""
    objects = [_completed(entry.live) for entry in entries]
    pods = [each for each in objects if Identity.of(each).type == POD]
    classes = {each["metadata"]["name"]: each for each in objects if Identity.of(each).type == STORAGE_CLASS}
    workloads = [each for each in objects if Identity.of(each).type in WORKLOADS]
    by_kind = {rule.type: rule for rule in rules}
    return [
        Judged(
            Identity.of(live),
            _health(entry, live, by_kind.get(Identity.of(live).type), pods, classes, workloads),
        )
        for entry, live in zip(entries, objects, strict=True)
    ]


def _health(
    entry: Entry,
    live: Json,
    rule: HealthRule | None,
    pods: list[Json],
    classes: dict[str, Json],
    workloads: list[Json],
) -> Health:
    if entry.problem or not live["kind"] or not live["apiVersion"]:
        problem = entry.problem or "it is not a Kubernetes object: it needs an apiVersion and a kind"
        return Health(State.UNKNOWN, f"{entry.place}: {problem}")
    check, namespace = CHECKS.get(Identity.of(live).type), live["metadata"]["namespace"]
    try:
        if rule:
            return health_of(Observed(live, verdict=by_rule(rule, live)))
        near = [pod for pod in pods if pod["metadata"]["namespace"] == namespace]
        own = owned_by(live, near) if check and check.has_pods else []
        # A class that is not in the files may still be in the cluster.
        known = classes if str(dig(live, "spec", "storageClassName")) in classes else None
        operands = [each for each in workloads if live["metadata"].get("uid") in owner_uids(each)]
        return health_of(Observed(live, pods=own, storage_classes=known, workloads=operands))
    except (AttributeError, LookupError, TypeError):  # No API server has validated it.
        return Health(State.UNKNOWN, f"{entry.place}: its spec or status is not that of a {live['kind']}")


def _completed(value: Any) -> Json:
    """With text in each field that names an object."""

    def texts(holder: Any, *keys: str) -> Json:
        fields = holder if isinstance(holder, dict) else {}
        return fields | {key: fields[key] if isinstance(fields.get(key), str) else "" for key in keys}

    return texts(value, "apiVersion", "kind") | {
        "metadata": texts(dig(value, "metadata"), "namespace", "name")
    }
