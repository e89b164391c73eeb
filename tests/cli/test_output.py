"""Files that commands write."""

from contextlib import redirect_stdout
from datetime import UTC, datetime

import pytest

from cvo.cli.app import app
from cvo.explain.snapshot import Snapshot


@pytest.mark.parametrize(("command", "module"), [("report", "report"), ("gather", "explain")])
def test_a_file_that_goes_to_standard_output_is_all_that_does(tmp_path, monkeypatch, command, module):
    snapshot = Snapshot(datetime(2030, 1, 1, tzinfo=UTC), "empty")
    monkeypatch.setattr(f"cvo.cli.commands.{module}.snapshot_of", lambda *_: snapshot)
    with (tmp_path / "out").open("w") as out, redirect_stdout(out):
        app([command, "-o", f"/dev/fd/{out.fileno()}"], standalone_mode=False)
    content = (tmp_path / "out").read_bytes()
    assert content and b"Wrote" not in content
