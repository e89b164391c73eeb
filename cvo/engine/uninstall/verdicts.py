"""Decides what an uninstall deletes, and what stays and why. Pure."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from cvo.deletion import claims
from cvo.deletion.dependents import HOLDS_DATA, is_incidental
from cvo.deletion.finalizers import finalizers_of, may_serve_operator
from cvo.engine.ownership.owner import SHARED
from cvo.engine.uninstall.fallout import Fall, Fallout
from cvo.engine.uninstall.members import Levels, members_of, why_theirs, with_claims
from cvo.engine.uninstall.model import Member, Survey, Verdicts
from cvo.engine.uninstall.needs import CALLERS, Needs
from cvo.objects import CLAIM, CRD, NAMESPACE, SECRET, VOLUME, Identity, Kind, is_terminating, mappings
from cvo.payload.kinds import is_built_in

_DATA = HOLDS_DATA.difference(SHARED)

Reasons = Iterator[tuple[Identity, str]]
"""Members that must stay, each with why."""


def decide(survey: Survey, *, delete_data: bool) -> Verdicts:
    with_data = _Judge(survey, delete_data=True).verdicts()
    if delete_data:
        return with_data
    verdicts = _Judge(survey, delete_data=False).verdicts()
    staying = {
        key: replace(each, is_for_data=key in with_data.going) for key, each in verdicts.staying.items()
    }
    return replace(verdicts, staying=staying)


class _Judge:
    def __init__(self, survey: Survey, *, delete_data: bool) -> None:
        self._survey, self._objects, self._delete_data = survey, survey.objects, delete_data
        self._needs, self._fallout = Needs(survey.objects), Fallout(survey)
        self._members = members_of(survey, delete_data=delete_data)
        self._falls: Mapping[Identity, Fall] = {}
        self._add_claims()

    def verdicts(self) -> Verdicts:
        """What stays may hold more back, so the rules are asked until none has more to say."""
        rules = (
            self._data,
            self._taken_along,
            self._unlisted,
            self._needed,
            self._operators,
            self._passwords,
        )
        while True:
            self._falls = self._fallout.of(self._going())
            if not any(self._keep(rule()) for rule in rules):
                break
        self._add_custom_resources()
        going = self._going()
        return Verdicts(
            going,
            {identity: member for identity, member in self._members.items() if member.stays},
            {identity: fall.causes for identity, fall in self._fallout.of(going).items()},
        )

    def _going(self) -> dict[Identity, Member]:
        return {identity: member for identity, member in self._members.items() if not member.stays}

    def _goes(self, identity: Identity) -> bool:
        if member := self._members.get(identity):
            return not member.stays
        return identity in self._falls or identity in self._fallout.leaving

    def _keep(self, reasons: Reasons) -> bool:
        changed = False
        for identity, why in reasons:
            member = self._members.get(identity)
            if member and not member.stays and not is_terminating(self._objects[identity]):
                self._members[identity], changed = replace(member, stays=True, why=why), True
        return changed

    def _add_claims(self) -> None:
        """Those of the release's StatefulSets, and of the ones that its custom resources own."""
        ours = {identity: member for identity, member in self._members.items() if member.is_ours}
        falls = self._fallout.of(ours, with_contents=False)
        owned = {each: ours[min(fall.causes)] for each, fall in falls.items()}
        for identity, member in (ours | owned).items():
            for claim in self._needs.claims_of(identity):
                if claim not in self._members:
                    why = f"it is a claim of {identity}"
                    found = Member(claim, why, is_ours=True, level=member.level, component=member.component)
                    self._members[claim] = with_claims(
                        self._survey, found, {**ours, identity: member}, delete_data=True
                    )

    def _add_custom_resources(self) -> None:
        """Those of others are deleted one by one, and awaited, while their operator still runs."""
        level = Levels(self._survey.journal.plan).last
        found: dict[Identity, str] = {}
        for crd in (each for each in self._members if each.type == CRD):
            for each in self._fallout.contents(crd):
                if each in self._fallout.leaving and finalizers_of(self._objects[each]):
                    found[each] = "it is being deleted already"
        for each, fall in self._falls.items():
            if fall.is_inside and not is_built_in(each.type) and not self._has_going_owner(each):
                found.setdefault(each, f"{min(fall.causes)} holds it")
        for each, why in found.items():
            self._members.setdefault(each, Member(each, why, level=level))

    def _has_going_owner(self, identity: Identity) -> bool:
        owners = mappings(self._objects[identity], "metadata", "ownerReferences")
        if any(owner["uid"] in self._survey.distant_owners for owner in owners):
            return False
        found = [self._survey.by_uid.get(owner["uid"]) for owner in owners]
        return bool(found) and all(
            each in self._falls and not is_built_in(each.type) for each in found if each
        )

    def _data(self) -> Reasons:
        if self._delete_data:
            return
        for identity in self._going():
            if identity.type in _DATA:
                yield identity, "it holds data"

    def _taken_along(self) -> Reasons:
        """Owners are judged first: what they own may be all that a Namespace holds."""
        found = []
        for identity, fall in self._falls.items():
            if identity in self._fallout.leaving:
                continue
            if why := self._why_never(identity):
                found.append((fall, 0, f"{identity}, {why}"))
            elif not self._delete_data and self._is_data(identity, fall):
                # The lowest rank is named as the reason: rather a claim, and rather one with no owner.
                rank = 1 if identity.type in _DATA else 2
                if self._fallout.has_owner(identity):
                    rank += 1
                found.append((fall, rank, str(identity)))
        for fall, _, what in sorted(found, key=lambda each: (each[0].is_inside, *each[1:])):
            for cause in fall.causes:
                yield cause, f"it {'holds' if fall.is_inside else 'owns'} {what}"

    def _why_never(self, identity: Identity) -> str:
        """Why not even --delete-data lets it go with its owner, Namespace or CRD."""
        live = self._objects[identity]
        if identity in self._members:
            return "which stays"
        if is_incidental(identity, live):
            return ""
        if marker := claims.keep_marker(live):
            return f"which has {marker}"
        if why := why_theirs(self._survey, identity, live):
            return f"and {why}"
        if self._fallout.has_owner(identity):  # A controller may copy a tool's mark to what it makes.
            return ""
        tool = claims.tracking_tool(live, self._survey.ref.field_manager)
        return f"which {tool} manages" if tool else ""

    def _is_data(self, identity: Identity, fall: Fall) -> bool:
        live = self._objects[identity]
        if fall.is_inside:
            return not is_incidental(identity, live)
        # A pod's own claim is an ephemeral volume. A volume that has no owner is judged by its claim.
        owners = {owner["kind"] for owner in mappings(live, "metadata", "ownerReferences")}
        return identity.type in HOLDS_DATA and bool(owners) and "Pod" not in owners

    def _unlisted(self) -> Reasons:
        for kind, error in self._survey.unlisted.items():
            why = f"it may hold a {kind.name}, and those cannot be listed: {error}"
            yield Identity(*CRD, "", self._survey.crd_names[kind]), why
            if self._survey.resources[kind].namespaced:
                yield from ((each, why) for each in self._going() if each.type == NAMESPACE)

    def _needed(self) -> Reasons:
        """What stays of the release goes on working. And nobody's claim or volume is taken from under it."""
        for identity in self._objects:
            is_idle = identity.type == CRD and all(map(self._goes, self._fallout.contents(identity)))
            if not self._goes(identity) and not is_idle:
                for needed in sorted(self._needs.of(identity)):
                    if identity in self._members or needed.type in (CLAIM, VOLUME):
                        yield needed, f"{identity} stays, and needs it"

    def _operators(self) -> Reasons:
        """Without its operator, a custom resource with a finalizer could never be deleted."""
        defined = {each.name for each in self._members if each.type == CRD}
        asked: set[tuple[Kind, frozenset[Identity]]] = set()
        for identity, workloads in sorted(self._survey.writers.items()):
            is_relevant = identity in self._members or self._survey.crd_names[identity.type] in defined
            if is_built_in(identity.type) or not is_relevant or self._goes(identity):
                continue
            if (identity.type, workloads) in asked:
                continue
            asked.add((identity.type, workloads))
            finalizer = finalizers_of(self._objects[identity])[0]
            for workload in sorted(workloads & self._members.keys()):
                yield workload, f"it may be the operator of {identity}, which has the finalizer {finalizer}"
                for each, member in self._going().items():
                    if self._may_serve(member, self._members[workload], identity.group):
                        yield each, f"{workload} stays as an operator, and may need it"

    def _may_serve(self, member: Member, operator: Member, group: str) -> bool:
        identity = member.identity
        if identity.type in CALLERS:  # With no server, it would block the very deletion that is waited for.
            return operator.identity in self._needs.of(identity)
        if identity.type == CRD and identity.name.partition(".")[2] == group:
            return True
        is_near = (member.level, member.component) == (operator.level, operator.component)
        is_part = is_near and not member.is_hook and identity.type not in {*_DATA, NAMESPACE}
        return is_part and may_serve_operator(identity, operator.identity)

    def _passwords(self) -> Reasons:
        """A new install would make up a new one, which the data does not know."""
        kept = {each.namespace: each for each in self._objects if each.type == CLAIM and not self._goes(each)}
        kept = {name: each for name, each in kept.items() if each in self._members or not self._delete_data}
        for identity, member in self._going().items():
            if member.is_password and (claim := kept.get(identity.namespace)):
                yield identity, f"its chart could not make it again, and {claim} may need it"
        secrets = {
            cause: each for each, f in self._falls.items() if each.type == SECRET for cause in f.causes
        }
        for identity, fall in self._falls.items():
            if fall.is_inside:
                continue
            for claim in self._needs.claims_of(identity):
                if not self._goes(claim):
                    for cause in fall.causes & secrets.keys():
                        yield cause, f"it owns {secrets[cause]}, which {claim} may need"
