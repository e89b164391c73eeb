"""Writing to the terminal. Text from a payload or a cluster passes here, and stays text."""

import json
import re
import sys
from collections.abc import Sequence

from cvo.errors import CvoError

# Control characters, and those that reorder or break a line unseen.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def one_line(text: object) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def indented(text: str, indent: str = "  ") -> str:
    """Keeps line breaks, and indents what follows each so that it cannot pass for a line of ours."""
    return f"\n{indent}".join(one_line(line.removeprefix("  ")) for line in text.split("\n"))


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
