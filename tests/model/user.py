"""The user of one release, who runs cvo through a proxy of their own."""

import shutil
from contextlib import ExitStack

from tests.model.evidence import Run
from tests.model.pausing_proxy import PausingProxy
from tests.model.process import CvoProcess
from tests.model.releases import UNNAMED
from tests.support.api import HOME
from tests.support.manifests import manifest
from tests.support.waiting import LIMIT

_FLAGS = {
    "apply": ("-o", "json", f"--timeout={LIMIT}s"),
    "rollback": ("-o", "json", f"--timeout={LIMIT}s"),
    "uninstall": (f"--timeout={LIMIT}s",),
    "start": ("-o", "json", "--listen="),
}
_ROOTS = {"configmaps": "/api/v1", "secrets": "/api/v1", "leases": "/apis/coordination.k8s.io/v1"}


class User(ExitStack):
    def __init__(self, cluster, ns, folder, recording, diary):
        super().__init__()
        self._cluster, self._ns, self._folder, self._recording, self._diary = (
            cluster,
            ns,
            folder,
            recording,
            diary,
        )
        folder.mkdir()
        self.proxy = self.enter_context(PausingProxy(cluster, folder))
        self.step = self.process = None
        self._stored = set()
        self.request = None
        """A process that talks to the resident: `cvo pause`, `resume` or `rollback`."""
        self.runs, self._payloads, self._words, self._started = [], [], (), 0

    @property
    def lease(self):
        return manifest("coordination.k8s.io/v1", "Lease", self.step.release.name, HOME)

    def begin(self, step):
        self.step, self.request, release = step, None, step.release
        self._stored |= {(w.plural, w.name) for w in self.proxy.writes if w.ns == HOME and w.plural in _ROOTS}
        if step.command in ("apply", "start"):
            self._payloads.append(self._cluster.release(release.version, release.files(self._ns)))
            self._words = (*step.words, "--payload", self._payloads[-1])
        elif step.is_request:
            self._delete_payloads(keep=1)  # The resident needs its own to restart.
            self.process.poll()
            self.process.run = self._new_run()
        else:
            self._delete_payloads(keep=0)
            self._words = step.words

    def start(self):
        """Runs the step's command. If that is a request, this starts the resident again."""
        self.process = self._spawn(self._words, self._new_run())

    def ask(self, *words):
        name = self.step.release.name
        words = (*words, *[f"--name={name}"] * (name != UNNAMED))
        self.request = self._spawn(words, Run(self.step.release.version, self._recording.catch_up()))
        return self.request

    def stored_state(self):
        """The ConfigMaps, Secrets and Leases that cvo wrote in earlier steps, and that still exist."""
        return [
            f"{plural}/{name}"
            for plural, name in sorted(self._stored)
            if self._cluster.request(
                "GET", f"{_ROOTS[plural]}/namespaces/{HOME}/{plural}/{name}", check=False
            ).ok
        ]

    def poll(self):
        for process in filter(None, (self.process, self.request)):
            process.poll()

    def kill(self):
        for process in filter(None, (self.request, self.process)):
            process.kill()

    def _new_run(self):
        self.runs.append(Run(self.step.release.version, self._recording.catch_up()))
        return self.runs[-1]

    def _spawn(self, words, run):
        self._started += 1
        stem = self._folder / f"{self._started}-{words[0]}"
        self._diary.append(f"at {run.since}: cvo {words[0]} {run.version} ({stem.parent.name}/{stem.name})")
        process = CvoProcess(
            [*words, "--kubeconfig", self.proxy.kubeconfig, *_FLAGS.get(words[0], ())], stem, run
        )
        self.callback(process.kill)
        return process

    def _delete_payloads(self, keep):
        while len(self._payloads) > keep:
            shutil.rmtree(self._payloads.pop(0))
