"""Runs the programs that render charts and kustomizations. Nothing passes through a shell."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

RENDERED = " (rendered)"
"""Ends the name of a file whose line numbers are those of a program's output."""

_SECONDS = 300


class RenderError(Exception):
    """In the program's own words."""


def run(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> str:
    """Its output."""
    try:
        result = subprocess.run(
            command, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise RenderError(f"{Path(command[0]).name} did not finish in {_SECONDS}s") from None
    except OSError as error:
        raise RenderError(f"cannot run {command[0]}: {error.strerror}") from None
    if result.returncode:
        said = result.stderr.decode(errors="replace")
        lines = (said.partition("Error: ")[2] or said).splitlines()
        useful = " ".join(line.strip() for line in lines if line.strip() and "--debug" not in line)
        raise RenderError(useful or f"{Path(command[0]).name} exited with {result.returncode}")
    try:
        return result.stdout.decode().replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise RenderError("what it renders is not UTF-8") from None
