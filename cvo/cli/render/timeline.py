"""The journal's timeline as text."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from cvo.objects import explanation
from cvo.plan.graph import Mode
from cvo.state import timeline
from cvo.state.timeline import BlockedRecord, EndRecord, ManifestRecord, PassRecord, Record, TaskRecord
from cvo.text import one_line
from cvo.times import format_duration, timestamp

_MODES = {Mode.INSTALL: "Installing", Mode.UPDATE: "Updating to", Mode.RECONCILE: "Reconciling"}
_USUAL = {"Available": "True", "Degraded": "False", "Progressing": "False", "Upgradeable": "True"}
_NOTABLE = timedelta(seconds=1)


def timeline_lines(records: list[Record]) -> Iterator[str]:
    """Manifests that were unchanged and needed no wait are counted, not listed."""
    quiet, is_open = 0, False
    for record in _without_brief_waits(records):
        if isinstance(record, TaskRecord) and record.outcome == "unchanged" and not _took(record):
            quiet += 1
            continue
        if isinstance(record, PassRecord | EndRecord):
            if quiet:
                yield f"{'':24}  {quiet} more {'manifest was' if quiet == 1 else 'manifests were'} unchanged"
            if isinstance(record, PassRecord) and is_open:
                yield f"{'':24}  That run left no ending: it was killed, or lost its Lease"
            quiet, is_open = 0, isinstance(record, PassRecord) and record.mode is not Mode.RECONCILE
        if isinstance(record, PassRecord) and record is not records[0]:
            yield ""
        if text := _text(record):
            yield one_line(f"{timestamp(record.time, 'milliseconds')}  {text}")
    if quiet:
        yield f"{'':24}  {quiet} more unchanged so far"


def _without_brief_waits(records: list[Record]) -> list[Record]:
    kept: list[Record] = []
    next_time: dict[str, datetime] = {}
    for record in reversed(records):
        until = next_time.get(record.object) if isinstance(record, BlockedRecord) else None
        if not until or until - record.time >= _NOTABLE:
            kept.append(record)
        if isinstance(record, PassRecord):
            next_time.clear()
        elif isinstance(record, ManifestRecord):
            next_time[record.object] = record.time
    return kept[::-1]


def _text(record: Record) -> str | None:
    match record:
        case PassRecord():
            again = f", resumed (attempt {record.attempt})" if record.attempt else ""
            if record.rolled_back_from and record.mode is not Mode.RECONCILE:
                return f"Rolling back {record.rolled_back_from} to {record.version}{again}"
            return f"{_MODES[record.mode]} {record.version}{again}"
        case TaskRecord():
            return f"{record.outcome:10}  {record.object}{_took(record)}"
        case BlockedRecord():
            return f"{'waiting':10}  {record.object}: {record.detail or record.message}"
        case timeline.OperatorRecord():
            return f"{'operator':10}  {record.name} {_operator(record)}"
        case timeline.PodsRecord():
            pods = ", ".join(f"{pod.get('name')} ({pod.get('image')})" for pod in record.pods)
            return f"{'operator':10}  {record.name} went back a version, with the pods {pods}"
        case timeline.RepairRecord(outcome="held"):
            return f"{'drifting':10}  {record.message}"
        case timeline.RepairRecord():
            by = f", changed by {', '.join(record.by)}" if record.by else ""
            return f"{'repaired':10}  {record.object}{by}"
        case timeline.PruneRecord(is_uninstall=True):
            return f"{'deleted':10}  {record.object}, by `cvo uninstall`"
        case timeline.PruneRecord():
            return f"{'pruned':10}  {record.object}"
        case EndRecord():
            after = f" after level {record.level}" if record.level else ""
            return f"Ended: {record.ending}{after}"
        case timeline.PauseRecord():
            return "Paused by request"
        case timeline.ResumeRecord():
            return "Resumed"
    return None


def _operator(record: timeline.OperatorRecord) -> str:
    if record.deleted:
        return "was deleted"
    odd = [c for c in record.conditions if _USUAL.get(c.get("type", ""), c.get("status")) != c.get("status")]
    state = "; ".join(f"{c.get('type')}={c.get('status')} {explanation(c)}".strip() for c in odd)
    version = record.version or "no version"
    return f"at {version}: {state or 'healthy'}" if record.conditions else "has not reported"


def _took(record: TaskRecord) -> str:
    took = record.time - record.started
    return f", after {format_duration(took.total_seconds())}" if took >= _NOTABLE else ""
