"""The journal's record of what happened when."""

from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from typing import Annotated, get_args

import msgspec

from cvo.objects import Json
from cvo.plan.graph import Mode
from cvo.times import timestamp

Time = Annotated[datetime, msgspec.Meta(tz=True)]


class _Record(msgspec.Struct, frozen=True, tag_field="type", rename="camel"):
    time: Time


class PassRecord(_Record, frozen=True, tag="pass", omit_defaults=True):
    version: str
    image: str
    mode: Mode
    attempt: int
    by_levels: bool | None = None
    """Early journals lack it."""
    rolled_back_from: str = ""
    """For a rollback, the version that it abandons."""


class EndRecord(_Record, frozen=True, tag="end", omit_defaults=True):
    ending: str
    level: str = ""
    """The last that `--until` let it apply."""

    @property
    def is_pause(self) -> bool:
        return self.ending == "paused"


class PauseRecord(_Record, frozen=True, tag="pause"):
    """The resident operator has stopped, on request."""


class ResumeRecord(_Record, frozen=True, tag="resume"):
    pass


class ManifestRecord(_Record, frozen=True):
    index: int
    object: str
    """`KIND/NAMESPACE/NAME`"""


class TaskRecord(ManifestRecord, frozen=True, tag="task"):
    started: Time
    outcome: str


class BlockedRecord(ManifestRecord, frozen=True, tag="blocked"):
    reason: str
    message: str
    since: Time
    detail: str = ""
    advice: str = ""

    @property
    def description(self) -> str:
        return self.message if self.detail in self.message else f"{self.message}: {self.detail}"


class ClearedRecord(ManifestRecord, frozen=True, tag="cleared"):
    pass


class RepairRecord(ManifestRecord, frozen=True, tag="repair", omit_defaults=True):
    outcome: str
    """`held` where the drift could not be repaired, and `message` says why."""
    by: list[str] | None = None
    message: str = ""


class PruneRecord(_Record, frozen=True, tag="prune", omit_defaults=True):
    object: str
    outcome: str
    message: str = ""

    @property
    def is_uninstall(self) -> bool:
        return self.message == "uninstall"


class OperatorRecord(_Record, frozen=True, tag="operator"):
    name: str
    versions: dict[str, str]
    conditions: list[dict[str, str]]
    deleted: bool = False

    @property
    def version(self) -> str:
        return self.versions.get("operator") or next(iter(self.versions.values()), "")


class PodsRecord(_Record, frozen=True, tag="pods"):
    """An operator's pods, when its version went back."""

    name: str
    pods: list[Json]


Record = (
    PassRecord
    | EndRecord
    | PauseRecord
    | ResumeRecord
    | TaskRecord
    | BlockedRecord
    | ClearedRecord
    | RepairRecord
    | PruneRecord
    | OperatorRecord
    | PodsRecord
)
_TYPES = {record.__struct_config__.tag for record in get_args(Record)}


class JournalTimeline:
    def __init__(self, entries: Iterable[Json] = ()) -> None:
        self.entries = list(entries)
        """As stored, oldest first, with any types and fields that a later cvo has added."""
        known = [entry for entry in self.entries if entry.get("type") in _TYPES]
        self.records: list[Record] = msgspec.convert(known, list[Record])

    @cached_property
    def has_completed(self) -> bool:
        return any(isinstance(record, EndRecord) and record.ending == "completed" for record in self.records)


def to_entry(record: Record) -> Json:
    entry: Json = msgspec.to_builtins(record, builtin_types=[datetime])
    times = {key: timestamp(at, "milliseconds") for key, at in entry.items() if isinstance(at, datetime)}
    return entry | times


def from_json(stored: Json) -> JournalTimeline:
    return JournalTimeline(msgspec.convert(stored["entries"], list[Json]))
