"""The cluster of one story: it carries out the acts as their moments come, and collects the evidence."""

from contextlib import ExitStack

from tests.model import acts
from tests.model.controllers import Controllers
from tests.model.evidence import Evidence, image_of
from tests.model.recording import Recording
from tests.model.releases import GROUP
from tests.model.story import BEFORE
from tests.model.user import User
from tests.support import etcd_restore
from tests.support.api import HOME
from tests.support.manifests import crd, namespace
from tests.support.waiting import eventually

_OWN_KINDS = ("/apis/config.openshift.io/v1/clusterversions", "/apis/config.openshift.io/v1/clusteroperators")


class Stage(ExitStack):
    def __init__(self, cluster, ns, folder):
        super().__init__()
        self.cluster, self.ns = cluster, ns
        self.diary = []
        """What really happened, for the report of a failure."""
        self.undone = []
        """The evidence of what a restore has undone."""
        self.pause = self.hopeless = None
        """`hopeless` is the image whose pods the user has given up on. They never get ready."""
        self._deeds, self._pending, self._snapshot = [], [], None
        if not all(cluster.request("GET", path, check=False).ok for path in _OWN_KINDS):
            # A new cluster lacks the kinds that are to be watched, and the last uninstall removes cvo's.
            cluster.apply(crd(GROUP))
            cluster.roll("0.0.0", {"00_base": crd(GROUP)})
        self.forget_releases()
        self.recording = Recording(cluster, ns)
        self._controllers = Controllers(cluster, ns, self.recording)
        self.callback(self.remove, ns)
        self.callback(self.recording.stop)
        self.user, self.neighbour = (
            self.enter_context(User(cluster, ns, folder / name, self.recording, self.diary))
            for name in ("first", "second")
        )
        self.recording.start()

    @property
    def process(self):
        return self.user.process

    def forget_releases(self):
        for path in (
            *_OWN_KINDS,
            f"/apis/coordination.k8s.io/v1/namespaces/{HOME}/leases",
            f"/api/v1/namespaces/{HOME}/configmaps",
            f"/api/v1/namespaces/{HOME}/secrets",
        ):
            reply = self.cluster.request("DELETE", path, check=False)
            assert reply.ok or reply.status_code == 404, reply.text

    def remove(self, ns):
        self._controllers.remove_finalizers(ns)
        self.cluster.delete(namespace(ns))

    def evidence(self, user=None):
        user = user or self.user
        pause = self.pause if user is self.user else None
        changes, writes = self.recording.changes(), list(user.proxy.writes)
        return Evidence(self.ns, changes, list(self._deeds), list(user.runs), writes, pause)

    def begin(self, step):
        self._pending, self.pause = list(step.acts), None
        self.hopeless = self.hopeless if step.command == "rollback" else None
        self.user.begin(step)
        self.act(BEFORE)
        if step.has("restore"):
            self.cluster.delete(self.user.lease)  # So that cvo goes on after it, with all that it remembers.
            self._snapshot = self.settle(), len(self._deeds), etcd_restore.snapshot(self.cluster)
        self.user.proxy.pause_at(act.moment for act in step.acts)
        if step.beside:
            self.neighbour.begin(step.beside)
            self.neighbour.proxy.pause_at(())
            self.neighbour.start()

    def until(self, check, describe):
        """Lets the story go on until `check` returns something true."""

        def turn():
            self.user.poll()
            self._act_on_moments()
            self._controllers.turn(self._unready_images())
            return check()

        return eventually(turn, describe, pause=0.02)

    def settle(self):
        """Returns the revision, once the test's controllers have nothing left to do."""
        self.until(
            lambda: not self._controllers.turn(self._unready_images()), lambda: "the controllers are busy"
        )
        return self.recording.catch_up()

    def clear_after_exit(self):
        """Returns when the last request of a process that has ended is over."""
        proxy = self.user.proxy
        self.until(lambda: proxy.is_quiet and not proxy.paused, lambda: "a request hangs")
        self.cluster.delete(self.user.lease)  # Waiting it out has a test of its own.
        self.diary.append(f"  exit {self.process.run.exit_code}")

    def act(self, moment):
        due = [act for act in self._pending if act.moment == moment]
        for act in due:
            self.perform(act)
        self._pending = [act for act in self._pending if act not in due]

    def perform(self, act):
        note = ""
        if act.verb == "kill":
            self.user.kill()
        elif act.verb == "restore":
            self._restore()
        elif act.verb == "give_up":
            self.hopeless = self.user.step.release.part(act.moment.subject).image
        elif act.verb == "cvo_pause":
            self._ask_for_pause()
        elif act.verb != "restart":  # play_resident.py does that, after the other acts.
            self._deeds += (deeds := acts.perform(self.cluster, self.ns, act))
            note = "" if deeds else " (no effect)"
        self.diary.append(f"  {act}{note}")

    def is_held(self, workload):
        return image_of(workload) in self._unready_images()

    def _act_on_moments(self):
        while self.user.proxy.paused:
            moment, resume = self.user.proxy.paused.popleft()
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

    def _unready_images(self):
        return {*self._held_images(), self.hopeless}

    def _held_images(self):
        moments = (act.moment for act in self._pending if act.moment.kind == "waiting")
        return {self.user.step.release.part(moment.subject).image: moment for moment in moments}

    def _restore(self):
        revision, deeds, data = self._snapshot
        self.user.proxy.is_cut_off = True
        self.recording.catch_up()
        self.recording.stop()
        self.undone.append(self.evidence())
        etcd_restore.restore(self.cluster, data)
        del self._deeds[deeds:]
        self.recording.start(back_to=revision)
        self.process.poll()
        self.process.events_at_restore = len(self.process.run.events)
        self.user.proxy.is_cut_off = False

    def _ask_for_pause(self):
        """Returns once the request is written. The command may wait for the resident, and that for us."""
        writes, request = self.user.proxy.writes, self.user.ask("pause")
        count = len(writes)

        def is_written():
            return any(each.plural == "clusterversions" and not each.subresource for each in writes[count:])

        eventually(lambda: is_written() or request.poll(), lambda: "cvo pause writes nothing", pause=0.005)
