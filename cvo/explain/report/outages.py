"""When the rollout was restarted, and when nothing could carry it on. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from cvo.explain.report.task_spans import Schedule

_ENDINGS = {"timeout": "timed out", "interrupted": "was interrupted", "failed": "failed"}
_NO_ENDING = "The run wrote nothing more, and left no ending: it was killed, lost its Lease or began again"


@dataclass(frozen=True, slots=True)
class Outage:
    start: datetime
    end: datetime
    why: str


def restarts(schedule: Schedule) -> list[datetime]:
    return [time for time, entry in schedule.entries if entry.get("type") == "pass" and time > schedule.start]


def outages(schedule: Schedule, *, abandoned: bool) -> list[Outage]:
    """`abandoned` is whether it is unfinished, with no writer now."""
    found = [*_between_runs(schedule, abandoned), *_of_the_server(schedule)]
    return sorted(found, key=lambda outage: outage.start)


def _between_runs(schedule: Schedule, abandoned: bool) -> Iterator[Outage]:
    last, why = schedule.start, _NO_ENDING
    for time, entry in schedule.entries:
        if entry.get("type") == "pass" and time > schedule.start:
            yield Outage(last, time, why)
            why = _NO_ENDING
        if why == _NO_ENDING:
            last = time
        if entry.get("type") == "end":
            why = f"The run {_ENDINGS.get(str(entry.get('ending')), 'ended')}"
    if abandoned:
        yield Outage(last, schedule.end, why)


def _of_the_server(schedule: Schedule) -> list[Outage]:
    spells = (s for turn in schedule.all_turns for s in turn.spells if s.reason == "UpdatePayloadClusterDown")
    found: list[Outage] = []
    for spell in sorted(spells, key=lambda spell: spell.start):
        if found and spell.start <= found[-1].end:
            found[-1] = replace(found[-1], end=max(found[-1].end, spell.end))
        else:
            found.append(Outage(spell.start, spell.end, "The API server did not answer"))
    return found
