from functools import partial

import pytest

from cvo.testing import ContractError, Outcome
from examples.incidents.releases import MONITOR, POOL, WORKER, releases_for

AFTER_THE_UPDATE = [
    "idle",
    "replace-operand-pod",
    "kill-operator",
    "restart-api-server",
    "plant-condition",
    "edit-related-objects",
    "delete-cluster-operator",
]

# Generous holds, so that each fault shows even on a busy machine.
thresholds = partial(pytest.mark.cvo_thresholds, settle=10, hold=2.5, overlap=4)


# A faulty operator's `finish` is waited out. A mended one's costs nothing.
@pytest.fixture(
    params=[
        pytest.param("faulty", marks=thresholds(finish=15)),
        pytest.param("mended", marks=thresholds(finish=60)),
    ]
)
def mended(request):
    return request.param == "mended"


@pytest.fixture
def examine(cvo_cluster, mended):
    """Updates operators at the given run levels. Returns the verdict on one rule, and any failure's text."""

    def run(levels, culprit, rule, last=(), **options):
        releases = releases_for(cvo_cluster, levels, mended, last)
        if mended:
            report, text = cvo_cluster.exercise(*releases, skip=AFTER_THE_UPDATE, **options), ""
        else:
            with pytest.raises(ContractError) as caught:
                cvo_cluster.exercise(*releases, skip=AFTER_THE_UPDATE, **options)
            report, text = caught.value.report, str(caught.value)
            assert {verdict.operator for verdict in report.failures} == {culprit}, text
        verdict = report.verdict(culprit, rule)
        assert verdict.outcome is (Outcome.PASSED if mended else Outcome.FAILED), text or str(verdict)
        return verdict.detail, text

    return run


def test_waiting_on_a_later_level(examine, mended):
    detail, text = examine({"credentials": 50, "network": 70}, "credentials", "C13")
    assert mended or ("70/network" in detail and "2 of 5 credentials requests" in text)


def test_no_leader_election(examine, mended):
    detail, _ = examine({"samples": 50}, "samples", "C11")
    assert mended or "reached 1.1.0 and went back to 1.0.0" in detail


def test_a_stale_condition(examine, mended):
    plant = {"authentication": ["RouteHealthDegraded"]}
    detail, _ = examine({"authentication": 50}, "authentication", "C12", plant=plant)
    assert mended or "RouteHealthDegraded was never cleared" in detail


def test_a_stuck_pool(cvo_cluster, examine, mended):
    cvo_cluster.given(POOL)
    detail, _ = examine({"pool": 80}, "pool", "C5")
    assert mended or "pool master is not ready. status: (total: 3, updated: 0, unavailable: 1)" in detail


def test_blaming_the_wrong_operator(cvo_cluster, examine, mended):
    cvo_cluster.given(WORKER)
    detail, text = examine({"ingress": 50, "reboots": 80}, "reboots", "C5", last=[MONITOR])
    assert mended or "waiting for worker-0 to reboot" in detail
    assert mended or 'not reached, starting with servicemonitor "ingress/ingress"' in text
