"""A story: a series of releases, and what others do around them. Pure."""

from dataclasses import dataclass
from typing import NamedTuple

from tests.model.releases import Part, Release


class Moment(NamedTuple):
    """When an act happens.

    `before`: no cvo runs.
    `written`, `deleted`: the server has done that to the named object, and cvo has no answer yet.
    `write`: the same, for cvo's write with that number.
    `waiting`: cvo waits for the named object's pods, which stay unready until the act is done.
    `after`: a resident has completed the release, and keeps it in place.

    So cvo can always see an act before it passes the next gate, and the judge has no race to forgive.
    """

    kind: str
    subject: str | int = ""


BEFORE, AFTER = Moment("before"), Moment("after")


class Act(NamedTuple):
    moment: Moment
    verb: str
    """`kill`, `restore`, or one of acts.py."""
    target: Part | None = None

    def __str__(self):
        when = f"{self.moment.kind} {self.moment.subject}".strip()
        return f"{when}: {self.verb} {self.target.name if self.target else ''}".strip()


@dataclass(frozen=True)
class Step:
    release: Release
    command: str
    flags: tuple
    acts: tuple
    refusable: frozenset = frozenset()
    """The names of objects that the release asks to delete or replace, and that cvo may have to keep."""
    abandoned: bool = False
    """After a kill, the user goes on to the next release."""


def tell(steps):
    lines, earlier = [], ()
    for step in steps:
        parts = step.release.parts
        lines.append(" ".join(("cvo", step.command, step.release.version, *step.flags)))
        lines += [f"    has {part}" for part in parts if part not in earlier and part.component != "marker"]
        lines += [f"    drops {part.name}" for part in earlier if not step.release.part(part.name)]
        lines += [f"    {act}" for act in step.acts]
        lines += ["    is abandoned after a kill"] * step.abandoned
        earlier = parts
    return "\n".join(lines)
