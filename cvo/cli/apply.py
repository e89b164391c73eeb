"""`cvo apply`"""

import signal
import sys
from enum import StrEnum
from typing import Annotated

import typer

from cvo.cli import options
from cvo.errors import CvoError


class InstallOrder(StrEnum):
    PARALLEL = "parallel"
    LEVELS = "levels"


def apply(
    payload: options.PayloadPath,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="When to give up; 0 for never.")] = "30m",
    force: Annotated[bool, typer.Option("--force", help="Go on despite failed preconditions.")] = False,
    stand_ins: Annotated[
        bool, typer.Option("--stand-ins", help="Create the namespaces and CRDs that nothing defines.")
    ] = False,
    workers: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Chains at work at once. Default: install 32, update 16, else 2."
        ),
    ] = None,
    install_order: Annotated[
        InstallOrder, typer.Option(help="levels orders an install like an update.")
    ] = InstallOrder.PARALLEL,
    no_wait_workloads: Annotated[
        bool, typer.Option("--no-wait-workloads", help="Do not wait for rollouts and Jobs.")
    ] = False,
    version: options.Version = None,
    release_image: options.ReleaseImage = None,
    namespace: options.Namespace = None,
    profile: options.Profile = None,
    exclude: options.Exclude = None,
    feature_set: options.FeatureSet = None,
    feature_gates: options.FeatureGates = None,
    capabilities: options.Capabilities = None,
    unmanaged: options.Unmanaged = None,
    output: Annotated[
        options.Format, typer.Option("--output", "-o", help="json streams the events to stdout, one a line.")
    ] = options.Format.TEXT,
) -> None:
    """Install or update a release, and wait until it is healthy."""
    try:
        limit = options.seconds("--timeout", timeout) or None
        chosen = options.choices(
            payload,
            version,
            release_image,
            namespace,
            profile,
            exclude,
            feature_set,
            feature_gates,
            capabilities,
            unmanaged,
        )
        release = chosen.load()

        import asyncio

        from cvo.cli.views import view
        from cvo.kube.credentials import Access
        from cvo.sync.events import Ending
        from cvo.sync.rollout import Options, apply_release

        by_levels = install_order is InstallOrder.LEVELS
        settings = Options(limit, force, stand_ins, workers, by_levels, wait_workloads=not no_wait_workloads)

        async def run() -> Ending:
            stop, loop = asyncio.Event(), asyncio.get_running_loop()

            def interrupt(number: int) -> None:
                stop.set()
                loop.remove_signal_handler(number)  # A second signal does not wait for the last writes.

            for number in (signal.SIGINT, signal.SIGTERM) if sys.platform != "win32" else ():
                loop.add_signal_handler(number, interrupt, number)
            async with view(as_json=output is options.Format.JSON) as emit:
                return await apply_release(Access(kubeconfig, context), chosen, release, settings, emit, stop)

        ending = asyncio.run(run())
    except KeyboardInterrupt:
        raise CvoError("interrupted", "Run the same command again to go on.") from None
    if ending is not Ending.COMPLETED:
        raise typer.Exit(1)
