"""Publishes Kubernetes Events about the ClusterVersion. They are best effort, and few."""

import asyncio
import hashlib
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from cvo.engine import events
from cvo.engine.sinks.log import repair_text
from cvo.engine.sinks.summary import describe
from cvo.kube.client import Client
from cvo.kube.errors import KubeError
from cvo.kube.resources import CLUSTER_VERSIONS, EVENTS
from cvo.state.install import HOME, NAME
from cvo.status.blockers import Severity, is_operator
from cvo.times import now, timestamp

_INTERVAL = 1.0
_MAX_PENDING = 20
"""In each interval. More than that would be noise; the log has them all."""
_REMEMBERED = 500
_MAX_MESSAGE = 1000


class _Event(NamedTuple):
    warning: bool
    reason: str
    message: str


class EventRecorder:
    def __init__(self, client: Client, identity: str) -> None:
        self._client, self._identity = client, identity
        self._pending: dict[_Event, str] = {}
        self._counts: Counter[_Event] = Counter()
        self._first: dict[_Event, str] = {}
        self._wake = asyncio.Event()

    def __call__(self, event: events.Event) -> None:
        notice = _notice(event)
        if notice and (len(self._pending) < _MAX_PENDING or isinstance(event, events.Milestone)):
            if len(self._counts) >= _REMEMBERED and not self._pending:
                self._counts.clear()
                self._first.clear()
            self._counts[notice] += 1
            self._pending[notice] = timestamp(now())
            self._first.setdefault(notice, self._pending[notice])
            self._wake.set()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_INTERVAL)
            await self._wake.wait()
            self._wake.clear()
            await self.flush()

    async def flush(self) -> None:
        for notice in list(self._pending):
            with suppress(KubeError):
                await self._publish(notice)
            self._pending.pop(notice, None)

    async def _publish(self, notice: _Event) -> None:
        """A repeat has the same name, and so only raises the count."""
        digest = hashlib.sha256(ascii((self._identity, notice, self._first[notice])).encode()).hexdigest()
        about = {"apiVersion": CLUSTER_VERSIONS.api_version, "kind": CLUSTER_VERSIONS.kind, "name": NAME}
        body = EVENTS.new(f"{NAME}.{digest[:16]}", HOME) | {
            "involvedObject": about | {"namespace": HOME},
            "source": {"component": HOME},
            "type": "Warning" if notice.warning else "Normal",
            "reason": notice.reason,
            "message": notice.message[:_MAX_MESSAGE].encode(errors="replace").decode(),
            "count": self._counts[notice],
            "firstTimestamp": self._first[notice],
            "lastTimestamp": self._pending[notice],
        }
        await self._client.apply(EVENTS, body)


def _notice(event: events.Event) -> _Event | None:
    match event:
        case events.Milestone():
            return _Event(event.warning, event.reason, event.message)
        case events.Repaired():
            return _Event(False, "DriftRepaired", repair_text(event))
        case events.DriftHeld():
            return _Event(True, "DriftFight" if event.rivals else "DriftNotRepaired", describe(event.blocker))
        case events.TaskBlocked(blocker=blocker) if blocker.effect is Severity.FAIL and (
            event.final or not is_operator(blocker)
        ):
            return _Event(True, blocker.reason, describe(blocker))
        case events.Ended(ending=events.Result.COMPLETED):
            return _Event(False, "Completed", f"Done applying {event.version}")
    return None
