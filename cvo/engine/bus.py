"""The event bus: it redacts each event once, drops repeats, and hands the rest to every sink."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from cvo.engine import events
from cvo.engine.progress import Progress
from cvo.payload.secret_manifests import hide_payload_secrets
from cvo.payload.selected_payload import Payload
from cvo.plan.graph import Mode
from cvo.redact import Redactor

_REMEMBERED_WARNINGS = 2000


class EventBus:
    def __init__(self, *sinks: events.Emit, redactor: Redactor | None = None) -> None:
        self.progress = Progress()
        self.redactor = redactor or Redactor()
        self._sinks = sinks
        self._warnings: set[str] = set()
        self._of_rollout: set[str] = set()
        self._is_rolling_out = False

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.TaskBlocked | events.DriftUnrepaired):
            detail = self.redactor.text(event.blocker.detail, about=event.task.identity)
            event = replace(event, blocker=event.blocker.with_detail(detail))
        event = self.redactor.scrub(event)
        if self.progress.already_shows(event) or self._is_repeated_warning(event):
            return
        self._forget_last_rollout(event)
        self.progress(event)
        for sink in self._sinks:
            sink(event)

    def info(self, message: str) -> None:
        self(events.Info(message))

    def warn(self, message: str) -> None:
        self(events.Warned(message))

    def record(self, reason: str, message: str, *, warning: bool = False) -> None:
        self(events.KubeEvent(message, reason, warning))

    def hide_secrets_of(self, payload: Payload) -> None:
        hide_payload_secrets(self.redactor, payload)

    @contextmanager
    def subscribed(self, *sinks: events.Emit) -> Iterator[None]:
        self._sinks += sinks
        try:
            yield
        finally:
            self._sinks = tuple(sink for sink in self._sinks if sink not in sinks)

    def _forget_last_rollout(self, event: events.Event) -> None:
        """What one rollout has warned of, a resident operator's next must say again."""
        if isinstance(event, events.RolloutStarted):
            self._warnings -= self._of_rollout
            self._of_rollout, self._is_rolling_out = set(), event.plan.mode is not Mode.RECONCILE
        elif isinstance(event, events.Ended):
            self._is_rolling_out = False
        elif isinstance(event, events.Warned) and self._is_rolling_out:
            self._of_rollout.add(event.message)

    def _is_repeated_warning(self, event: events.Event) -> bool:
        if not isinstance(event, events.Warned):
            return False
        if event.message in self._warnings:
            return True
        if len(self._warnings) >= _REMEMBERED_WARNINGS:
            self._warnings.clear()
        self._warnings.add(event.message)
        return False
