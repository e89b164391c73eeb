"""The parts of a chain from a blocked object to its cause."""

import math
from dataclasses import dataclass
from datetime import datetime
from enum import Enum

from cvo.objects import Identity, Json

SLOW_SECONDS = 120
NODE_RESTART_SECONDS = 600
ONLY_IF_STALLED = math.inf
SYMPTOM = ""
"""The code of a problem that is no finding, even if its cause is not found."""


class LinkType(Enum):
    """Each with the words that lead from the one object to the other."""

    OWNER = "owns"
    SELECTOR = "selects"
    SPEC = "needs"
    RELATED = "lists as related"
    MESSAGE = "names"
    OPERATOR = "is run by"
    NODE = "runs on"
    CONTENT = "holds"
    WEBHOOK = "must pass"


@dataclass(frozen=True, slots=True)
class Link:
    type: LinkType
    target: Identity
    certain: bool = True
    """A problem of the target is sure to hold up the source."""
    required: bool = False
    """It is a problem if the target does not exist."""
    note: str = ""
    """A spec's field, a webhook's name, or what a message says of the target."""


@dataclass(frozen=True, slots=True)
class Problem:
    """What is wrong with one object, seen by itself."""

    code: str
    """A finding's code, or SYMPTOM."""
    state: str
    """What follows the object's name in a sentence."""
    evidence: tuple[str, ...] = ()
    advice: str = ""
    normal_for: float = 0
    """How many seconds this may last in an update that is going well."""
    since: datetime | None = None
    is_cause: bool = False
    """The walk ends here."""
    log_of: Json | None = None
    """The pod whose log is evidence too."""
    pace: tuple[str, ...] = ()
    """Whether it still moves. That is evidence only where nothing lies behind it."""


@dataclass(frozen=True, slots=True)
class Step:
    identity: Identity
    problem: Problem
    link: Link | None = None
    """By which it was reached."""


Chain = tuple[Step, ...]
"""From a blocked object to a cause."""


def is_certain(chain: Chain) -> bool:
    return all(step.link.certain for step in chain if step.link)
