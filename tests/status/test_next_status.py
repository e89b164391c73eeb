"""Conditions and their messages, from facts and a clock."""

from datetime import UTC, datetime, timedelta

import pytest

from cvo.apply.errors import error_blocker
from cvo.health.check_types import Severity
from cvo.health.operators import operator_blocker
from cvo.kube.errors import ApiError, UnreachableError
from cvo.objects import condition
from cvo.payload.capabilities import resolve
from cvo.status.conditions import Condition
from cvo.status.failing_condition import BlockedSince
from cvo.status.next_status import ControllerStatus, StatusInputs, Target, next_status
from tests.support.tasks import tasks_of

NOW = datetime(2030, 1, 1, tzinfo=UTC)
TARGET = Target("4.30.5", "image", "hash", resolve(None, (), set()), "amd64")
WORKING = "Working towards 4.30.5: 40 of 60 done (66% complete), "
SLOW = " which is longer than expected"


def held(reason, effect):
    def make(name, minutes=0):
        blocker = operator_blocker(name, f"ClusterOperator{reason}", effect, "", "")
        return BlockedSince(blocker, NOW - timedelta(minutes=minutes))

    return make


old, degraded, down = (
    held("Updating", Severity.WAIT),
    held("Degraded", Severity.GRACE),
    held("NotAvailable", Severity.FAIL),
)


def conditions(live=None, now=NOW, **facts):
    status = next_status(live or {}, StatusInputs(TARGET, 1, **{"done": 40, "total": 60} | facts), now)
    return {c["type"]: (c["status"], c.get("reason", ""), c.get("message", "")) for c in status["conditions"]}


@pytest.mark.parametrize(
    ("waits", "failing", "reason", "message"),
    [
        ([old("ledger")], ("False", "", ""), "ClusterOperatorUpdating", WORKING + "waiting on ledger"),
        (
            [old("ledger", 35), old("mail", 5)],
            ("Unknown", "SlowClusterOperator", "waiting on ledger over 30 minutes" + SLOW),
            "ClusterOperatorsUpdating",
            WORKING + "waiting on ledger over 30 minutes" + SLOW,
        ),
        (
            [old("ledger", 35)],
            ("Unknown", "SlowClusterOperator", "waiting on ledger over 30 minutes" + SLOW),
            "ClusterOperatorUpdating",
            WORKING + "waiting on ledger over 30 minutes" + SLOW,
        ),
        (
            [old("machine-config", 70)],
            ("False", "", ""),
            "ClusterOperatorUpdating",
            WORKING + "waiting on machine-config",
        ),
        (
            [old("machine-config", 100), old("ledger", 35)],
            (
                "Unknown",
                "SlowClusterOperator",
                "waiting on ledger over 30 minutes and machine-config over 90 minutes" + SLOW,
            ),
            "ClusterOperatorsUpdating",
            WORKING + "waiting on ledger over 30 minutes and machine-config over 90 minutes" + SLOW,
        ),
        (
            [degraded("ledger", 10)],
            ("False", "", ""),
            "ClusterOperatorDegraded",
            WORKING + "waiting up to 40 minutes on ledger",
        ),
        (
            [degraded("ledger", 10), old("mail")],
            ("False", "", ""),
            "ClusterOperatorDegraded",
            WORKING + "waiting up to 40 minutes on ledger; waiting on mail",
        ),
        (
            [degraded("ledger", 45)],
            ("True", "ClusterOperatorDegraded", "Cluster operator ledger is degraded"),
            "ClusterOperatorDegraded",
            "Unable to apply 4.30.5: wait has exceeded 40 minutes for these operators: ledger",
        ),
        (
            [down("mail"), down("ledger")],
            ("True", "ClusterOperatorsNotAvailable", "Cluster operators ledger, mail are not available"),
            "ClusterOperatorsNotAvailable",
            "Unable to apply 4.30.5: some cluster operators are not available",
        ),
        (
            [down("ledger"), old("mail")],
            ("True", "ClusterOperatorNotAvailable", "Cluster operator ledger is not available"),
            "MultipleErrors",
            "Unable to apply 4.30.5: the cluster operator ledger is not available",
        ),
        (
            [degraded("mail"), down("ledger")],
            (
                "True",
                "MultipleErrors",
                "Multiple errors are preventing progress:\n"
                "* Cluster operator ledger is not available\n* Cluster operator mail is degraded",
            ),
            "MultipleErrors",
            "Unable to apply 4.30.5: the cluster operator ledger is not available; "
            "the cluster operator mail is degraded",
        ),
    ],
)
def test_what_an_update_says_while_it_waits(waits, failing, reason, message):
    found = conditions(blocked=waits)
    assert (found["Failing"], found["Progressing"]) == (failing, ("True", reason, message))


