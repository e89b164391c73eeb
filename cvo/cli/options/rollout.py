"""The options that say how a release is applied."""

from dataclasses import dataclass

import click

from cvo.cli.options import install_order
from cvo.cli.options.types import Decorator, Integer, bundle
from cvo.plan.options import RolloutOptions


@dataclass(frozen=True)
class EngineFlags:
    force: bool
    stand_ins: bool
    workers: int | None
    by_levels: bool
    no_wait_workloads: bool
    prune: bool

    def options(self, timeout: float | None) -> RolloutOptions:
        return RolloutOptions(
            timeout=timeout,
            force=self.force,
            placeholders=self.stand_ins,
            workers=self.workers,
            install_by_levels=self.by_levels,
            wait_workloads=not self.no_wait_workloads,
            prune=self.prune,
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
