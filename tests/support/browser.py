"""Headless Chromium, driven over its DevTools pipe."""

import itertools
import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest

_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)
_KEYS = {"Tab": (9, ""), "Enter": (13, "\r"), " ": (32, " ")}


class Browser:
    """One tab. `events` are those since the last `open`."""

    def __init__(self, process, log):
        self._process, self._log = process, log
        self._ids, self._unread, self._session = itertools.count(1), b"", {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Runtime", "Log"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        message = {"id": next(self._ids), "method": method, "params": params} | self._session
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self._receive()).get("id") != message["id"]:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            chunk = self._process.stdout.read(2**20)
            assert chunk, f"Chromium has gone:\n{self._log.read_text()[-2000:]}"
            self._unread += chunk
        text, _, self._unread = self._unread.partition(b"\0")
        if "method" in (message := json.loads(text)):
            self.events.append(message)
            if message["method"] == "Page.javascriptDialogOpening":
                raise AssertionError(f"the page opened a dialog: {message}")
        return message

    def open(self, path, width=1280, scheme="light"):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not (self._of("Page.frameNavigated") and self._of("Page.loadEventFired")):
            self._receive()

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def press(self, key):
        code, text = _KEYS[key]
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=code, text=text)

    def requests(self):
        return [event["request"]["url"] for event in self._of("Network.requestWillBeSent")]

    def complaints(self):
        """All that the console would show, refusals by the page's own policy included."""
        return self._of("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown")

    def _of(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]


@contextmanager
def chromium(scratch):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        why = "the tests in a browser did not run: chromium is not on PATH"
        pytest.fail(why) if os.environ.get("CVO_REQUIRE_BROWSER") else pytest.skip(why)
    flags = [*_FLAGS, f"--user-data-dir={scratch / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
    # It listens on descriptor 3, and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", program, *flags]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with (
        (log := scratch / "chromium.log").open("w") as errors,
        subprocess.Popen(command, **pipes, stderr=errors, start_new_session=True) as process,
    ):
        try:
            yield Browser(process, log)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
