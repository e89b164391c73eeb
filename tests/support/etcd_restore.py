"""Takes a local cluster back in time, as the restore of an etcd backup does."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from cvo.testenv import lifecycle
from tests.support.waiting import eventually


def snapshot(cluster):
    """Copies etcd's data while the cluster runs. The copy is deleted with the cluster."""
    copy = Path(tempfile.mkdtemp(prefix="snapshot-", dir=cluster.folder.path)) / "etcd"
    pid = cluster.pid("etcd")
    os.kill(pid, signal.SIGSTOP)
    try:
        eventually(lambda: _is_stopped(pid), pause=0.001)
        _copy(cluster.folder.path / "etcd", copy)
    finally:
        os.kill(pid, signal.SIGCONT)
    return copy


def restore(cluster, copy):
    """Returns once pods can run again. The address and credentials stay, and resourceVersions go back.

    The controllers and the simulated node restart too, or their caches would stay in the future.
    """
    folder = cluster.folder
    os.kill(folder.supervisor(), signal.SIGTERM)
    lock = eventually(folder.try_lock, pause=0.01)
    with lock:
        folder.ready_file.unlink()
        shutil.rmtree(folder.path / "etcd")
        _copy(copy, folder.path / "etcd")
        supervisor = lifecycle._start(folder, lock)
    lifecycle._await_ready(folder, supervisor)


def _copy(source, target):
    """etcd's log files are large, and mostly empty."""
    subprocess.run(["cp", "-a", "--sparse=always", source, target], check=True)


def _is_stopped(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/stat")
    return all(path.read_text().rpartition(") ")[2][0] == "T" for path in threads)
