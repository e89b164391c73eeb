"""What a diagnosis asks of the cluster. A snapshot is read by diagnosing it until nothing more is asked."""

from dataclasses import astuple, dataclass

from cvo.objects import Identity, Json, Kind, is_terminating, mappings

ANY_KIND = "*"


@dataclass(frozen=True, slots=True)
class OneObject:
    identity: Identity


@dataclass(frozen=True, slots=True)
class ObjectList:
    kind: Kind
    """Its name may also be a resource's plural, or ANY_KIND for each kind of the group."""
    namespace: str = ""
    labels: str = ""
    fields: str = ""
    owner: str = ""
    """Only those with an owner of this UID, or of this kind."""
    terminating: bool = False
    """Only those that are being deleted."""

    @property
    def key(self) -> str:
        return "|".join(map(str, (*self.kind, *astuple(self)[1:])))

    def admits(self, obj: Json) -> bool:
        """By its metadata. The selectors are for the server."""
        owners = mappings(obj, "metadata", "ownerReferences")
        is_owned = not self.owner or any(self.owner in (each.get("uid"), each.get("kind")) for each in owners)
        return is_owned and (not self.terminating or is_terminating(obj))


@dataclass(frozen=True, slots=True)
class RelatedObjects:
    """What an object lists in `status.relatedObjects`."""

    of: Identity


@dataclass(frozen=True, slots=True)
class PodLogs:
    pod: Identity


Need = OneObject | ObjectList | RelatedObjects | PodLogs
