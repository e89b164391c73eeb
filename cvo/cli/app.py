"""The `cvo` command."""

import gc
import os
import sys
from typing import Annotated

import typer

from cvo import __version__
from cvo.cli import apply, cluster, diff, explain, lint, plan, release, report, start, status, test, upgrade
from cvo.cli.output import print_error
from cvo.errors import CvoError

app = typer.Typer(
    help="Install and update a release on a Kubernetes cluster, in order, waiting on each part's health.",
    epilog="Exit codes: 0 done or healthy; 1 not completed; 2 bad input or no cluster; 3 refused.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command()(apply.apply)
app.command()(start.start)
app.command()(upgrade.upgrade)
app.command()(plan.plan)
app.command()(lint.lint)
app.command()(diff.diff)
app.command()(status.status)
app.command()(status.history)
app.command()(explain.explain)
app.command()(report.report)
app.command()(explain.gather)
app.command()(test.test)
app.add_typer(cluster.app, name="cluster")
app.add_typer(release.app, name="release")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"cvo {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show cvo's version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


def main() -> None:
    # Manifests and replies are trees with no cycles, which the default setting scans again and again.
    gc.set_threshold(50_000, 20, 20)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        try:
            app(prog_name="cvo")
        finally:
            sys.stdout.flush()
            gc.freeze()  # Or Python collects the whole heap on its way out.
    except CvoError as error:
        print_error(error)
        sys.exit(error.exit_code)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
