"""Which objects a release no longer has, and which of those may be pruned. Pure."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from cvo.apply.server_side import HOLDS_DATA
from cvo.kube.resources import CLUSTER_VERSIONS, LEASES
from cvo.objects import CONFIG_MAP, DEPLOYMENT, STATEFUL_SET, Identity, Json, dig
from cvo.payload.inclusion import why_unmanaged
from cvo.payload.selection import Payload
from cvo.state.install import HOME, NAME
from cvo.state.inventory import Inventory, InventoryEntry
from cvo.state.journal import INVENTORY, PLAN, TIMELINE, name_of
from cvo.state.plan import Plan

_OWN_STATE = {
    Identity(*CLUSTER_VERSIONS.type, "", NAME),
    Identity(*LEASES.type, HOME, NAME),
    *(Identity(*CONFIG_MAP, HOME, name_of(part)) for part in (PLAN, INVENTORY, TIMELINE)),
    # What the resident operator runs by, as manifests/ names it.
    Identity(*DEPLOYMENT, HOME, "cvo"),
    Identity("", "ServiceAccount", HOME, "cvo"),
    Identity("networking.k8s.io", "NetworkPolicy", HOME, "cvo"),
    Identity("rbac.authorization.k8s.io", "ClusterRoleBinding", "", "cvo"),
}


@dataclass(frozen=True, slots=True)
class PruneCandidate:
    identity: Identity
    entry: InventoryEntry
    namesakes: Mapping[str, str]
    """By namespace, where the release names an object of this kind and name."""
    stays: str = ""
    """Why it is not to be pruned."""


def handed_over(inventory: Inventory, earlier: Plan | None, payload: Payload) -> Inventory:
    """The inventory as the payload's release inherits it from the one before.

    The next run no longer knows the earlier plan, so the right to prune is noted now. It names the release
    that has it, and so lapses if any step goes unrecorded.
    """
    if earlier is None:
        return dict(inventory)
    image, present = payload.release.image, {task.manifest.identity for task in payload.tasks}
    related = bool(earlier.identities & present)
    had = {Identity(*(task[key] for key in Identity._fields)): task for task in earlier.stored["tasks"]}

    def inherited(identity: Identity, entry: InventoryEntry) -> InventoryEntry:
        if identity in present or not related:
            return replace(entry, dropped_by="", index=0, unmanaged=False)
        if task := had.get(identity):
            unmanaged = bool(task.get("skip")) and not task["disabled"]
            return replace(entry, dropped_by=image, index=task.get("index", 0), unmanaged=unmanaged)
        return replace(entry, dropped_by=image) if entry.dropped_by == earlier.image else entry

    return {identity: inherited(identity, entry) for identity, entry in inventory.items()}


def candidates(inventory: Inventory, payload: Payload) -> Iterator[PruneCandidate]:
    """Last applied, first. `inventory` has been handed over to the payload."""
    present = {task.manifest.identity for task in payload.tasks}
    # One object can go by two identities, as when it is served in two groups.
    in_use = {entry.uid for identity, entry in inventory.items() if identity in present}
    mentions = _mentions(payload)
    for identity, entry in sorted(inventory.items(), key=lambda pair: pair[1].index)[::-1]:
        if identity not in present and entry.uid not in in_use and not entry.deleted:
            namesakes = mentions.get(identity._replace(namespace=""), {})
            stays = _still_named(identity.namespace, namesakes) or _why_it_stays(identity, entry, payload)
            yield PruneCandidate(identity, entry, namesakes, stays)


def _why_it_stays(identity: Identity, entry: InventoryEntry, payload: Payload) -> str:
    if entry.dropped_by != payload.release.image:
        return "it is from a release that is not known to share an object with this one"
    if identity.type in HOLDS_DATA:
        return f"cvo never prunes a {identity.kind}"
    if identity in _OWN_STATE or identity._replace(namespace="") in _OWN_STATE:
        return "it is cvo's own state"
    if unmanaged := why_unmanaged(identity, payload.selection):
        return unmanaged
    if entry.unmanaged:
        return "it was unmanaged in the last release that had it"
    return "" if entry.created else "cvo did not create it"


def why_live_stays(leftover: PruneCandidate, live: Json) -> str:
    """The reasons that only the object itself can give."""
    if live["metadata"]["uid"] != leftover.entry.uid:
        return "it is not the object that cvo created, but a later one of that name"
    retention = dig(live, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
    if leftover.identity.type == STATEFUL_SET and retention == "Delete":
        return "its volume claims would be deleted with it"
    return _still_named(live["metadata"].get("namespace", ""), leftover.namesakes)


def _mentions(payload: Payload) -> dict[Identity, dict[str, str]]:
    """For each identity less its namespace, the namespaces in which the release names it, and where."""
    said = [(m, f"{m.source} still names it, though left out because {why}") for m, why in payload.excluded]
    said += [(m, f"{m.source} still names it") for m in payload.release.manifests]
    mentions: dict[Identity, dict[str, str]] = {}
    for manifest, text in said:
        identity = manifest.identity
        mentions.setdefault(identity._replace(namespace=""), {}).setdefault(identity.namespace, text)
    return mentions


def _still_named(namespace: str, namesakes: Mapping[str, str]) -> str:
    """A manifest may omit its namespace, or give one to a kind that has none. In doubt, it is the same."""
    if not namespace:
        return next(iter(namesakes.values()), "")
    return namesakes.get(namespace) or namesakes.get("", "")
