"""Snapshots written by hand, for times that no test could wait for."""

from datetime import UTC, datetime, timedelta

from cvo.explain.snapshot import Snapshot
from cvo.objects import Identity
from cvo.state import plan as stored_plan
from cvo.state.timeline import JournalTimeline
from cvo.times import timestamp

HOURS, WEEKS = 3600, 7 * 86400
_GROUPS = {"ClusterOperator": "config.openshift.io", "Deployment": "apps"}


def at(seconds):
    return datetime(2026, 3, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def _stamp(seconds):
    return timestamp(at(seconds), "milliseconds")


class Journal:
    def __init__(self, mode="update", version="2.0.0", **opening):
        self.mode, self.version = mode, version
        self.tasks, self.chains, self.entries, self.objects = [], {}, [], []
        self.begin(0, **opening)

    def add(self, time, kind, **fields):
        self.entries.append({"time": _stamp(time), "type": kind, **fields})

    def begin(self, time, attempt=0, mode=None, **fields):
        self.add(
            time,
            "pass",
            image="image",
            version=self.version,
            mode=mode or self.mode,
            attempt=attempt,
            **fields,
        )

    def manifest(self, level, component, name, start=None, end=None, kind="ConfigMap", **stored):
        """Returns what its entries call it."""
        identity = Identity(_GROUPS.get(kind, ""), kind, "" if kind == "ClusterOperator" else "ns", name)
        index = len(self.tasks) + 1
        place = {"index": index, "level": str(level), "component": component, "file": f"{name}.yaml"}
        self.tasks.append(identity._asdict() | place | stored)
        self.chains.setdefault((level, component), []).append(index)
        about = {"index": index, "object": identity.ref}
        if end is not None:
            self.add(end, "task", **about, started=_stamp(start), outcome="configured")
        return about

    def block(self, about, time, reason="ClusterOperatorDegraded", message="It is degraded", since=None):
        self.add(time, "blocked", **about, reason=reason, message=message, since=_stamp(since or time))

    def operator(self, time, name, version, message="", *, recorded=True, **states):
        conditions = [
            {"type": kind, "status": str(on), "message": message, "lastTransitionTime": _stamp(time)}
            for kind, on in ({"Available": True, "Degraded": False} | states).items()
        ]
        if recorded:
            self.add(time, "operator", name=name, versions={"operator": version}, conditions=conditions)
        status = {"conditions": conditions, "versions": [{"name": "operator", "version": version}]}
        live = {"apiVersion": "config.openshift.io/v1", "kind": "ClusterOperator", "metadata": {"name": name}}
        self.objects = [obj for obj in self.objects if obj["metadata"] != live["metadata"]]
        self.objects.append(live | {"status": status})

    def snapshot(self, time, *, complete=False, **fields):
        release = {"version": self.version, "image": "image"}
        head = release | {"state": "Completed" if complete else "Partial", "startedTime": _stamp(0)}
        nodes = [
            {"stage": level if self.mode == "update" else 0, "tasks": tasks}
            for (level, _), tasks in self.chains.items()
        ]
        chosen = {"profile": "", "exclude": "", "featureSet": "Default", "attempt": 0}
        chosen |= {"featureGates": [], "unmanaged": [], "excluded": []}
        usual = {"apiVersion": "v1", "delete": False, "disabled": False, "skip": None}
        tasks = [usual | task for task in self.tasks]
        made = {
            "context": "test",
            "cluster_version": {"status": {"desired": release, "history": [head]}},
            "writer": "someone",
            "plan": stored_plan.from_json(
                release | chosen | {"mode": self.mode, "tasks": tasks, "nodes": nodes}
            ),
            "timeline": sorted(self.entries, key=lambda entry: entry["time"]),
            "objects": self.objects,
        }
        made |= fields
        return Snapshot(at(time), **made | {"timeline": JournalTimeline(made["timeline"])})


def stalled(text="dns"):
    """Twenty seconds of work, and then an operator that stays Degraded."""
    journal = Journal()
    journal.manifest(10, "base", "first", 0, 8)
    journal.manifest(10, "base", "left-out", skip=text)
    journal.manifest(20, text, "web", 8, 20, kind="Deployment")
    journal.block(journal.manifest(20, text, text, kind="ClusterOperator"), 20, message=text)
    journal.manifest(30, "last", "later")
    journal.operator(1, text, "1.0.0")
    journal.operator(20, text, "1.0.0", text, Degraded=True)
    return journal
