"""Hands each event to every consumer."""

from collections.abc import Iterator
from contextlib import contextmanager

from cvo.engine import events
from cvo.engine.masking import Mask
from cvo.kube.informer import Informer, key_of
from cvo.objects import Json, mappings, versions_of

_REMEMBERED = 2000


class EventBus:
    def __init__(self, *consumers: events.Emit) -> None:
        self.consumers = list(consumers)
        self._mask = Mask()
        self._warned: set[str] = set()

    def __call__(self, event: events.Event) -> None:
        """A warning is given once."""
        event = self._mask(event)
        if isinstance(event, events.Warned):
            if event.message in self._warned:
                return
            if len(self._warned) >= _REMEMBERED:
                self._warned.clear()
            self._warned.add(event.message)
        for consumer in self.consumers:
            consumer(event)

    @contextmanager
    def feeding(self, *consumers: events.Emit) -> Iterator[None]:
        self.consumers = [*self.consumers, *consumers]
        try:
            yield
        finally:
            self.consumers = [consumer for consumer in self.consumers if consumer not in consumers]

    @contextmanager
    def following(self, operators: Informer) -> Iterator[None]:
        """Tells of each ClusterOperator as it is, and then of each change."""
        last: dict[str, object] = {}

        def changed(operator: Json | None) -> None:
            if operator:
                name, gone = operator["metadata"]["name"], key_of(operator) not in operators.objects
                state = (dict(versions_of(operator)), mappings(operator, "status", "conditions"), gone)
                if last.get(name) != state:
                    last[name] = state
                    self(events.OperatorChanged(name, *state))

        for operator in operators.objects.values():
            changed(operator)
        with operators.listening(changed):
            yield
