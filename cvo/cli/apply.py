"""`cvo apply`"""

from typing import Annotated

import typer

from cvo.cli import options
from cvo.errors import CvoError


def apply(
    payload: options.PayloadPath,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="When to give up; 0 for never.")] = "30m",
    force: options.Force = False,
    stand_ins: options.StandIns = False,
    workers: options.Workers = None,
    install_order: options.Order = options.InstallOrder.PARALLEL,
    no_wait_workloads: options.NoWaitWorkloads = False,
    prune: options.Prune = False,
    version: options.Version = None,
    release_image: options.ReleaseImage = None,
    namespace: options.Namespace = None,
    profile: options.Profile = None,
    exclude: options.Exclude = None,
    feature_set: options.FeatureSet = None,
    feature_gates: options.FeatureGates = None,
    capabilities: options.Capabilities = None,
    unmanaged: options.Unmanaged = None,
    output: options.Stream = options.Format.TEXT,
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

        from cvo.cli.signals import stop_on_signal
        from cvo.cli.views import view
        from cvo.kube.credentials import Access
        from cvo.sync.events import Ending, Event, Fate, Pruned
        from cvo.sync.passes import Options
        from cvo.sync.rollout import apply_release

        by_levels = install_order is options.InstallOrder.LEVELS
        settings = Options(
            limit, force, stand_ins, workers, by_levels, wait_workloads=not no_wait_workloads, prune=prune
        )
        unpruned: list[Pruned] = []

        async def run() -> Ending:
            stop = stop_on_signal()
            async with view(as_json=output is options.Format.JSON) as show:

                def emit(event: Event) -> None:
                    if isinstance(event, Pruned) and event.fate is Fate.FAILED:
                        unpruned.append(event)
                    show(event)

                return await apply_release(Access(kubeconfig, context), chosen, release, settings, emit, stop)

        ending = asyncio.run(run())
    except KeyboardInterrupt:
        raise CvoError("interrupted", "Run the same command again to go on.") from None
    if ending is not Ending.COMPLETED or unpruned:
        raise typer.Exit(1)
