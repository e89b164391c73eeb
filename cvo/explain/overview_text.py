"""Where the rollout stands, in a few lines. Pure."""

from collections.abc import Iterator

from cvo.explain import evidence
from cvo.explain.detector_context import Analysis
from cvo.health.checks_by_kind import is_optional, judge
from cvo.objects import condition, holds
from cvo.state import release_notes
from cvo.state.journal_replay import position
from cvo.status.history import last_completed
from cvo.status.object_health import not_awaited, why_not_verified
from cvo.status.release_health import no_release
from cvo.text import counted
from cvo.times import format_whole_seconds


def headline(analysis: Analysis) -> str:
    snapshot = analysis.snapshot
    if not snapshot.history:
        return no_release(snapshot.context, snapshot.other_releases)
    if analysis.uninstalling:
        return f"Uninstalling {snapshot.version}."
    paused = release_notes.pause_words(snapshot.cluster_version)
    if analysis.complete:
        what = f"Cluster version is {snapshot.version}"
        return f"{what}, {paused}." if paused else f"{what}."
    before, started = last_completed(snapshot.history), snapshot.accepted
    what = f"Installing {snapshot.version}"
    if before:
        old = before.get("version")
        what = f"Updating {old} to {'new contents' if old == snapshot.version else snapshot.version}"
    if analysis.rolled_back_from:
        what = f"Rolling back {analysis.rolled_back_from} to {snapshot.version}"
    if paused:
        return f"{what}, {paused}."
    return what + (f", for {analysis.age(started)} so far." if started else ".")


def overview(analysis: Analysis) -> list[tuple[str, str]]:
    """Labels and their texts."""
    snapshot = analysis.snapshot
    rows: list[tuple[str, str]] = []
    for blocked in analysis.causes[:5]:
        where = f"{position(blocked.task)}: " if blocked.task else ""
        since = ""
        if blocked.since and not analysis.complete:
            since = f", for {format_whole_seconds(analysis.running_seconds(blocked.since))}"
        label = "Unhealthy" if analysis.complete else "Paused at" if analysis.paused else "Blocked at"
        rows.append(("" if rows else label, f"{where}{blocked}{since}"))
    if len(analysis.blocked) > len(rows):
        rows.append(("", f"and {len(analysis.blocked) - len(rows)} more"))
    rows += _notes(analysis)
    rows[:0] = release_notes.notes(snapshot.cluster_version, snapshot.ref, snapshot.writer)
    if not snapshot.ref.is_default:
        rows.insert(0, ("Name", snapshot.name))
    if analysis.complete or analysis.uninstalling or not snapshot.history:
        return rows
    if analysis.progress.has_components:
        rows += [("Held", record.description) for record in list(analysis.held.values())[:3]]
    if queued := analysis.queued:
        count = counted(len(queued), "manifest")
        rows.append(("Queued", f"{count}, in the levels {evidence.levels_of(queued)}"))
    if not analysis.progress.tasks:
        if reported := condition(snapshot.cluster_version, "Progressing").get("message"):
            rows.append(("Status", reported))
        rows.append(("Journal", "none for this release, so its order and its past are not known"))
    if moved := analysis.last_movement():
        rows.append(("Last moved", f"{analysis.ago(moved[0])}, when {moved[1]}"))
    if snapshot.writer or not analysis.paused:
        rows.append(("Writer", snapshot.writer or "none, so it will not go on by itself"))
    is_stuck = any(each.blocker and each.blocker.stuck for each in analysis.blocked)
    has_failed = snapshot.plan and (is_stuck or holds(snapshot.cluster_version, "Failing"))
    if has_failed and not analysis.rolled_back_from and (before := last_completed(snapshot.history[1:])):
        preview = snapshot.ref.command("rollback --dry-run")
        rows.append(("Way back", f"`{preview}` shows what going back to {before.get('version')} would do"))
    return rows


def _notes(analysis: Analysis) -> Iterator[tuple[str, str]]:
    """Of the objects whose health holds nothing up."""
    snapshot, blocked = analysis.snapshot, {each.identity for each in analysis.blocked}
    for task in analysis.progress.tasks:
        if task.applies and is_optional(task) and not (task.identity in blocked or task in analysis.queued):
            observed, entry = snapshot.observe(task.identity, task), snapshot.inventory.get(task.identity)
            if not analysis.progress.waits_for_all:
                if observed and (blocker := judge(observed)):
                    yield "Warning", not_awaited(blocker)
            elif entry and (
                why := why_not_verified(entry.not_verified, observed, snapshot.ref.field_manager)
            ):
                yield "Not verified", f"{task.identity}: {why}"
