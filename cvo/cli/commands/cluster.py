"""`cvo cluster up`, `load` and `down`"""

import os
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import StrEnum
from pathlib import Path

import click
from rich import progress
from rich.console import Console

from cvo.cli import options
from cvo.cli.group import OrderedGroup
from cvo.cli.options import parse_values
from cvo.cli.options.types import PATH, OneOf, suggest
from cvo.cli.render.printing import print_json, print_warning
from cvo.errors import CvoError, UsageError
from cvo.testenv import kind, lifecycle
from cvo.testenv.binaries import VERSIONS, check_minor, find_programs
from cvo.testenv.conda import OnProgress
from cvo.testenv.container_command import parse_runs
from cvo.testenv.isolation import check_isolation
from cvo.testenv.statedir import ClusterSettings, StateDir


class ProviderName(StrEnum):
    LOCAL = "local"
    KIND = "kind"


cluster = OrderedGroup("cluster", help="Start and stop a throw-away cluster.")

_name = click.option(
    "--name",
    default="default",
    metavar="NAME",
    shell_complete=lambda _context, _option, typed: [n for n in StateDir.names() if n.startswith(typed)],
    help="To have several at once.",
)


@cluster.command()
@_name
@click.option(
    "--provider",
    type=OneOf(ProviderName),
    default="local",
    help="local needs no container engine and no root.",
)
@click.option(
    "--kubernetes",
    metavar="MINOR",
    shell_complete=suggest(*VERSIONS),
    help=f"From {min(VERSIONS)} to {max(VERSIONS)}. Default: the newest, or on kind its node image's.",
)
@click.option(
    "--kubeconfig", type=PATH, metavar="FILE", help="A new file to write the kubeconfig to, as well."
)
@click.option(
    "--simulate-operators", is_flag=True, help="ClusterOperators report once their workloads have rolled out."
)
@click.option(
    "--operator-delay",
    default="0",
    metavar="DURATION",
    help="The least time that each operator takes. Implies --simulate-operators.",
)
@options.run
@click.option("--isolate", is_flag=True, help="local: give each pod that runs its own network and mounts.")
@click.option("--node-image", metavar="IMAGE", help="kind: default CVO_KIND_NODE_IMAGE, else kind's own.")
@click.option(
    "--kind-config", type=PATH, metavar="FILE", help="kind: its configuration. Default: CVO_KIND_CONFIG."
)
@click.option("--load", multiple=True, metavar="IMAGE", help="kind: copy a local image in. May be repeated.")
@options.output
def up(
    name: str,
    provider: ProviderName,
    kubernetes: str | None,
    kubeconfig: Path | None,
    simulate_operators: bool,
    operator_delay: str,
    run: tuple[str, ...],
    isolate: bool,
    node_image: str | None,
    kind_config: Path | None,
    load: tuple[str, ...],
    output: options.Format,
) -> None:
    """Start a real control plane on loopback with a simulated node, or a kind cluster.

    Prints a line for the shell: eval "$(cvo cluster up)"
    """
    on_kind = provider is ProviderName.KIND
    if on_kind and run:
        raise UsageError("--run is for the local provider", "kind runs the images themselves: use --load.")
    for flag, given in (("--node-image", node_image), ("--kind-config", kind_config), ("--load", load)):
        if given and not on_kind:
            raise UsageError(f"{flag} is for kind", "Add --provider kind.")
    state_dir, delay = StateDir.named(name), parse_values.seconds("--operator-delay", operator_delay)
    minor = None if kubernetes is None else check_minor(kubernetes)
    exported = str(kubeconfig.absolute()) if kubeconfig else None
    if isolate and not run:
        raise UsageError("--isolate is for the pods that --run starts", "Add --run IMAGE=COMMAND.")
    runs = {image: replace(command, isolated=isolate) for image, command in parse_runs(run).items()}
    if isolate:
        check_isolation("Leave out --isolate")
    settings = ClusterSettings(simulate_operators or delay > 0, delay, exported=exported, runs=runs)
    programs = None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if on_kind:
            _log(f'Starting the cluster "{name}" with kind. The first time, it may pull its node image.')
            path = lifecycle.up_kind(state_dir, settings, node_image, kind_config, load, kubernetes=minor)
        else:
            with _download_progress() as on_progress:
                programs = find_programs(on_progress, kubernetes=minor)
            _log(
                f'Starting the cluster "{name}": etcd, kube-apiserver and kube-controller-manager on loopback'
            )
            path = lifecycle.up_local(state_dir, programs, settings)
    except KeyboardInterrupt:
        raise CvoError("interrupted; nothing was left running") from None
    _log(f"Ready. End it with `cvo cluster down{'' if name == 'default' else f' --name {name}'}`.")
    if output is options.Format.JSON:
        paths = {"kubeconfig": path, "folder": state_dir.path, "programs": programs}
        print_json({"name": name, "provider": provider} | {k: v and str(v) for k, v in paths.items()})
        return
    if sys.stdout.isatty():
        _log("This shell does not use it until you run:")
    print(f"export KUBECONFIG={shlex.quote(str(path))}")
    if programs and os.access(programs / "kubectl", os.X_OK):
        print(f'export PATH="$PATH":{shlex.quote(str(programs))}')


@cluster.command()
@click.argument("images", nargs=-1, required=True, metavar="IMAGE...")
@_name
def load(images: tuple[str, ...], name: str) -> None:
    """Copy images from the container engine to a kind cluster's nodes."""
    kind_name = StateDir.named(name).kind_name()
    if not kind_name:
        raise UsageError(
            f'there is no kind cluster "{name}"', "Start one with `cvo cluster up --provider kind`."
        )
    kind.check_images(kind.find_engine(), images)
    kind.load(kind_name, images)
    _log(f"Loaded {', '.join(images)}.")


@cluster.command()
@_name
@click.option(
    "--provider",
    type=OneOf(ProviderName),
    expose_value=False,
    help="Not needed: a cluster remembers its provider.",
)
def down(name: str) -> None:
    """Stop a cluster and delete all its data."""
    state_dir = StateDir.named(name)
    for pattern in state_dir.never_run():
        print_warning(f"--run {pattern} matched no container")
    if lifecycle.down(state_dir):
        _log(f'Removed the cluster "{name}".')
        return
    others = StateDir.names()
    _log(f'There is no cluster "{name}".' + (f" Those that exist: {', '.join(others)}." if others else ""))


def _log(text: str) -> None:
    print(text, file=sys.stderr)


@contextmanager
def _download_progress() -> Iterator[OnProgress]:
    columns = (
        progress.TextColumn("Fetching {task.description}"),
        progress.BarColumn(),
        progress.DownloadColumn(),
    )
    bars = progress.Progress(*columns, console=Console(stderr=True), disable=not sys.stderr.isatty())
    tasks: dict[str, progress.TaskID] = {}

    def on_progress(package: str, done: int, size: int) -> None:
        if package not in tasks:
            bars.start()
            tasks[package] = bars.add_task(package, total=size)
            if bars.disable:
                _log(f"Fetching {package} ({size / 1e6:.0f} MB), once")
        bars.update(tasks[package], completed=done)

    try:
        yield on_progress
    finally:
        if tasks:
            bars.stop()
