"""Each operator's conditions and versions, as a chart whose rows open to what changed."""

from collections.abc import Iterator
from datetime import datetime
from itertools import groupby, pairwise

from cvo.explain.detector_context import Analysis
from cvo.explain.report import svg
from cvo.explain.report.condition_history import Health, health_of, operator_history, statuses
from cvo.explain.report.formatting import between, clock, date, note, table
from cvo.explain.report.html_tags import Content, Markup, tag
from cvo.explain.report.task_spans import Schedule
from cvo.explain.report.time_axis import Axis
from cvo.explain.snapshot import parse_time
from cvo.objects import explanation
from cvo.state.timeline import OperatorRecord
from cvo.text import counted

_MAX_CHANGES = 40
_LEGEND = (Health.AVAILABLE, Health.PROGRESSING, Health.DEGRADED, Health.UNAVAILABLE, Health.SILENT)


def operators(analysis: Analysis, schedule: Schedule | None) -> Iterator[Content]:
    snapshot = analysis.snapshot
    found = operator_history(analysis, since := schedule.start if schedule else snapshot.accepted)
    if not found:
        yield note("The cluster has no ClusterOperators.")
        return
    times = [record.time for own in found.values() for record in _state_changes(own)]
    key_times = [*times, *(schedule.key_times if schedule else ())]
    axis = Axis(since or min(times), max(snapshot.taken, *times), key_times)
    journaled = any(isinstance(record, OperatorRecord) for record in snapshot.timeline.records)
    yield note(
        f"{counted(len(found), 'operator')}, the least healthy first, since {date(axis.start)}. ",
        "Changes are recorded only while cvo runs."
        if journaled
        else "With no journal, each is known only since its conditions last changed.",
    )
    keys = [*((health, health) for health in _LEGEND), ("version", "new version"), *svg.fold_legend(axis)]
    yield tag("div.keys", svg.legend(keys))
    names = sorted(found, key=lambda name: (list(Health).index(health_of(found[name][-1])), name))
    yield svg.chart(axis, "Operator", (_operator(axis, name, found[name]) for name in names))


def _state_changes(own: list[OperatorRecord]) -> list[OperatorRecord]:
    return [next(same) for _, same in groupby(own, lambda record: (health_of(record), record.versions))]


def _operator(axis: Axis, name: str, own: list[OperatorRecord]) -> Markup:
    points, last = _state_changes(own), own[-1]
    ends = [*(record.time for record in points[1:]), axis.end]
    bars = (
        svg.bar(axis, health_of(one), one.time, end, f"{health_of(one)} for {between(one.time, end)}")
        for one, end in zip(points, ends, strict=True)
    )
    versions = (
        svg.rule("version", axis.place(new.time), new.version)
        for old, new in pairwise(points)
        if new.version and new.version != old.version
    )
    summary = tag(
        "summary.row",
        tag("span.name", name),
        svg.track(bars, versions),
        svg.status(health_of(last)),
        tag("span.took", last.version, title=last.version),
    )
    changed = (change for old, new in zip([None, *own], own, strict=False) for change in _changes(old, new))
    rows = [(clock(time, axis.start), *cells) for time, *cells in sorted(changed, key=lambda row: row[0])]
    hidden = note(counted(len(rows) - _MAX_CHANGES, "earlier change")) if len(rows) > _MAX_CHANGES else None
    changes = table("changes", ("Time", "Change", "Reason and message"), rows[-_MAX_CHANGES:])
    inside = tag("div.inside", hidden, changes if rows else note("It has reported nothing."))
    return tag(f"details.operator.has-{health_of(last)}", summary, inside)


def _changes(old: OperatorRecord | None, new: OperatorRecord) -> Iterator[tuple[datetime, str, str]]:
    time = new.time
    if new.deleted:
        yield time, "Deleted", ""
        return
    before = old.versions if old else {}
    for name, version in new.versions.items():
        if before.get(name) != version:
            yield time, f"{name} at {version}", f"Was {before[name]}" if name in before else ""
    was = {str(c.get("type")): (c.get("status"), explanation(c)) for c in (old.conditions if old else ())}
    for found in new.conditions:
        if was.get(str(found.get("type"))) != (found.get("status"), explanation(found)):
            since = None if old else parse_time(found.get("lastTransitionTime"))
            yield min(since or time, time), f"{found.get('type')}={found.get('status')}", explanation(found)
    for name in sorted(was.keys() - statuses(new).keys()):
        yield time, f"{name} withdrawn", ""
