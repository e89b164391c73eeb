"""`cvo apply`"""

import asyncio
import sys
from pathlib import Path

import click

from cvo.cli import options
from cvo.cli.options import values
from cvo.cli.options.contents import ContentFlags, content_options
from cvo.cli.options.rollout import EngineFlags, engine_options
from cvo.cli.render.progress import show_progress
from cvo.cli.signals import stop_on_signal
from cvo.engine.apply_release import apply_release
from cvo.engine.bus import EventBus
from cvo.engine.events import Ended, PruneResult, Result
from cvo.errors import CvoError, UsageError
from cvo.kube.client import connect
from cvo.kube.credentials import ConnectionOptions
from cvo.testenv.mapped_images import check_mapped_images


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

        async def run() -> Ended:
            stop, bus = stop_on_signal(), EventBus()
            async with (
                show_progress(bus, as_json=output is options.Format.JSON),
                connect(ConnectionOptions(kubeconfig, context)) as client,
            ):
                await check_mapped_images(client, release, bus.warn, force=settings.force)
                return await apply_release(client, load_options, release, settings, bus, stop)

        end = asyncio.run(run())
    except KeyboardInterrupt:
        raise CvoError("interrupted", "Run the same command again to continue.") from None
    if end.result is not Result.COMPLETED or any(each.result is PruneResult.FAILED for each in end.pruned):
        sys.exit(1)
