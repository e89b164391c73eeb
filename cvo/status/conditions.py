"""Edits a list of status conditions, moving lastTransitionTime only when a status changes."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from cvo.objects import Json
from cvo.times import timestamp

_MAX_MESSAGE = 16_000


class Condition(NamedTuple):
    reason: str
    message: str
    status: str = "False"
    """ReleaseAccepted is Unknown while a release is being fetched."""


class Conditions:
    def __init__(self, existing: Iterable[Json], now: datetime) -> None:
        self._by_type = {entry["type"]: entry for entry in existing}
        self._now = timestamp(now)

    def __contains__(self, name: str) -> bool:
        return name in self._by_type

    def set(self, name: str, status: bool | str, reason: str = "", message: str = "") -> None:
        before = self._by_type.get(name, {})
        since = before.get("lastTransitionTime") if before.get("status") == str(status) else None
        message = message.encode(errors="replace").decode()  # Another server's words may be no Unicode.
        if len(message) > _MAX_MESSAGE:
            message = message[:_MAX_MESSAGE] + "..."
        words = {key: text for key, text in (("reason", reason), ("message", message)) if text}
        entry = {"type": name, "status": str(status), "lastTransitionTime": since or self._now}
        self._by_type[name] = entry | words

    def remove(self, name: str) -> None:
        self._by_type.pop(name, None)

    def to_list(self) -> list[Json]:
        return list(self._by_type.values())
