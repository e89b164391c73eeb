"""A story: a series of releases, and what others do around them. Pure."""

from dataclasses import dataclass
from typing import NamedTuple

from tests.model.releases import UNNAMED, Part, Release


class Moment(NamedTuple):
    """When an act happens.

    `before`: no cvo runs.
    `written`, `deleted`: the server has done that to the named object, and cvo has no answer yet.
    `write`: the same, for cvo's write with that number.
    `waiting`: cvo waits for the named object's pods, which stay unready until the act is done.
    `after`: a resident has completed the release, and keeps it in place.
    `paused`: `cvo pause` has returned.

    So cvo can always see an act before it passes the next gate, and the judge has no race to forgive.
    """

    kind: str
    subject: str | int = ""


BEFORE, AFTER, PAUSED = Moment("before"), Moment("after"), Moment("paused")


class Act(NamedTuple):
    moment: Moment
    verb: str
    """`kill`, `restore`, `cvo_pause`, `restart`, `give_up` on pods that stay unready, or one of acts.py."""
    target: Part | None = None

    def __str__(self):
        when = f"{self.moment.kind} {self.moment.subject}".strip()
        return f"{when}: {self.verb} {self.target.name if self.target else ''}".strip()


@dataclass(frozen=True)
class Step:
    release: Release
    """For a rollback its target, and for an uninstall the last one."""
    command: str
    flags: tuple = ()
    acts: tuple = ()
    refusable: frozenset = frozenset()
    """The names of objects that the release asks to delete or replace, and that cvo may have to keep."""
    abandoned: bool = False
    """After a kill, a failure or a pause, the user goes on to the next step."""
    until: int | None = None
    stays: bool = False
    """The resident keeps running, so the next step is a request to it."""
    is_request: bool = False
    claims: Part | None = None
    """The other release's object, which this one has too. It must be refused."""
    beside: "Step | None" = None
    """The second release's step, which starts at the same time."""

    @property
    def words(self):
        """The command, without its files."""
        name = [f"--name={self.release.name}"] * (self.release.name != UNNAMED)
        return (self.command, *self.flags, *name, *[f"--until={self.until}"] * bool(self.until))

    def has(self, verb):
        return any(act.verb == verb for act in self.acts)


def tell(steps):
    lines, earlier = [], ()
    for step in steps:
        parts = step.release.parts
        lines.append(_heading(step))
        lines += [f"    beside {_heading(step.beside)}"] if step.beside else []
        if step.claims:
            continue
        lines += [f"    has {part}" for part in parts if part not in earlier and part.component != "marker"]
        lines += [f"    drops {part.name}" for part in earlier if not step.release.part(part.name)]
        lines += [f"    {act}" for act in step.acts]
        lines += ["    is abandoned"] * step.abandoned + ["    keeps running"] * step.stays
        earlier = parts
    return "\n".join(lines)


def _heading(step):
    claim = f", which claims {step.claims.name}" if step.claims else ""
    return f"{step.release.version}: cvo {' '.join(step.words)}{claim}"
