"""A cluster as a test uses it."""

import itertools
import json
import os
import re
import signal
from contextlib import contextmanager

import pytest

from cvo.testenv import kind, lifecycle
from cvo.testenv.binaries import find_programs, minor_of
from cvo.testenv.statedir import ClusterSettings, StateDir
from tests.support.api import Api
from tests.support.manifests import write_release
from tests.support.runs import Process, Resident, Rollout, cvo

# Through the environment it also reaches the clusters that the harness and child processes start.
if minor := os.environ.pop("CVO_SUITE_KUBERNETES", None):
    os.environ["CVO_CLUSTER_BIN"] = str(find_programs(kubernetes=minor))


def needs_kubernetes(oldest):
    """Marks a test that a run of the suite at an older minor skips."""
    minor = minor_of(find_programs()) if os.environ.get("CVO_CLUSTER_BIN") else None
    return pytest.mark.skipif(bool(minor and minor < oldest), reason=f"it needs Kubernetes {oldest}")


class Cluster(Api):
    def __init__(self, kubeconfig, scratch, folder=None):
        super().__init__(kubeconfig, scratch)
        self.folder = folder
        self._releases = (scratch / f"release-{number}" for number in itertools.count())
        self._runs = []

    def release(self, version, files, **metadata):
        return write_release(next(self._releases), version, files, **metadata)

    def start(self, version, files, previous=(), **settings):
        return self._track(
            Rollout(self.kubeconfig, self.release(version, files, previous=previous), **settings)
        )

    def roll(self, version, files, **settings):
        """Applies a release to its end."""
        return self.start(version, files, **settings).wait()

    def fail(self, version, files, **settings):
        """Applies a release that cannot succeed, and returns what stopped it."""
        return self.start(version, files, **settings).wait("failed").ending["blocked"][0]

    def reside(self, version, files, previous=(), kubeconfig=None, metadata=None, **settings):
        release = self.release(
            version, files, previous=previous, **({"metadata": metadata} if metadata else {})
        )
        return self._track(Resident(kubeconfig or self.kubeconfig, release, **settings))

    def spawn(self, payload, *flags, **options):
        return self._track(Process(self.kubeconfig, payload, *flags, **options))

    def roll_back(self, *flags):
        return self.spawn(None, *flags, command="rollback")

    def audit(self, offset=0):
        with self.folder.log("audit").open("rb") as log:
            log.seek(offset)
            return [json.loads(line) for line in log if line.endswith(b"\n")]

    def writes(self):
        """The time and path of each of cvo's writes, by the API server's audit log."""
        return [
            (entry["requestReceivedTimestamp"], entry["requestURI"].partition("?")[0])
            for entry in self.audit()
            if re.search(r"[?&]fieldManager=cvo(&|$)", entry["requestURI"])
        ]

    def cvo(self, *args, **options):
        return cvo(*args, "--kubeconfig", self.kubeconfig, **options)

    def stop_runs(self):
        while self._runs:
            self._runs.pop().stop()

    def pid(self, program):
        return json.loads(self.folder.pids_file.read_text())[program]

    def restart_api_server(self):
        os.kill(self.pid("kube-apiserver"), signal.SIGKILL)

    def _track(self, run):
        self._runs.append(run)
        return run


class KindCluster(Cluster):
    def restart_api_server(self):
        kind.kill_api_server(kind.find_engine(), self.folder.kind_name())


def local_cluster(scratch, kubernetes=None, **settings):
    folder = StateDir(scratch / "cluster")
    programs = find_programs(kubernetes=kubernetes)
    lifecycle.up_local(folder, programs, ClusterSettings(owner=os.getpid(), **{"audit": True} | settings))
    return _until_down(Cluster(folder.kubeconfig, scratch, folder))


def kind_cluster(scratch, images):
    folder = StateDir(scratch / f"test-{os.getpid()}")
    lifecycle.up_kind(folder, ClusterSettings(owner=os.getpid(), audit_operators=True), images=images)
    return _until_down(KindCluster(folder.kubeconfig, scratch, folder))


@contextmanager
def _until_down(cluster):
    try:
        yield cluster
    finally:
        cluster.stop_runs()
        lifecycle.down(cluster.folder)
