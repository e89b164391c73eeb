"""The mode, the step and the refusal, from a cluster's state and a release."""

import itertools

import pytest

from cvo.payload.exclusion_rules import Unmanaged
from cvo.plan.graph import Mode
from cvo.plan.model import Plan
from cvo.status.decide_rollout import PreconditionInputs, RolloutOptions, decide
from cvo.status.next_status import StatusInputs, Target, next_status
from cvo.status.observed_state import ClusterState
from cvo.status.upgradeable import UpgradeInputs
from cvo.times import now
from tests.support.manifests import DELETE, config_map, crd, job, payload_of, write_release

FILES = {
    "10_app": [config_map("c"), crd("g.example")],
    "20_once": [config_map("old", annotations=DELETE), job("migrate")],
}


@pytest.fixture
def release(tmp_path):
    folders = (tmp_path / str(number) for number in itertools.count())

    def make(version, *unmanaged, files=FILES):
        folder = write_release(next(folders), version, files)
        return payload_of(folder, unmanaged=tuple(map(Unmanaged.parse, unmanaged)))

    return make


def after(*runs, lose_history=False):
    """The state that these runs leave. Each is a payload, and whether it completed."""
    live, state = {"spec": {}}, ClusterState()
    for payload, completed in runs:
        plan = Plan.of(payload, decide(state, payload, RolloutOptions()).plan.mode)
        inputs = StatusInputs(Target.of(payload, ""), 1, completed=completed)
        live = live | {"status": next_status(live, inputs, now())}
        state = ClusterState(live, plan, state.has_completed or completed)
    return ClusterState(None, state.plan, state.has_completed) if lose_history else state


def history(release, text):
    """`1.0.0 1.0.1?` has completed the first, and begun the second."""
    return [(release(word.rstrip("?")), not word.endswith("?")) for word in text.split()]


@pytest.mark.parametrize(
    ("runs", "version", "mode", "step", "attempt"),
    [
        ("", "1.0.0", Mode.INSTALL, "Installing 1.0.0", 0),
        ("1.0.0?", "1.0.0", Mode.INSTALL, "Resuming the install of 1.0.0", 1),
        ("1.0.0?", "1.0.1", Mode.INSTALL, "Installing 1.0.1", 0),
        ("1.0.0", "1.0.0", Mode.RECONCILE, "Re-asserting 1.0.0", 0),
        ("1.0.0", "1.1.0", Mode.UPDATE, "Updating 1.0.0 to 1.1.0", 0),
        ("1.0.0 1.1.0?", "1.1.0", Mode.UPDATE, "Resuming the update to 1.1.0", 1),
        ("1.0.0 1.0.1", "1.0.0", Mode.UPDATE, "Updating 1.0.1 to 1.0.0", 0),
    ],
)
def test_the_mode_follows_the_history(release, runs, version, mode, step, attempt):
    decision = decide(after(*history(release, runs)), release(version), RolloutOptions())
    assert (decision.plan.mode, decision.step, decision.plan.attempt) == (mode, step, attempt)
    assert (decision.refusal, decision.plan.graph.by_levels) == (None, mode is Mode.UPDATE)


@pytest.mark.parametrize(
    ("runs", "version", "mode", "refusal"),
    [
        ("2.0.0", "1.0.0", Mode.UPDATE, "LowDesiredVersion"),
        ("2.0.0", "2.2.0", Mode.UPDATE, "MultipleMinorVersionsUpdate"),
        ("2.0.0", "2.0.0", Mode.UPDATE, ""),
        ("2.0.0", "2.1.0", Mode.UPDATE, ""),
        ("2.0.0 2.1.0?", "2.1.0", Mode.UPDATE, ""),
        ("2.0.0?", "2.0.0", Mode.INSTALL, ""),
    ],
)
def test_with_the_history_lost_the_journal_decides(release, runs, version, mode, refusal):
    decision = decide(after(*history(release, runs), lose_history=True), release(version), RolloutOptions())
    assert (decision.plan.mode, bool(decision.refusal)) == (mode, bool(refusal))
    assert refusal in decision.target.accepted_risks
    assert "has no history" in decision.warnings[0]


def test_an_update_that_began_with_the_history_lost_resumes_as_an_update(release):
    partial = after((release("2.1.0"), False))
    state = ClusterState(partial.cluster_version, Plan.of(release("2.1.0"), Mode.UPDATE))
    assert decide(state, release("2.1.0"), RolloutOptions()).step == "Resuming the update to 2.1.0"


@pytest.mark.parametrize(
    ("unmanaged", "mode"),
    [
        ("ConfigMap/default/old", Mode.UPDATE),
        ("Job/default/migrate", Mode.UPDATE),
        ("ConfigMap/default/c", Mode.RECONCILE),
    ],
)
def test_a_job_or_a_deletion_that_is_managed_again_needs_an_update(release, unmanaged, mode):
    state = after((release("1.0.0", unmanaged), True))
    assert decide(state, release("1.0.0", unmanaged), RolloutOptions()).plan.mode is Mode.RECONCILE
    assert decide(state, release("1.0.0"), RolloutOptions()).plan.mode is mode


@pytest.mark.parametrize(
    ("version", "inputs", "reason"),
    [
        ("1.0.1", PreconditionInputs(UpgradeInputs(admin_gates={"ack-1.0-api": "Read this."})), ""),
        ("1.1.0", PreconditionInputs(UpgradeInputs(admin_gates={"ack-1.0-api": "Read this."})), "AdminAck"),
        ("1.0.1", PreconditionInputs(crds={"widgets.g.example": {"status": {"storedVersions": ["v1"]}}}), ""),
        (
            "1.0.1",
            PreconditionInputs(crds={"widgets.g.example": {"status": {"storedVersions": ["v0", "v1"]}}}),
            "StoredVersionRemoved",
        ),
    ],
)
def test_a_precondition_refuses_unless_forced(release, version, inputs, reason):
    state = after((release("1.0.0"), True))
    plain, forced = (decide(state, release(version), RolloutOptions(force=f), inputs) for f in (False, True))
    assert (bool(plain.refusal), forced.refusal) == (bool(reason), None)
    assert reason in forced.target.accepted_risks
    assert forced.target.accepted_risks.startswith("Forced") == bool(reason)
