"""`cvo apply`"""

import asyncio
import sys
from pathlib import Path

import click

from cvo.cli import options
from cvo.cli.options import values
from cvo.cli.options.contents import ContentFlags, content_options
from cvo.cli.options.rollout import EngineFlags, engine_options
from cvo.cli.render.progress import view
from cvo.cli.signals import stop_on_signal
from cvo.engine.events import Event, Pruned, PruneResult, Result
from cvo.engine.rollout import apply_release
from cvo.errors import CvoError, UsageError
from cvo.kube.credentials import ConnectionOptions


def _point_to_diff(_context: click.Context, _option: click.Parameter, asked: bool) -> None:
    """click would suggest --prune."""
    if asked:
        raise UsageError(
            "apply has no --dry-run", "`cvo diff` shows what it would change, and writes nothing."
        )


@click.command()
@options.payload
@options.kubeconfig
@options.context
@click.option("--timeout", default="30m", metavar="DURATION", help="When to give up; 0 for never.")
@engine_options()
@content_options()
@click.option("--dry-run", is_flag=True, hidden=True, expose_value=False, callback=_point_to_diff)
@options.stream
def apply(
    kubeconfig: Path | None,
    context: str | None,
    timeout: str,
    engine: EngineFlags,
    content: ContentFlags,
    output: options.Format,
) -> None:
    """Install or update a release, and wait until it is healthy."""
    try:
        limit = values.seconds("--timeout", timeout) or None
        load_options = content.load_options()
        release = load_options.load()

        settings = engine.options(limit)
        unpruned: list[Pruned] = []

        async def run() -> Result:
            stop = stop_on_signal()
            async with view(as_json=output is options.Format.JSON) as show:

                def emit(event: Event) -> None:
                    if isinstance(event, Pruned) and event.fate is PruneResult.FAILED:
                        unpruned.append(event)
                    show(event)

                return await apply_release(
                    ConnectionOptions(kubeconfig, context), load_options, release, settings, emit, stop
                )

        ending = asyncio.run(run())
    except KeyboardInterrupt:
        raise CvoError("interrupted", "Run the same command again to go on.") from None
    if ending is not Result.COMPLETED or unpruned:
        sys.exit(1)
