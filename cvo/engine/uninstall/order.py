"""Puts what goes into steps, in the reverse order of the install. Pure."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence

from cvo.deletion.finalizers import finalizers_of
from cvo.engine.prune import ADMISSION
from cvo.engine.uninstall.members import Levels
from cvo.engine.uninstall.model import AHEAD, Member, Phase, Step, Survey, Verdicts
from cvo.engine.uninstall.needs import CALLERS, RUNS_PODS, Needs
from cvo.objects import CLAIM, CLUSTER_OPERATOR, CLUSTER_ROLE, CRD, NAMESPACE, VOLUME, WORKLOADS, Identity
from cvo.payload.kinds import is_built_in
from cvo.payload.task import Task

# An operator would make its ClusterOperator again, and a hook may need a CRD or a Namespace.
_AT_THE_END = {CLUSTER_OPERATOR: Phase.CLUSTER_OPERATORS, CRD: Phase.CRDS, NAMESPACE: Phase.NAMESPACES}
_USED_BY_PODS = (Phase.REST, Phase.CLAIMS, Phase.VOLUMES, Phase.HOOK_LEFTOVERS)

Place = tuple[float, Phase]
"""A run level's rank, and a phase in it."""


def steps(survey: Survey, verdicts: Verdicts, hooks: Sequence[Task] = ()) -> list[Step]:
    """`hooks` are the delete hooks."""
    places = _places(survey, verdicts, {task.identity for task in hooks})
    members: dict[Place, list[Member]] = defaultdict(list)
    for member in sorted(verdicts.going.values(), key=lambda each: (-each.index, each.identity)):
        members[places[member.identity]].append(member)
    followers: dict[Identity, list[Identity]] = defaultdict(list)
    for identity, causes in sorted(verdicts.followers.items()):
        followers[max(sorted(causes), key=lambda each: _time(places[each]))].append(identity)
    turns = _turns(survey, verdicts, places, hooks)
    return [
        Step(
            place[1],
            tuple(members[place]),
            {each.identity: tuple(followers[each.identity]) for each in members[place]},
            tuple(turns.get(place, ())),
        )
        for place in sorted({*members, *turns}, key=_time)
    ]


def _time(place: Place) -> tuple[float, int]:
    return -place[0], place[1]


def _places(survey: Survey, verdicts: Verdicts, hooks: Collection[Identity]) -> dict[Identity, Place]:
    going, needs = verdicts.going, Needs(survey.objects)
    operators, last = _operators(survey, verdicts), Levels(survey.journal.plan).last
    places: dict[Identity, Place] = {}
    for identity, member in going.items():
        phase = _phase(survey, member, has_operator=bool(operators[identity]))
        if identity in hooks and member.is_hook:  # An earlier try may have left it running.
            phase = Phase.HOOK_LEFTOVERS
        # These go ahead of a workload that answers for them, even if that is in a later run level.
        servers = needs.of(identity) if phase is Phase.WEBHOOKS else operators[identity]
        is_served = phase in (Phase.CUSTOM, Phase.FINALIZED, Phase.WEBHOOKS)
        level: float = max(
            [member.level, *(going[each].level for each in servers if is_served and each in going)]
        )
        if phase is Phase.DEAD_WEBHOOKS or identity.type in _AT_THE_END:
            places[identity] = (math.inf if phase is Phase.DEAD_WEBHOOKS else -math.inf), phase
        else:
            places[identity] = (last if phase is Phase.POLICIES else level), phase
    # And these wait for the last pod that uses them. A volume waits for its claim.
    owned = [(each, cause) for each, causes in verdicts.followers.items() for cause in causes]
    users = [
        (user, cause) for user, cause in (*owned, *zip(going, going, strict=True)) if user.type in RUNS_PODS
    ]
    for user, cause in (*users, *((each, each) for each in going if each.type == CLAIM)):
        for needed in needs.of(user) & going.keys() if cause.type not in _AT_THE_END else ():
            level, phase = places[needed]
            if phase in _USED_BY_PODS:
                places[needed] = min(level, places[cause][0]), phase
    # A claim that a pod of someone else's uses can go only with the Namespace that holds both.
    for user, cause in users:
        for claim in needs.of(user) & going.keys() if cause.type == NAMESPACE else ():
            for each in {claim, *needs.of(claim)} & going.keys() if claim.type == CLAIM else ():
                places[each] = places[cause]
    return places


def _operators(survey: Survey, verdicts: Verdicts) -> dict[Identity, set[Identity]]:
    """For each member, the workloads that may have to remove a finalizer from it, or from what it owns."""
    going = verdicts.going
    workloads = {each for each in going if each.type in WORKLOADS}
    found: dict[Identity, set[Identity]] = defaultdict(set)
    for identity, causes in (*verdicts.followers.items(), *((each, {each}) for each in going)):
        if finalizers_of(survey.objects[identity]):
            writers = survey.writers.get(identity, frozenset()) & workloads
            is_ours = Identity(*CRD, "", survey.crd_names.get(identity.type, "")) in {
                *going,
                *verdicts.staying,
            }
            for cause in causes:
                # An operator may also work with rights that are not its ServiceAccount's.
                found[cause] |= writers or (workloads if is_ours else set())
    return found


def _phase(survey: Survey, member: Member, *, has_operator: bool) -> Phase:
    identity = member.identity
    if phase := _AT_THE_END.get(identity.type):
        return phase
    if not is_built_in(identity.type):
        return Phase.CUSTOM
    if identity.type in CALLERS:
        return Phase.DEAD_WEBHOOKS if identity in survey.unanswered else Phase.WEBHOOKS
    if identity.type in ADMISSION:
        return Phase.POLICIES
    if identity.type in RUNS_PODS:
        return Phase.WORKLOADS
    if identity.type in (CLAIM, VOLUME):
        return Phase.CLAIMS if identity.type == CLAIM else Phase.VOLUMES
    if has_operator and identity.group != CLUSTER_ROLE.group and identity.kind != "ServiceAccount":
        return Phase.FINALIZED
    return Phase.HOOK_LEFTOVERS if member.is_hook else Phase.REST


def _turns(
    survey: Survey, verdicts: Verdicts, places: dict[Identity, Place], hooks: Sequence[Task]
) -> dict[Place, dict[str, None]]:
    """The components whose hooks run at each place."""
    levels = Levels(survey.journal.plan)
    turns: dict[Place, dict[str, None]] = defaultdict(dict)
    for task in reversed(hooks):
        level = levels.of(task)
        own = (places[each] for each, member in verdicts.going.items() if member.component == task.component)
        first = max([level, *(rank for rank, phase in own if phase not in AHEAD)])
        place = (level, Phase.POST_HOOKS) if task.hook and task.hook.post else (first, Phase.PRE_HOOKS)
        turns[place][task.component] = turns[level, Phase.HOOK_LEFTOVERS][task.component] = None
    return turns
