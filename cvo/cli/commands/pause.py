"""`cvo pause` and `cvo resume`"""

import asyncio

import click

from cvo.cli import options
from cvo.cli.options import release_name
from cvo.cli.options.connection import connection_options
from cvo.cli.options.timeout import timeout_option
from cvo.cli.render.printing import print_json
from cvo.errors import UsageError
from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.kube.errors import KubeError
from cvo.objects import dig
from cvo.state.names import ReleaseRef
from cvo.state.pauses import is_paused
from cvo.status.release_health import is_complete
from cvo.text import one_line
from cvo.updates import pause_request, upgrade_client
from cvo.updates.pause_request import PauseOutcome

_dry_run = click.option("--dry-run", is_flag=True, help="Say what would happen, and write nothing.")
_timeout = timeout_option("1m", "How long to wait for the operator to confirm; 0 for no limit.")


@click.command()
@release_name.option
@_dry_run
@_timeout
@connection_options
@options.output
def pause(
    ref: ReleaseRef,
    dry_run: bool,
    timeout: float | None,
    connection: ConnectionOptions,
    output: options.Format,
) -> None:
    """Make the resident operator stop updating and repairing."""
    outcome = _send(connection, ref, timeout, pausing=True, dry_run=dry_run)
    lines = [f"{'Would pause' if dry_run else 'Paused'} {_subject(outcome)}."]
    if not outcome.changed:
        lines = [f"Already paused: {_subject(outcome)}."]
    if not outcome.resident:
        lines.append(
            "No resident operator is running. One that starts stays paused, and `cvo apply` refuses."
        )
    lines.append(f"Nothing is applied, repaired or pruned until `{ref.command('resume')}`.")
    _print(ref, outcome, lines, output, dry_run=dry_run)


@click.command()
@release_name.option
@_dry_run
@_timeout
@connection_options
@options.output
def resume(
    ref: ReleaseRef,
    dry_run: bool,
    timeout: float | None,
    connection: ConnectionOptions,
    output: options.Format,
) -> None:
    """Let a paused resident operator go on."""
    outcome = _send(connection, ref, timeout, pausing=False, dry_run=dry_run)
    lines = [f"{'Would resume' if dry_run else 'Resumed'} {_subject(outcome)}."]
    if not outcome.changed:
        lines = [f"Not paused: {_subject(outcome)}."]
    elif outcome.resident:
        lines.append("The operator goes on, and undoes edits to the release's objects.")
        if requested := upgrade_client.pending(outcome.live):
            lines.append(f"It also takes up the request for {requested}.")
    if not outcome.resident:
        starts = f"`{ref.command('start')}` or `{ref.command('apply')}`"
        lines.append(f"No resident operator is running, so nothing goes on until {starts}.")
    _print(ref, outcome, lines, output, dry_run=dry_run)


def _send(
    connection: ConnectionOptions, ref: ReleaseRef, seconds: float | None, *, pausing: bool, dry_run: bool
) -> PauseOutcome:
    async def run() -> PauseOutcome:
        async with connect(connection) as client:
            send = pause_request.pause if pausing else pause_request.resume
            return await send(client, ref, seconds, dry_run=dry_run)

    try:
        return asyncio.run(run())
    except KubeError as error:
        raise UsageError(f"the cluster refused a request: {error}") from None


def _subject(outcome: PauseOutcome) -> str:
    if not (version := dig(outcome.live, "status", "desired", "version")):
        return "a release that has not begun"
    return (
        f"the release at {version}" if is_complete(outcome.live) else f"the unfinished rollout of {version}"
    )


def _print(
    ref: ReleaseRef, outcome: PauseOutcome, lines: list[str], output: options.Format, *, dry_run: bool
) -> None:
    if output is options.Format.JSON:
        print_json(
            {
                "name": ref.name,
                "version": dig(outcome.live, "status", "desired", "version") or None,
                "complete": is_complete(outcome.live),
                "paused": is_paused(outcome.live),
                "changed": outcome.changed,
                "resident": outcome.resident,
                "dryRun": dry_run,
            }
        )
    else:
        print("\n".join(map(one_line, lines)))
