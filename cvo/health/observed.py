"""What a health check is given."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from cvo.objects import Identity, Json
from cvo.payload.task import Task


@dataclass(frozen=True, slots=True)
class Observed:
    live: Json
    task: Task | None = None
    """The manifest that it comes from, where that is known."""
    pods: Sequence[Json] = ()
    """With none, only the object's own status is judged."""
    down_nodes: Collection[str] = ()
    installing: bool = False
    release_version: str = ""
    """For a cluster with no journal, where by custom an operator reports the release's version."""

    @property
    def identity(self) -> Identity:
        return Identity.of(self.live)

    @property
    def name(self) -> str:
        """As messages have it."""
        return str(self.task or self.identity)
