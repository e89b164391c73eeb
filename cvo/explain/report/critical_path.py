"""The critical path: the manifests that decided when the rollout ended. Pure."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from cvo.explain.report.task_spans import Interval, TaskSpan
from cvo.objects import CLUSTER_OPERATOR
from cvo.plan.model import Plan


@dataclass(frozen=True, slots=True)
class Link:
    """The part of a span in which nothing before it on the path was still going."""

    turn: TaskSpan
    start: datetime

    @property
    def seconds(self) -> float:
        return (self.turn.end - self.start).total_seconds()

    @property
    def longest_wait(self) -> Interval | None:
        waits = (spell for spell in self.turn.spells if spell.reason and spell.end > self.start)
        return max(waits, key=lambda spell: spell.end - max(spell.start, self.start), default=None)


def critical_path(plan: Plan, turns: Sequence[TaskSpan]) -> list[Link]:
    """Oldest first. It goes back from what ended last, each time to the last thing that was awaited."""
    # Of those that are still open, the one that has been held longest comes last.
    ordered = sorted(
        turns,
        key=lambda t: (t.end, t.is_open, -t.start.timestamp() if t.is_open else 0, t.task.index),
    )
    links: list[Link] = []
    turn = ordered[-1] if ordered else None
    while turn:
        ordered.remove(turn)
        del ordered[bisect_right(ordered, turn.end, key=lambda other: other.end) :]
        before = next((other for other in reversed(ordered) if _awaits(plan, turn, other)), None)
        links.append(Link(turn, max(turn.start, before.end) if before else turn.start))
        turn = before
    return links[::-1]


def _awaits(plan: Plan, turn: TaskSpan, other: TaskSpan) -> bool:
    task, earlier = turn.task, other.task
    if other.end <= turn.start:
        # A gate that has passed is checked again only when a whole stage has ended.
        return turn.again or plan.graph.waits_for(task, earlier)
    if task.type == CLUSTER_OPERATOR and earlier in plan.workloads_before(task):
        return True
    needs = (spell.message.split() for spell in turn.spells if spell.reason == "DependencyPending")
    return any(earlier.identity.ref in words for words in needs)
