"""What the user asks of a rollout."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class RolloutOptions:
    timeout: float | None = 1800
    force: bool = False
    placeholders: bool = False
    """The flag is --stand-ins."""
    workers: int | None = None
    install_by_levels: bool = False
    wait_workloads: bool = True
    prune: bool = False
