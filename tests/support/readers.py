"""Runs a short command in the test's own process, which spares the CPU of starting one."""

import io
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from cvo.cli.app import app
from cvo.errors import CvoError


class Output(NamedTuple):
    exit_code: int
    stdout: str
    error: str


def read(cluster, *args):
    code, error = 0, ""
    with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()):
        try:
            app([*map(str, args), "--kubeconfig", str(cluster.kubeconfig)], standalone_mode=False)
        except SystemExit as exited:
            code = exited.code
        except CvoError as raised:
            code, error = raised.exit_code, f"{raised} {raised.advice}"
    return Output(code, stdout.getvalue(), error)
