import pytest

from cvo.status.conditions import Condition
from cvo.status.preconditions import check, describe
from cvo.status.upgradeable import UpgradeInputs, upgrade_blocker

OBJECTION = Condition("Because", "It says so.")
UNMANAGED = {"overrides": [{"unmanaged": True}]}


def cluster(history, spec=None):
    """Versions, newest first. `~` marks a Partial one, and what follows `@` is its image."""
    entries = [
        {
            "version": v.lstrip("~").partition("@")[0],
            "image": v,
            "state": "Partial" if "~" in v else "Completed",
        }
        for v in history.split()
    ]
    progressing = {"type": "Progressing", "status": str(history.startswith("~"))}
    return {
        "spec": spec or {},
        "status": {"desired": entries[0], "history": entries, "conditions": [progressing]},
    }


@pytest.mark.parametrize(
    ("history", "target", "reason", "words"),
    [
        ("4.30.2 4.30.1", "4.30.1", None, ""),
        ("4.30.2 ~4.30.1 4.30.0", "4.30.0", "LowDesiredVersion", "previous version 4.30.1"),
        ("4.30.2 4.29.8", "4.29.8", "LowDesiredVersion", "change major or minor"),
        ("4.30.2@multi 4.30.2@single 4.30.1", "4.30.1", "LowDesiredVersion", "previous version 4.30.2"),
        ("4.30.2", "4.30.1", "LowDesiredVersion", "no previous Semantic Version"),
        ("4.30.2", "4.30.2-rc.1", "LowDesiredVersion", ""),
        ("4.30.2", "4.31.0", None, ""),
        ("4.30.2", "4.32.0", "MultipleMinorVersionsUpdate", "4.32 > 4.(30+1)"),
        ("4.30.2", "5.0.3", None, ""),
        ("4.30.2", "5.1.0", "MajorVersionUpdate", "or to 5.0"),
        ("0.0.0", "3.2.0", None, ""),
        ("1.4.0", "2.0.0", "MajorVersionUpdate", "2 > 1"),
    ],
)
def test_steps_between_versions(history, target, reason, words):
    findings = check(cluster(history), target, (), None)
    assert [(finding.reason, finding.blocks) for finding in findings] == ([(reason, True)] if reason else [])
    assert all(words in finding.message for finding in findings)


@pytest.mark.parametrize(
    ("target", "words"), [("0.0.0", "--version"), ("3.0.0", 'list 1.4.0 under "previous"')]
)
def test_a_refusal_names_the_way_out(target, words):
    assert words in check(cluster("1.4.0"), target, (), None)[0].advice


@pytest.mark.parametrize("target", ["4.32.0", "6.0.0"])
def test_a_target_may_declare_a_longer_step(target):
    assert check(cluster("4.30.2"), target, ["4.30.2"], None) == []


@pytest.mark.parametrize(
    ("live", "target", "expected"),
    [
        (cluster("4.30.2"), "4.31.0", [("Because", True)]),
        (cluster("4.30.2"), "4.30.5", []),
        (cluster("4.30.2", UNMANAGED), "4.30.5", [("ClusterVersionOverridesSet", False)]),
        (cluster("~4.31.0 4.30.2"), "4.31.2", [("MinorVersionClusterUpdateInProgress", False)]),
    ],
)
def test_not_upgradeable_blocks_only_a_minor_step(live, target, expected):
    assert [(finding.reason, finding.blocks) for finding in check(live, target, (), OBJECTION)] == expected


def test_several_findings_are_bullets():
    findings = check(cluster("4.30.2"), "4.32.0", (), OBJECTION)
    assert describe(findings).startswith("Multiple precondition checks failed:\n* Precondition ")
    assert describe(findings).count("\n* ") == 2
    assert describe(findings, forced=True).startswith("Forced through blocking failures: Multiple")


def says(status):
    return {"metadata": {"name": "a"}, "status": {"conditions": [{"type": "Upgradeable", "status": status}]}}


@pytest.mark.parametrize(
    ("spec", "sources", "reason"),
    [
        ({}, UpgradeInputs(), None),
        (UNMANAGED, UpgradeInputs(), "ClusterVersionOverrides"),
        ({"overrides": [{"unmanaged": False}]}, UpgradeInputs(), None),
        ({}, UpgradeInputs([says("False")]), "ClusterOperatorNotUpgradeable"),
        ({}, UpgradeInputs([says("Unknown")]), None),
        ({}, UpgradeInputs(admin_gates={"ack-4.30-x": "Read this."}), "AdminAckRequired"),
        (
            {},
            UpgradeInputs(admin_gates={"ack-4.30-x": "Read this."}, admin_acks={"ack-4.30-x": "true"}),
            None,
        ),
        ({}, UpgradeInputs(admin_gates={"ack-4.3-x": "For another minor."}), None),
        ({}, UpgradeInputs(admin_gates={"misnamed": "x"}), "AdminAckRequired"),
        (UNMANAGED, UpgradeInputs([says("False")]), "MultipleReasons"),
    ],
)
def test_sources_of_upgradeable(spec, sources, reason):
    found = upgrade_blocker(spec, "4.30.2", sources, progressing=False)
    assert (found and found.reason) == reason
