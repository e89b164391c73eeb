"""Tells a wait that is normal in an update from one that has stalled. Pure."""

from cvo.explain import evidence
from cvo.explain.blocked_objects import BlockedObject
from cvo.explain.detector_context import Analysis, last_status_change
from cvo.explain.snapshot import parse_time
from cvo.objects import CLUSTER_OPERATOR, condition, holds
from cvo.status.failing_condition import slow_minutes

_PASSING_SECONDS = 300
"""Operators turn Degraded or unavailable for a few minutes while their operands and nodes restart."""


def is_stalled(analysis: Analysis, blocked: BlockedObject) -> bool:
    if _waits_in_a_pause(analysis, blocked):
        return False
    if not analysis.snapshot.writer:
        return True
    if is_passing(analysis, blocked):
        return False
    starting = blocked.is_operator and analysis.progress.installing and not holds(blocked.live, "Degraded")
    ordinary = blocked.is_ordinary_wait or (starting and not analysis.complete)
    return not (ordinary and analysis.is_moving(blocked))


def is_passing(analysis: Analysis, blocked: BlockedObject) -> bool:
    """Whether an operator is no worse off than operators are in a long update that goes well."""
    snapshot, live = analysis.snapshot, blocked.live
    if blocked.is_operator and _waits_in_a_pause(analysis, blocked):
        return True
    if not (blocked.is_operator and live and snapshot.writer) or snapshot.complete:
        return False
    at_work = holds(live, "Progressing")
    if analysis.progress.tasks and not at_work:  # The journal shows that it is its turn.
        return False
    if bad := [c for c in evidence.bad_conditions(live) if c.get("type") in ("Available", "Degraded")]:
        times = [parse_time(each.get("lastTransitionTime")) for each in bad]
        is_recent = all(time and snapshot.seconds_since(time) < _PASSING_SECONDS for time in times)
        return is_recent and not holds(snapshot.cluster_version, "Failing")
    # With no journal, its turn came at the latest when the last of the others changed.
    changes = [parse_time(condition(live, "Progressing").get("lastTransitionTime"))]
    if not at_work:
        changes = [*map(last_status_change, snapshot.of(CLUSTER_OPERATOR))]
    began = max(filter(None, (*changes, blocked.since, snapshot.accepted)), default=snapshot.taken)
    is_on_time = analysis.running_seconds(began) < 60 * slow_minutes(blocked.identity.name)
    return (
        blocked.is_ordinary_wait
        and is_on_time
        and condition(snapshot.cluster_version, "Failing").get("status") != "Unknown"
    )


def _waits_in_a_pause(analysis: Analysis, blocked: BlockedObject) -> bool:
    """It may need a manifest that the pause holds back. One that was slow before the pause still is."""
    was_slow = condition(analysis.snapshot.cluster_version, "Failing").get("status") == "Unknown"
    return analysis.paused and not analysis.complete and blocked.is_ordinary_wait and not was_slow
