"""The alert rules, as promtool judges them."""

import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from tests.support.tools import tool

MONITORING = Path(__file__).parents[2] / "manifests" / "monitoring"
RULES = yaml.safe_load(next(MONITORING.glob("*_alerts.yaml")).read_text())["spec"]
ALERTS = [rule["alert"] for group in RULES["groups"] for rule in group["rules"]]
MINUTES = 75


def series(metric, values, pod="a", **labels):
    """A sample every 30 s. A number lasts throughout."""
    labels |= {"job": "cvo", "pod": pod, "instance": pod}
    pairs = ",".join(f'{key}="{value}"' for key, value in labels.items())
    values = values if isinstance(values, str) else f"{values}x{2 * MINUTES}"
    return {"series": f"{metric}{{{pairs}}}", "values": values}


def up(values, name="dns", **labels):
    return series("cluster_operator_up", values, name=name, **labels)


def condition(name, kind, values, **labels):
    return series("cluster_operator_conditions", values, name=name, condition=kind, **labels)


def retrieved(values):
    return series("cluster_version_operator_update_retrieval_timestamp_seconds", values)


def recommended(status):
    metric = "cluster_version_conditional_update_condition_seconds"
    return series(metric, 0, version="2.0.0", condition="Recommended", status=status)


def risk(value):
    return series("cluster_version_risk_conditions", value, condition="Applies", risk="Leak")


def fight(values):
    return series("cvo_drift_fight", values, object="configmap/shop/prices", manager="helm")


class Firing(NamedTuple):
    alert: str
    minute: int
    severity: str
    labels: dict
    given: list


DNS = {"name": "dns"}
FIRING = [
    Firing("ClusterVersionOperatorDown", 10, "critical", {}, []),
    Firing("ClusterVersionOperatorDown", 10, "critical", {}, [series("up", 0), series("up", 0, "b")]),
    Firing(
        "ClusterVersionOperatorHasNoLeader",
        10,
        "critical",
        {},
        [series("cvo_leader", 0), series("cvo_leader", 0, "b")],
    ),
    Firing(
        "ClusterVersionOperatorHasNoLeader",
        10,
        "critical",
        {"release": "shop"},
        [series("cvo_leader", 1), series("cvo_leader", 0, "b", release="shop")],
    ),
    Firing("ClusterOperatorFlapping", 12, "warning", DNS, [up("0 1 " * MINUTES)]),
]
# What only the leader reports, at one value throughout.
REPORTED = [
    Firing(
        "ClusterVersionOperatorDriftFight",
        15,
        "warning",
        {"object": "configmap/shop/prices", "manager": "helm"},
        [fight(1)],
    ),
    Firing(
        "ClusterVersionOperatorPaused",
        60,
        "info",
        {"release": "shop"},
        [series("cvo_paused", 0), series("cvo_paused", 1, release="shop")],
    ),
    Firing("ClusterReleaseNotAccepted", 60, "warning", {}, [condition("version", "ReleaseAccepted", 0)]),
    Firing("ClusterOperatorDown", 10, "critical", DNS, [up(0), up(1, "web")]),
    Firing("ClusterOperatorDegraded", 30, "warning", DNS, [up(1), condition("dns", "Degraded", 1)]),
    Firing("ClusterOperatorDegraded", 30, "warning", DNS, [up(1)]),
    Firing(
        "ClusterOperatorDegraded",
        30,
        "warning",
        {"name": "version"},
        [up(1, "version"), condition("version", "Failing", 1)],
    ),
    Firing("ClusterNotUpgradeable", 60, "info", {}, [condition("version", "Upgradeable", 0)]),
    Firing("CannotRetrieveUpdates", 60, "warning", {}, [retrieved(0)]),
    Firing(
        "UpdateAvailable",
        0,
        "info",
        {"channel": "fast"},
        [series("cluster_version_available_updates", 2, channel="fast")],
    ),
    Firing("CannotEvaluateConditionalUpdates", 60, "warning", {"version": "2.0.0"}, [recommended("Unknown")]),
    Firing("OpenShiftUpdateRiskMightApply", 15, "warning", {"risk": "Leak"}, [risk(1)]),
    Firing("OpenShiftUpdateRiskMightApply", 15, "warning", {"risk": "Leak"}, [risk(-1)]),
]
QUIET = [
    ("ClusterVersionOperatorDown", [series("up", 0), series("up", 1, "b")]),
    ("ClusterVersionOperatorHasNoLeader", [series("cvo_leader", 0), series("cvo_leader", 1, "b")]),
    (
        "ClusterVersionOperatorHasNoLeader",
        [series("cvo_leader", "1x10 stale"), series("cvo_leader", "0x17 1x140", "b")],
    ),
    ("ClusterVersionOperatorDriftFight", [fight("1x10 stale")]),
    ("ClusterVersionOperatorPaused", [series("cvo_paused", "1x100 0x50")]),
    ("ClusterReleaseNotAccepted", [condition("version", "ReleaseAccepted", "0x100 1x50")]),
    ("ClusterOperatorDown", [up("0x17 stale", reason="Starting"), up("_x18 1x140", reason="Fine")]),
    ("ClusterOperatorDegraded", [up(1), condition("dns", "Degraded", "1x50 0x100")]),
    ("ClusterOperatorDegraded", [up(1, "version"), condition("version", "Failing", 0)]),
    ("ClusterOperatorFlapping", [up("0 1 " * 6 + "1x140")]),
    ("ClusterNotUpgradeable", [condition("version", "Upgradeable", 1), condition("dns", "Upgradeable", 0)]),
    ("CannotRetrieveUpdates", [retrieved("0+30x150")]),
    (
        "CannotRetrieveUpdates",
        [retrieved(0), condition("version", "RetrievedUpdates", 0, reason="NoChannel")],
    ),
    ("UpdateAvailable", [series("cluster_version_available_updates", 0, channel="fast")]),
    ("CannotEvaluateConditionalUpdates", [recommended("False")]),
    ("OpenShiftUpdateRiskMightApply", [risk(0)]),
]


