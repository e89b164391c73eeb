"""Errors, warnings, JSON and tables, on the terminal."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cvo.errors import CvoError, UsageError
from cvo.objects import Identity, Json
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


def write_file(path: Path, content: bytes) -> None:
    """A failure leaves any earlier file as it was."""
    in_place = path.is_symlink() or (path.exists() and not path.is_file())  # Such as /dev/stdout.
    partial = path if in_place else path.parent / f".{path.name}.{os.getpid()}"
    try:
        partial.write_bytes(content)
        if not in_place:
            partial.replace(path)
    except OSError as error:
        if not in_place:
            with suppress(OSError):
                partial.unlink()
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def print_written(path: Path, detail: str = "") -> None:
    """Prints nothing if the file is standard output itself: the line would corrupt it."""
    with suppress(OSError):
        if os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno())):
            return
    print(one_line(f"Wrote {path}{detail}"))


def object_json(identity: Identity) -> Json:
    return {"kind": identity.kind, "namespace": identity.namespace, "name": identity.name}
