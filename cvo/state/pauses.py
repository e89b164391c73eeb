"""The request for a pause, and the pauses that the timeline has recorded. Pure."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from cvo.objects import Json, dig
from cvo.state.names import PAUSED_ANNOTATION
from cvo.state.timeline import (
    BlockedRecord,
    ClearedRecord,
    EndRecord,
    ManifestRecord,
    PassRecord,
    PauseRecord,
    Record,
    ResumeRecord,
    TaskRecord,
)


def pause_request(live: Json | None) -> str:
    """The annotation's value, which `cvo pause` sets to the time. Empty if there is no request."""
    value = str(dig(live, "metadata", "annotations", PAUSED_ANNOTATION) or "")
    return "" if value.lower() == "false" else value


def is_paused(live: Json | None) -> bool:
    return bool(pause_request(live))


def ends_in_pause(records: Sequence[Record]) -> bool:
    """A resident operator has paused, and nothing has gone on since."""
    last = (each for each in reversed(records) if isinstance(each, PauseRecord | ResumeRecord | PassRecord))
    return isinstance(next(last, None), PauseRecord)


def paused_periods(records: Sequence[Record]) -> Iterator[tuple[datetime, datetime | None]]:
    """Stops after a level too. The last may have no end yet."""
    began: datetime | None = None
    for record in records:
        if isinstance(record, PauseRecord) or (isinstance(record, EndRecord) and record.is_pause):
            began = began or record.time
        elif began and isinstance(record, ResumeRecord | PassRecord):
            yield began, record.time
            began = None
    if began:
        yield began, None


def stopped_clocks(records: Sequence[Record]) -> dict[int, float]:
    """If a pause ended the last run, for how long each manifest had been waiting then, by its index."""
    since: dict[int, datetime] = {}
    clocks: dict[int, float] = {}
    for record in records:
        if isinstance(record, PassRecord):
            # A run that is paused before it is back at a wait passes that wait's clock on.
            since, clocks = {}, clocks if record.attempt else {}
        elif isinstance(record, BlockedRecord):
            since[record.index] = record.since
        elif isinstance(record, ClearedRecord | TaskRecord):
            since.pop(record.index, None)
            clocks.pop(record.index, None)
        elif isinstance(record, EndRecord):
            waited = {index: (record.time - time).total_seconds() for index, time in since.items()}
            clocks = clocks | waited if record.is_pause else {}
    runs = (each for each in reversed(records) if isinstance(each, PassRecord | EndRecord))
    return clocks if isinstance(next(runs, None), EndRecord) else {}


def reached_indexes(records: Sequence[Record]) -> set[int]:
    """The manifests that the last install or update has begun, in any of its runs."""
    reached: set[int] = set()
    for record in records:
        if isinstance(record, PassRecord) and not record.attempt:
            reached.clear()
        elif isinstance(record, ManifestRecord):
            reached.add(record.index)
    return reached
