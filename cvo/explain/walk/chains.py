"""The walk itself: from a blocked object, along each link that leads to another problem."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from cvo.explain.blocked_objects import BlockedObject
from cvo.explain.detector_context import Analysis
from cvo.explain.snapshot import WEBHOOKS
from cvo.explain.walk.links import links_of, named_in
from cvo.explain.walk.problems import of_absent, problem_of
from cvo.explain.walk.steps import ONLY_IF_STALLED, SYMPTOM, Chain, Link, LinkType, Problem, Step, is_certain
from cvo.health.checks_by_kind import SILENT
from cvo.objects import API_SERVICE, NODE, Identity, Json, dig, holds, is_terminating, mappings

_MAX_STEPS = 10
_MAX_LINKS = 600
_MAX_OF_A_KIND = 10
"""Of the unhealthy objects of one kind that one object leads to. Nodes cost no further reads."""
_WAITING = Problem(SYMPTOM, "is awaited", normal_for=ONLY_IF_STALLED)


def chains_from(analysis: Analysis, blocked: BlockedObject, *, stalled: bool) -> list[Chain]:
    """The best first. Unless it has `stalled`, what is normal in an update is left out."""
    walk, live = _Walk(analysis, blocked), blocked.live
    if blocked.is_error and not is_terminating(live):
        found = walk.through(Step(blocked.identity, _WAITING), _of_error(analysis, blocked), ())
    elif live:
        root = Step(blocked.identity, problem_of(analysis, live, None) or _as_it_waits(blocked))
        found = walk.through(root, links_of(analysis, live, None), ())
    else:
        found = []

    def is_abnormal(chain: Chain) -> bool:
        cause = chain[-1].problem
        lasted = analysis.snapshot.seconds_since(cause.since) if cause.since else 0
        # Operands are moved from node to node in an update, and wait for room meanwhile.
        is_moved = not is_certain(chain) and cause.state == "cannot be scheduled"
        return stalled or lasted >= (ONLY_IF_STALLED if is_moved else cause.normal_for)

    found = [chain for chain in found if chain[-1].problem.code and is_abnormal(chain)]
    return sorted(found, key=lambda chain: (not is_certain(chain), -len(chain)))


def _as_it_waits(blocked: BlockedObject) -> Problem:
    """An old status looks healthy, and `require-health` does not take it."""
    if blocked.blocker and blocked.blocker.reason == SILENT:
        lines = (blocked.message,)
        return Problem("ObjectNotReady", "is not verified", lines, blocked.advice, ONLY_IF_STALLED)
    return _WAITING


class _Walk:
    def __init__(self, analysis: Analysis, blocked: BlockedObject) -> None:
        self._analysis, self._blocked = analysis, blocked
        self._known: dict[Link, list[Chain]] = {}

    def through(self, step: Step, links: Iterable[Link], behind: tuple[Identity, ...]) -> list[Chain]:
        """The chains that begin with `step`. `behind` is the way here, so a cycle is not followed."""
        behind, further = (*behind, step.identity), list[Chain]()
        followed: dict[object, int] = {}
        for link in () if step.problem.is_cause or len(behind) >= _MAX_STEPS else islice(links, _MAX_LINKS):
            kind = link.target.type
            if link.target not in behind and (kind == NODE or followed.get(kind, 0) < _MAX_OF_A_KIND):
                if link not in self._known:
                    self._known[link] = self._follow(link, behind)
                further += self._known[link]
                followed[kind] = followed.get(kind, 0) + bool(self._known[link])
        # What cannot be normal outranks what may be, here and further on.
        definite = [chain for chain in further if chain[-1].problem.code and not chain[-1].problem.normal_for]
        if not definite and step.problem.code and not step.problem.normal_for:
            further = [chain for chain in further if is_certain(chain) and chain[-1].problem.code]
            further = [(*chain[:-1], _as_definite(chain[-1])) for chain in further]
        further = definite or [
            chain for chain in further if chain[-1].problem.code or chain[-1].problem.is_cause
        ]
        return [(step, *chain) for chain in further] or [(step,)]

    def _follow(self, link: Link, behind: tuple[Identity, ...]) -> list[Chain]:
        analysis = self._analysis
        if (obj := analysis.snapshot.ask(link.target)) is None:
            problem = of_absent(analysis, link, self._blocked.task)
            return [(Step(link.target, problem, link),)] if problem else []
        if (problem := problem_of(analysis, obj, link)) is None:
            return []
        return self.through(Step(link.target, problem, link), links_of(analysis, obj, link), behind)


def _as_definite(step: Step) -> Step:
    """It is the sure cause of a failure, so it is no ordinary wait."""
    return replace(step, problem=replace(step.problem, normal_for=0))


def _of_error(analysis: Analysis, blocked: BlockedObject) -> Iterator[Link]:
    """From a manifest that the server has refused."""
    snapshot, identity, message = analysis.snapshot, blocked.identity, blocked.message
    yield from named_in(analysis, message.partition("): ")[2] or message, identity.namespace)
    if identity.namespace:
        yield Link(LinkType.SPEC, Identity("", "Namespace", "", identity.namespace))
    for service in snapshot.ask_all(API_SERVICE):
        group = dig(service, "spec", "group")
        if group and not holds(service, "Available") and (group == identity.group or group in message):
            yield Link(LinkType.SPEC, Identity.of(service))
    # OpenShift's operator does not quote the server's error.
    if message.endswith("the server is reporting an internal error"):
        for configuration in snapshot.ask_all(*WEBHOOKS):
            for hook in mappings(configuration, "webhooks"):
                if _may_cover(hook, identity):
                    yield Link(LinkType.WEBHOOK, Identity.of(configuration), False, note=hook["name"])


def _may_cover(hook: Json, identity: Identity) -> bool:
    stem = identity.kind.lower().removesuffix("y")
    resources = (str(name) for rule in mappings(hook, "rules") for name in rule.get("resources") or ())
    return hook.get("failurePolicy") != "Ignore" and any(name.startswith(("*", stem)) for name in resources)
