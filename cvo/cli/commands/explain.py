"""`cvo explain` and `cvo gather`"""

import asyncio
import sys
from dataclasses import asdict
from pathlib import Path

import click

from cvo.cli import options
from cvo.cli.options import release_name
from cvo.cli.options.connection import connection_options
from cvo.cli.render.explain import as_text
from cvo.cli.render.printing import print_json, print_warning, print_written, write_file
from cvo.errors import UsageError
from cvo.explain.archive import pack, read_archive
from cvo.explain.detector_context import Analysis
from cvo.explain.gather import take_snapshot
from cvo.explain.overview_text import headline, overview
from cvo.explain.run_detectors import diagnose
from cvo.explain.single_object import APPLIED, ObjectQuery, explain_object
from cvo.explain.snapshot import Snapshot
from cvo.kube.connection_config import ConnectionOptions
from cvo.state.names import ReleaseRef


@click.command()
@click.argument("name", required=False, metavar="[KIND/NAME]")
@click.option("--namespace", "-n", metavar="NAME", help="The object's. Default: any.")
@release_name.option
@connection_options
@options.archive
@options.output
def explain(
    name: str | None,
    namespace: str | None,
    ref: ReleaseRef,
    connection: ConnectionOptions,
    archive: Path | None,
    output: options.Format,
) -> None:
    """Say why an update is stuck, and what to try. Exits 1 if anything is found.

    With KIND/NAME, say instead what has become of that object.
    """
    query = ObjectQuery.parse(name, namespace) if name is not None else None
    analysis = Analysis(snapshot_of(ref, connection, archive, query))
    findings = explain_object(analysis, query) if query else diagnose(analysis)
    if output is options.Format.JSON:
        state = [headline(analysis), *(f"{label or 'Also'}: {text}" for label, text in overview(analysis))]
        print_json({"findings": list(map(asdict, findings)), "state": state, "gaps": analysis.snapshot.gaps})
    else:
        print(as_text(analysis, findings, brief=bool(query), terminal=sys.stdout.isatty()))
    if any(finding.code != APPLIED for finding in findings):
        sys.exit(1)


@click.command()
@options.output_file("Default: cvo-gather-TIME.tar.gz.")
@release_name.option
@connection_options
def gather(output: Path | None, ref: ReleaseRef, connection: ConnectionOptions) -> None:
    """Archive what `explain` and `report` read. It holds no Secret values."""
    analysis = Analysis(snapshot := snapshot_of(ref, connection, None))
    path = output or Path(f"cvo-gather-{snapshot.taken:%Y%m%dT%H%M%SZ}.tar.gz")
    write_file(path, pack(snapshot, as_text(analysis, diagnose(analysis)) + "\n"))
    for gap in snapshot.gaps:
        print_warning(f"could not read {gap}")
    print_written(path, f": {len(snapshot.objects)} objects and {len(snapshot.logs)} log tails")


def snapshot_of(
    ref: ReleaseRef, connection: ConnectionOptions, archive: Path | None, query: ObjectQuery | None = None
) -> Snapshot:
    if archive:
        if connection.kubeconfig or connection.context:
            raise UsageError("--from reads an archive, so it does not go with --kubeconfig or --context")
        snapshot = read_archive(archive)
        if not ref.is_default and ref != snapshot.ref:
            has = (
                "the release without a name" if snapshot.ref.is_default else f'the release "{snapshot.name}"'
            )
            raise UsageError(f'{archive} has {has}, not "{ref.name}"', "With --from, leave out --name.")
        return snapshot

    return asyncio.run(take_snapshot(connection, query, ref))
