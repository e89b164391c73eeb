"""Finds the live objects that are a release's, and what each of them says against its deletion. Pure."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby

from cvo.apply.placeholder_crds import is_placeholder
from cvo.deletion import claims
from cvo.deletion.guard import Purpose, refusal_by_object
from cvo.engine.ownership.owner import SHARED, owner_of, sharers_of
from cvo.engine.uninstall.model import LEFT_ANNOTATION, Member, Survey, uid_of
from cvo.engine.uninstall.own_state import is_own_state
from cvo.objects import SECRET, Identity, Json, dig, is_terminating, mappings
from cvo.payload.exclusion_rules import Selection, why_unmanaged
from cvo.payload.task import ManifestInfo
from cvo.plan.model import Plan
from cvo.state.inventory import InventoryEntry
from cvo.state.journal_format import Journal
from cvo.state.names import RELEASE_ANNOTATION
from cvo.state.unrecorded import was_created_again


class Levels:
    """Gives each run level a number, in the order of the install."""

    def __init__(self, plan: Plan | None) -> None:
        self._by_name = bool(plan and plan.has_components)
        runs = groupby(plan.tasks if plan else (), lambda task: task.level)
        self._ranks = {task.file: rank for rank, (_, run) in enumerate(runs) for task in run}
        self.last = max(map(self._known, plan.tasks if plan else ()), default=0)

    def of(self, manifest: ManifestInfo | None) -> int:
        """What earlier releases have left counts as part of the last level."""
        if manifest and (self._by_name or manifest.file in self._ranks):
            return self._known(manifest)
        return self.last

    def _known(self, manifest: ManifestInfo) -> int:
        return int(manifest.level or 0) if self._by_name else self._ranks[manifest.file]


def why_theirs(survey: Survey, identity: Identity, live: Json) -> str:
    """Empty unless another release has the object."""
    others = survey.others
    if identity.type not in SHARED:
        owner = owner_of(identity, live, survey.contents, others, expected=False)
        return f"{owner} has it now" if owner else ""
    for sharer in sharers_of(identity, live, others):
        return f"{sharer.ref} has it too"
    for other in others.values():
        if not other.is_readable:
            return f"{other.ref} may have it too: its journal cannot be read"
    return f"{user} uses it" if (user := survey.used_by_others.get(identity)) else ""


def named_by(journal: Journal) -> Iterator[Identity]:
    yield from (identity for identity, entry in journal.inventory.items() if not entry.deleted)
    yield from (task.identity for task in (journal.plan.applied if journal.plan else ()))


def members_of(survey: Survey, *, delete_data: bool) -> dict[Identity, Member]:
    plan, inventory, levels = survey.journal.plan, survey.journal.inventory, Levels(survey.journal.plan)
    tasks = plan.task_of if plan else {}
    manifests: Mapping[Identity, ManifestInfo] = {
        each.identity: each for each in ((*plan.excluded, *plan.tasks) if plan else ())
    }
    selection = Selection(overrides=survey.overrides)
    members: dict[Identity, Member] = {}
    # One object can go by two names, and then the one that the release still uses comes last.
    for key in (*(key for key in inventory if key not in tasks), *tasks):
        entry, task, manifest = inventory.get(key), tasks.get(key), manifests.get(key)
        identity = survey.by_uid.get(entry.uid if entry else "") or survey.placed(key)
        live = survey.objects.get(identity)
        is_named = (entry and not entry.deleted) or (task and not task.delete and not task.disabled)
        if not live or not is_named or is_own_state(identity, survey.ref):
            continue
        unmanaged = why_unmanaged(key, selection) or (task.skip if task and not task.disabled else "")
        if not unmanaged and entry and entry.unmanaged:
            unmanaged = "unmanaged in the last release that had it"
        if unmanaged:
            is_ours, why = False, unmanaged
        else:
            is_ours, why = _origin(survey, live, entry, is_current=bool(task))
        is_hook = bool(entry and entry.hook)
        made_up = bool(task and task.made_up) or bool(entry and "made up" in entry.never_pruned)
        members[identity] = Member(
            identity,
            why,
            stays=not is_ours,
            is_ours=is_ours,
            is_unmanaged=bool(unmanaged),
            is_hook=is_hook,
            is_password=identity.type == SECRET and (made_up or is_hook),
            level=levels.of(manifest),
            component=manifest.component if manifest else "",
            index=task.index if task else entry.index if entry else 0,
            key=key,
        )
    for identity in _stand_ins(survey):
        if not (identity in members and (members[identity].is_ours or members[identity].is_unmanaged)):
            members[identity] = Member(identity, "it is a stand-in", is_ours=True)
    return {
        identity: with_claims(survey, member, members, delete_data=delete_data)
        for identity, member in members.items()
    }


def with_claims(
    survey: Survey,
    member: Member,
    members: Mapping[Identity, Member],
    *,
    delete_data: bool,
) -> Member:
    """The member, which stays if someone else has a claim on it."""
    live = survey.objects[member.identity]
    if member.is_unmanaged or (member.is_ours and is_terminating(live)):
        return member
    if why := why_theirs(survey, member.identity, live):
        return replace(member, stays=True, why=why, is_ours=member.is_ours and member.identity.type in SHARED)
    if member.stays:
        return member
    manager, known = survey.ref.field_manager, member.key is not None
    if refusal := refusal_by_object(live, Purpose.UNINSTALL, manager, known=known, to_lose_data=delete_data):
        is_shared = member.identity.type in SHARED and claims.other_release(live, manager)
        is_taken = not is_shared and (claims.rival(live, manager) or claims.deploy_tools_of(live))
        return replace(member, stays=True, why=str(refusal), is_ours=not is_taken)
    for owner in mappings(live, "metadata", "ownerReferences"):
        if owner.get("controller") and (found := survey.by_uid.get(owner["uid"])) and found not in members:
            return replace(member, stays=True, why=f"its owner, the {found}, manages it now", is_ours=False)
    return member


def _origin(
    survey: Survey, live: Json, entry: InventoryEntry | None, *, is_current: bool
) -> tuple[bool, str]:
    """Whether it is ours, and why."""
    notes = dig(live, "metadata", "annotations") or {}
    if entry and entry.is_ours and (entry.uid == uid_of(live) or (entry.hook and not entry.uid)):
        if entry.hook or not is_current:
            return True, "a hook left it" if entry.hook else "an earlier release left it"
        return True, "cvo created it" if entry.created else f"cvo took it over from {entry.taken_from}"
    if notes.get(LEFT_ANNOTATION) == uid_of(live):
        return True, "cvo created it, for a release that is uninstalled"
    if entry and entry.hook and entry.release_id and notes.get(RELEASE_ANNOTATION) == entry.release_id:
        return True, "a hook left it"  # cvo was killed before it could note the UID.
    if was_created_again(entry, live, survey.ref.field_manager):
        return True, "cvo created it"
    if entry and entry.is_ours:
        return False, "it is not the object that cvo created, but a later one of that name"
    return False, "cvo did not create it" if entry else "the journal does not say that cvo created it"


def _stand_ins(survey: Survey) -> Iterator[Identity]:
    """No journal lists them. They are the release's if it uses them."""
    used = {each for identity in named_by(survey.journal) for each in survey.containers_of(identity)}
    return (each for each in sorted(used) if is_placeholder(survey.objects.get(each, {})))
