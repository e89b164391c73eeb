"""`cvo health`"""

import sys

import click

from cvo.cli import options
from cvo.cli.render.printing import print_json, print_table
from cvo.errors import UsageError
from cvo.health.check_types import State
from cvo.health.in_files import Entry, entries_of, judge_all
from cvo.objects import SECRET
from cvo.payload.errors import LineError
from cvo.redact import Redactor


@click.command()
@click.option(
    "--filename",
    "-f",
    "files",
    multiple=True,
    required=True,
    metavar="FILE",
    help="Objects as YAML or JSON, such as `kubectl get -o yaml` prints; - for standard input. Repeatable.",
)
@options.output
def health(files: tuple[str, ...], output: options.Format) -> None:
    """Judge the objects in a file, with no cluster. Exits 1 unless all are Current."""
    entries = [entry for file in files for entry in _read(file)]
    judged, redactor = judge_all(entries), Redactor()
    for entry, (identity, _) in zip(entries, judged, strict=True):
        if identity.type == SECRET:
            redactor.add_secret(identity, entry.live)
    rows = [(*identity[1:], state.value, redactor.text(why)) for identity, (state, why) in judged]
    columns = ("kind", "namespace", "name", "state", "why")
    if output is options.Format.JSON:
        print_json({"objects": [dict(zip(columns, row, strict=True)) for row in rows]})
    else:
        print_table([tuple(map(str.upper, columns)), *(tuple(cell or "-" for cell in row) for row in rows)])
    if any(each.health.state is not State.CURRENT for each in judged):
        sys.exit(1)


def _read(file: str) -> list[Entry]:
    name = "standard input" if file == "-" else file
    try:
        with click.open_file(file, "rb") as stream:
            entries = list(entries_of(name, stream.read()))
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    except LineError as error:
        raise UsageError(f"{name}:{error.line}: {error}") from None
    if not entries:
        raise UsageError(f"{name} holds no objects")
    if all(entry.problem for entry in entries):
        raise UsageError(f"{entries[0].place}: {entries[0].problem}")
    return entries
