"""cvo works when installed, away from its checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.manifests import config_map

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(folder):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)  # By way of the sdist.
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the files that git would commit now."""
    for name in run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for step in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "-m."],
    ):
        run("git", *step, cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, pytest.param(git_url, marks=pytest.mark.slow)])
def test_apply_works(own_cluster, tmp_path, source):
    target = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation"]
    run(*pip, "--target", target, source(tmp_path / "source"))
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(target)}}
    assert run(sys.executable, "-c", "import cvo; print(cvo.__file__)", **elsewhere).startswith(str(target))

    release = own_cluster.release("1.0.0", {"10_a": config_map("a")})
    run(
        target / "bin" / "cvo",
        "apply",
        "--payload",
        release,
        "--kubeconfig",
        own_cluster.kubeconfig,
        **elsewhere,
    )
    assert own_cluster.history() == [("1.0.0", "Completed")]