def test_nothing_is_tolerated_at_rest():
    assert conditions(blocked=[degraded("ledger")], reconciling=True)["Failing"][0] == "True"


def test_an_error_while_reconciling_leaves_the_cluster_available():
    task = tasks_of(*"abcdef", "prices", "h", "i")[6]
    done = {"status": next_status({}, StatusInputs(TARGET, 1, completed=True), NOW)}
    found = conditions(
        done, reconciling=True, blocked=[BlockedSince(error_blocker(task, UnreachableError("refused")), NOW)]
    )
    assert found["Failing"] == (
        "True",
        "UpdatePayloadFailed",
        'Could not update configmap "ns/prices" (7 of 9): refused',
    )
    assert found["Available"] == ("True", "", "Done applying 4.30.5")
    assert found["Progressing"] == (
        "False",
        "UpdatePayloadFailed",
        "Error while reconciling 4.30.5: the update could not be applied",
    )


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (401, "ClusterUnauthorized"),
        (403, "ResourceForbidden"),
        (404, "ResourceNotFound"),
        (409, "ResourceConflict"),
        (418, "Failed"),
        (422, "ResourceInvalid"),
        (429, "ClusterOverloaded"),
        (500, "ClusterError"),
        (503, "ClusterDown"),
    ],
)
def test_a_refusal_has_upstream_s_reason_and_the_server_s_text(code, reason):
    blocker = error_blocker(tasks_of("a")[0], ApiError(code, {"message": "because"}))
    assert blocker.reason == f"UpdatePayload{reason}"
    assert blocker.message.endswith(": because")


def test_the_first_status_of_an_install():
    found = conditions(done=0)
    assert found["Progressing"] == ("True", "", "Working towards 4.30.5")
    assert [found[name][0] for name in ("Available", "ReleaseAccepted", "RetrievedUpdates")] == [
        "False",
        "True",
        "False",
    ]


def test_a_transition_time_moves_only_with_the_status():
    later = NOW + timedelta(hours=1)
    live = {"status": next_status({}, StatusInputs(TARGET, 1, done=1, total=9), NOW)}
    assert live["status"] == next_status(live, StatusInputs(TARGET, 1, done=1, total=9), later)
    moved, done = (
        next_status(live, StatusInputs(TARGET, 1, False, over, 5, 9), later) for over in (False, True)
    )
    times = [condition({"status": status}, "Progressing")["lastTransitionTime"] for status in (moved, done)]
    assert times == ["2030-01-01T00:00:00Z", "2030-01-01T01:00:00Z"]


def test_retired_conditions_go_and_foreign_ones_stay():
    listed = [{"type": name, "status": "True"} for name in ("ImplicitlyEnabled", "Theirs")]
    found = conditions({"status": {"conditions": listed}})
    assert ("ImplicitlyEnabled" in found, "Theirs" in found) == (False, True)


def test_two_faults_of_the_spec_are_bullets_and_the_install_goes_on():
    found = conditions({"spec": {"upstream": "::", "clusterID": "x"}})
    assert found["Invalid"][2].count("\n* spec.") == 2
    assert found["Progressing"] == (
        "True",
        "InvalidClusterVersion",
        "Reconciling 4.30.5: the cluster version is invalid",
    )


def test_a_failure_of_the_loop_itself_is_shown_and_then_forgotten():
    done = {"status": next_status({}, StatusInputs(TARGET, 1, completed=True), NOW)}
    broken = StatusInputs(TARGET, 1, True, controller=ControllerStatus(failure=Condition("", "forbidden")))
    found = conditions(done, reconciling=True, controller=broken.controller)
    assert (found["Available"][0], found["Failing"]) == ("False", ("True", "", "forbidden"))
    assert found["Progressing"] == (
        "False",
        "",
        "Error ensuring the cluster version is up to date: forbidden",
    )
    after = conditions({"status": next_status(done, broken, NOW)}, reconciling=True)
    assert (after["Available"], after["Failing"][0]) == (("True", "", "Done applying 4.30.5"), "False")


def test_words_that_are_no_unicode_can_still_be_sent():
    found = conditions(
        controller=ControllerStatus(refusal=Condition("RetrievePayload", "503 indisponible \udce9"))
    )
    assert found["ReleaseAccepted"][2] == "503 indisponible ?"
