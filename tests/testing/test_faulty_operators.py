"""Each of G1 to G11 against an operator with that one fault, through the pytest API on one shared cluster."""

import sys

import pytest

from cvo.testing import Cluster, ContractError, Outcome, Release, RolloutError, Thresholds, UsageError
from cvo.testing.runtime.providers import ClusterChoice, open_provider
from cvo.testing.runtime.shared_cluster import SharedCluster
from tests.support import faulty_operators

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(300)]
OPERATOR = "cache-controller-manager"


@pytest.fixture(scope="module")
def shared():
    cluster = SharedCluster(lambda scratch: open_provider(ClusterChoice(), scratch))
    yield cluster
    cluster.close()


@pytest.fixture
def installed(shared, tmp_path):
    """Gives a cluster with the old version and its samples, and the faulty release."""
    thresholds = Thresholds(settle=8, watch=4)
    with (
        shared.borrow() as provider,
        Cluster(provider, thresholds=thresholds, artifacts=tmp_path / "out") as cluster,
    ):

        def install(fault):
            root = faulty_operators.make(tmp_path, fault)
            old, new = (Release.from_payload(root / n / "manifests.yaml", v) for n, v in VERSIONS.items())
            for name, version in VERSIONS.items():
                cluster.run(
                    "cache.invalid/operator", [sys.executable, root / name / "manager.py"], version=version
                )
            cluster.install(old)
            cluster.create_samples(root / "samples")
            return cluster, new

        yield install


VERSIONS = {"old": "1.0.0", "new": "1.1.0"}


def test_an_update_to_a_version_that_exits_fails_and_leaves_its_log(installed, tmp_path):
    cluster, new = installed("G1")
    with pytest.raises(RolloutError, match=r"(?s)G1.*1\.1\.0 does not stay up.*caches did not sync"):
        cluster.update(new)
    assert "caches did not sync" in cluster.logs(OPERATOR)
    assert any("caches did not sync" in file.read_text() for file in tmp_path.glob("out/logs/*.log"))
    with pytest.raises(UsageError, match="has a ClusterOperator"):
        cluster.check_contract()


@pytest.mark.parametrize(
    ("fault", "outcome", "evidence"),
    [
        ("G2", Outcome.FAILED, 'cannot watch resource "clusterroles"'),
        ("G3", Outcome.FAILED, "cannot be read at cache.example.com/v1alpha1"),
        ("G4", Outcome.FAILED, "delete secrets default/"),
        ("G5", Outcome.WARNED, "spec.template.metadata.annotations.cache.example.com/operator-version"),
        ("G6", Outcome.FAILED, "spec.sessionAffinity is 'None' after the update, and 'ClientIP'"),
        ("G7", Outcome.FAILED, "status.lastReconcileTime went from"),
        pytest.param("G8", Outcome.FAILED, '-dashboard" is absent after the kills', marks=pytest.mark.slow),
        ("G9", Outcome.FAILED, "evictionPolicy"),
        pytest.param(
            "G10", Outcome.FAILED, "is left behind: it has no owner reference", marks=pytest.mark.slow
        ),
        pytest.param("G11", Outcome.WARNED, "after the rollback is not", marks=pytest.mark.slow),
    ],
    ids=lambda value: value if value in faulty_operators.FAULTS else "",
)
def test_the_fault_breaches_its_rule(installed, fault, outcome, evidence):
    cluster, new = installed(fault)
    cluster.update(new)
    try:
        report = cluster.check_rules("G1", fault)
    except ContractError as error:
        report = error.report
    verdict = report.verdict(OPERATOR, fault)
    assert (verdict.outcome, evidence in str(verdict)) == (outcome, True), report
    assert report.verdict(OPERATOR, "G1").outcome is Outcome.PASSED
