"""Where the rollout stands, in a few lines. Pure."""

from cvo.explain import evidence
from cvo.explain.analysis import Analysis
from cvo.explain.snapshot import moment
from cvo.objects import condition
from cvo.status.history import last_completed


def headline(case: Analysis) -> str:
    snapshot = case.snapshot
    if not snapshot.history:
        return f'No release has been applied to the context "{snapshot.context}".'
    if case.complete:
        return f"Cluster version is {snapshot.version}."
    before, started = last_completed(snapshot.history), moment(snapshot.history[0].get("startedTime"))
    what = f"Installing {snapshot.version}"
    if before:
        old = before.get("version")
        what = f"Updating {old} to {'new contents' if old == snapshot.version else snapshot.version}"
    return what + (f", for {case.span(started)} so far." if started else ".")


def overview(case: Analysis) -> list[tuple[str, str]]:
    """Labels and their texts."""
    snapshot = case.snapshot
    rows: list[tuple[str, str]] = []
    for obstacle in [o for o in case.obstacles if o.reason != "DependencyPending"][:5]:
        where = f"{obstacle.step.where}: " if obstacle.step else ""
        since = f", for {case.span(obstacle.since)}" if obstacle.since and not case.complete else ""
        rows.append(
            ("" if rows else "Unhealthy" if case.complete else "Blocked at", f"{where}{obstacle}{since}")
        )
    if len(case.obstacles) > len(rows):
        rows.append(("", f"and {len(case.obstacles) - len(rows)} more"))
    if case.complete or not snapshot.history:
        return rows
    if queued := case.queued_behind():
        count = "1 manifest" if len(queued) == 1 else f"{len(queued)} manifests"
        rows.append(("Queued", f"{count}, in the levels {evidence.levels_of(queued)}"))
    if not case.story.steps:
        if said := condition(snapshot.cluster_version, "Progressing").get("message"):
            rows.append(("Status", said))
        rows.append(("Journal", "none for this release, so its order and its past are not known"))
    if moved := case.last_movement():
        rows.append(("Last moved", f"{case.ago(moved[0])}, when {moved[1]}"))
    rows.append(("Writer", snapshot.writer or "none, so it will not go on by itself"))
    return rows
