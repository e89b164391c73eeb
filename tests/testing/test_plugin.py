"""The pytest plugin, from a project outside the checkout."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support.examples import EXAMPLES


@pytest.fixture
def run_pytest(tmp_path):
    project = shutil.copytree(
        EXAMPLES / "operator", tmp_path / "project", ignore=shutil.ignore_patterns("*.toml")
    )

    def run(code, *flags):
        (project / "test_mine.py").write_text(code)
        return subprocess.run(
            [sys.executable, "-m", "pytest", *flags], cwd=project, capture_output=True, text=True
        )

    run.project = project
    return run


@pytest.mark.cluster
def test_the_tutorial_runs_under_xdist(run_pytest):
    blocks = re.findall(r"```python\n(.*?)```", (EXAMPLES.parent / "docs/testing.md").read_text(), re.DOTALL)
    code = "\n\n".join(blocks)
    result = run_pytest(code, "-n2")
    assert f" {code.count('def test_')} passed in " in result.stdout, result.stdout


@pytest.mark.cluster
def test_any_failure_leaves_artifacts_and_the_config_file_is_read(run_pytest):
    (run_pytest.project / "cvo-test.toml").write_text('[run]\nshop-operator = "python3 main.py"\n')
    code = """from cvo.testing import Release
def test_mine(cvo_cluster):
    cvo_cluster.install(Release.from_folder("manifests", "1.0.0"))
    assert cvo_cluster.history() == []
"""
    output = run_pytest(code).stdout
    assert "The web is at 1.0.0" in output[output.index("- cvo -") :]
    assert (
        "operator web at 1.0.0"
        in (run_pytest.project / "cvo-artifacts/test_mine.py-test_mine/timeline.txt").read_text()
    )
    assert "is 1.0.0" in (run_pytest.project / "cvo-artifacts/test_mine.py-test_mine/report.html").read_text()


def test_a_run_that_uses_no_cluster_does_not_load_the_harness(run_pytest):
    code = (
        "import sys\ndef test_mine():\n"
        "    assert not {'aiohttp', 'cvo.testing.api.cluster'} & sys.modules.keys()"
    )
    assert run_pytest(code).returncode == 0


def test_an_existing_cluster_is_refused_under_xdist(run_pytest):
    assert "cannot run under xdist" in run_pytest("", "--cvo-cluster=context:any", "-n2").stderr
