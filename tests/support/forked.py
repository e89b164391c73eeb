"""Runs the `cvo` command in a forked process. It has its imports done, and dies of SIGKILL as any other."""

import multiprocessing
import os
import sys

from cvo.cli.app import main
from cvo.kube import informer

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["cvo.cli.commands.apply", "cvo.cli.commands.start", __name__])


def forked_cvo(args, stdout, stderr, short_watches=False):
    """The process, not yet started. It appends to the two files."""
    return _FORKS.Process(target=_run, args=(args, stdout, stderr, short_watches))


def _run(args, stdout, stderr, short_watches):
    for number, path in ((1, stdout), (2, stderr)):
        with path.open("a") as output:
            os.dup2(output.fileno(), number)
    if short_watches:
        informer._WATCH_SECONDS, informer._SILENCE_SECONDS = 1, 2
    sys.argv = ["cvo", *map(str, args)]
    main()
