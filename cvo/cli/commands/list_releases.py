"""`cvo list`"""

import asyncio
from collections.abc import Sequence

import click

from cvo.cli import options
from cvo.cli.options.connection import connection_options
from cvo.cli.render.printing import print_json, print_table
from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.kube.errors import needing_rights
from cvo.state.list_releases import ReleaseSummary, list_releases
from cvo.text import one_line


@click.command()
@connection_options
@options.output
def list(connection: ConnectionOptions, output: options.Format) -> None:
    """List the cluster's releases. The one without a name is `version`."""

    async def run() -> tuple[str, Sequence[ReleaseSummary]]:
        async with connect(connection) as client:
            with needing_rights("It needs the right to list ClusterVersions."):
                return client.transport.credentials.context, await list_releases(client)

    context, releases = asyncio.run(run())
    if output is options.Format.JSON:
        print_json({"context": context, "releases": [each._asdict() for each in releases]})
    elif releases:
        print_table([("NAME", "VERSION", "STATE", "UPDATED", "WRITER"), *map(_row, releases)])
    else:
        print(one_line(f'No release has been applied to the context "{context}". See `cvo apply --help`.'))


def _row(release: ReleaseSummary) -> tuple[str, ...]:
    notes = [word for word in ("failing", "paused", "uninstalling") if getattr(release, word)]
    state = ", ".join([release.state or "Not installed", *notes])
    return release.name, release.version or "-", state, release.updated or "-", release.writer or "-"
