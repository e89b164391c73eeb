"""Files that commands write."""

from contextlib import redirect_stdout

import pytest

from cvo.cli.app import app


@pytest.mark.parametrize("command", ["report", "gather"])
def test_a_file_that_goes_to_standard_output_is_all_that_does(cluster, tmp_path, command):
    with (tmp_path / "out").open("w") as out, redirect_stdout(out):
        flags = ["--kubeconfig", str(cluster.kubeconfig), "-o", f"/dev/fd/{out.fileno()}"]
        app([command, *flags], standalone_mode=False)
    content = (tmp_path / "out").read_bytes()
    assert content and b"Wrote" not in content
