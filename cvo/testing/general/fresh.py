"""How a cluster differs from a fresh install, apart from what differs between two fresh installs."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from cvo.objects import JOB, POD, Identity, Json
from cvo.testing.general.differences import Difference, Steps, differences, with_owners
from cvo.testing.general.record import Stage


class Mismatch(NamedTuple):
    identity: Identity
    here: str
    fresh: str
    field: Difference | None = None
    """None where the object itself, or its health, is at fault."""

    def text(self, when: str) -> str:
        subject = f"{self.identity}:" if self.field else self.identity
        return f"{subject} {self.here} {when}, and {self.fresh} in a fresh install"


def mismatches(stage: Stage, fresh: Stage, second: Stage | None = None) -> Iterator[Mismatch]:
    """With no `second`, nothing is taken to vary."""
    here, first, again = (_contents(each) for each in (stage, fresh, second or fresh))
    for identity in sorted(first.keys() & again.keys()):
        if identity not in here:
            yield Mismatch(identity, "is absent", "exists")
            continue
        varies = list(differences(first[identity], again[identity]))
        for found in differences(here[identity], first[identity]):
            if not any(_explains(each, found.steps) for each in varies):
                one, other = found.sides(identity, stage.redactor)
                yield Mismatch(identity, f"{found.path} is {one}", other, found)
    yield from _extra(stage, *(each.keys() for each in (here, first, again)))
    for identity, health in stage.health.items():
        if (
            fresh.is_healthy(identity)
            and (second or fresh).is_healthy(identity)
            and not stage.is_healthy(identity)
        ):
            yield Mismatch(identity, f"is not healthy ({health.why})", "is healthy")


def _lasting(stage: Stage) -> list[Identity]:
    """A Job, or a pod that has ended, is work that was done on the way."""
    return [
        identity
        for identity in stage.objects
        if identity.type != JOB and (identity.type != POD or identity in stage.operand_pods)
    ]


def _contents(stage: Stage) -> dict[Identity, Json]:
    return {each: with_owners(stage.objects[each]) if each.type != POD else {} for each in _lasting(stage)}


def _explains(varies: Difference, steps: Steps) -> bool:
    shared = min(len(varies.steps), len(steps))
    return varies.steps[:shared] == steps[:shared]


def _extra(stage: Stage, *found: Collection[Identity]) -> Iterator[Mismatch]:
    """Where fresh installs make up names, only the number of such objects can be compared."""
    here, first, again = found
    stable = set(first) & set(again)
    counts = [Counter(each.type for each in keys if each not in stable) for keys in found]
    for identity in sorted(set(here) - set(first) - set(again)):
        if identity in stage.operands and not (counts[1][identity.type] or counts[2][identity.type]):
            yield Mismatch(identity, "exists", "is absent")
    for kind, expected in sorted(counts[1].items()):
        if expected == counts[2][kind] != counts[0][kind]:
            example = min(each for each in first if each.type == kind and each not in stable)
            yield Mismatch(example, f"and its like number {counts[0][kind]}", f"{expected}")


def kinds_in(stage: Stage) -> Counter[str]:
    return Counter(identity.kind for identity in _lasting(stage))


def shortfall(first: Stage, second: Stage) -> str:
    """What one fresh install has done and the other has not. Until it has, they would excuse too much."""
    had, has = kinds_in(first), kinds_in(second)
    wrote, writes = _writes_to_samples(first), _writes_to_samples(second)
    lacks = [f"made fewer of the kind {kind}" for kind in sorted(had - has)]
    lacks += (f"did not write {resource}" for resource in sorted(wrote - writes))
    return ", and ".join(lacks)


def _writes_to_samples(stage: Stage) -> set[str]:
    requests = (change.request for change in stage.changes)
    own = (each for each in requests if each.stored and Identity.of(each.stored) in stage.health)
    return {each.full_resource for each in own}
