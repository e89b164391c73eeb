"""Runs cvo: the engine in a thread, or the whole command in a process."""

import asyncio
import json
import os
import subprocess
import sys
import threading
from dataclasses import fields

from cvo.cli.render.event_json import event_json
from cvo.engine.bus import EventBus
from cvo.engine.one_shot_apply import apply_release
from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.operator.main import run_operator
from cvo.operator.settings import Settings
from cvo.payload.options import LoadOptions
from cvo.state.names import DEFAULT_REF
from cvo.status.decide_rollout import RolloutOptions
from tests.support.waiting import LIMIT, eventually

CVO = (sys.executable, "-m", "cvo")


def cvo(*args, env=None, **options):
    command = [*CVO, *map(str, args)]
    return subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, **options)


class Events:
    """Questions about a run's events, in their JSON form. A task is named by its object's name."""

    events: list

    def of(self, kind, name=None):
        return [e for e in list(self.events) if e["event"] == kind and name in (None, _name(e))]

    def names(self, kind):
        return [_name(event) for event in self.of(kind)]

    def outcome(self, name):
        return self.of("TaskApplied", name)[0]["outcome"]

    def await_event(self, kind, name=None, text=""):
        def check():
            over = self.is_over()
            found = [event for event in self.of(kind, name) if text in json.dumps(event, ensure_ascii=False)]
            assert found or not over, f"it ended with no {kind} {name} {text}: {self.events[-3:]}"
            return found

        return eventually(check, lambda: f"no {kind} {name} {text}; last: {self.events[-3:]}")[-1]

    def blocked(self, name, text=""):
        return self.await_event("TaskBlocked", name, text)

    def at_rest(self, times=1):
        """Returns once a resident has come to keep a release in place, that often."""

        def check():
            assert not self.is_over(), f"it ended: {vars(self).get('_error') or vars(self).get('stderr')}"
            return sum(event["reason"] == "Reconciling" for event in self.of("Milestone")) >= times

        eventually(check, lambda: f"last: {self.events[-3:]}")
        return self

    @property
    def modes(self):
        return [event["mode"] for event in self.of("PassStarted")]

    def precedes(self, first, second):
        """Whether one task had finished before another started."""
        return self.events.index(self.of("TaskFinished", first)[-1]) < self.events.index(
            self.of("TaskStarted", second)[0]
        )

    @property
    def warnings(self):
        return "\n".join(event["message"] for event in self.of("Warned"))

    @property
    def mode(self):
        return self.of("PassStarted")[0]["mode"]

    @property
    def ending(self):
        return self.of("Ended")[0]

    @property
    def changes(self):
        return {_name(e): e["outcome"] for e in self.of("TaskApplied") if e["outcome"] != "unchanged"}


def _name(event):
    return event.get("task", event).get("name")


class Rollout(Events):
    def __init__(self, kubeconfig, payload, **settings):
        chosen = {f.name: settings.pop(f.name) for f in fields(LoadOptions) if f.name in settings}
        self.events, self._error = [], None
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        work = self._work(ConnectionOptions(kubeconfig), LoadOptions(payload, **chosen), settings)
        self._thread = threading.Thread(target=self._run, args=[work])
        self._thread.start()

    async def _work(self, connection, load_options, settings):
        callbacks, ref = settings.pop("callbacks", None), settings.pop("ref", DEFAULT_REF)
        options, release = RolloutOptions(**{"timeout": LIMIT} | settings), load_options.load()
        async with connect(connection) as client:
            await apply_release(
                client, load_options, release, options, EventBus(self._hear), self._stop, callbacks, ref
            )

    def _hear(self, event):
        self.events.append(json.loads(json.dumps(event_json(event))))

    def _run(self, work):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            try:
                runner.run(work)
            except Exception as error:
                self._error = error

    def is_over(self):
        return not self._thread.is_alive()

    def wait(self, result="completed"):
        self._thread.join()
        if self._error:
            raise self._error
        assert self.ending["result"] == result, self.ending
        return self

    def stop(self):
        if not self.is_over():
            self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        return self


class Resident(Rollout):
    """The engine of `cvo start`."""

    def _work(self, connection, load_options, settings):
        own = {f.name: settings.pop(f.name) for f in fields(Settings) if f.name in settings}
        return run_operator(
            connection,
            load_options.load(),
            Settings(load_options, RolloutOptions(**settings), **own),
            EventBus(self._hear),
            self._stop,
        )

    def wait(self):
        self._thread.join()
        if self._error:
            raise self._error


class Process(Events):
    """`cvo apply -o json`, or another command that streams events. One of those may take no payload."""

    def __init__(self, kubeconfig, payload, *flags, command="apply"):
        args = [
            command,
            "--kubeconfig",
            kubeconfig,
            *["--payload", payload] * bool(payload),
            "-o",
            "json",
            *flags,
        ]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.process = subprocess.Popen([*CVO, *map(str, args)], text=True, **pipes)
        self.events, self.stderr = [], ""
        self._thread = threading.Thread(target=self._read)
        self._thread.start()

    def _read(self):
        with self.process:
            for line in self.process.stdout:
                if line.endswith("\n"):  # A kill may cut the last one short.
                    self.events.append(json.loads(line))
            self.stderr = self.process.stderr.read()

    def is_over(self):
        return not self._thread.is_alive()

    def wait(self, code=0):
        self._thread.join()
        assert self.process.returncode == code, self.stderr
        return self

    def stop(self):
        self.process.kill()
        self._thread.join()
        return self
