"""Tells from an object's metadata who else wants it. Pure."""

from cvo.apply.deploy_tools import (
    FILLERS,
    HANDED_TO,
    HELM,
    HELM_RELEASE,
    KEEP_MARKERS,
    KUBECTL,
    TRACKED_BY,
    deploy_tool,
)
from cvo.apply.managed_fields import IGNORER, KEEPER, held_by, is_remnant
from cvo.objects import CONFIG_MAP, SECRET, Identity, Json, dig, mappings
from cvo.state.names import ReleaseRef

_KEEP_NO_RECORD = (KUBECTL, deploy_tool("cluster-version-operator"))
_SECTIONS = ("annotations", "labels")


def keep_marker(live: Json) -> str:
    """The label or annotation that asks deploy tools never to delete the object."""
    for section in _SECTIONS:
        for key, wanted in KEEP_MARKERS.items():
            text = str(dig(live, "metadata", section, key) or "")
            if any(part.strip().lower() in wanted for part in text.split(",")):
                return f"{key}: {text}"
    return ""


def release_of(entry: Json) -> ReleaseRef | None:
    """The release whose entry in managedFields this is, if any's."""
    manager = "" if entry.get("subresource") else str(entry.get("manager"))
    if manager.startswith(HANDED_TO):
        return ReleaseRef(manager.removeprefix(HANDED_TO))
    return ReleaseRef.of_manager(manager)


def releases_of(live: Json | None) -> list[ReleaseRef]:
    """The releases that have written the object."""
    return sorted(set(filter(None, map(release_of, mappings(live, "metadata", "managedFields")))))


def writers_of_versions(crd: Json) -> set[ReleaseRef | None]:
    """None stands for a field manager that is not a release."""
    return {release_of(e) for e in _entries(crd) if dig(e, "fieldsV1", "f:spec", "f:versions") is not None}


def is_written_by_another(crd: Json | None, ref: ReleaseRef) -> bool:
    """By another release, even one that has gone: an uninstall leaves its fields with no manager."""
    return bool(crd and dig(crd, "metadata", "managedFields") and not writers_of_versions(crd) & {ref, None})


def other_release(live: Json, manager: str) -> str:
    own = ReleaseRef.of_manager(manager)
    return next((str(ref) for ref in releases_of(live) if ref != own), "")


def tracking_tool(live: Json, manager: str) -> str:
    """A tool that has the object in its own record. A mark that came with cvo's manifest does not count."""
    if release := other_release(live, manager):
        return release
    ours = held_by(live, manager)
    ours |= {path for path in held_by(live, IGNORER) if path[-1] == f"f:{HELM_RELEASE}"}
    for section in _SECTIONS:
        for key in (live["metadata"].get(section) or {}).keys() & TRACKED_BY.keys():
            if ("f:metadata", f"f:{section}", f"f:{key}") not in ours:
                return TRACKED_BY[key]
    return next((tool for tool in deploy_tools_of(live) if tool not in _KEEP_NO_RECORD), "")


def deploy_tools_of(live: Json) -> list[str]:
    # As an update, kubectl's plain name is a hand edit, such as `rollout undo`.
    entries = (e for e in _entries(live) if (e["manager"], e["operation"]) != ("kubectl", "Update"))
    tools = ((deploy_tool(entry["manager"]), entry) for entry in entries if not release_of(entry))
    return sorted(t for t, entry in tools if t and not (t in (HELM, KUBECTL) and is_remnant(entry)))


def rival(live: Json, manager: str) -> str:
    """A tool that would go on applying the object."""
    if tool := tracking_tool(live, manager):
        return tool
    for entry in _entries(live):
        is_other = entry["manager"] not in (manager, KEEPER, *FILLERS) and not deploy_tool(entry["manager"])
        if (
            is_other
            and entry["operation"] == "Apply"
            and (entry.get("fieldsV1") or {}).keys() - {"f:metadata"}
        ):
            return f"the field manager {entry['manager']}"
    return ""


def claimant(live: Json, manager: str) -> str:
    """Whoever has taken up an object that cvo created. An edit or a filled-in field is no claim."""
    if tool := rival(live, manager) or next(iter(deploy_tools_of(live)), ""):
        return tool
    if any(path[:2] == ("f:metadata", "f:ownerReferences") for path in held_by(live, manager)):
        return ""
    owners = [owner for owner in mappings(live, "metadata", "ownerReferences") if owner.get("controller")]
    return f"its owner, the {owners[0]['kind']} {owners[0]['name']}," if owners else ""


def keys_of_others(live: Json, body: Json, manager: str) -> list[str]:
    """The keys of a ConfigMap or Secret that cvo did not set, and that `body` lacks."""
    if Identity.of(body).type not in (CONFIG_MAP, SECRET):
        return []
    ours = held_by(live, manager)
    return sorted(
        key
        for section in ("data", "binaryData")
        for key, value in (live.get(section) or {}).items()
        if value and not dig(body, section, key) and (f"f:{section}", f"f:{key}") not in ours
    )


def standing(live: Json) -> object:
    """All of an object's metadata that the claims on it depend on."""
    keys = ("uid", "generation", "ownerReferences", "finalizers", *_SECTIONS)
    return [live["metadata"].get(key) for key in keys], _entries(live)


def _entries(live: Json) -> list[Json]:
    entries = mappings(live, "metadata", "managedFields")
    return [entry for entry in entries if entry.get("manager") and not entry.get("subresource")]
