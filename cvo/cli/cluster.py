"""`cvo cluster up` and `down`"""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cvo.cli import options
from cvo.cli.output import print_json
from cvo.errors import CvoError

if TYPE_CHECKING:
    from cvo.cluster.binaries import OnProgress

app = typer.Typer(help="Start and stop a throw-away cluster.", no_args_is_help=True, rich_markup_mode=None)


class Provider(StrEnum):
    LOCAL = "local"


Name = Annotated[str, typer.Option(help="To have several at once.")]
ProviderOption = Annotated[Provider, typer.Option(help="local needs no container engine and no root.")]


@app.command()
def up(
    name: Name = "default",
    provider: ProviderOption = Provider.LOCAL,
    kubeconfig: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new file to write the kubeconfig to, as well.")
    ] = None,
    simulate_operators: Annotated[
        bool,
        typer.Option(
            "--simulate-operators", help="ClusterOperators report once their workloads have rolled out."
        ),
    ] = False,
    operator_delay: Annotated[
        str, typer.Option(metavar="DURATION", help="The least time that each simulated operator takes.")
    ] = "0",
    output: options.Output = options.Format.TEXT,
) -> None:
    """Start a real control plane on loopback, with a simulated node.

    Prints a line for the shell: eval "$(cvo cluster up)"
    """
    from cvo.cluster import local
    from cvo.cluster.binaries import find_programs
    from cvo.cluster.folder import ClusterFolder, Settings

    folder, delay = ClusterFolder.named(name), options.seconds("--operator-delay", operator_delay)
    exported = str(kubeconfig.absolute()) if kubeconfig else None
    try:
        with _download_progress() as on_progress:
            programs = find_programs(on_progress)
        _say(f'Starting the cluster "{name}": etcd, kube-apiserver and kube-controller-manager on loopback')
        path = local.up(folder, programs, Settings(simulate_operators or delay > 0, delay, exported=exported))
    except KeyboardInterrupt:
        raise CvoError("interrupted; nothing was left running") from None
    _say(f"Ready. End it with `cvo cluster down{'' if name == 'default' else f' --name {name}'}`.")
    if output is options.Format.JSON:
        print_json(
            {"name": name, "kubeconfig": str(path), "folder": str(folder.path), "programs": str(programs)}
        )
        return
    print(f"export KUBECONFIG={shlex.quote(str(path))}")
    if os.access(programs / "kubectl", os.X_OK):
        print(f'export PATH="$PATH":{shlex.quote(str(programs))}')


@app.command()
def down(name: Name = "default", provider: ProviderOption = Provider.LOCAL) -> None:
    """Stop a cluster and delete all its data."""
    from cvo.cluster import local
    from cvo.cluster.folder import ClusterFolder

    folder = ClusterFolder.named(name)
    if local.down(folder):
        _say(f'Removed the cluster "{name}".')
        return
    others = sorted(path.name for path in folder.path.parent.glob("*"))
    _say(f'There is no cluster "{name}".' + (f" For --name: {', '.join(others)}." if others else ""))


def _say(text: str) -> None:
    print(text, file=sys.stderr)


@contextmanager
def _download_progress() -> Iterator["OnProgress"]:
    from rich import progress
    from rich.console import Console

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
                _say(f"Fetching {package} ({size / 1e6:.0f} MB), once")
        bars.update(tasks[package], completed=done)

    try:
        yield on_progress
    finally:
        if tasks:
            bars.stop()
