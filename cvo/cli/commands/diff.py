"""`cvo diff`"""

import asyncio
import os
import sys

import click

from cvo.cli import options
from cvo.cli.options import release_name
from cvo.cli.options import until as until_option
from cvo.cli.options.connection import connection_options
from cvo.cli.options.keyrings import KeyringFlags, keyring_options
from cvo.cli.options.manifest_selection import ContentFlags, content_options
from cvo.cli.options.rollout import take_from, validate
from cvo.cli.options.types import bundle
from cvo.cli.render.diff import as_json, as_text
from cvo.cli.render.printing import print_json, print_warning
from cvo.engine.bus import EventBus
from cvo.engine.diff_release import DiffResult, diff_release
from cvo.engine.events import Warned
from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.status.decide_rollout import RolloutOptions
from cvo.testenv.check_run_images import check_mapped_images


@click.command()
@options.payload
@release_name.for_payload
@connection_options
@bundle(
    "rollout",
    RolloutOptions,
    click.option("--stand-ins", "placeholders", is_flag=True, help="As `apply --stand-ins` would."),
    click.option("--prune", is_flag=True, help="Count what `apply --prune` would delete."),
    click.option("--force", is_flag=True, help="As `apply --force` would."),
    options.install_order,
    validate,
    options.wait_for,
    take_from,
)
@until_option.option
@click.option("--brief", is_flag=True, help="Name the changes, without their diffs.")
@keyring_options
@content_options()
@options.output
def diff(
    name: str | None,
    connection: ConnectionOptions,
    rollout: RolloutOptions,
    brief: bool,
    signing: KeyringFlags,
    content: ContentFlags,
    output: options.Format,
) -> None:
    """Show what applying a release would change. Writes nothing; exits 1 if anything would."""
    until_option.check_order(rollout.until, rollout.install_by_levels)
    load_options = signing.check(content, connection, name, timeout=None).load_options()
    release = load_options.load()
    ref = release_name.ref_of(name, release)

    warnings: list[str] = []
    bus = EventBus(lambda event: warnings.append(event.message) if isinstance(event, Warned) else None)

    async def run() -> DiffResult:
        async with connect(connection) as client:
            await check_mapped_images(client, release, bus.warn, force=True)
            return await diff_release(client, load_options, release, rollout, bus, ref)

    with bus.redactor.masking_errors():
        result = asyncio.run(run())
    if output is options.Format.JSON:
        print_json(as_json(result, warnings))
    else:
        for warning in warnings:
            print_warning(warning)
        colour = sys.stdout.isatty() and os.environ.get("TERM") != "dumb" and not os.environ.get("NO_COLOR")
        print(as_text(result, colour=colour, brief=brief))
    if result.differs:
        sys.exit(1)
