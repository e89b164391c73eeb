"""The rollout as a chart by run level, and its critical path as a table."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import groupby

from cvo.explain.detector_context import Analysis
from cvo.explain.evidence import shortened
from cvo.explain.report import svg
from cvo.explain.report.critical_path import Link, critical_path
from cvo.explain.report.formatting import between, clock, date, duration, note, table
from cvo.explain.report.html_tags import Content, Markup, tag
from cvo.explain.report.rollout_gaps import outages, restarts
from cvo.explain.report.task_spans import Schedule, State
from cvo.explain.report.time_axis import Axis, Period, merged
from cvo.payload.task import Task
from cvo.plan.graph import Graph
from cvo.state.journal_replay import position
from cvo.text import counted

_BARS = (State.APPLYING, State.WAITING, State.BLOCKED)
_GOES_ON = {True: "resumed", False: "restarted"}
_MAX_WAITS, _MAX_OUTAGES, _MAX_LINKS = 4, 6, 10


class Gantt:
    def __init__(self, analysis: Analysis, schedule: Schedule) -> None:
        self._analysis, self._schedule = analysis, schedule
        self._axis = Axis(schedule.start, schedule.end, schedule.key_times)
        self._path = critical_path(schedule.plan, schedule.all_spans)
        self._links: dict[Task, list[Link]] = {}
        for link in self._path:
            self._links.setdefault(link.span.task, []).append(link)
        stands_still = analysis.paused or not analysis.snapshot.writer
        self._outages = outages(
            schedule, abandoned=stands_still and not (analysis.complete or analysis.uninstalling)
        )

    def rollout(self) -> Iterator[Content]:
        schedule, axis, tasks = self._schedule, self._axis, self._schedule.plan.tasks
        counts = Counter(schedule.states.values())
        tally = ", ".join(f"{counts[state]} {state}" for state in reversed(State) if counts[state])
        stuck = [task for task in tasks if schedule.states[task] is State.BLOCKED]
        took = between(schedule.start, schedule.end)
        yield note(
            f"{counted(len(tasks), 'manifest')}: {tally}. Began {date(schedule.start)}, ",
            f"and took {took}." if self._analysis.complete else f"{took} before this report.",
            " All run levels went at once." if _at_once(schedule.plan.graph) else "",
            "" if self._analysis.progress.began else " The journal no longer has its beginning.",
            (" ", tag("a", "Go to the first that is blocked.", href=f"#manifest-{stuck[0].index}"))
            if stuck
            else None,
        )
        again = restarts(schedule)
        kinds = [(kind, kind) for kind in (*_BARS, State.QUEUED, State.SKIPPED)]
        keys = [*kinds, ("critical", "critical path"), *svg.fold_legend(axis)]
        gaps = " or ".join(sorted({"pause" if each.is_pause else "outage" for each in self._outages}))
        if self._outages:
            keys.append(("outage", gaps))
        if again:
            keys.append(("restart", "restart"))
        only = tag("label", tag("input", type="checkbox", id="only-critical"), "Critical path only")
        yield tag("div.keys", svg.legend(keys), only)
        marks = [svg.bar(axis, "outage", outage.start, outage.end) for outage in self._outages]
        marks += [svg.rule("restart", axis.place(time)) for time in again]
        levels = (self._level(name, list(own)) for name, own in groupby(tasks, lambda task: task.level))
        yield svg.chart(axis, "Run level, component and its manifests", levels, marks)
        if self._outages:
            yield self._outage_list(again)

    def critical(self) -> Iterator[Content]:
        schedule = self._schedule
        whole = max((schedule.end - schedule.start).total_seconds(), 0.001)
        longest = sorted(self._path, key=lambda link: link.seconds, reverse=True)[:_MAX_LINKS]
        rest = whole - sum(link.seconds for link in self._path)
        yield note(
            f"{counted(len(self._links), 'manifest')}, each waiting for the one before, decided ",
            "when the rollout ended." if self._analysis.complete else "how far the rollout has come.",
            " These held it longest." if len(longest) < len(self._path) else "",
            f" Another {duration(rest)} passed before, between or after them." if rest > whole / 20 else "",
        )
        rows = (self._link_row(link, link.seconds / whole) for link in longest)
        yield table("waits", ("Time", "Share", "Manifest", "Longest wait"), rows)

    def _link_row(self, link: Link, share: float) -> Sequence[Content]:
        task, wait = link.span.task, link.longest_wait
        name = tag("a", str(task.identity), href=f"#manifest-{task.index}")
        so_far = " so far" if link.span.is_open and not self._analysis.complete else ""
        return (
            duration(link.seconds) + so_far,
            f"{share:.0%}" if share >= 0.01 else "<1%",
            (name, tag("small", position(task))),
            shortened(wait.message) if wait else "None recorded",
        )

    def _outage_list(self, again: list[datetime]) -> Markup:
        items = [
            tag(
                "li",
                tag("time", clock(outage.start, self._schedule.start)),
                f" {outage.why}. ",
                f"It was {_GOES_ON[outage.is_pause]} {between(outage.start, outage.end)} later."
                if outage.end in again
                else f"That is {between(outage.start, outage.end)} with no progress.",
            )
            for outage in self._outages[-_MAX_OUTAGES:]
        ]
        hidden = len(self._outages) - len(items)
        return tag("ul.outages", tag("li", counted(hidden, "earlier outage")) if hidden else None, items)

    def _level(self, name: str | None, tasks: list[Task]) -> Markup:
        node_of = self._schedule.plan.graph.node_of
        chains = (self._chain(list(own)) for _, own in groupby(tasks, lambda task: node_of[task].chain))
        heading = tag("h3", name or "-", aria_label=f"Run level {name}" if name else "No run level")
        return tag("div.level", heading, tag("div", chains))

    def _chain(self, tasks: list[Task]) -> Markup:
        states = [self._schedule.states[task] for task in tasks]
        state = max(states, key=list(State).index)
        size = tag("small.size", str(len(tasks)), tag("span.unseen", " manifests"))
        name = (tag("span", tasks[0].component or tasks[0].file), size)
        summary = tag("summary.row", self._cells(name, tasks, state, ""))
        critical = "on-path" if any(task in self._links for task in tasks) else ""
        manifests = tag("ol.manifests", map(self._manifest, tasks))
        return tag(f"details.chain.{critical}.has-{state}", summary, manifests)

    def _manifest(self, task: Task) -> Markup:
        state = self._schedule.states[task]
        name = (tag("small", f"{task.index} {task.kind} "), task.identity.place)
        outcome = self._analysis.progress.tasks[task].outcome
        row = tag("div.row", self._cells(name, [task], state, outcome), title=task.file)
        remarks = (tag("p.remark", text) for text in self._remarks(task, state))
        return tag("li.on-path" if task in self._links else "li", row, remarks, id=f"manifest-{task.index}")

    def _remarks(self, task: Task, state: State) -> Iterator[str]:
        if state is State.SKIPPED:
            yield f"Skipped: {task.skip or 'only an update deletes'}"
        waits = [wait for span in self._schedule.spans[task] for wait in span.waits]
        if len(waits) > _MAX_WAITS:
            yield counted(len(waits) - _MAX_WAITS, "earlier wait")
        for wait in waits[-_MAX_WAITS:]:
            began = clock(wait.start, self._schedule.start)
            yield f"{began}, {wait.state} for {duration(wait.seconds)}: {wait.message}"

    def _cells(self, name: Content, tasks: list[Task], state: State, outcome: str) -> Iterator[Markup]:
        spans = [span for task in tasks for span in self._schedule.spans[task]]
        links = [link for task in tasks for link in self._links.get(task, ())]
        yield tag("span.name", name, tag("span.unseen", ", on the critical path") if links else None)
        intervals = [interval for span in spans for interval in span.intervals]
        bars: list[Markup] = []
        for kind in _BARS:
            bars += self._bars(kind, ((one.start, one.end) for one in intervals if one.state is kind))
        if state is State.QUEUED or (state is State.SKIPPED and not spans):
            bars.append(tag(f"rect.{state}", x="97%", width="3%", y=5, height=11))
        yield svg.track(bars, self._bars("critical", ((link.start, link.span.end) for link in links)))
        yield svg.status(state, outcome if state is State.DONE else "")
        busy = merged((span.start, span.end) for span in spans)
        yield tag("span.took", duration(sum((b - a).total_seconds() for a, b in busy)) if busy else "")

    def _bars(self, kind: str, periods: Iterable[Period]) -> Iterator[Markup]:
        for start, end in merged(periods, self._axis.is_near):
            title = f"{kind} from {clock(start, self._schedule.start)}, for {between(start, end)}"
            yield svg.bar(self._axis, kind, start, end, title)


def _at_once(graph: Graph) -> bool:
    return any(len({node.tasks[0].level for node in stage}) > 1 for stage in graph.stages())