def across_a_change_of_leader(given, minute):
    """The first pod dies at that minute, and the second reports three minutes later."""
    for one in given:
        value = one["values"].partition("x")[0]
        yield one | {"values": f"{value}x{2 * minute - 1} stale"}
        later = f"_x{2 * minute + 6} {value}x{2 * MINUTES}"
        yield {"series": one["series"].replace('"a"', '"b"'), "values": later}


@pytest.fixture
def promtool(tmp_path):
    def run(*args):
        result = subprocess.run([tool("promtool"), *args], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr

    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(RULES))
    return run


@pytest.fixture
def expect(promtool, tmp_path):
    """Checks at which minutes an alert fires, and with which labels."""

    def check(alert, given, firing_from=MINUTES, labels=None):
        query = f'ALERTS{{alertname="{alert}",alertstate="firing"}}'
        pairs = "".join(f',{key}="{value}"' for key, value in (labels or {}).items())
        sample = {"labels": f"{query[:-1]}{pairs}}}", "value": 1}
        checks = [
            {"expr": query, "eval_time": f"{minute}m", "exp_samples": [sample] * (minute >= firing_from)}
            for minute in range(MINUTES)
        ]
        case = {"interval": "30s", "input_series": list(given), "promql_expr_test": checks}
        suite = {"rule_files": ["rules.yaml"], "evaluation_interval": "30s", "tests": [case]}
        (tmp_path / "test.yaml").write_text(yaml.safe_dump(suite))
        promtool("test", "rules", "test.yaml")

    return check


def test_the_rules_are_valid(promtool):
    promtool("check", "rules", "--lint-fatal", "rules.yaml")


def test_every_alert_has_a_case_of_each_sort():
    assert {case.alert for case in FIRING + REPORTED} == {alert for alert, _ in QUIET} == set(ALERTS)


@pytest.mark.parametrize("case", FIRING + REPORTED, ids=lambda case: case.alert)
def test_an_alert_fires_on_time(expect, case):
    expect(case.alert, case.given, case.minute, case.labels | {"severity": case.severity})


@pytest.mark.parametrize("case", REPORTED, ids=lambda case: case.alert)
@pytest.mark.parametrize("minute", [4, 65], ids=["pending", "firing"])
def test_a_change_of_leader_neither_delays_an_alert_nor_resolves_it(expect, case, minute):
    given = across_a_change_of_leader(case.given, minute)
    expect(case.alert, given, case.minute, case.labels | {"severity": case.severity})


@pytest.mark.parametrize(("alert", "given"), QUIET, ids=[alert for alert, _ in QUIET])
def test_an_alert_stays_quiet(expect, alert, given):
    expect(alert, given)
