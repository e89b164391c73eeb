"""`cvo test --sample`, on the example that has no ClusterOperator."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cvo.testenv.binaries import find_programs
from cvo.testing import Cluster, Release, RolloutError
from cvo.testing.api.cluster import harness_of
from cvo.testing.contract.catalog import GENERAL
from cvo.testing.runtime.config_file import read_config
from tests.support import faulty_operators
from tests.support.examples import CACHE_OPERATOR, EXAMPLES, build_images
from tests.support.manifests import deployment
from tests.support.processes import command_lines
from tests.support.runs import CVO, cvo
from tests.support.waiting import eventually

RUN = ["--run-from", "python3 old/manager.py", "--run-to", "python3 new/manager.py"]
FLAGS = ["--from", "old/manifests.yaml", "--to", "new/manifests.yaml", "--sample", "samples", *RUN]


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(CACHE_OPERATOR, tmp_path / "project")


@pytest.fixture
def env(tmp_path):
    """Every process of a run has its scratch folder in its command line, or has a parent that does."""
    (tmp_path / "scratch").mkdir()
    path = f"{find_programs()}{os.pathsep}{os.environ['PATH']}"  # kubectl renders the kustomizations.
    return {"PATH": path, "TMPDIR": str(tmp_path / "scratch"), "XDG_STATE_HOME": str(tmp_path / "state")}


def outcomes(result):
    return {each["rule"]: each["outcome"] for each in json.loads(result.stdout)["verdicts"]}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("provider", ["local", pytest.param("kind", marks=pytest.mark.kind)])
@pytest.mark.cluster
def test_the_sound_operator_breaches_no_rule(project, env, provider):
    expected, flags = dict.fromkeys((*GENERAL, "install", "update"), "passed"), []
    if provider == "kind":
        build_images(CACHE_OPERATOR)
        flags = ["--cluster", "kind", "--skip", "fresh-install", "--skip", "rollback"]  # They are slow there.
        expected |= dict.fromkeys(("G6", "G8", "G11"), "not exercised")
    result = cvo("test", "-o", "json", *flags, cwd=project, env=env)
    assert (result.returncode, outcomes(result)) == (0, expected), result.stderr
    assert "warning" not in result.stderr
    assert not (project / "cvo-artifacts").exists()
    assert not list(Path(env["TMPDIR"]).iterdir())


@pytest.mark.timeout(300)
@pytest.mark.cluster
def test_a_kept_cluster_is_as_the_failure_found_it(tmp_path, env):
    root = faulty_operators.make(tmp_path, "G6-selector")
    result = cvo("test", *FLAGS, "--keep", "--skip", "fresh-install", "--scale", "0.5", cwd=root, env=env)
    name = re.search(r"cvo cluster down --name (\S+)", result.stdout)
    try:
        assert result.returncode == 1, result.stderr
        assert re.search(r"FAILED \S+ G2: .*\n.*deployments.apps default/sessions was invalid", result.stdout)
        assert "field is immutable" in (root / "cvo-artifacts/requests.txt").read_text()
        assert re.search(r"not exercised \S+ G10 G11: --keep", result.stdout)
        kubeconfig = re.search(r"export KUBECONFIG=(\S+)", result.stdout)[1]
        kubectl = [find_programs() / "kubectl", "--kubeconfig", kubeconfig, "--cache-dir", tmp_path]
        assert subprocess.check_output([*kubectl, "get", "caches", "-o", "name"], text=True).endswith(
            "sessions\n"
        )
    finally:
        cvo("cluster", "down", "--name", name[1], env=env)
    assert env["XDG_STATE_HOME"] not in command_lines()


@pytest.mark.cluster
def test_ctrl_c_ends_both_clusters(project, env):
    with subprocess.Popen(
        [*CVO, "test"], cwd=project, env=os.environ | env, stderr=subprocess.PIPE, text=True
    ) as run:
        eventually(lambda: command_lines().count(f"supervisor\0{env['TMPDIR']}") == 2)
        run.send_signal(signal.SIGINT)
        assert "nothing was left running" in run.stderr.read()
    assert (env["TMPDIR"] in command_lines(), list(Path(env["TMPDIR"]).iterdir())) == (False, [])


@pytest.mark.parametrize(
    ("old", "new", "flags", "words"),
    [
        ("", "", ["--sample", "sampels"], "sampels does not exist"),
        (
            "kind: Cache",
            "kind: Cahce",
            [],
            ".yaml:1: 1.0.0, under which samples are created, has no kind Cahce",
        ),
        ("example.com", "exmaple.com", [], "did you mean Cache.cache.example.com?"),
        ("/v1", "/v2", [], "serves Cache at v1alpha1, v1, and not at v2"),
        ("replicas", "replcias", [], 'unknown field spec.replcias: did you mean "replicas"?'),
        ("spec:", "spec:\n  maxKeys: 1", [], "unknown field spec.maxKeys"),
        ("", "", ["--sample", "samples"], "is also at samples/"),
        ("", "", ["--run", "cache.invalid/operatr=true"], "operatr matches no image of release 1.0.0"),
        ("", "", ["--to", "new/manifest.yaml"], "new/manifest.yaml"),
        ("", "", ["--kubernetes", "1.28"], "1.29"),
        ("", "", ["--set", "a=b"], "--set is for a chart"),
    ],
)
def test_bad_input_is_named_before_a_cluster_starts(tmp_path, old, new, flags, words):
    root = faulty_operators.make(tmp_path, None)
    for sample in (root / "samples").iterdir():
        sample.write_text(sample.read_text().replace(old, new))
    result = cvo("test", *FLAGS, *flags, cwd=root)
    assert (result.returncode, words in result.stderr, "Starting" in result.stderr) == (2, True, False), (
        result.stderr
    )


def test_a_flag_may_repeat_the_file_s_sample(tmp_path):
    root = faulty_operators.make(tmp_path, None)
    (root / "cvo-test.toml").write_text('sample = ["samples"]\n')
    for sample in (root / "samples").iterdir():
        sample.write_text(sample.read_text().replace("replicas", "replcias"))
    result = cvo("test", *FLAGS, cwd=root)
    # Fields are checked only once the samples have been read without a repeat.
    assert result.stderr.count("unknown field spec.replcias") == 1, result.stderr
    assert "is also at" not in result.stderr


@pytest.mark.cluster
@pytest.mark.slow
def test_the_tutorial_s_test_passes(project, env):
    [code] = re.findall(
        r"```python\n(.*?)```", (EXAMPLES.parent / "docs/test-your-operator.md").read_text(), re.DOTALL
    )
    (project / "test_update.py").write_text(code)
    result = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=project, env=os.environ | env, capture_output=True, text=True
    )
    assert " 1 passed in " in result.stdout, result.stdout


@pytest.fixture
def dying(tmp_path):
    """An operator that is ready for long enough to be installed, and never again. G1 is waived."""
    (tmp_path / "operator.json").write_text(json.dumps(deployment("dying", "default")))
    (tmp_path / "operator.sh").write_text("[ -e ran ] || { touch ran; sleep 4; }; exit 1")
    (tmp_path / "cvo-test.toml").write_text(
        'skip = ["fresh-install"]\nisolate = false\n[run]\n"" = "sh operator.sh"\n'
        '[[waiver]]\nrule = "G1"\nreason = "It restarts"'
    )
    return tmp_path


@pytest.mark.cluster
def test_a_waiver_does_not_pass_a_run_that_never_updated(dying):
    result = cvo("test", "--from", "operator.json", "--to", "operator.json", "-o", "json", cwd=dying)
    found = outcomes(result)
    assert (result.returncode, found["G1"], found["install"], found["update"]) == (
        1,
        "waived",
        "passed",
        "failed",
    )
    assert "No update was tried" in result.stderr


@pytest.mark.cluster
@pytest.mark.slow
def test_a_waiver_does_not_pass_an_exercise_that_never_updated(dying):
    old, new = (Release.from_payload(dying / "operator.json", version) for version in ("1.0.0", "1.1.0"))
    with Cluster() as cluster:
        harness_of(cluster).configure(read_config(dying / "cvo-test.toml"))
        with pytest.raises(RolloutError, match="No update was tried"):
            cluster.exercise(old, new)
