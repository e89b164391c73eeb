"""The option that stops a rollout after a run level."""

import click

from cvo.errors import UsageError

option = click.option("--until", metavar="LEVEL", help="Stop after that run level, and prune nothing.")
"""A command that bundles its RolloutOptions finds it there."""


def check_order(until: str | None, install_by_levels: bool | None) -> None:
    if until is not None and install_by_levels is False:
        raise UsageError(
            "--until orders an install by levels, so it does not go with --install-order parallel"
        )
