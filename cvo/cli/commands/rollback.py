"""`cvo rollback`"""

import asyncio
import sys
import time

import click

from cvo.cli import options
from cvo.cli.options import release_name
from cvo.cli.options.connection import connection_options
from cvo.cli.options.timeout import timeout_option
from cvo.cli.options.types import bundle
from cvo.cli.render import rollback as render
from cvo.cli.render.printing import print_json, print_warning
from cvo.cli.render.progress import show_progress
from cvo.cli.signals import stop_on_signal
from cvo.engine.bus import EventBus
from cvo.engine.events import Announced, Ended, PruneResult, Result, Warned
from cvo.engine.one_shot_apply import apply_release
from cvo.engine.rollback.preview import RollbackChoices, RollbackPreview, preview
from cvo.errors import CvoError, UsageError
from cvo.kube.client import Client, connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.kube.errors import needing_rights
from cvo.state.names import ReleaseRef
from cvo.status.decide_rollout import RolloutOptions
from cvo.status.spec import Request
from cvo.updates.rollback_request import request_rollback
from cvo.updates.upgrade_client import has_resident


@click.command()
@bundle(
    "choices",
    RollbackChoices,
    click.option(
        "--to", metavar="VERSION", help="Or an image. Default: the last other release that completed."
    ),
    click.option("--run-jobs", is_flag=True, help="Run its Jobs as an update would, though they ran before."),
    click.option(
        "--unmanaged", multiple=True, metavar="KIND/NS/NAME", help="Leave this object alone. May be repeated."
    ),
)
@click.option("--dry-run", is_flag=True, help="Show what it would change, and write nothing.")
@click.option("--brief", is_flag=True, help="With --dry-run, name the changes without their diffs.")
@release_name.option
@connection_options
@bundle(
    "rollout",
    RolloutOptions,
    timeout_option(),
    click.option("--force", is_flag=True, help="Go on despite failed preconditions, but never lose data."),
)
@options.stream
def rollback(
    choices: RollbackChoices,
    dry_run: bool,
    brief: bool,
    ref: ReleaseRef,
    connection: ConnectionOptions,
    rollout: RolloutOptions,
    output: options.Format,
) -> None:
    """Go back to an earlier release, which the cluster has stored."""
    if brief and not dry_run:
        raise UsageError("--brief goes with --dry-run")
    as_json, bus, warnings = output is options.Format.JSON, EventBus(), list[str]()
    quiet = EventBus(
        lambda event: warnings.append(event.message) if isinstance(event, Warned) else None,
        redactor=bus.redactor,
    )

    async def examine(client: Client) -> tuple[RollbackPreview, bool]:
        with needing_rights():
            resident = await has_resident(client, ref)
        return await preview(client, ref, choices, rollout, quiet, has_resident=resident), resident

    async def show() -> None:
        async with connect(connection) as client:
            found, _ = await examine(client)
        if as_json:
            print_json(render.as_json(found, warnings))
        else:
            print(render.as_text(found, brief=brief))
            for text in (*warnings, *render.notices(found)):
                print_warning(text)
        if refusal := found.refusal:
            raise refusal

    async def run() -> Ended:
        async with show_progress(bus, as_json=as_json), connect(connection) as client:
            with bus.redactor.masking_errors():
                found, resident = await examine(client)
                if refusal := found.refusal:
                    raise refusal
                for text in render.notices(found):
                    bus.warn(text)
                if resident:
                    return await _through_resident(client, ref, found, rollout, bus)
                inputs, stop = found.inputs, stop_on_signal()
                return await apply_release(
                    client, inputs.load_options, inputs.release, inputs.options(rollout), bus, stop, ref=ref
                )

    try:
        if dry_run:
            with bus.redactor.masking_errors():
                asyncio.run(show())
            return
        end = asyncio.run(run())
    except KeyboardInterrupt:
        raise CvoError("interrupted", "Run the same command again to continue.") from None
    if end.result is not Result.COMPLETED or any(each.result is PruneResult.FAILED for each in end.pruned):
        sys.exit(1)


async def _through_resident(
    client: Client, ref: ReleaseRef, found: RollbackPreview, options: RolloutOptions, bus: EventBus
) -> Ended:
    release, began = found.inputs.release, time.monotonic()
    bus(Announced(found.diff.context, found.diff.server, found.diff.decision.step))
    for left in found.diff.leftovers:
        if left.result is PruneResult.KEPT:
            bus(left)
    request = Request(release.version, release.image, options.force)
    try:
        async with asyncio.timeout(options.timeout):
            with needing_rights():
                await request_rollback(client, ref, request, found.inputs.rollback, bus.info)
    except TimeoutError:
        advice = f"`{ref.command('explain')}` says what it waits for."
        raise CvoError("timed out; the resident operator goes on with the rollback", advice) from None
    bus(end := Ended(Result.COMPLETED, release.version, time.monotonic() - began))
    return end
