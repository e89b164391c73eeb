"""The example operator and its releases."""

import subprocess
import sys
from pathlib import Path

from cvo.testenv.container_command import Command

EXAMPLES = Path(__file__).parents[2] / "examples"
RUNS = {"shop.invalid/operator": Command([sys.executable, str(EXAMPLES / "operator" / "main.py")])}


def build_images():
    return subprocess.run(
        [EXAMPLES / "operator" / "build"], stdout=subprocess.PIPE, text=True, check=True
    ).stdout.split()
