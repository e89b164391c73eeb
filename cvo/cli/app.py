"""The `cvo` command."""

import gc
import os
import sys

import click

from cvo import __version__
from cvo.cli.commands import (
    apply,
    cluster,
    diff,
    explain,
    lint,
    plan,
    release,
    report,
    start,
    status,
    test,
    upgrade,
)
from cvo.cli.options.types import Commands
from cvo.cli.render.console import print_error
from cvo.errors import CvoError


@click.group(
    cls=Commands,
    epilog="Exit codes: 0 done or healthy; 1 not completed; 2 bad input or no cluster; 3 refused.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110, "show_default": True},
)
@click.version_option(__version__, message="cvo %(version)s", help="Show cvo's version.")
def app() -> None:
    """Install and update a release on a Kubernetes cluster, in order, waiting on each part's health."""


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
app.add_command(cluster.app)
app.add_command(release.app)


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
