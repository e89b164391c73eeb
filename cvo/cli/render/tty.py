"""Live progress on a terminal: run levels, components, and what is awaited, why and for how long."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from cvo.engine import events
from cvo.engine.progress import Progress
from cvo.engine.sinks.log import prune_text
from cvo.payload.selection import Task
from cvo.status.blockers import Blocker, Severity, is_operator
from cvo.text import indented, one_line
from cvo.times import format_duration, now

_REFRESH = 0.15
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_BAR = 24


@asynccontextmanager
async def live_display() -> AsyncIterator[events.Emit]:
    console, board = Console(stderr=True, highlight=False), Board()

    def emit(event: events.Event) -> None:
        board(event)
        if line := _printed(event):
            console.print(line, soft_wrap=True)

    async def refresh() -> None:
        while True:
            live.update(Group(*board.lines(console.height - 1)), refresh=True)
            await asyncio.sleep(_REFRESH)

    with Live(console=console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False) as live:
        refreshing = asyncio.create_task(refresh())
        try:
            yield emit
        finally:
            refreshing.cancel()
            live.update(Group(*board.lines(console.height - 1, final=True)))


def _printed(event: events.Event) -> Text | None:
    """What stays on the screen, above the board."""
    match event:
        case events.Announced():
            where = one_line(f' on the context "{event.context}" ({event.server})')
            return Text.assemble((one_line(event.step), "bold"), where)
        case events.Noted():
            return Text(one_line(event.message), "dim")
        case events.Warned():
            return Text.assemble(("warning: ", "yellow"), indented(event.message))
        case events.Pruned():
            style = {events.PruneResult.DELETED: "", events.PruneResult.FAILED: "red"}.get(event.fate, "dim")
            return Text(one_line(prune_text(event)), style)
    return None


@dataclass(slots=True)
class _Level:
    name: str
    components: dict[str, list[Task]] = field(default_factory=dict)

    @property
    def tasks(self) -> list[Task]:
        return [task for tasks in self.components.values() for task in tasks]


class Board:
    def __init__(self) -> None:
        self._progress = Progress()
        self._levels: list[_Level] = []

    def __call__(self, event: events.Event) -> None:
        self._progress(event)
        if isinstance(event, events.PassStarted):
            for task in event.payload.tasks:
                file = task.manifest.file
                if not self._levels or self._levels[-1].name != (file.level or "-"):
                    self._levels.append(_Level(file.level or "-"))
                self._levels[-1].components.setdefault(file.component, []).append(task)

    def lines(self, height: int, *, final: bool = False) -> list[Text]:
        """At most `height` lines. What is awaited is the last to be left out."""
        if not self._progress.begun:
            return []
        spinner = "·" if final else _SPINNER[int(now().timestamp() / _REFRESH) % len(_SPINNER)]
        ranked = [row for level in self._levels for row in self._level(level, spinner, final)]
        room = max(height - 1, 2)
        kept = sorted(range(len(ranked)), key=lambda index: ranked[index][0])[: room - (len(ranked) > room)]
        lines = [ranked[index][1] for index in sorted(kept)]
        if len(kept) < len(ranked):
            lines.append(Text(f"  ... and {len(ranked) - len(kept)} more lines", "dim"))
        lines.append(self._total())
        for line in lines:
            line.no_wrap, line.overflow = True, "ellipsis"
        return lines

    def _done(self, tasks: list[Task]) -> int:
        progress = self._progress
        return sum(
            (t in progress.finished or t in progress.skipped) and t not in progress.held for t in tasks
        )

    def _level(self, level: _Level, spinner: str, final: bool) -> Iterator[tuple[int, Text]]:
        """Each line, with a rank: the higher, the sooner it is left out."""
        progress, tasks = self._progress, level.tasks
        done, starts = self._done(tasks), [progress.started[t] for t in tasks if t in progress.started]
        names = list(level.components)
        label = one_line(f"level {level.name:<4} {f'{done}/{len(tasks)}':>7}  ")
        listed = one_line(", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else ""))
        if done == len(tasks):
            ends = [progress.finished[task] for task in tasks if task in progress.finished]
            took = format_duration((max(ends) - min(starts)).total_seconds()) if ends else "skipped"
            yield 5, Text.assemble(("✓ ", "green"), label, listed, (f"  {took}", "dim"))
            return
        if not starts:
            yield 4, Text(f"  {label}{listed}", "dim")
            return
        mark = ("✗ ", "red") if progress.failed.intersection(tasks) else (f"{spinner} ", "cyan")
        yield 1, Text.assemble(mark, (label, "bold"), listed)
        for name, members in level.components.items():
            if not final:
                yield from self._component(name, members)

    def _component(self, name: str, tasks: list[Task]) -> Iterator[tuple[int, Text]]:
        progress, done = self._progress, self._done(tasks)
        if done == len(tasks) or not any(task in progress.started for task in tasks):
            return
        head = Text(one_line(f"    {name} {done}/{len(tasks)}  "))
        held = [progress.held[task] for task in tasks if task in progress.held]
        if not held:
            current = [task for task in tasks if task in progress.started and task not in progress.finished]
            yield 3, head + Text(one_line(f"applying {current[-1]}" if current else "queued"), "dim")
        for each in held:
            blocker, waited = each.blocker, format_duration((now() - each.since).total_seconds())
            style = _style(blocker)
            rank = 0 if style == "red" else 2
            yield rank, head + Text(one_line(f"waiting on {blocker.subject} for {waited}"), style)
            if why := blocker.detail or ("" if blocker.effect is Severity.WAIT else blocker.message):
                yield rank, Text(one_line(f"      {why}"), "dim" if style == "yellow" else style)

    def _total(self) -> Text:
        assert self._progress.begun
        total, done = len(self._progress.tasks), self._done(list(self._progress.tasks))
        filled = _BAR * done // total
        took = format_duration((now() - self._progress.begun.time).total_seconds())
        bar = (("━" * filled, "green"), ("─" * (_BAR - filled), "dim"))
        return Text.assemble(*bar, f" {done} of {total} ({100 * done // total}%)  ", (took, "dim"))


def _style(blocker: Blocker) -> str:
    # An operator that is not available yet is the normal state of an install.
    expected = blocker.effect is Severity.WAIT or (is_operator(blocker) and blocker.effect is Severity.FAIL)
    return "yellow" if expected and not blocker.stuck else "red"
