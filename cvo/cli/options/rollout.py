"""The options that say how a release is applied."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from cvo.cli.options.types import Decorator, Integer, bundle

if TYPE_CHECKING:
    from cvo.engine.passes import Options


@dataclass(frozen=True)
class EngineFlags:
    force: bool
    stand_ins: bool
    workers: int | None
    by_levels: bool
    no_wait_workloads: bool
    prune: bool

    def options(self, timeout: float | None) -> "Options":
        from cvo.engine.passes import Options

        return Options(
            timeout=timeout,
            force=self.force,
            stand_ins=self.stand_ins,
            workers=self.workers,
            install_by_levels=self.by_levels,
            wait_workloads=not self.no_wait_workloads,
            prune=self.prune,
        )


install_order = click.option(
    "--install-order",
    "by_levels",
    type=click.Choice(["parallel", "levels"]),
    default="parallel",
    callback=lambda _context, _option, order: order == "levels",
    help="levels orders an install like an update.",
)


def engine_options() -> Decorator:
    """Hands the command `engine`."""
    return bundle(
        "engine",
        EngineFlags,
        click.option("--force", is_flag=True, help="Go on despite failed preconditions."),
        click.option(
            "--stand-ins", is_flag=True, help="Create the namespaces and CRDs that nothing defines."
        ),
        click.option(
            "--workers",
            type=Integer(min=1),
            metavar="N",
            help="Chains at work at once. Default: install 32, update 16, else 2.",
        ),
        install_order,
        click.option("--no-wait-workloads", is_flag=True, help="Do not wait for rollouts and Jobs."),
        click.option(
            "--prune", is_flag=True, help="Afterwards, delete what cvo created and the release no longer has."
        ),
    )
