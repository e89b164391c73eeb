"""`cvo uninstall`"""

import asyncio
import sys

import click

from cvo.cli import options
from cvo.cli.options import release_name
from cvo.cli.options.connection import connection_options
from cvo.cli.options.timeout import timeout_option
from cvo.cli.options.types import bundle
from cvo.cli.render import uninstall as render
from cvo.cli.render.printing import print_json, print_warning
from cvo.cli.render.progress import line_writer
from cvo.cli.signals import stop_on_signal
from cvo.engine.bus import EventBus
from cvo.engine.uninstall.preview import UninstallOptions, UninstallPreview
from cvo.engine.uninstall.run import Uninstall, UninstallOutcome, look
from cvo.errors import CvoError, RefusedError, UsageError
from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.state.names import ReleaseRef


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Do not ask. Needed where there is no terminal.")
@click.option("--dry-run", is_flag=True, help="Show what would go and what would stay, and write nothing.")
@bundle(
    "choices",
    UninstallOptions,
    click.option(
        "--delete-data",
        is_flag=True,
        help="Also delete claims and volumes, and the CRDs and namespaces that hold others' objects.",
    ),
    click.option(
        "--no-hooks",
        "run_hooks",
        is_flag=True,
        callback=lambda _context, _option, given: not given,
        help="Do not run a chart's delete hooks.",
    ),
    timeout_option(),
)
@release_name.option
@connection_options
@options.output
def uninstall(
    yes: bool,
    dry_run: bool,
    choices: UninstallOptions,
    ref: ReleaseRef,
    connection: ConnectionOptions,
    output: options.Format,
) -> None:
    """Remove a release, in reverse order, but keep its data."""
    command = _Command(connection, ref, choices, as_json=output is options.Format.JSON)
    try:
        with command.bus.redactor.masking_errors():
            if dry_run or not yes:
                asyncio.run(command.look())
            if not dry_run:
                if not yes:
                    _ask(command)
                asyncio.run(command.run())
    except CvoError as error:
        command.end(error)
        raise
    command.end(None)


class _Command:
    def __init__(
        self, connection: ConnectionOptions, ref: ReleaseRef, choices: UninstallOptions, *, as_json: bool
    ) -> None:
        self.bus, self.as_json = EventBus(line_writer(as_json=False)), as_json
        self.shown: UninstallPreview | None = None
        self._connection, self._ref, self._choices = connection, ref, choices
        self._outcome: UninstallOutcome | None = None

    async def look(self) -> None:
        async with connect(self._connection) as client:
            self._agree(await look(client, self._ref, self._choices, self.bus))

    async def run(self) -> None:
        stop = stop_on_signal()
        async with connect(self._connection, stop=stop) as client:
            work = Uninstall(client, self._ref, self._choices, self.bus)
            self._outcome = work.outcome
            await work.run(self._agree, stop)

    def end(self, error: CvoError | None) -> None:
        if self.as_json:
            print_json(self.bus.redactor.scrub(render.as_json(self.shown, self._outcome, error)))
        elif self.shown and self._outcome and not error:
            print(self.bus.redactor.text(render.result_text(self.shown, self._outcome)))

    def text(self, found: UninstallPreview) -> str:
        return self.bus.redactor.text(render.preview_text(found))

    def _agree(self, found: UninstallPreview) -> None:
        """The first preview is shown. One that is made after the question must not differ from it."""
        if self.shown is None:
            if not self.as_json:
                print(self.text(found), flush=True)
            for warning in found.warnings:
                print_warning(self.bus.redactor.text(warning))
        elif difference := found.difference_from(self.shown):
            raise RefusedError(
                f"the cluster has changed since the preview: {difference}",
                "Nothing was deleted. Run the same command again.",
            )
        self.shown = found


def _ask(command: _Command) -> None:
    if not sys.stdin.isatty() or command.shown is None:
        raise UsageError("there is no terminal to ask on, so nothing was deleted", "To go on, pass --yes.")
    if command.as_json:
        print(command.text(command.shown), file=sys.stderr)
    print(f"Uninstall {render.title(command.shown)}? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.buffer.readline().strip().lower() not in (b"y", b"yes"):
        raise CvoError("not confirmed, so nothing was deleted")
