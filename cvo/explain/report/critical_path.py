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

    span: TaskSpan
    start: datetime

    @property
    def seconds(self) -> float:
        return (self.span.end - self.start).total_seconds()

    @property
    def longest_wait(self) -> Interval | None:
        waits = (wait for wait in self.span.waits if wait.end > self.start)
        return max(waits, key=lambda interval: interval.end - max(interval.start, self.start), default=None)


def critical_path(plan: Plan, spans: Sequence[TaskSpan]) -> list[Link]:
    """Oldest first. It goes back from what ended last, each time to the last thing that was awaited."""
    # Of those that are still open, the one that has been held longest comes last.
    ordered = sorted(
        spans,
        key=lambda t: (t.end, t.is_open, -t.start.timestamp() if t.is_open else 0, t.task.index),
    )
    links: list[Link] = []
    span = ordered[-1] if ordered else None
    while span:
        ordered.remove(span)
        del ordered[bisect_right(ordered, span.end, key=lambda other: other.end) :]
        before = next((other for other in reversed(ordered) if _awaits(plan, span, other)), None)
        links.append(Link(span, max(span.start, before.end) if before else span.start))
        span = before
    return links[::-1]


def _awaits(plan: Plan, span: TaskSpan, other: TaskSpan) -> bool:
    task, earlier = span.task, other.task
    if other.end <= span.start:
        # A gate that has passed is checked again only when a whole stage has ended.
        return span.again or plan.graph.waits_for(task, earlier)
    if task.type == CLUSTER_OPERATOR and earlier in plan.workloads_before(task):
        return True
    needs = (wait.message for wait in span.waits if wait.reason == "DependencyPending")
    return any(earlier.identity.ref in text.split() or f": {earlier.identity} " in text for text in needs)
