"""The shell blocks of docs/walkthrough.md, run in one shell as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.cluster

PAGE = Path(__file__).parents[2] / "docs" / "walkthrough.md"
REPORT_FAILURES = """trap 'echo "exit $?: $BASH_COMMAND"' ERR\n"""


def blocks(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE))


def pattern(line):
    """On the page, `...` stands for any text, and durations vary from run to run."""
    return ".*".join(map(re.escape, re.split(r"\.\.\.|\b[\d.]+s\b", line)))


def test_the_walkthrough_prints_what_the_page_shows(tmp_path):
    folder = tmp_path / "empty"
    folder.mkdir()
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "XDG_STATE_HOME": str(tmp_path),
        # If the cluster does not start, the later commands must not find the developer's own.
        "KUBECONFIG": str(tmp_path / "no-kubeconfig"),
    }
    try:
        output = subprocess.run(
            ["bash", "-c", REPORT_FAILURES + blocks("sh")],
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ).stdout
    finally:
        subprocess.run(["cvo", "cluster", "down", "--name=walkthrough"], env=environment, capture_output=True)

    assert re.findall(r"^exit \d+: .*", output, re.MULTILINE) == [
        "exit 1: cvo apply --payload shop-1.1.0 --timeout 10s",
        "exit 1: cvo explain",
    ], output
    printed = iter(output.splitlines())
    for shown in blocks("text").splitlines():
        if shown not in ("", "..."):
            assert any(re.fullmatch(pattern(shown), line) for line in printed), f"{shown}\nnot in:\n{output}"
