"""The README's first command."""

import os
import subprocess

import pytest

from tests.support.examples import EXAMPLES

pytestmark = pytest.mark.cluster


def test_the_demo_installs_updates_and_cleans_up(tmp_path):
    environment = os.environ | {"XDG_STATE_HOME": str(tmp_path)}
    result = subprocess.run(
        [EXAMPLES.parent / "hack" / "demo"], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert [line.split()[:2] for line in result.stdout.splitlines()[-2:]] == [
        ["1.1.0", "Completed"],
        ["1.0.0", "Completed"],
    ]
    assert list((tmp_path / "cvo" / "clusters").iterdir()) == []
