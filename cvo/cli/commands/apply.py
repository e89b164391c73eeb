"""`cvo apply`"""

import asyncio
import sys
from dataclasses import replace

import click

from cvo.cli import options
from cvo.cli.options import release_name
from cvo.cli.options import until as until_option
from cvo.cli.options.connection import connection_options
from cvo.cli.options.keyrings import KeyringFlags, keyring_options
from cvo.cli.options.manifest_selection import ContentFlags, content_options
from cvo.cli.options.rollout import rollout_options
from cvo.cli.options.timeout import timeout_option
from cvo.cli.render.progress import error_as_event, show_progress
from cvo.cli.signals import stop_on_signal
from cvo.engine.bus import EventBus
from cvo.engine.events import Ended, PruneResult
from cvo.engine.one_shot_apply import apply_release
from cvo.errors import CvoError, UsageError
from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.status.decide_rollout import RolloutOptions
from cvo.testenv.check_run_images import check_mapped_images


def _point_to_diff(_context: click.Context, _option: click.Parameter, asked: bool) -> None:
    """click would suggest --prune."""
    if asked:
        raise UsageError(
            "apply has no --dry-run", "`cvo diff` shows what it would change, and writes nothing."
        )


@click.command()
@options.payload
@release_name.for_payload
@connection_options
@timeout_option()
@until_option.option
@rollout_options
@keyring_options
@content_options()
@click.option("--dry-run", is_flag=True, hidden=True, expose_value=False, callback=_point_to_diff)
@options.stream
def apply(
    name: str | None,
    connection: ConnectionOptions,
    rollout: RolloutOptions,
    signing: KeyringFlags,
    content: ContentFlags,
    output: options.Format,
) -> None:
    """Install or update a release, and wait until it is healthy."""
    until_option.check_order(rollout.until, rollout.install_by_levels)
    as_json = output is options.Format.JSON
    try:
        with error_as_event(as_json=as_json):
            signature = signing.check(content, connection, name, rollout.timeout)
            load_options = signature.load_options()
            release = load_options.load()
            ref = release_name.ref_of(name, release)
        rollout = replace(rollout, verified_image=signature.verified_image)

        async def run() -> Ended:
            stop, bus = stop_on_signal(), EventBus()
            async with show_progress(bus, as_json=as_json), connect(connection, stop=stop) as client:
                signature.report(bus, load_options)
                await check_mapped_images(client, release, bus.warn, force=rollout.force)
                with bus.redactor.masking_errors():
                    return await apply_release(client, load_options, release, rollout, bus, stop, ref=ref)

        end = asyncio.run(run())
    except KeyboardInterrupt:
        raise CvoError("interrupted", "Run the same command again to continue.") from None
    if not end.went_well or any(each.result is PruneResult.FAILED for each in end.pruned):
        sys.exit(1)
