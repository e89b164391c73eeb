"""The released `cvo.testing`, its pytest plugin and cvo-test.toml. More may come; none may go or change."""

import ast
import dataclasses
import inspect
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import pytest

from cvo import testing
from tests.support.runs import cvo

NAMES = """Cluster ContractError CvoError Entry Faults Hold Outcome RefusedError Release Report RolloutError
StandInWarning Thresholds Timeline Update UsageError Verdict Waiver check_contract"""
SIGNATURES = Path(__file__).with_name("signatures.txt").read_text().splitlines()
FIELDS = {
    "Entry": "time kind name data",
    "Release": "version",
    "Report": "verdicts unused_waivers",
    "Thresholds": "finish settle excuse blip flap hold overlap",
    "Verdict": "operator rule title outcome detail evidence pending",
    "Waiver": "rule reason operator matching",
}
CONFIG = """
from = "absent-old"
to = "absent-new"
from-version = "1.0.0"
to-version = "1.1.0"
add = ["more.yaml"]
given = ["given.yaml"]
skip = ["late-start", "slow-rollouts", "hold-levels", "keep-old-pod", "idle", "reconfigure",
        "replace-operand-pod", "kill-operator", "restart-api-server", "edit-related-objects",
        "delete-cluster-operator", "plant-condition", "fresh-install"]
single-node = true
run = {"app.invalid/a" = "true"}
run-from = {"app.invalid/b" = "true"}
run-to = {"app.invalid/b" = "true"}
image-from = {"app.invalid/c" = "app.invalid/c:1"}
image-to = {"app.invalid/c" = "app.invalid/c:2"}
neighbours = {network = 70}
change = {web = "change.yaml"}
plant = {web = ["RouteHealthDegraded"]}
thresholds = {finish = 120, settle = 1, excuse = 1, blip = 1, flap = 1, hold = 1.5, overlap = 1}
waiver = [{rule = "C1", operator = "web", matching = "NoPods", reason = "One replica."}]
"""


def look_up(path):
    found = testing
    for name in path.split("."):
        found = getattr(found, name)
    return found


def parse(line):
    """The signature that a line spells. `...` stands for a default that a factory makes."""
    definition = ast.parse(f"def f{line[line.index('(') :]}: pass")
    scope = {}
    exec(compile(definition, "signatures.txt", "exec"), scope)
    return inspect.signature(scope["f"])


def test_every_released_name_is_exported():
    assert set(NAMES.split()) <= set(testing.__all__)
    assert all(callable(getattr(testing, name)) for name in NAMES.split())


@pytest.mark.parametrize("line", SIGNATURES, ids=lambda line: line.partition("(")[0])
def test_a_released_call_still_means_the_same(line):
    found = dict(inspect.signature(look_up(line.partition("(")[0])).parameters)
    places = list(found)
    for place, (name, wanted) in enumerate(parse(line).parameters.items()):
        assert name in found
        parameter = found.pop(name)
        assert parameter.kind == wanted.kind, name
        assert wanted.kind is wanted.KEYWORD_ONLY or places.index(name) == place, name
        if wanted.default is ...:
            assert parameter.default is not parameter.empty, name
        else:
            assert parameter.default == wanted.default, name
    gathering = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    assert [new for new in found.values() if new.default is new.empty and new.kind not in gathering] == []


@pytest.mark.parametrize("name", FIELDS)
def test_a_value_keeps_its_fields(name):
    assert set(FIELDS[name].split()) <= {field.name for field in dataclasses.fields(look_up(name))}


@pytest.mark.parametrize("path", ["Report.failures", "Update.done"])
def test_a_property_is_still_read_without_a_call(path):
    assert not callable(look_up(path))


@pytest.mark.parametrize("name", ["Cluster", "Hold"])
def test_a_context_manager_stays_one(name):
    assert {"__enter__", "__exit__"} <= set(dir(look_up(name)))


def test_outcomes_keep_their_names_and_values():
    released = {
        "FAILED": "failed",
        "WARNED": "warned",
        "WAIVED": "waived",
        "PASSED": "passed",
        "NOT_EXERCISED": "not exercised",
    }
    assert {name: testing.Outcome[name] for name in released} == released


@pytest.mark.parametrize(
    ("name", "base"),
    [
        ("CvoError", Exception),
        ("UsageError", testing.CvoError),
        ("RefusedError", testing.CvoError),
        ("ContractError", AssertionError),
        ("RolloutError", AssertionError),
        ("StandInWarning", UserWarning),
    ],
)
def test_an_error_is_caught_by_its_released_base(name, base):
    assert issubclass(look_up(name), base)


def test_errors_carry_their_advice_exit_code_and_report():
    errors = [kind("what", "try") for kind in (testing.CvoError, testing.UsageError, testing.RefusedError)]
    assert [(str(e), e.advice, e.exit_code) for e in errors] == [("what", "try", code) for code in (1, 2, 3)]
    report = testing.Report(())
    assert testing.ContractError("what", report).report is report


def test_a_timeline_hands_out_its_entries():
    entry = testing.Entry(1.0, "note", "web")
    timeline = testing.Timeline.from_json(testing.Timeline([entry]).to_json())
    assert (timeline.entries, timeline.of("note", "web"), entry.data) == ((entry,), [entry], {})
    assert list(timeline) == [entry]


def test_pytest_finds_the_plugin_by_its_entry_point():
    assert [point.value for point in entry_points(group="pytest11", name="cvo")] == ["cvo.testing.plugin"]


def test_the_plugin_keeps_its_fixture_marker_and_options(tmp_path):
    (tmp_path / "test_user.py").write_text(
        "import pytest\n@pytest.mark.cvo_thresholds(finish=10)\ndef test_it(cvo_cluster): pass\n"
    )
    (tmp_path / "conftest.py").write_text(
        "def pytest_report_header(config):\n"
        "    names = ['--cvo-cluster', '--cvo-config', '--cvo-artifacts', '--cvo-scale']\n"
        "    return repr([config.getoption(name) for name in names])\n"
    )
    command = [sys.executable, "-m", "pytest", "--strict-markers", "--setup-plan"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "['local', None, 'cvo-artifacts', 1.0]" in result.stdout
    assert "SETUP    F cvo_cluster" in result.stdout


def test_cvo_test_accepts_every_released_key(tmp_path):
    """The file is checked first, so a complaint about the absent release shows that it was accepted."""
    (tmp_path / "cvo-test.toml").write_text(CONFIG)
    result = cvo("test", cwd=tmp_path)
    assert (result.returncode, "absent-old" in result.stderr) == (2, True), result.stderr

    (tmp_path / "cvo-test.toml").write_text(CONFIG + "no-such-key = 1\n")
    result = cvo("test", cwd=tmp_path)
    assert (result.returncode, "no-such-key" in result.stderr) == (2, True), result.stderr
