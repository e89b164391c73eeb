"""What the judges know: the server's record, what others did, and what cvo said. Pure."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from tests.model.releases import GROUP
from tests.model.story import Act

NEVER = float("inf")


class Deed(NamedTuple):
    """What an act did to the object with that UID."""

    act: Act
    uid: str
    effect: str
    """`changed`, `deleted`, `created`, `protected`, or `added` for fields that must stay."""
    fields: dict | None = None


class Write(NamedTuple):
    """A request of cvo that the server has carried out. The times only put things in order."""

    method: str
    plural: str
    ns: str
    name: str
    subresource: str
    sent: float
    answered: float

    def __str__(self):
        return f"{self.method} {self.plural}/{self.name}"


class Pause(NamedTuple):
    returned: float
    resuming: float = NEVER
    """When `cvo resume` was started."""


@dataclass
class Run:
    """One process of cvo."""

    version: str
    since: int
    events: list = field(default_factory=list)
    exit_code: int | None = None

    @property
    def was_killed(self):
        return self.exit_code == -9


@dataclass
class Evidence:
    ns: str
    changes: list
    deeds: list
    runs: list
    """Those of one release."""
    writes: list
    """Those of that release, in this step."""
    pause: Pause | None = None

    def before(self, revision):
        return replace(self, changes=[change for change in self.changes if change.revision < revision])

    def heads(self, release):
        """The revisions at which the newest entry of its history changed, each with version and state."""
        heads = [
            (c.revision, head_of(c.obj)) for c in self.changes if c.key == ("ClusterVersion", release.name)
        ]
        return [
            (revision, *head)
            for (_, before), (revision, head) in pairwise([(0, None), *heads])
            if head and head != before
        ]

    def manifest_writes(self):
        """All but those of cvo's own state."""
        return [
            each
            for each in self.writes
            if each.ns == self.ns
            or each.name == self.ns
            or each.plural == "clusteroperators"
            or each.name.endswith(GROUP)
        ]

    def at(self, revision):
        """The objects as they were, by kind and name."""
        latest = {change.key: change for change in self.changes if change.revision <= revision}
        return {key: change.obj for key, change in latest.items() if not change.gone}

    @cached_property
    def lives(self):
        """By UID, all changes of that object."""
        lives = defaultdict(list)
        for change in self.changes:
            lives[change.uid].append(change)
        return dict(lives)

    def done_to(self, uid, effect):
        return [deed for deed in self.deeds if (deed.uid, deed.effect) == (uid, effect)]

    def run_at(self, revision):
        return next((run for run in reversed(self.runs) if run.since < revision), None)

    def start_of(self, version):
        return min(run.since for run in self.runs if run.version == version)

    def warnings(self, version, *words):
        events = (event for run in self.runs if run.version == version for event in run.events)
        texts = (event["message"] for event in events if event["event"] == "Warned" or event.get("warning"))
        return [text for text in texts if all(word in text for word in words)]


def history_of(cluster_version):
    return [
        (entry["version"], entry["state"]) for entry in cluster_version.get("status", {}).get("history") or ()
    ]


def head_of(cluster_version):
    return next(iter(history_of(cluster_version)), None)


def is_terminating(obj):
    return "deletionTimestamp" in obj["metadata"]


def holds(obj, condition):
    conditions = obj.get("status", {}).get("conditions", ())
    return any((each["type"], each["status"]) == (condition, "True") for each in conditions)


def owners(obj):
    return [owner["uid"] for owner in obj["metadata"].get("ownerReferences", ())]


def image_of(obj):
    """Of a pod, or of an object with a pod template."""
    return obj["spec"].get("template", obj)["spec"]["containers"][0]["image"]


def differences(wanted, found, path=""):
    """Where `found` lacks something of `wanted`."""
    if isinstance(wanted, dict) and isinstance(found, dict | None):
        pairs = [(key, value, (found or {}).get(key)) for key, value in wanted.items()]
    elif isinstance(wanted, list) and isinstance(found, list) and len(wanted) == len(found):
        pairs = list(zip(range(len(wanted)), wanted, found, strict=True))
    else:
        return [] if wanted == found else [f"{path} is {found!r}, not {wanted!r}"]
    return [line for key, value, other in pairs for line in differences(value, other, f"{path}.{key}")]
