"""`cvo cluster up` and `down`, with the local provider."""

import json
import os
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cvo.testenv import binaries
from cvo.testenv.statedir import StateDir
from tests.support.clusters import Cluster
from tests.support.manifests import config_map
from tests.support.processes import is_running, listening_addresses
from tests.support.runs import cvo
from tests.support.waiting import eventually


@pytest.fixture
def command(tmp_path):
    environment = {
        "XDG_STATE_HOME": str(tmp_path / "state"),
        "KUBECONFIG": str(tmp_path / "mine"),
        "CVO_CLUSTER_BIN": str(binaries.find_programs()),
    }
    (tmp_path / "mine").write_text("# my own\n")
    yield lambda *args, **env: cvo("cluster", *args, env=environment | env)
    cvo("cluster", "down", env=environment)


@pytest.mark.cluster
def test_a_cluster_is_private_and_leaves_nothing_behind(command, tmp_path):
    copy, folder = tmp_path / "copy", tmp_path / "state/cvo/clusters/default"
    folder.mkdir(mode=0o755, parents=True)
    assert json.loads(command("up", "-o", "json", "--kubeconfig", copy).stdout)["folder"] == str(folder)
    pids = json.loads((folder / "pids.json").read_text()).values()
    assert set().union(*map(listening_addresses, pids)) == {"0100007F"}
    assert {path.stat().st_mode & 0o077 for path in (folder, copy, *folder.glob("*.key"))} == {0}
    assert "No release has been applied" in cvo("status", "--kubeconfig", copy).stdout

    again = command("up")
    assert (again.returncode, "already up" in again.stderr) == (2, True)
    assert command("down").returncode == 0
    assert not any([*map(is_running, pids), folder.exists(), copy.exists()])
    assert (tmp_path / "mine").read_text() == "# my own\n"


def test_a_killed_etcd_returns_but_killing_the_supervisor_ends_the_control_plane(own_cluster):
    os.kill(first := own_cluster.pid("etcd"), signal.SIGKILL)
    eventually(lambda: own_cluster.pid("etcd") != first)
    eventually(lambda: own_cluster.try_apply(config_map("after")).ok)

    pids = [own_cluster.pid(program) for program in binaries.PROGRAMS]
    os.kill(own_cluster.folder.supervisor(), signal.SIGKILL)
    assert eventually(lambda: not any(map(is_running, pids)))


@pytest.mark.cluster
def test_a_test_s_cluster_goes_when_the_test_is_killed(tmp_path):
    code = "from cvo.testing import Cluster; it = Cluster(); print(it.kubeconfig, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes
    ) as test:
        folder = Path(test.stdout.readline().decode()).parent
        pids = json.loads((folder / "pids.json").read_text()).values()
        test.kill()
    assert eventually(lambda: not any([*map(is_running, pids), folder.exists()]))


@pytest.mark.cluster
def test_a_disowned_cluster_outlives_its_owner_until_it_is_ended_by_name(command, tmp_path):
    code = """if True:
        import os
        from cvo.testenv import binaries, lifecycle, statedir
        folder = statedir.StateDir.named("default")
        lifecycle.up_local(folder, binaries.find_programs(), statedir.ClusterSettings(owner=os.getpid()))
        lifecycle.disown(folder)"""
    environment = os.environ | {"XDG_STATE_HOME": str(tmp_path / "state")}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    folder = StateDir(tmp_path / "state/cvo/clusters/default")
    cluster = Cluster(folder.kubeconfig, tmp_path, folder)
    # The supervisor waits longer to start a program again than between two looks at its owner.
    os.kill(first := cluster.pid("kube-controller-manager"), signal.SIGKILL)
    eventually(lambda: cluster.pid("kube-controller-manager") != first)
    pids = [cluster.pid(program) for program in binaries.PROGRAMS]
    assert all(map(is_running, pids))
    assert "Removed" in command("down").stderr
    assert not any([*map(is_running, pids), folder.path.exists()])


def test_an_unknown_minor_is_an_error(command):
    result = command("up", "--kubernetes", "1.28")
    assert (result.returncode, "must be one of 1.29" in result.stderr) == (2, True)


def test_an_existing_kubeconfig_is_never_overwritten(command, tmp_path):
    result = command("up", "--kubeconfig", tmp_path / "mine")
    assert (result.returncode, (tmp_path / "mine").read_text()) == (2, "# my own\n")


def test_a_folder_without_the_programs_is_an_error(command, tmp_path):
    result = command("up", CVO_CLUSTER_BIN=str(tmp_path))
    assert (result.returncode, "has no etcd, kube-apiserver" in result.stderr) == (2, True)


@pytest.mark.cluster
def test_a_program_that_fails_to_start_is_quoted(command, tmp_path):
    for program in binaries.PROGRAMS:
        (tmp_path / program).write_text("#!/bin/sh\necho wrong build; exit 7\n")
        (tmp_path / program).chmod(0o755)
    result = command("up", CVO_CLUSTER_BIN=str(tmp_path))
    assert (result.returncode, "exited with code 7:\n  wrong build" in result.stderr) == (1, True)


@pytest.mark.cluster
def test_a_program_for_another_machine_is_named(command, tmp_path):
    for program in binaries.PROGRAMS:
        (tmp_path / program).write_bytes(b"\0 no machine runs this")
        (tmp_path / program).chmod(0o755)
    result = command("up", CVO_CLUSTER_BIN=str(tmp_path))
    assert result.returncode == 1
    assert re.search(f"{tmp_path}/(etcd|kube-apiserver) is not built for this machine", result.stderr)
    assert "--install-rosetta" in result.stderr


@pytest.mark.cluster
def test_the_programs_may_open_more_files_than_a_mac_s_shell(tmp_path):
    for program in binaries.PROGRAMS:
        (tmp_path / program).write_text('#!/bin/sh\necho "limit $(ulimit -n)"; exit 1\n')
        (tmp_path / program).chmod(0o755)
    result = cvo(
        *("cluster", "up"),
        env={"CVO_CLUSTER_BIN": str(tmp_path), "XDG_STATE_HOME": str(tmp_path)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 1000)),
    )
    assert "limit 1000" in result.stderr
