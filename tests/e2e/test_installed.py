"""cvo works when installed, away from its checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.manifests import deployment, write_files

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


def with_pip(source, home):
    """Quick, and needs no index: the dependencies are those of the tests."""
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation"]
    run(*pip, "--target", home / "site", source)
    environment = {"PYTHONPATH": str(home / "site")}
    imported = run(sys.executable, "-c", "import cvo; print(cvo)", cwd=home, env=os.environ | environment)
    assert str(home / "site") in imported
    return home / "site/bin/cvo", environment


def with_pipx(source, home):
    run(installer("pipx", home), "install", source, env=os.environ | scratch_home(home))
    return home / ".local/bin/cvo", {}


def with_uv(source, home):
    install = ["tool", "install", "--python", sys.executable, source]
    run(installer("uv", home), *install, env=os.environ | scratch_home(home))
    return home / ".local/bin/cvo", {}


def installer(name, home):
    run(sys.executable, "-m", "venv", home / name)
    run(home / name / "bin/pip", "install", name)
    return home / name / "bin" / name


def scratch_home(home):
    programs = dict.fromkeys(("PIPX_BIN_DIR", "UV_TOOL_BIN_DIR"), str(home / ".local/bin"))
    return programs | {
        "HOME": str(home),
        "PIPX_HOME": str(home / "tools"),
        "UV_TOOL_DIR": str(home / "tools"),
    }


def write_components(folder, version, ns):
    component = f'name = "app"\nlevel = 10\npath = "app.json"\nnamespace = "{ns}"'
    config = f'version = "{version}"\n[[component]]\n{component}'
    app = deployment("app", ns, f"app.invalid/app:{version}")
    write_files(folder, {"cvo.toml": config, "app.json": json.dumps(app)})


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("install", "source"),
    [
        (with_pip, wheel),
        pytest.param(with_pipx, wheel, marks=pytest.mark.slow),
        pytest.param(with_pipx, git_url, marks=pytest.mark.slow),
        pytest.param(with_uv, wheel, marks=pytest.mark.slow),
        pytest.param(with_uv, git_url, marks=pytest.mark.slow),
    ],
)
def test_it_installs_updates_and_tests_a_release_of_components(cluster, ns, tmp_path, install, source):
    program, environment = install(source(tmp_path / "source"), tmp_path)
    shutil.rmtree(tmp_path / "source")

    def cvo(*args):
        return run(program, *args, cwd=tmp_path, env=os.environ | environment)

    for version in ("1.0.0", "1.1.0"):
        write_components(tmp_path / version, version, ns)
        cvo("apply", "--payload", version, "--kubeconfig", cluster.kubeconfig)
    assert cluster.history() == [("1.1.0", "Completed"), ("1.0.0", "Completed")]

    flags = ["--run", "sleep 600", "--skip", "fresh-install", "--skip", "rollback", "--scale", "0.2"]
    report = json.loads(cvo("test", "--from", "1.0.0", "--to", "1.1.0", *flags, "-o", "json"))
    passed = {verdict["rule"] for verdict in report["verdicts"] if verdict["outcome"] == "passed"}
    assert passed >= {"install", "update", "G1"}
