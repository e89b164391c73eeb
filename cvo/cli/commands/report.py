"""`cvo report`"""

from pathlib import Path

import click

from cvo.cli import options
from cvo.cli.commands.explain import snapshot_of
from cvo.cli.render.console import print_warning, print_written, write_file
from cvo.errors import UsageError
from cvo.explain.report.page import render


@click.command()
@options.output_file("Where to write the page.", "cvo-report.html")
@options.kubeconfig
@options.context
@options.archive
def report(output: Path, kubeconfig: Path | None, context: str | None, archive: Path | None) -> None:
    """Draw the rollout and the findings as one HTML page."""
    snapshot = snapshot_of(kubeconfig, context, archive)
    try:
        page = render(snapshot)
    except (TypeError, AttributeError):
        if not archive:
            raise
        # The page reads more of the objects than reading an archive tries out.
        raise UsageError(f"{archive}: its snapshot is damaged") from None
    write_file(output, page.encode())
    for gap in snapshot.gaps:
        print_warning(f"could not read {gap}")
    print_written(output)
