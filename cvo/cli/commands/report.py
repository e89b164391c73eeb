"""`cvo report`"""

from pathlib import Path

import click

from cvo.cli import options
from cvo.cli.commands.explain import snapshot_of
from cvo.cli.options import release_name
from cvo.cli.options.connection import connection_options
from cvo.cli.render.printing import print_warning, print_written, write_file
from cvo.errors import UsageError
from cvo.explain.report.page import render
from cvo.kube.connection_config import ConnectionOptions
from cvo.state.names import ReleaseRef


@click.command()
@options.output_file("Where to write the page.", "cvo-report.html")
@release_name.option
@connection_options
@options.archive
def report(output: Path, ref: ReleaseRef, connection: ConnectionOptions, archive: Path | None) -> None:
    """Draw the rollout and the findings as one HTML page."""
    snapshot = snapshot_of(ref, connection, archive)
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
