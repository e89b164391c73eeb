import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from cvo.cli.app import app
from cvo.lint.findings import Code
from tests.support.manifests import config_map, namespace, operator, write_files, write_release
from tests.support.runs import cvo

ROOT = Path(__file__).parents[2]


def lint(payload, *flags):
    return CliRunner().invoke(app, ["lint", "--payload", str(payload), *flags], catch_exceptions=False)


def test_an_error_exits_1_and_json_has_the_documented_shape(tmp_path):
    result = lint(write_release(tmp_path, "1.0.0", {"10_a": operator("a", None)}), "-o", "json")
    [finding] = json.loads(result.stdout)["findings"]
    assert result.exit_code == 1
    assert finding.pop("message") and finding.pop("advice")
    assert finding == {
        "code": "OperatorNoVersions",
        "severity": "error",
        "file": "0000_10_a_x.yaml",
        "line": 1,
        "object": "clusteroperator/a",
    }


def test_warnings_are_folded_and_fail_only_when_strict(tmp_path):
    files = {"10_a": [config_map(f"c{number}", "n") for number in range(9)], "20_b": namespace("n")}
    result = lint(write_release(tmp_path, "1.0.0", files))
    first, *_, more, count = result.stdout.splitlines()
    assert re.fullmatch(r"0000_10_a_x.yaml:1: warning: .*run level 20.* \[LateNamespace\]", first)
    assert (more, count) == ("  and 5 more, which -o json lists", "0 errors and 9 warnings in 10 manifests")
    assert (result.exit_code, lint(tmp_path, "--strict").exit_code) == (0, 1)


def test_text_from_the_payload_stays_text(tmp_path):
    marks = {"release.openshift.io/create-only": "\x1b[2J\nforged"}
    result = lint(write_release(tmp_path, "1.0.0", {"10_a": config_map("c", annotations=marks)}))
    assert r"\x1b[2J\nforged" in result.stdout


def test_a_payload_that_cannot_be_loaded_exits_2(tmp_path):
    result = cvo("lint", "--payload", write_files(tmp_path, {"a.yaml": "kind: [\n"}))
    assert result.returncode == 2
    assert "a.yaml:1: invalid YAML" in result.stderr


@pytest.mark.parametrize("release", sorted(ROOT.glob("examples/release-*")), ids=lambda path: path.name)
def test_the_examples_are_clean(release):
    result = lint(release, "--strict")
    assert result.exit_code == 0, result.stdout


@pytest.mark.parametrize("version", ["4.20.0", "4.22.0"])
def test_a_real_release_has_only_warnings_and_few(reference, version):
    result = lint(reference / "releases" / f"{version}.tar.xz")
    assert result.exit_code == 0, result.stdout
    assert "[LateInjector]" in result.stdout
    assert len(result.stdout.splitlines()) < 80


def test_the_manual_lists_every_code():
    listed = re.findall(r"^\| `([A-Z]\w+)` \|", (ROOT / "docs/lint.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(Code)
