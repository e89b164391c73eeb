"""`cvo test`"""

import re
import signal
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cvo.cli import options
from cvo.cli.output import print_json
from cvo.errors import CvoError, UsageError
from cvo.text import one_line

if TYPE_CHECKING:
    from cvo.testing.config import Mapped, Side


def test(
    old: Annotated[
        Path | None, options.option("--from", metavar="DIR", help="The old manifests/, checkout or release.")
    ] = None,
    new: Annotated[Path | None, options.option("--to", metavar="DIR", help="The new one.")] = None,
    run: options.Run = None,
    run_from: Annotated[
        list[str] | None, options.option("--run-from", metavar="[IMAGE=]COMMAND", help="For the old release.")
    ] = None,
    run_to: Annotated[
        list[str] | None, options.option("--run-to", metavar="[IMAGE=]COMMAND", help="For the new release.")
    ] = None,
    add: Annotated[
        list[str] | None,
        options.option("--add", metavar="PATH", help="More manifests, sought in each checkout."),
    ] = None,
    given: Annotated[
        list[Path] | None,
        options.option("--given", metavar="PATH", help="Objects to create first, status included."),
    ] = None,
    from_version: Annotated[
        str | None, options.option("--from-version", metavar="X.Y.Z", help="Default: its own, or 1.0.0.")
    ] = None,
    to_version: Annotated[
        str | None,
        options.option("--to-version", metavar="X.Y.Z", help="Default: its own, or the next minor."),
    ] = None,
    cluster: Annotated[str, typer.Option(metavar="WHICH", help="local, kind, or context:NAME.")] = "local",
    config: Annotated[
        Path | None, options.option("--config", metavar="FILE", help="Default: cvo-test.toml, if it exists.")
    ] = None,
    skip: Annotated[
        list[str] | None,
        options.option("--skip", metavar="STEP", help="Leave out a fault, or fresh-install."),
    ] = None,
    scale: Annotated[
        float, typer.Option(metavar="N", min=0.01, max=1000, help="Multiplies every threshold.")
    ] = 1,
    single_node: Annotated[
        bool, typer.Option("--single-node", help="Waive short losses of health during the update.")
    ] = False,
    junit: Annotated[
        Path | None,
        options.option("--junit", metavar="FILE", help="Write a case for each operator and rule."),
    ] = None,
    artifacts: Annotated[Path, typer.Option(metavar="DIR", help="Where a failure leaves its files.")] = Path(
        "cvo-artifacts"
    ),
    output: options.Output = options.Format.TEXT,
) -> None:
    """Check an operator's install and update against the contract."""
    from cvo.testing.command import run_test
    from cvo.testing.config import FILE, Config, read_config
    from cvo.testing.junit import as_junit
    from cvo.testing.providers import check_choice

    began = time.monotonic()
    check_choice(cluster)
    if cluster != "local" and (run or run_from or run_to):
        raise UsageError("--run, --run-from and --run-to are for the local cluster; elsewhere the images run")
    stored = read_config(config or Path(FILE)) if config or Path(FILE).exists() else Config()
    settings = replace(
        stored,
        old=_side(stored.old, old, from_version, run_from),
        new=_side(stored.new, new, to_version, run_to),
        runs=(*stored.runs, *map(_mapped, run or ())),
        add=(*stored.add, *((pattern, Path()) for pattern in add or ())),
        given=(*stored.given, *(given or ())),
        skip=(*stored.skip, *(skip or ())),
        single_node=single_node or stored.single_node,
    )

    def say(text: str) -> None:
        print(f"{time.monotonic() - began:5.1f}s {one_line(text)}", file=sys.stderr)

    if junit:
        _write(junit, "")  # A bad path is found now, and an earlier result cannot pass for this one.
        if junit.is_file() and not junit.is_symlink():
            junit.unlink()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        result = run_test(settings, cluster, scale, artifacts, say)
    except KeyboardInterrupt:
        raise CvoError("interrupted; nothing was left running") from None
    if junit:
        _write(junit, as_junit(result.verdicts, time.monotonic() - began))
    if output is options.Format.JSON:
        print_json(
            {"passed": not result.failed, "verdicts": [asdict(verdict) for verdict in result.verdicts]}
        )
    print(result.text, file=sys.stderr if output is options.Format.JSON else sys.stdout)
    say("Failed" if result.failed else "Passed")
    if result.failed:
        raise typer.Exit(1)


def _side(stored: "Side", folder: Path | None, version: str | None, runs: list[str] | None) -> "Side":
    chosen = (*stored.runs, *map(_mapped, runs or ()))
    return replace(stored, folder=folder or stored.folder, version=version or stored.version, runs=chosen)


def _mapped(text: str) -> "Mapped":
    from cvo.testing.config import Mapped
    from cvo.testing.runs import SOLE_IMAGE

    named = re.fullmatch(r"(\w[-\w.:/@]*)=(.*)", text, re.DOTALL)
    return Mapped(named[1], named[2], Path()) if named else Mapped(SOLE_IMAGE, text, Path())


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
