"""Keeps an update from opening a run level."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cvo.engine.callbacks import Callbacks
from cvo.plan.graph import Node
from cvo.testing.runtime.observer import Observer
from cvo.testing.runtime.polling import poll


class LevelHolds(Callbacks):
    def __init__(self, observer: Observer) -> None:
        self._levels: list[str] = []
        self.waiting_at: str | None = None
        self._observer = observer

    @contextmanager
    def holding(self, level: str) -> Iterator[None]:
        self._levels.append(level)
        try:
            yield
        finally:
            self._levels.remove(level)

    async def before_stage(self, stage: Sequence[Node]) -> None:
        here = {node.tasks[0].level for node in stage}
        if held := next((level for level in self._levels if level in here), None):
            await self._observer.catch_up()
            self._observer.mark("held", f"level/{held}")
            self.waiting_at = held
            try:
                await poll(lambda: here.isdisjoint(self._levels))
            finally:
                self.waiting_at = None
