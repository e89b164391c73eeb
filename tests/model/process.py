"""One process of cvo, and its JSON events."""

import json

from tests.support.forked import forked_cvo


class CvoProcess:
    def __init__(self, args, stem, run):
        """It fills in `run`. Its output goes to files whose names start with `stem`."""
        self.run, self._offset = run, 0
        self.events_at_restore = 0
        self._stdout, self._stderr = stem.with_suffix(".json"), stem.with_suffix(".log")
        self._stdout.touch()
        self._process = forked_cvo(args, self._stdout, self._stderr)
        self._process.start()

    def poll(self):
        """Reads the new events, and returns whether it has ended."""
        code = self._process.exitcode
        with self._stdout.open("rb") as output:
            output.seek(self._offset)
            whole, end, _ = output.read().rpartition(b"\n")
        self._offset += len(whole + end)
        self.run.events += [json.loads(line) for line in whole.splitlines() if line.startswith(b'{"')]
        self.run.exit_code = code
        return code is not None

    def said(self, kind, since=0, **fields):
        events = self.run.events[since:]
        return [event for event in events if event["event"] == kind and fields.items() <= event.items()]

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()
        self._process.join()
        self.poll()

    def excerpt(self):
        """Its last events, without the routine ones, and the end of its stderr."""
        routine = ("TaskStarted", "TaskFinished", "TaskCleared", "OperatorChanged")
        events = [e for e in self.run.events if e["event"] not in routine and e.get("outcome") != "unchanged"]
        return "\n".join([*map(_line, events[-30:]), self.stderr[-2000:]])

    @property
    def stderr(self):
        return self._stderr.read_text() if self._stderr.exists() else ""


def _line(event):
    name = (event.get("task") or event.get("object") or {}).get("name")
    words = (event.get(key) for key in ("outcome", "result", "reason", "message", "detail", "why"))
    return " ".join(filter(None, (event["time"][11:], event["event"], name, *words)))[:400]
