"""How two states of an object differ, field by field, and which fields every cluster makes anew."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import orjson

from cvo.objects import SECRET, Identity, Json, dig, mappings
from cvo.payload.kinds import is_built_in
from cvo.redact import MASK, Redactor

Steps = tuple[str, ...]

GENERATED = {
    "caBundle",
    "clusterIP",
    "clusterIPs",
    "healthCheckNodePort",
    "nodePort",
    "service-ca.crt",
    "volumeName",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
}
# Kubernetes and kopf keep their own notes on an object under these.
_NOTES = ("pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/", "kopf.zalando.org/")
_ORDERED = ("args", "command")
_WIDTH = 80


class Difference(NamedTuple):
    steps: Steps
    one: Any
    other: Any

    @property
    def path(self) -> str:
        return "".join(step if step.startswith("[") else f".{step}" for step in self.steps)[1:] or "it"

    def sides(self, identity: Identity, redactor: Redactor) -> tuple[str, str]:
        """Each value as a message has it. Two long ones are cut to the place where they differ."""

        def shown(value: Any) -> str:
            if identity.type == SECRET and self.steps[:2] not in _PUBLIC_IN_A_SECRET:
                return MASK
            variable = self.steps[-2][1:-1] if self.steps[-1:] == ("value",) and self.steps[1:] else ""
            return redactor.text(repr(redactor.scrub({"name": variable, "value": value})["value"]))

        one, other = ("absent" if value is None else shown(value) for value in self[1:])
        same = next((at for at, pair in enumerate(zip(one, other, strict=False)) if len(set(pair)) > 1), 0)
        start = same - _WIDTH // 4 if same > _WIDTH // 2 else 0
        return _cut(one, start), _cut(other, start)


_PUBLIC_IN_A_SECRET = {("metadata", key) for key in ("labels", "finalizers", "ownerReferences")} | {("type",)}


def _cut(text: str, start: int) -> str:
    end = start + _WIDTH
    before = "..." if start else ""
    after = "..." if len(text) > end else ""
    return before + text[start:end] + after


def as_written(live: Json) -> Json:
    """Without its status, and without what the server adds."""
    metadata = {key: live["metadata"].get(key) or {} for key in ("labels", "annotations")}
    metadata["annotations"] = {k: v for k, v in metadata["annotations"].items() if not k.startswith(_NOTES)}
    fields = {key: value for key, value in live.items() if key != "status"} | {"metadata": metadata}
    if live.get("type") == "kubernetes.io/service-account-token":
        fields = {"type": live["type"], "metadata": {}}
    if mappings(live, "aggregationRule", "clusterRoleSelectors"):
        fields.pop("rules", None)
    return fields


def with_owners(live: Json) -> Json:
    """The same, with what decides how it is deleted."""
    fields = as_written(live)
    if is_built_in(Identity.of(live).type):
        # A node port may have been chosen. If it was not, it differs between two fresh installs too.
        fields = without(fields, GENERATED - {"nodePort"})
        if address := dig(live, "spec", "clusterIP"):
            fields["spec"]["clusterIP"] = address if address == "None" else "an address"
    fields["metadata"] |= {
        "finalizers": live["metadata"].get("finalizers"),
        "ownerReferences": [
            f"{o['kind']} {o['name']}" for o in mappings(live, "metadata", "ownerReferences")
        ],
    }
    return fields


def without(value: Any, keys: Collection[str]) -> Any:
    """At any depth."""
    if isinstance(value, dict):
        return {key: without(item, keys) for key, item in value.items() if key not in keys}
    return [without(item, keys) for item in value] if isinstance(value, list) else value


def differences(one: Any, other: Any, steps: Steps = ()) -> Iterator[Difference]:
    if one == other or (one in _EMPTY and other in _EMPTY):
        return
    if isinstance(one, dict) and isinstance(other, dict):
        for key in sorted(one.keys() | other.keys()):
            yield from differences(one.get(key), other.get(key), (*steps, key))
    elif (
        steps
        and (isinstance(one, dict) or isinstance(other, dict))
        and _is_map(steps)
        and None in (one, other)
    ):
        yield from differences(one or {}, other or {}, steps)
    elif not (isinstance(one, list) and isinstance(other, list)):
        yield Difference(steps, one, other)
    elif (named := _by_name(one)) and (other_named := _by_name(other)):
        yield from differences(named, other_named, steps)
    elif steps[-1] not in _ORDERED and _sorted(one) == _sorted(other):
        return
    elif len(one) == len(other):
        for index, (item, other_item) in enumerate(zip(one, other, strict=True)):
            yield from differences(item, other_item, (*steps, f"[{index}]"))
    else:
        yield Difference(steps, one, other)


_EMPTY: tuple[object, ...] = (None, {}, [])


def _is_map(steps: Steps) -> bool:
    return steps[-1] in ("labels", "annotations", "data")


def _by_name(items: list[Any]) -> Json:
    named = {f"[{item['name']}]": item for item in items if isinstance(item, dict) and "name" in item}
    return named if len(named) == len(items) else {}


def _sorted(items: list[Any]) -> list[bytes]:
    return sorted(orjson.dumps(item, option=orjson.OPT_SORT_KEYS) for item in items)
