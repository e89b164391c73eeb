"""When the rollout was restarted, and when nothing could continue it. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from cvo.explain.report.task_spans import Schedule
from cvo.explain.report.time_axis import merged
from cvo.state.timeline import EndRecord, PassRecord

_ENDINGS = {
    "timeout": "timed out",
    "interrupted": "was interrupted",
    "failed": "failed",
    "paused": "was paused",
}
_NO_ENDING = "The run wrote nothing more, and left no ending: it was killed, lost its Lease or began again"


@dataclass(frozen=True, slots=True)
class Outage:
    start: datetime
    end: datetime
    why: str
    is_pause: bool = False


def restarts(schedule: Schedule) -> list[datetime]:
    return [r.time for r in schedule.records if isinstance(r, PassRecord) and r.time > schedule.start]


def outages(schedule: Schedule, *, abandoned: bool) -> list[Outage]:
    """`abandoned` is whether it is unfinished, and paused or with no writer now."""
    found = [*_between_runs(schedule, abandoned), *_of_the_server(schedule)]
    return sorted(found, key=lambda outage: outage.start)


def _between_runs(schedule: Schedule, abandoned: bool) -> Iterator[Outage]:
    last, why, is_pause = schedule.start, _NO_ENDING, False
    for record in schedule.records:
        if isinstance(record, PassRecord) and record.time > schedule.start:
            yield Outage(last, record.time, why, is_pause)
            why, is_pause = _NO_ENDING, False
        if why == _NO_ENDING:
            last = record.time
        if isinstance(record, EndRecord):
            why = f"The run {_ENDINGS.get(record.ending, 'ended')}"
            if record.level:
                why += f" after level {record.level}"
            is_pause = record.is_pause
    if abandoned:
        yield Outage(last, schedule.end, why, is_pause)


def _of_the_server(schedule: Schedule) -> Iterator[Outage]:
    waits = (wait for span in schedule.all_spans for wait in span.waits)
    for start, end in merged((w.start, w.end) for w in waits if w.reason == "UpdatePayloadClusterDown"):
        yield Outage(start, end, "The API server did not answer")
