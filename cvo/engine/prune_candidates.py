"""Which objects a release no longer has, and which of those may be pruned. Pure."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from cvo.deletion.dependents import HOLDS_DATA
from cvo.kube.resources import CLUSTER_VERSIONS, LEASES
from cvo.objects import CONFIG_MAP, DEPLOYMENT, SECRET, Identity, Json
from cvo.payload.exclusion_rules import why_unmanaged
from cvo.payload.selected_payload import Payload
from cvo.plan.model import Plan
from cvo.state.inventory import Inventory, InventoryEntry
from cvo.state.journal_format import PARTS
from cvo.state.names import NAMESPACE, ReleaseRef
from cvo.status.compare_plans import are_related, left_behind, left_out
from cvo.text import counted

# What the resident operator runs by, as manifests/ has it.
_RESIDENT = (
    (DEPLOYMENT, NAMESPACE),
    (("", "ServiceAccount"), NAMESPACE),
    (("networking.k8s.io", "NetworkPolicy"), NAMESPACE),
    (("rbac.authorization.k8s.io", "ClusterRoleBinding"), ""),
)


@dataclass(frozen=True, slots=True)
class PruneCandidate:
    identity: Identity
    entry: InventoryEntry
    same_name: Mapping[str, str]
    """By namespace, where the release names an object of this kind and name."""
    why_kept: str = ""
    """Why it is not to be pruned."""


def inherit(inventory: Inventory, earlier: Plan | None, plan: Plan) -> dict[Identity, InventoryEntry]:
    """The inventory as a release inherits it from the one before.

    The next run no longer knows the earlier plan, so the right to prune is noted now. It names the release
    that has it, and so lapses if any step goes unrecorded.
    """
    if earlier is None:
        return dict(inventory)
    related, moved = are_related(earlier, plan), f'"{earlier.namespace}" to "{plan.namespace}"'
    stays = dict.fromkeys(left_behind(earlier, plan), f"it stayed when the namespace changed from {moved}")
    stays |= {key: f"it was left out because {why}" for key, why in left_out(earlier, plan).items()}
    secrets = (task.identity for task in earlier.tasks if task.made_up and task.type == SECRET)
    stays |= dict.fromkeys(secrets, "its chart made up what it holds, which could not be made again")

    def inherited(identity: Identity, entry: InventoryEntry) -> InventoryEntry:
        is_added = bool(plan.rollback and entry.added_in > plan.rollback.visit)
        if entry.abandoned != (is_abandoned := is_added and identity not in plan.task_of):
            entry = replace(entry, abandoned=is_abandoned)
        if identity in plan.task_of or identity in stays or not related:
            why = "" if identity in plan.task_of else stays.get(identity, entry.never_pruned)
            return replace(entry, dropped_by="", index=0, unmanaged=False, never_pruned=why)
        if task := earlier.task_of.get(identity):
            unmanaged = bool(task.skip) and not task.disabled
            return replace(entry, dropped_by=plan.image, index=task.index, unmanaged=unmanaged)
        return replace(entry, dropped_by=plan.image) if entry.dropped_by == earlier.image else entry

    return {identity: inherited(identity, entry) for identity, entry in inventory.items()}


def candidates(inventory: Inventory, payload: Payload, ref: ReleaseRef) -> Iterator[PruneCandidate]:
    """Last applied, first. `inventory` has been inherited by the payload."""
    present = {task.identity for task in payload.tasks}
    # One object can go by two identities, as when it is served in two groups.
    in_use = {entry.uid for identity, entry in inventory.items() if identity in present}
    mentions = _mentions(payload)
    for identity, entry in sorted(inventory.items(), key=lambda pair: pair[1].index)[::-1]:
        # A rollback prunes all that the abandoned releases added, and nothing else.
        is_due = entry.abandoned if payload.release.is_stored else not entry.hook
        if is_due and identity not in present and entry.uid not in in_use and not entry.deleted:
            same_name = {} if entry.abandoned else mentions.get(identity._replace(namespace=""), {})
            why_kept = (
                entry.never_pruned
                or _still_named(identity.namespace, same_name)
                or _why_kept(identity, entry, payload, ref)
                or _why_nothing_is_pruned(() if entry.abandoned else payload.release.unread)
            )
            yield PruneCandidate(identity, entry, same_name, why_kept)


def _why_kept(identity: Identity, entry: InventoryEntry, payload: Payload, ref: ReleaseRef) -> str:
    if entry.dropped_by != payload.release.image and not entry.abandoned:
        return "it is from a release that is not known to share an object of its own with this one"
    if identity.type in HOLDS_DATA:
        return f"cvo never prunes a {identity.kind}"
    if {identity, identity._replace(namespace="")} & _own_state(ref):
        return "it is cvo's own state"
    if unmanaged := why_unmanaged(identity, payload.selection):
        return unmanaged
    if entry.unmanaged:
        return "it was unmanaged in the last release that had it"
    return "" if entry.is_ours else "cvo did not create it"


def _why_nothing_is_pruned(unread: Sequence[str]) -> str:
    """The manifest of any object that seems to be dropped may be in such a file."""
    if not unread:
        return ""
    more = f" (and {counted(len(unread) - 1, 'more such file')})" if unread[1:] else ""
    return f"nothing is pruned while {unread[0]}{more}. Fix that file, or move it out of the payload"


def _own_state(ref: ReleaseRef) -> set[Identity]:
    names = {"cvo"} if ref.is_default else {"cvo", f"cvo-{ref.name}"}
    return {
        *(Identity(*kind, namespace, name) for kind, namespace in _RESIDENT for name in names),
        Identity(*CLUSTER_VERSIONS.type, "", ref.name),
        Identity(*LEASES.type, ref.namespace, ref.name),
        *(Identity(*CONFIG_MAP, ref.namespace, ref.journal(part)) for part in PARTS),
    }


def why_live_is_kept(candidate: PruneCandidate, live: Json) -> str:
    """The reasons that only the object itself can give."""
    if live["metadata"]["uid"] != candidate.entry.uid:
        return "it is not the object that cvo created, but a later one of that name"
    return _still_named(live["metadata"].get("namespace", ""), candidate.same_name)


def _mentions(payload: Payload) -> dict[Identity, dict[str, str]]:
    """For each identity less its namespace, the namespaces in which the release names it, and where."""
    reasons = [
        (m, f"{m.source} still names it, though left out because {why}") for m, why in payload.excluded
    ]
    reasons += [(m, f"{m.source} still names it") for m in payload.release.manifests]
    mentions: dict[Identity, dict[str, str]] = {}
    for manifest, text in reasons:
        identity = manifest.identity
        mentions.setdefault(identity._replace(namespace=""), {}).setdefault(identity.namespace, text)
    return mentions


def _still_named(namespace: str, same_name: Mapping[str, str]) -> str:
    """A manifest may omit its namespace, or give one to a kind that has none. In doubt, it is the same."""
    if not namespace:
        return next(iter(same_name.values()), "")
    return same_name.get(namespace) or same_name.get("", "")
