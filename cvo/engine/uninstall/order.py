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
        level: float = member.level
        if phase is Phase.DEAD_WEBHOOKS:
            level = math.inf
        elif identity.type in _AT_THE_END:
            level = -math.inf
        elif phase is Phase.POLICIES:
            level = last
        elif phase in (Phase.CUSTOM, Phase.FINALIZED, Phase.WEBHOOKS):
            # These go ahead of a workload that answers for them, even if that is in a later run level.
            servers = needs.of(identity) if phase is Phase.WEBHOOKS else operators[identity]
            level = max([level, *(going[each].level for each in servers if each in going)])
        places[identity] = level, phase
    _wait_for_users(places, verdicts, needs)
    return places


def _wait_for_users(places: dict[Identity, Place], verdicts: Verdicts, needs: Needs) -> None:
    """Moves what a pod uses behind the last such pod, and a volume behind its claim."""
    going = verdicts.going
    # Each user comes with the member whose deletion takes it.
    users = [(each, cause) for each, causes in verdicts.followers.items() for cause in causes]
    users += [(each, each) for each in going]
    users = [(user, cause) for user, cause in users if user.type in RUNS_PODS]
    claims = [(each, each) for each in going if each.type == CLAIM]
    for user, cause in users + claims:
        if cause.type in _AT_THE_END:
            continue
        for needed in needs.of(user) & going.keys():
            level, phase = places[needed]
            if phase in _USED_BY_PODS:
                places[needed] = min(level, places[cause][0]), phase
    # A claim that a pod of someone else's uses can go only with the Namespace that holds both.
    for user, cause in users:
        if cause.type != NAMESPACE:
            continue
        for needed in needs.of(user) & going.keys():
            if needed.type == CLAIM:
                for each in {needed, *needs.of(needed)} & going.keys():
                    places[each] = places[cause]


def _operators(survey: Survey, verdicts: Verdicts) -> dict[Identity, set[Identity]]:
    """For each member, the workloads that may have to remove a finalizer from it, or from what it owns."""
    going = verdicts.going
    workloads = {each for each in going if each.type in WORKLOADS}
    found: dict[Identity, set[Identity]] = defaultdict(set)
    for identity, causes in (*verdicts.followers.items(), *((each, {each}) for each in going)):
        if finalizers_of(survey.objects[identity]):
            writers = survey.writers.get(identity, frozenset()) & workloads
            _, crd = survey.containers_of(identity)
            is_ours = crd in going or crd in verdicts.staying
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
