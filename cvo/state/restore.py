"""Tells when a cluster has gone back in time, as after a restore of etcd. Pure."""

from cvo.errors import CvoError
from cvo.kube.informer import version_of
from cvo.objects import Json, mappings
from cvo.status import history


class RestoredError(CvoError):
    """Nothing that this process remembers of the cluster can be trusted any more."""

    def __init__(self) -> None:
        super().__init__(
            "the cluster has gone back to an earlier state, as after a restore of etcd",
            "`cvo status` shows its release now. Run the same command again to update from there.",
        )


def went_back(known: Json, found: Json, manager: str) -> bool:
    """`found` is the ClusterVersion as it was read after `known`.

    A restore can raise every resourceVersion on purpose, so those alone are not enough.
    """
    if found["metadata"]["uid"] == known["metadata"]["uid"]:
        if version_of(found) < version_of(known):
            return True
        written = _status_written(found, manager)
        if written and written < _status_written(known, manager):
            return True
    was, now = (mappings(each, "status", "history") for each in (known, found))
    return bool(was and now) and not any(_is_same_or_further(entry, was[0]) for entry in now)


def _status_written(live: Json, manager: str) -> str:
    entries = mappings(live, "metadata", "managedFields")
    ours = (e for e in entries if (e.get("manager"), e.get("subresource")) == (manager, "status"))
    return max((str(entry.get("time") or "") for entry in ours), default="")


def _is_same_or_further(entry: Json, earlier: Json) -> bool:
    is_same = entry.get("startedTime") == earlier.get("startedTime") and history.describes(
        earlier, entry.get("version") or "", entry.get("image") or ""
    )
    return is_same and history.is_completed(entry) >= history.is_completed(earlier)
