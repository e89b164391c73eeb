"""Where the rollout stands, in a few lines. Pure."""

from cvo.explain import evidence
from cvo.explain.analysis import Analysis
from cvo.explain.progress import position
from cvo.objects import condition
from cvo.status.history import last_completed
from cvo.text import counted


def headline(case: Analysis) -> str:
    snapshot = case.snapshot
    if not snapshot.history:
        return f'No release has been applied to the context "{snapshot.context}".'
    if case.complete:
        return f"Cluster version is {snapshot.version}."
    before, started = last_completed(snapshot.history), snapshot.accepted
    what = f"Installing {snapshot.version}"
    if before:
        old = before.get("version")
        what = f"Updating {old} to {'new contents' if old == snapshot.version else snapshot.version}"
    return what + (f", for {case.span(started)} so far." if started else ".")


def overview(case: Analysis) -> list[tuple[str, str]]:
    """Labels and their texts."""
    snapshot = case.snapshot
    rows: list[tuple[str, str]] = []
    for obstacle in case.causes[:5]:
        where = f"{position(obstacle.task)}: " if obstacle.task else ""
        since = f", for {case.span(obstacle.since)}" if obstacle.since and not case.complete else ""
        rows.append(
            ("" if rows else "Unhealthy" if case.complete else "Blocked at", f"{where}{obstacle}{since}")
        )
    if len(case.obstacles) > len(rows):
        rows.append(("", f"and {len(case.obstacles) - len(rows)} more"))
    if case.complete or not snapshot.history:
        return rows
    if queued := case.queued:
        rows.append(
            ("Queued", f"{counted(len(queued), 'manifest')}, in the levels {evidence.levels_of(queued)}")
        )
    if not case.progress.tasks:
        if said := condition(snapshot.cluster_version, "Progressing").get("message"):
            rows.append(("Status", said))
        rows.append(("Journal", "none for this release, so its order and its past are not known"))
    if moved := case.last_movement():
        rows.append(("Last moved", f"{case.ago(moved[0])}, when {moved[1]}"))
    rows.append(("Writer", snapshot.writer or "none, so it will not go on by itself"))
    return rows
