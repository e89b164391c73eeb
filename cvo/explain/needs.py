"""What a diagnosis asks of the cluster. A snapshot is read by diagnosing it until nothing more is asked."""

from dataclasses import astuple, dataclass

from cvo.objects import Identity, Json, Kind, dig, is_terminating, mappings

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
    name_end: str = ""
    annotated: str = ""
    """Only those with an annotation of this value."""
    pod_labels: tuple[tuple[str, str], ...] = ()
    """Only workloads whose pods have these labels."""
    if_few: bool = False
    """None at all if there are many: most must then be others'."""

    @property
    def key(self) -> str:
        """Archives store it, so a field that is added to the end must not change it while unset."""
        first, later = astuple(self)[1:6], astuple(self)[6:]
        return "|".join(map(str, (*self.kind, *first, *(later if any(later) else ()))))

    @property
    def sifts_metadata(self) -> bool:
        return bool(self.owner or self.terminating or self.name_end or self.annotated)

    def admits(self, obj: Json) -> bool:
        """By what the server cannot select."""
        owners, metadata = mappings(obj, "metadata", "ownerReferences"), obj["metadata"]
        pod_labels = dig(obj, "spec", "template", "metadata", "labels") if self.pod_labels else {}
        return (
            (not self.owner or any(self.owner in (each.get("uid"), each.get("kind")) for each in owners))
            and (not self.terminating or is_terminating(obj))
            and metadata["name"].endswith(self.name_end)
            and (not self.annotated or self.annotated in (metadata.get("annotations") or {}).values())
            and all(dig(pod_labels, key) == value for key, value in self.pod_labels)
        )


@dataclass(frozen=True, slots=True)
class RelatedObjects:
    """What an object lists in `status.relatedObjects`."""

    of: Identity


@dataclass(frozen=True, slots=True)
class PodLogs:
    pod: Identity


Need = OneObject | ObjectList | RelatedObjects | PodLogs
