"""Tells from an object's metadata alone whether anyone has written to it since an apply, and who. Pure."""

from typing import NamedTuple

import orjson

from cvo.objects import Json, is_terminating, mappings

_AUTOSCALER = ("kube-controller-manager", "scale")


class FieldOwners(NamedTuple):
    """An object's field managers at one moment. The status is left out."""

    uid: str
    generation: int
    terminating: bool
    autoscaled: bool
    managers: frozenset[tuple[str, int]]
    """Each but the autoscaler, with a digest of what it owns apart from the number of replicas."""

    @classmethod
    def of(cls, live: Json) -> "FieldOwners":
        metadata = live["metadata"]
        entries = [e for e in mappings(metadata, "managedFields") if e.get("subresource") != "status"]
        others = [e for e in entries if (e.get("manager"), e.get("subresource")) != _AUTOSCALER]
        managers = frozenset((str(e.get("manager")), _digest(e.get("fieldsV1") or {})) for e in others)
        generation, autoscaled = metadata.get("generation", 0), len(others) < len(entries)
        return cls(metadata["uid"], generation, is_terminating(live), autoscaled, managers)

    def is_untouched_since(self, earlier: "FieldOwners") -> bool:
        """An autoscaler does not count: setting the replicas back would only start a fight."""
        return (
            (self.uid, self.managers) == (earlier.uid, earlier.managers)
            and (self.generation == earlier.generation or self.autoscaled)
            and not self.terminating
        )

    def writers_since(self, earlier: "FieldOwners") -> set[str]:
        """A manager that has only lost fields is among them. One that has only removed fields is not."""
        return {name for name, _ in self.managers - earlier.managers}


def _digest(fields: Json) -> int:
    spec = {key: value for key, value in (fields.get("f:spec") or {}).items() if key != "f:replicas"}
    return hash(orjson.dumps(fields | {"f:spec": spec}, option=orjson.OPT_SORT_KEYS))
