"""The cluster of one story: it carries out the acts as their moments come, and collects the evidence."""

from contextlib import ExitStack

from tests.model import acts
from tests.model.controllers import Controllers
from tests.model.evidence import Evidence, Run, image_of
from tests.model.pausing_proxy import PausingProxy
from tests.model.process import CvoProcess
from tests.model.recording import Recording
from tests.model.story import BEFORE
from tests.support import etcd_restore
from tests.support.api import LEASE
from tests.support.manifests import namespace
from tests.support.waiting import eventually


class Stage(ExitStack):
    def __init__(self, cluster, ns, folder):
        super().__init__()
        self.cluster, self.ns, self._folder = cluster, ns, folder
        self.process = None
        self.diary = []
        """What really happened, for the report of a failure."""
        self.undone = []
        """The evidence of what a restore has undone."""
        self._deeds, self._runs, self._pending = [], [], []
        self._step = self._payload = self._snapshot = None
        cluster.forget_release()
        self.recording = Recording(cluster, ns)
        self._controllers = Controllers(cluster, ns, self.recording)
        self.callback(self.remove, ns)
        self._proxy = self.enter_context(PausingProxy(cluster, folder))
        self.callback(self.recording.stop)
        self.callback(lambda: self.process and self.process.kill())
        self.recording.start()

    def remove(self, ns):
        self._controllers.remove_finalizers(ns)
        self.cluster.delete(namespace(ns))

    def evidence(self):
        return Evidence(self.ns, self.recording.changes(), list(self._deeds), list(self._runs))

    def begin(self, step):
        self._step, self._pending = step, list(step.acts)
        self._payload = self.cluster.release(step.release.version, step.release.files(self.ns))
        self.act(BEFORE)
        if any(act.verb == "restore" for act in step.acts):
            self.cluster.delete(LEASE)  # So that cvo goes on after the restore, with all that it remembers.
            self._snapshot = self.settle(), len(self._deeds), etcd_restore.snapshot(self.cluster)
        self._proxy.pause_at(act.moment for act in step.acts)

    def start_cvo(self):
        step, run = self._step, Run(self._step.release.version, self.recording.catch_up())
        self._runs.append(run)
        self.diary.append(f"at {run.since}: cvo {step.command} {run.version}")
        stem = self._folder / f"run-{len(self._runs)}"
        self.process = CvoProcess(step.command, self._proxy.kubeconfig, self._payload, step.flags, stem, run)

    def until(self, check, describe):
        """Lets the story go on until `check` returns something true."""

        def turn():
            if self.process:
                self.process.poll()
            self._act_on_moments()
            self._controllers.turn(self._held_images())
            return check()

        return eventually(turn, describe, pause=0.02)

    def settle(self):
        """Returns the revision, once the test's controllers have nothing left to do."""
        self.until(
            lambda: not self._controllers.turn(self._held_images()), lambda: "the controllers are busy"
        )
        return self.recording.catch_up()

    def clear_after_exit(self):
        """Returns when the last request of a process that has ended is over."""
        self.until(lambda: self._proxy.is_quiet and not self._proxy.paused, lambda: "a request hangs")
        self.cluster.delete(LEASE)  # Waiting it out has a test of its own.
        self.diary.append(f"  exit {self.process.run.exit_code}")

    def act(self, moment):
        due = [act for act in self._pending if act.moment == moment]
        for act in due:
            self.perform(act)
        self._pending = [act for act in self._pending if act not in due]

    def perform(self, act):
        note = ""
        if act.verb == "kill":
            self.process.kill()
        elif act.verb == "restore":
            self._restore()
        else:
            self._deeds += (deeds := acts.perform(self.cluster, self.ns, act))
            note = "" if deeds else " (no effect)"
        self.diary.append(f"  {act}{note}")

    def is_held(self, workload):
        return image_of(workload) in self._held_images()

    def _act_on_moments(self):
        while self._proxy.paused:
            moment, resume = self._proxy.paused.popleft()
            self.act(moment)
            resume()
        images = self._held_images()
        if images and self.process and self.process.run.exit_code is None:
            blocked = {event["task"]["name"] for event in self.process.said("TaskBlocked")}
            pods = {
                image_of(pod) for pod in self.recording.live("Pod") if pod["status"]["phase"] == "Running"
            }
            for image, moment in images.items():
                if moment.subject in blocked and image in pods:
                    self.act(moment)

    def _held_images(self):
        moments = (act.moment for act in self._pending if act.moment.kind == "waiting")
        return {self._step.release.part(moment.subject).image: moment for moment in moments}

    def _restore(self):
        revision, deeds, data = self._snapshot
        self._proxy.is_cut_off = True
        self.recording.catch_up()
        self.recording.stop()
        self.undone.append(self.evidence())
        etcd_restore.restore(self.cluster, data)
        del self._deeds[deeds:]
        self.recording.start(back_to=revision)
        self.process.poll()
        self.process.events_at_restore = len(self.process.run.events)
        self._proxy.is_cut_off = False
