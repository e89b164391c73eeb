"""How the ClusterVersion's conditions say that a release is paused."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from cvo.health.check_types import Blocker
from cvo.objects import Json, condition, dig, holds, mappings
from cvo.status.conditions import Conditions
from cvo.status.failing_condition import BlockedSince, assess
from cvo.status.history import last_completed

PAUSED = "Paused"
"""The condition, and the reason of Progressing. It is present only when True."""

_AFTER_LEVEL, _REQUESTED = "AfterLevel", "Requested"
_SUFFIX = ", paused"
_SHARE = re.compile(r"Working towards \S+: \d+ of \d+ done \(\d+% complete\)")


@dataclass(frozen=True, slots=True)
class LevelStop:
    level: str
    reached: str = ""
    """A later level that an earlier run has begun."""

    def __str__(self) -> str:
        earlier = f", though an earlier run reached level {self.reached}" if self.reached else ""
        return f"after level {self.level}{earlier}"


@dataclass(frozen=True, slots=True)
class PauseStatus:
    """What a resident operator that has stopped on request knows."""

    request: str
    """The annotation's value. The condition repeats it, so that an earlier pause confirms no later one."""
    blocked: Sequence[tuple[Blocker, float]] | None
    """What is not healthy now, each with the seconds on its stopped clock. None if that is not known."""


def set_stopped(conditions: Conditions, stop: LevelStop, progress: str) -> None:
    conditions.set(PAUSED, True, _AFTER_LEVEL, f"Paused {stop}")
    conditions.set("Progressing", True, PAUSED, f"{progress}{_SUFFIX} {stop}")


def set_paused(conditions: Conditions, live: Json, pause: PauseStatus, now: datetime) -> None:
    conditions.set(PAUSED, True, _REQUESTED, _confirmation(pause.request))
    version, progressing = dig(live, "status", "desired", "version"), holds(live, "Progressing")
    if not version:
        return
    blocked = [BlockedSince(each, now - timedelta(seconds=waited)) for each, waited in pause.blocked or ()]
    found = assess(blocked, now, reconciling=not progressing)
    if pause.blocked is not None:
        if done := last_completed(mappings(live, "status", "history")):
            conditions.set("Available", True, message=f"Done applying {done.get('version')}")
        conditions.set("Failing", found.failing, found.failing_reason, found.failing_message)
    if progressing:
        share = _SHARE.match(condition(live, "Progressing").get("message", ""))
        conditions.set(
            "Progressing", True, PAUSED, (share[0] if share else f"Working towards {version}") + _SUFFIX
        )
    elif found.failing == "True":
        conditions.set(
            "Progressing", False, found.reason, f"Error while reconciling {version}: {found.detail}"
        )
    elif pause.blocked is not None:
        conditions.set("Progressing", False, message=f"Cluster version is {version}")


def without_pause(status: Json, now: datetime) -> Json:
    """Only a pause on request is taken out. A stop after a level lasts until a rollout goes on."""
    if not shows_request({"status": status}):
        return status
    conditions = Conditions(mappings(status, "conditions"), now)
    conditions.remove(PAUSED)
    if (progressing := condition({"status": status}, "Progressing")).get("reason") == PAUSED:
        conditions.set("Progressing", True, message=progressing.get("message", "").removesuffix(_SUFFIX))
    return status | {"conditions": conditions.to_list()}


def shows_request(live: Json | None) -> bool:
    return condition(live, PAUSED).get("reason") == _REQUESTED


def confirms(live: Json | None, request: str) -> bool:
    return shows_request(live) and condition(live, PAUSED).get("message") == _confirmation(request)


def stop_of(live: Json | None) -> LevelStop | None:
    """Where `--until` has left an unfinished rollout."""
    found = condition(live, PAUSED)
    if found.get("reason") != _AFTER_LEVEL or condition(live, "Progressing").get("reason") != PAUSED:
        return None  # An earlier cvo does not remove the condition.
    levels = re.findall(r"level (\w+)", str(found.get("message")))
    return LevelStop(*levels[:2]) if levels else None


def _confirmation(request: str) -> str:
    return f"Paused by request ({request[:100]})"
