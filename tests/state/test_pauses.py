"""What the timeline and the conditions say of pauses."""

from datetime import UTC, datetime, timedelta

import pytest

from cvo.health.check_types import Severity
from cvo.health.operators import operator_blocker
from cvo.objects import condition
from cvo.plan.graph import Mode
from cvo.state import pauses
from cvo.state.timeline import BlockedRecord, ClearedRecord, EndRecord, PassRecord, PauseRecord, ResumeRecord
from cvo.status.next_status import ControllerStatus, idle_status
from cvo.status.paused_condition import PauseStatus, confirms
from cvo.status.upgradeable import UpgradeInputs


def at(minute):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=minute)


def run(minute, attempt=0):
    return PassRecord(at(minute), "1.1.0", "image", Mode.UPDATE, attempt)


def waiting(minute, since):
    return BlockedRecord(at(minute), 1, "clusteroperator/a", "ClusterOperatorUpdating", "", at(since))


def end(minute, ending="paused"):
    return EndRecord(at(minute), ending)


PAUSED = [run(0), waiting(5, 5), end(25), PauseRecord(at(25))]


@pytest.mark.parametrize(
    ("records", "minutes"),
    [
        (PAUSED, 20),
        ([*PAUSED, ResumeRecord(at(500))], 20),
        ([*PAUSED, run(500, 1), waiting(500, 480), end(503)], 23),
        ([*PAUSED, run(500, 1), end(501)], 20),
        ([*PAUSED, run(500, 1)], None),
        ([*PAUSED, run(500), end(501)], None),
        ([run(0), waiting(5, 5), end(25, "interrupted")], None),
        ([run(0), waiting(5, 5), ClearedRecord(at(6), 1, "clusteroperator/a"), end(25)], None),
    ],
)
def test_a_clock_counts_only_the_time_before_a_pause(records, minutes):
    assert pauses.stopped_clocks(records) == ({1: minutes * 60} if minutes else {})


def test_a_pause_lasts_until_a_resume_or_the_next_run():
    records = [*PAUSED, ResumeRecord(at(30)), run(31, 1), end(40), run(50, 2), PauseRecord(at(60))]
    assert list(pauses.paused_periods(records)) == [(at(25), at(30)), (at(40), at(50)), (at(60), None)]


@pytest.mark.parametrize(
    ("severity", "minutes", "failing"),
    [
        (Severity.WAIT, 29, "False"),
        (Severity.WAIT, 31, "Unknown"),
        (Severity.GRACE, 39, "False"),
        (Severity.GRACE, 41, "True"),
        (Severity.FAIL, 0, "True"),
    ],
)
def test_the_length_of_a_pause_changes_no_condition(severity, minutes, failing):
    reason = "ClusterOperatorUpdating" if severity is Severity.WAIT else "ClusterOperatorDegraded"
    pause = PauseStatus("noon", [(operator_blocker("a", reason, severity, "", ""), minutes * 60)])
    share = "Working towards 1.1.0: 1 of 2 done (50% complete)"
    progressing = {"type": "Progressing", "status": "True", "message": f"{share}, waiting on a"}
    live = {"status": {"desired": {"version": "1.1.0"}, "conditions": [progressing]}}
    for minute in (0, 10_000):
        live = {"status": idle_status(live, ControllerStatus(pause=pause), UpgradeInputs(), None, at(minute))}
        assert condition(live, "Failing")["status"] == failing
        assert condition(live, "Progressing")["message"] == f"{share}, paused"
    assert (confirms(live, "noon"), confirms(live, "midnight")) == (True, False)
