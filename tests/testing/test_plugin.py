"""The pytest plugin, from a project outside the checkout."""

import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cvo.testenv import lifecycle
from cvo.testenv.statedir import StateDir
from tests.support.api import Api
from tests.support.examples import EXAMPLES
from tests.support.processes import is_running
from tests.support.waiting import LIMIT, eventually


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
@pytest.mark.slow
def test_the_tutorial_runs_under_xdist(run_pytest):
    blocks = re.findall(r"```python\n(.*?)```", (EXAMPLES.parent / "docs/testing.md").read_text(), re.DOTALL)
    code = "\n\n".join(blocks)
    result = run_pytest(code, "-n2", "--cvo-shared")
    assert f" {code.count('def test_')} passed in " in result.stdout, result.stdout


@pytest.mark.cluster
def test_any_failure_leaves_artifacts_and_the_config_file_is_read(run_pytest, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    (run_pytest.project / "cvo-test.toml").write_text('[run]\nshop-operator = "python3 main.py"\n')
    code = """from cvo.testing import Release
def test_mine(cvo_cluster):
    cvo_cluster.install(Release.from_folder("manifests", "1.0.0"))
    assert cvo_cluster.history() == []
"""
    output = run_pytest(code, "--cvo-keep", "--cvo-shared").stdout
    kept = StateDir.named(re.findall(r"cvo cluster down --name (\S+)", output)[0])
    try:
        assert Api(kept.kubeconfig, tmp_path).history() == [("1.0.0", "Completed")]
    finally:
        lifecycle.down(kept)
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


def test_an_existing_cluster_is_never_emptied_for_sharing(run_pytest):
    assert "needs --cvo-cluster local" in run_pytest("", "--cvo-cluster=context:any", "--cvo-shared").stderr


SHARING = """
import os, time
from pathlib import Path

import pytest

from cvo.testing import CvoError, Release, UsageError
from cvo.testing.runtime.baseline import Baseline

OLD, NEW = (Release.from_folder("manifests", version) for version in ("1.0.0", "1.1.0"))
seen = {}

def install(cluster):
    cluster.run("shop.invalid/operator", "python3 main.py")
    cluster.install(OLD)
    return [int(file.read_text()) for file in cluster.kubeconfig.parent.glob("pods/*/*.pid")]

@pytest.fixture
def broken(cvo_cluster):
    seen.update(kubeconfig=cvo_cluster.kubeconfig, pids=install(cvo_cluster))
    seen["hold"] = cvo_cluster.faults.hold_rollout()
    cvo_cluster.start_update(NEW)
    seen["hold"].wait()
    seen["logs"] = list(cvo_cluster.kubeconfig.parent.glob("pods/*/*.log"))
    assert any(log.read_text() for log in seen["logs"])
    raise RuntimeError("in a fixture")

def test_first(broken):
    pass

def test_second(cvo_cluster, monkeypatch):
    assert cvo_cluster.kubeconfig == seen["kubeconfig"]
    assert seen["pids"] and not any(Path(f"/proc/{pid}").exists() for pid in seen["pids"])
    assert (cvo_cluster.history(), cvo_cluster.list("v1", "Pod")) == ([], [])
    with pytest.raises(UsageError, match="nothing would report"):
        cvo_cluster.install(OLD)
    install(cvo_cluster)
    assert "1.1.0" not in str(cvo_cluster.get("config.openshift.io/v1", "FeatureGate", "cluster"))
    assert all(log.read_text() == "" for log in seen["logs"])
    cvo_cluster.update(NEW)

    async def refuse(*_):
        raise CvoError("something remains")

    Baseline.restore = refuse

def test_third(cvo_cluster):
    assert not seen["kubeconfig"].exists() and cvo_cluster.history() == []
    folder = cvo_cluster.kubeconfig.parent
    Path("next").write_text(f"{folder} {(folder / 'lock').read_text()}")
    os.rename("next", "started")
    time.sleep(600)
"""


@pytest.mark.cluster
def test_tests_share_a_cluster_leave_nothing_and_end_it_on_ctrl_c(run_pytest):
    project, started = run_pytest.project, run_pytest.project / "started"
    (project / "test_mine.py").write_text(SHARING)
    (project / "pytest.ini").write_text("[pytest]\ncvo_shared = true\n")
    with subprocess.Popen(
        [sys.executable, "-m", "pytest"],
        cwd=project,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            eventually(lambda: started.exists() or process.poll() is not None, seconds=3 * LIMIT)
        finally:
            process.send_signal(signal.SIGINT)
        output = process.communicate(timeout=LIMIT)[0]
    assert "1 passed, 1 warning, 1 error in " in output, output
    assert "the next test gets a new cluster, because something remains" in output
    assert "test_first - RuntimeError: in a fixture" in output
    assert "The web is at 1.0.0" in output[output.index("- cvo -") :]
    assert list((project / "cvo-artifacts/test_mine.py-test_first/logs").iterdir())
    folder, supervisor = started.read_text().split()
    assert not Path(folder).parent.exists()
    assert not is_running(int(supervisor))


def test_a_version_that_cannot_be_had_is_refused_before_any_test(run_pytest):
    result = run_pytest("", "--cvo-kubernetes=1.12")
    assert (result.returncode, "1.29" in result.stderr) == (pytest.ExitCode.USAGE_ERROR, True), result.stderr


def test_a_scale_of_zero_is_refused_before_any_test(run_pytest):
    result = run_pytest("", "--cvo-scale=0")
    assert result.returncode == pytest.ExitCode.USAGE_ERROR
    assert "--cvo-scale is 0, and must be a positive number" in result.stderr
