"""Publishes Kubernetes Events about the ClusterVersion. They are best effort, and few."""

import asyncio
import hashlib
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from cvo.engine import events
from cvo.engine.sinks.log import repair_text
from cvo.health.check_types import Severity
from cvo.health.operators import is_operator
from cvo.kube.client import Client
from cvo.kube.errors import KubeError
from cvo.kube.resources import CLUSTER_VERSIONS, EVENTS
from cvo.state.names import ReleaseRef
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
    def __init__(self, client: Client, ref: ReleaseRef, identity: str) -> None:
        self._client, self._ref, self._identity = client, ref, identity
        self._pending: dict[_Event, str] = {}
        self._counts: Counter[_Event] = Counter()
        self._first: dict[_Event, str] = {}
        self._wake = asyncio.Event()

    def __call__(self, event: events.Event) -> None:
        record = _to_record(event)
        if record and (len(self._pending) < _MAX_PENDING or isinstance(event, events.KubeEvent)):
            if len(self._counts) >= _REMEMBERED and not self._pending:
                self._counts.clear()
                self._first.clear()
            self._counts[record] += 1
            self._pending[record] = timestamp(now())
            self._first.setdefault(record, self._pending[record])
            self._wake.set()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_INTERVAL)
            await self._wake.wait()
            self._wake.clear()
            await self.flush()

    async def flush(self) -> None:
        for record in list(self._pending):
            with suppress(KubeError):
                await self._publish(record)
            self._pending.pop(record, None)

    async def _publish(self, record: _Event) -> None:
        """A repeat has the same name, and so only raises the count."""
        digest = hashlib.sha256(ascii((self._identity, record, self._first[record])).encode()).hexdigest()
        about = {
            "apiVersion": CLUSTER_VERSIONS.api_version,
            "kind": CLUSTER_VERSIONS.kind,
            "name": self._ref.name,
        }
        body = EVENTS.new(f"{self._ref.name}.{digest[:16]}", self._ref.namespace) | {
            "involvedObject": about | {"namespace": self._ref.namespace},
            "source": {"component": self._ref.namespace},
            "type": "Warning" if record.warning else "Normal",
            "reason": record.reason,
            "message": record.message[:_MAX_MESSAGE].encode(errors="replace").decode(),
            "count": self._counts[record],
            "firstTimestamp": self._first[record],
            "lastTimestamp": self._pending[record],
        }
        await self._client.apply(EVENTS, body)


def _to_record(event: events.Event) -> _Event | None:
    match event:
        case events.KubeEvent():
            return _Event(event.warning, event.reason, event.message)
        case events.Repaired():
            return _Event(False, "DriftRepaired", repair_text(event))
        case events.DriftUnrepaired():
            return _Event(
                True, "DriftFight" if event.managers else "DriftNotRepaired", event.blocker.description
            )
        case events.TaskBlocked(blocker=blocker) if blocker.severity is Severity.FAIL and (
            blocker.terminal or not is_operator(blocker)
        ):
            return _Event(True, blocker.reason, blocker.description)
        case events.Ended(result=events.Result.COMPLETED):
            return _Event(False, "Completed", f"Done applying {event.version}")
    return None
