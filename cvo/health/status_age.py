"""Tells from an object's managedFields whether it has a status, and whether that is older than its spec."""

from cvo.objects import Json, dig, mappings


def has_written_status(metadata_of: Json) -> bool:
    """An object with no managedFields may have one too."""
    return bool(_status_times(metadata_of)) or not mappings(metadata_of, "metadata", "managedFields")


def applied_at(live: Json, manager: str) -> str:
    """When that field manager last changed the object."""
    entries = mappings(live, "metadata", "managedFields")
    return max((str(e.get("time", "")) for e in entries if e.get("manager") == manager), default="")


def status_predates_apply(live: Json, manager: str) -> bool:
    """The times are cut to the second, and a quick controller answers within one."""
    return max(_status_times(live), default="") < applied_at(live, manager)


def _status_times(live: Json) -> list[str]:
    entries = mappings(live, "metadata", "managedFields")
    of_status = (e for e in entries if e.get("subresource") == "status" or dig(e, "fieldsV1", "f:status"))
    return [str(entry.get("time", "")) for entry in of_status]
