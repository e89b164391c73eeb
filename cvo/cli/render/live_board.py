"""Live progress on a terminal: run levels, components, and what is awaited, why and for how long."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from itertools import groupby

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from cvo.engine import events
from cvo.engine.bus import EventBus
from cvo.engine.progress import Progress
from cvo.engine.sinks.log import prune_text
from cvo.health.check_types import Blocker, Severity
from cvo.health.operators import is_operator
from cvo.kube.exec_plugin import free_terminal
from cvo.payload.task import Task
from cvo.text import indented, one_line
from cvo.times import format_duration, now

_REFRESH = 0.15
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_BAR = 24


@asynccontextmanager
async def live_display(bus: EventBus) -> AsyncIterator[None]:
    console, board = Console(stderr=True, highlight=False), Board(bus.progress)

    def emit(event: events.Event) -> None:
        if line := _printed(event):
            screen.print(line)

    async def refresh() -> None:
        while True:
            screen.draw(board.lines(console.height - 1))
            await asyncio.sleep(_REFRESH)

    with Live(console=console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False) as live:
        screen = _Screen(live)
        before = free_terminal.set(screen.lent)
        refreshing = asyncio.create_task(refresh())
        try:
            with bus.subscribed(emit):
                yield
        finally:
            refreshing.cancel()
            free_terminal.reset(before)
            screen.finish(board.lines(console.height - 1, final=True))


class _Screen:
    """The terminal, which a credential plugin's thread may borrow. Drawing would erase its prompt."""

    def __init__(self, live: Live) -> None:
        self._live = live
        self._lock = threading.Lock()
        self._is_lent = False
        self._unprinted: list[Text] = []

    def print(self, line: Text) -> None:
        with self._lock:
            self._unprinted.append(line)
            if not self._is_lent:
                self._catch_up()

    def draw(self, lines: list[Text]) -> None:
        with self._lock:
            if not self._is_lent:
                self._catch_up()
                self._live.update(Group(*lines), refresh=True)

    def finish(self, lines: list[Text]) -> None:
        with self._lock:
            self._catch_up()
            self._live.update(Group(*lines))

    @contextmanager
    def lent(self) -> Iterator[None]:
        with self._lock:
            self._is_lent = True
            self._live.update(Group(), refresh=True)
            self._live.console.show_cursor(True)
        try:
            yield
        finally:
            with self._lock:
                self._is_lent = False
                self._live.console.show_cursor(not self._live.is_started)

    def _catch_up(self) -> None:
        for line in self._unprinted:
            self._live.console.print(line, soft_wrap=True)
        self._unprinted.clear()


def _printed(event: events.Event) -> Text | None:
    """What stays on the screen, above the board."""
    match event:
        case events.Announced():
            where = one_line(f' on the context "{event.context}" ({event.server})')
            return Text.assemble((one_line(event.step), "bold"), where)
        case events.Info():
            return Text(one_line(event.message), "dim")
        case events.Warned():
            return Text.assemble(("warning: ", "yellow"), indented(event.message))
        case events.Pruned():
            style = {events.PruneResult.DELETED: "", events.PruneResult.FAILED: "red"}.get(
                event.result, "dim"
            )
            return Text(one_line(prune_text(event)), style)
    return None


class Board:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def lines(self, height: int, *, final: bool = False) -> list[Text]:
        """At most `height` lines. What is awaited is the last to be left out."""
        if not self._progress.rollout:
            return []
        spinner = "·" if final else _SPINNER[int(now().timestamp() / _REFRESH) % len(_SPINNER)]
        levels = groupby(self._progress.tasks, lambda task: task.level or "-")
        ranked = [row for name, tasks in levels for row in self._level(name, list(tasks), spinner, final)]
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
            (t in progress.finished or t in progress.skipped) and t not in progress.blocked for t in tasks
        )

    def _level(self, level: str, tasks: list[Task], spinner: str, final: bool) -> Iterator[tuple[int, Text]]:
        """Each line, with a rank: the higher, the sooner it is left out."""
        progress = self._progress
        done, starts = self._done(tasks), [progress.started[t] for t in tasks if t in progress.started]
        names = list(dict.fromkeys(task.component for task in tasks))
        label = one_line(f"level {level:<4} {f'{done}/{len(tasks)}':>7}  ")
        listed = one_line(", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else ""))
        if done == len(tasks):
            ends = [progress.finished[task] for task in tasks if task in progress.finished]
            took = format_duration((max(ends) - min(starts)).total_seconds()) if ends else "skipped"
            yield 5, Text.assemble(("✓ ", "green"), label, listed, (f"  {took}", "dim"))
            return
        if not starts:
            yield 4, Text(f"  {label}{listed}", "dim")
            return
        failed = any(progress.blocked[task].blocker.terminal for task in tasks if task in progress.blocked)
        mark = ("✗ ", "red") if failed else (f"{spinner} ", "cyan")
        yield 1, Text.assemble(mark, (label, "bold"), listed)
        for name in () if final else names:
            yield from self._component(name, [task for task in tasks if task.component == name])

    def _component(self, name: str, tasks: list[Task]) -> Iterator[tuple[int, Text]]:
        progress, done = self._progress, self._done(tasks)
        if done == len(tasks) or not any(task in progress.started for task in tasks):
            return
        head = Text(one_line(f"    {name} {done}/{len(tasks)}  "))
        blocked = [progress.blocked[task] for task in tasks if task in progress.blocked]
        if not blocked:
            current = [task for task in tasks if task in progress.started and task not in progress.finished]
            yield 3, head + Text(one_line(f"applying {current[-1]}" if current else "queued"), "dim")
        for each in blocked:
            blocker, waited = each.blocker, format_duration((now() - each.since).total_seconds())
            style = _style(blocker)
            rank = 0 if style == "red" else 2
            yield rank, head + Text(one_line(f"waiting on {blocker.subject} for {waited}"), style)
            if why := blocker.detail or ("" if blocker.severity is Severity.WAIT else blocker.message):
                yield rank, Text(one_line(f"      {why}"), "dim" if style == "yellow" else style)

    def _total(self) -> Text:
        assert self._progress.rollout
        total, done = len(self._progress.tasks), self._done(list(self._progress.tasks))
        filled = _BAR * done // total
        took = format_duration((now() - self._progress.rollout.time).total_seconds())
        bar = (("━" * filled, "green"), ("─" * (_BAR - filled), "dim"))
        return Text.assemble(*bar, f" {done} of {total} ({100 * done // total}%)  ", (took, "dim"))


def _style(blocker: Blocker) -> str:
    # An operator that is not available yet is the normal state of an install.
    expected = blocker.severity is Severity.WAIT or (
        is_operator(blocker) and blocker.severity is Severity.FAIL
    )
    return "yellow" if expected and not blocker.stuck else "red"
