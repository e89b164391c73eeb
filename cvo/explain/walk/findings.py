"""Puts the chains that end at one cause into one finding, which leads with that cause."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from cvo.explain import evidence
from cvo.explain.blocked_objects import BlockedObject
from cvo.explain.detector_context import Analysis, Finding
from cvo.explain.walk.pod_problems import STUCK, to_run_again
from cvo.explain.walk.problems import WEBHOOK
from cvo.explain.walk.steps import Chain, LinkType, Step, is_certain
from cvo.objects import API_SERVICE, CLUSTER_OPERATOR, JOB, NAMESPACE, NODE, POD, SERVICE, WORKLOADS, Identity
from cvo.state.journal_replay import position

_MAX_SYMPTOMS = 6
_MAX_NODES = 10


class Traced(NamedTuple):
    blocked: BlockedObject
    chain: Chain
    guessed: bool = False
    """No link leads to the cause. It is only that nothing else explains the wait."""


def cause_of(chain: Chain) -> object:
    """Pods of one workload, and nodes, that have the same problem are one cause."""
    subject, state = _subject(chain).identity, chain[-1].problem.state
    return NODE if subject.type == NODE else subject, state


def finding_for(analysis: Analysis, traced: Sequence[Traced]) -> Finding:
    """All of `traced` have one cause."""
    blocked, chain, _ = min(
        traced, key=lambda each: (each.guessed, not is_certain(each.chain), -len(each.chain))
    )
    cause, subject = chain[-1].problem, _subject(chain)
    ends = {each.chain[-1].identity: each.chain[-1] for each in traced if subject.identity.type == NODE}
    name, state, advice = f"The {subject.identity}", cause.state, cause.advice
    if len(ends) > 1:
        name, state = f"The nodes {evidence.some([n.name for n in ends], 3)}", state.replace("is ", "are ", 1)
    if subject.link and subject.link.type is LinkType.OPERATOR and blocked.is_operator:
        name += f", which runs the operator {blocked.identity.name},"
    if subject is not chain[-1] and subject.problem.state == "has failed":
        state, advice = subject.problem.state, advice + to_run_again(subject.identity)
    lines = [line for end in list(ends.values())[:_MAX_NODES] or [chain[-1]] for line in end.problem.evidence]
    lines += cause.pace
    lines += evidence.log_tail(analysis, cause.log_of) if cause.log_of else ()
    lines += _way_back(chain)
    held_up = list({each.blocked.identity: each.blocked for each in traced}.values())
    lines += [
        line
        for one in held_up[:_MAX_SYMPTOMS]
        if _says_more(one, chain)
        for line in evidence.symptoms(analysis, one)
    ]
    lines += _still_to_come(analysis, blocked, chain)
    if hook := next((step for step in chain[:-1] if step.problem.code == WEBHOOK), None):
        advice = hook.problem.advice if chain[-1].identity.type == SERVICE else advice
    summary = f"{name} {state}.{_consequence(traced, subject.identity)}"
    return Finding(_code(blocked, chain), summary, tuple(dict.fromkeys(lines)), advice)


def _subject(chain: Chain) -> Step:
    """A pod comes and goes, so its workload is named."""
    is_owned = (
        chain[-1].identity.type == POD and len(chain) > 1 and chain[-2].identity.type in (*WORKLOADS, JOB)
    )
    return chain[-2] if is_owned else chain[-1]


def _code(blocked: BlockedObject, chain: Chain) -> str:
    """A request that fails, or a workload that is stuck, keeps its code whatever lies behind it."""
    if chain[-1].problem.code == "WaitsOnLaterLevel":
        return chain[-1].problem.code
    for step in chain:
        if step.problem.code == WEBHOOK or step.identity.type == API_SERVICE:
            return step.problem.code
        if step.link and step.identity.type == NAMESPACE and blocked.is_error:
            return "MissingNamespace"
    return STUCK if any(step.problem.code == STUCK for step in chain) else chain[-1].problem.code


def _consequence(traced: Sequence[Traced], subject: Identity) -> str:
    """Each blocked object is named once, as surely as its best chain allows."""
    verbs = ("holds", "is likely what holds", "may be what holds")
    best: dict[Identity, int] = {}
    for blocked, chain, guessed in traced:
        runs_it = blocked.is_operator and not guessed and is_certain(chain) and _subject(chain) in chain[1:2]
        if blocked.identity != subject and not runs_it:
            rank = 2 if guessed else int(not is_certain(chain))
            best[blocked.identity] = min(best.get(blocked.identity, rank), rank)
    groups = {verb: [each for each in best if best[each] == rank] for rank, verb in enumerate(verbs)}
    return "".join(f" That {verb} up {_named(group)}." for verb, group in groups.items() if group)


def _named(objects: Sequence[Identity]) -> str:
    operators = [each.name for each in objects if each.type == CLUSTER_OPERATOR]
    noun = "operators" if len(operators) > 1 else "operator"
    parts = [f"the {noun} {evidence.some(operators)}"] if operators else []
    return evidence.some([*parts, *(f"the {each}" for each in objects if each.type != CLUSTER_OPERATOR)])


def _way_back(chain: Chain) -> Iterator[str]:
    """Each link, from the cause to the blocked object."""
    for source, target in reversed(list(pairwise(chain))):
        is_cause, link = target is chain[-1], target.link
        if link and not (is_cause and _subject(chain) is source):
            field = f" ({link.note})" if link.type is LinkType.SPEC and link.note else ""
            state = f", which {target.problem.state}" if target.problem.code and not is_cause else ""
            yield f"{source.identity} {link.type.value} {target.identity}{field}{state}"
        yield from source.problem.evidence[:2]


def _says_more(blocked: BlockedObject, chain: Chain) -> bool:
    """A workload's message only repeats what its pod says."""
    return blocked.is_operator or blocked.is_error or blocked.identity != chain[0].identity


def _still_to_come(analysis: Analysis, blocked: BlockedObject, chain: Chain) -> Iterator[str]:
    if (end := chain[-1].identity).type == SERVICE:
        for task in analysis.queued_behind(blocked):
            if task.namespace == end.namespace and task.type in WORKLOADS:
                yield f"{task}, which may be its backend, is still to come, at {position(task)}"
