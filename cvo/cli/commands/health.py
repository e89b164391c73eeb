"""`cvo health`"""

import sys

import click

from cvo.cli import options
from cvo.cli.options.payload_source import locate
from cvo.cli.options.types import PATH_TEXT
from cvo.cli.render.printing import print_json, print_table, print_warning
from cvo.errors import UsageError
from cvo.health.check_types import State
from cvo.health.in_files import Entry, entries_of, judge_all
from cvo.objects import SECRET
from cvo.payload.components.rules import read_rules
from cvo.payload.errors import LineError
from cvo.payload.health_rules import HealthRule
from cvo.redact import Redactor
from cvo.text import public_url


@click.command()
@click.option(
    "--filename",
    "-f",
    "files",
    type=PATH_TEXT,
    multiple=True,
    required=True,
    metavar="FILE",
    help="Objects as YAML or JSON, such as `kubectl get -o yaml` prints; - for standard input. Repeatable.",
)
@click.option("--payload", type=PATH_TEXT, metavar="PATH", help="Apply the [[health]] rules of this release.")
@options.output
def health(files: tuple[str, ...], payload: str | None, output: options.Format) -> None:
    """Judge the objects in a file, with no cluster. Exits 1 unless all are Current."""
    rules = () if payload is None else _rules_of(payload)
    entries = [entry for file in files for entry in _read(file)]
    judged, redactor = judge_all(entries, rules), Redactor()
    kinds = {each.identity.type for each in judged}
    if not any(rule.type in kinds for rule in rules):
        for rule in rules:
            print_warning(rule.why_idle(kinds, "the input"))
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


def _rules_of(payload: str) -> tuple[HealthRule, ...]:
    if payload == "-":
        raise UsageError("--payload - has no [[health]] rules", "Name a folder with cvo.toml.")
    path, image, is_chart = locate(payload)
    if not (rules := () if is_chart else read_rules(path, is_image=bool(image))):
        print_warning(f"the payload {public_url(payload)} has no [[health]] rules")
    return rules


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
