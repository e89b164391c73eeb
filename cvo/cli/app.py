"""The `cvo` command."""

import errno
import gc
import sys

import click
from click.shell_completion import add_completion_class

from cvo import __version__
from cvo.cli.group import LazyCommand, LazyGroup
from cvo.cli.render.printing import print_error
from cvo.cli.streams import OutputError, guard_streams
from cvo.cli.zsh_completion import FlagKeepingZshComplete
from cvo.errors import CvoError

_MORE_MEMORY = "Raise the limit (see `ulimit -a`, or the container's), then run the same command again."
_RELEASE_COMMANDS = [
    LazyCommand("new", "release_new", "Freeze a release of components, or make one from manifests/ folders."),
    LazyCommand("push", "release_push", "Push a payload as a release image, and print its name by digest."),
    LazyCommand(
        "sign",
        "release_sign",
        "Sign a release image, so that a resident operator that trusts the key accepts it.",
    ),
]
_COMMANDS = [
    LazyCommand("apply", "apply", "Install or update a release, and wait until it is healthy."),
    LazyCommand("start", "start", "Run as the operator: apply a release, and keep it in place."),
    LazyCommand("upgrade", "upgrade", "List the updates, or ask the resident operator for one."),
    LazyCommand("rollback", "rollback", "Go back to an earlier release, which the cluster has stored."),
    LazyCommand("pause", "pause", "Make the resident operator stop updating and repairing."),
    LazyCommand("resume", "pause", "Let a paused resident operator go on."),
    LazyCommand("uninstall", "uninstall", "Remove a release, in reverse order, but keep its data."),
    LazyCommand("plan", "plan", "Show the order in which a release is applied."),
    LazyCommand("lint", "lint", "Find what would make a release fail or hang."),
    LazyCommand("diff", "diff", "Show what applying a release would change."),
    LazyCommand("list", "list_releases", "List the cluster's releases."),
    LazyCommand("status", "status", "Show the cluster's release and its operators."),
    LazyCommand("history", "status", "List the releases that the cluster has had, newest first."),
    LazyCommand("health", "health", "Judge the objects in a file, with no cluster."),
    LazyCommand("explain", "explain", "Say why an update is stuck, and what to try."),
    LazyCommand("report", "report", "Draw the rollout and the findings as one HTML page."),
    LazyCommand("gather", "explain", "Archive what `explain` and `report` read."),
    LazyCommand("test", "test", "Find what an update of an operator would break."),
    LazyCommand("cluster", "cluster", "Start and stop a throw-away cluster."),
    LazyGroup("release", _RELEASE_COMMANDS, help="Build, push and sign a release."),
    LazyCommand("completion", "completion", "Print the script that makes a shell complete cvo's commands."),
]


@click.group(
    cls=LazyGroup,
    commands=_COMMANDS,
    epilog="Exit codes: 0 done or healthy; 1 not completed; 2 bad input or no cluster; 3 refused.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110, "show_default": True},
)
@click.version_option(__version__, message="cvo %(version)s", help="Show cvo's version.")
def app() -> None:
    """Install and update a release on a Kubernetes cluster, in order, waiting on each part's health."""


def main() -> None:
    # Manifests and replies are trees with no cycles, which the default setting scans again and again.
    gc.set_threshold(50_000, 20, 20)
    guard_streams()
    add_completion_class(FlagKeepingZshComplete)
    try:
        try:
            app(prog_name="cvo")
        finally:
            sys.stdout.flush()
            gc.freeze()  # Or Python collects the whole heap on its way out: 0.07 s after an update.
    except Exception as cause:
        if (error := _for_the_user(cause)) is None:
            raise
    else:
        return
    # Only out here is the memory free again that the failed command's frames held.
    if str(error):
        print_error(error)
    sys.exit(error.exit_code)


def _for_the_user(error: BaseException) -> CvoError | None:
    """None for a bug in cvo, whose traceback is wanted."""
    match error:
        case CvoError():
            return error
        case ExceptionGroup():
            return next(filter(None, map(_for_the_user, error.exceptions)), None)
        case OSError(errno=errno.EPIPE):  # The reader has all that it wants, as with `| head`.
            return CvoError("")
        case OutputError():
            return CvoError(f"cannot write to standard output: {error.strerror}")
        case MemoryError() | OSError(errno=errno.ENOMEM):
            return CvoError("out of memory", _MORE_MEMORY)
        case ValueError() if str(error).startswith("Not enough memory"):  # From orjson.
            return CvoError("out of memory", _MORE_MEMORY)
        case RuntimeError(args=("can't start new thread",)):
            return CvoError("out of memory or threads: cannot start a thread", _MORE_MEMORY)
        case ImportError() if "failed to map segment" in str(error):
            return CvoError(f"out of memory: cannot load {error.name}", _MORE_MEMORY)
    return None
