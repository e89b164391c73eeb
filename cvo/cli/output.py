"""Errors, warnings, JSON and tables, on the terminal."""

import json
import sys
from collections.abc import Sequence

from cvo.errors import CvoError
from cvo.text import indented, one_line


def print_error(error: CvoError) -> None:
    print(f"error: {indented(str(error))}", file=sys.stderr)
    if error.advice:
        print(indented(error.advice), file=sys.stderr)


def print_warning(text: str) -> None:
    print(f"warning: {indented(text)}", file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
