"""`cvo test`"""

import re
import signal
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path

import click

from cvo.cli import options
from cvo.cli.options.manifest_selection import ContentFlags, component_options
from cvo.cli.options.types import PATH, PATH_TEXT, Number, stacked, suggest
from cvo.cli.render.printing import print_json
from cvo.errors import CvoError, UsageError
from cvo.payload.options import LoadOptions
from cvo.testenv.binaries import VERSIONS
from cvo.testing.runtime.config_file import FILE, Config, ImageMapping, ReleaseConfig, read_config
from cvo.testing.runtime.map_images import SOLE_IMAGE
from cvo.testing.runtime.providers import ClusterChoice
from cvo.testing.suite.junit import as_junit
from cvo.testing.suite.run import Suite
from cvo.text import one_line


@click.command()
@click.option(
    "--from",
    "old",
    type=PATH_TEXT,
    metavar="PATH",
    help="The old version: a checkout, or all that --payload takes.",
)
@click.option("--to", "new", type=PATH_TEXT, metavar="PATH", help="The new one.")
@click.option(
    "--sample",
    type=PATH,
    multiple=True,
    metavar="PATH",
    help="Custom resources, to create under the old version.",
)
@options.run
@click.option("--run-from", multiple=True, metavar="[IMAGE=]COMMAND", help="For the old release.")
@click.option("--run-to", multiple=True, metavar="[IMAGE=]COMMAND", help="For the new release.")
@click.option(
    "--add", type=PATH_TEXT, multiple=True, metavar="PATH", help="More manifests, sought in each checkout."
)
@click.option(
    "--given", type=PATH, multiple=True, metavar="PATH", help="Objects to create first, status included."
)
@click.option("--from-version", metavar="X.Y.Z", help="Default: its own, or 1.0.0.")
@click.option("--to-version", metavar="X.Y.Z", help="Default: its own, or the next minor.")
@stacked(*component_options)
@click.option("--namespace", "-n", metavar="NAME", help="For manifests and samples with none.")
@click.option(
    "--cluster",
    default="local",
    metavar="WHICH",
    shell_complete=suggest("local", "kind"),
    help="local, kind, or context:NAME.",
)
@click.option(
    "--kubernetes",
    metavar="1.MINOR",
    shell_complete=suggest(*VERSIONS),
    help="The cluster's version, from 1.29 to 1.34.",
)
@click.option("--keep", is_flag=True, help="Leave the cluster up, to look at.")
@click.option(
    "--isolate/--host-network",
    default=None,
    help="Give each pod a network and mounts of its own, and probe it. Default: with samples or components.",
)
@click.option("--config", type=PATH, metavar="FILE", help="Default: cvo-test.toml, if it exists.")
@click.option("--skip", multiple=True, metavar="STEP", help="Leave out a step, such as rollback.")
@click.option("--scale", type=Number(0.01, 1000), default=1, metavar="N", help="Multiplies every threshold.")
@click.option("--single-node", is_flag=True, help="Waive short losses of health during the update.")
@click.option("--junit", type=PATH, metavar="FILE", help="Write a case for each operator and rule.")
@click.option(
    "--artifacts", type=PATH, default="cvo-artifacts", metavar="DIR", help="Where a failure leaves its files."
)
@options.output
def test(
    old: str | None,
    new: str | None,
    sample: tuple[Path, ...],
    run: tuple[str, ...],
    run_from: tuple[str, ...],
    run_to: tuple[str, ...],
    add: tuple[str, ...],
    given: tuple[Path, ...],
    from_version: str | None,
    to_version: str | None,
    recursive: bool,
    values: tuple[Path, ...],
    sets: tuple[str, ...],
    release_name: str | None,
    namespace: str | None,
    cluster: str,
    kubernetes: str | None,
    keep: bool,
    isolate: bool | None,
    config: Path | None,
    skip: tuple[str, ...],
    scale: float,
    single_node: bool,
    junit: Path | None,
    artifacts: Path,
    output: options.Format,
) -> None:
    """Find what an update of an operator would break."""
    began = time.monotonic()
    stored = read_config(config or Path(FILE)) if config or Path(FILE).exists() else Config()
    choice = ClusterChoice(cluster, kubernetes or (None if ":" in cluster else stored.kubernetes), keep)
    if cluster != "local" and (run or run_from or run_to):
        raise UsageError("--run, --run-from and --run-to are for the local cluster; elsewhere the images run")
    settings = replace(
        stored,
        old=_side(stored.old, old, from_version, run_from),
        new=_side(stored.new, new, to_version, run_to),
        runs=(*stored.runs, *map(_mapped, run)),
        add=(*stored.add, *((pattern, Path()) for pattern in add)),
        given=(*stored.given, *given),
        skip=(*stored.skip, *skip),
        single_node=single_node or stored.single_node,
        samples=_add_paths(stored.samples, sample),
        isolate=stored.isolate if isolate is None else isolate,
    )
    content = ContentFlags(
        "",
        namespace=namespace or stored.namespace,
        recursive=recursive or stored.recursive,
        values=(*stored.values, *values),
        sets=(*stored.sets, *sets),
        release_name=release_name or stored.release_name,
    )
    if settings.old.payload == settings.new.payload == "-":
        raise UsageError("only one of --from and --to can be standard input")

    def log(text: str) -> None:
        print(f"{time.monotonic() - began:5.1f}s {one_line(text)}", file=sys.stderr)

    if junit:
        _write(junit, "")  # A bad path is found now, and an earlier result cannot pass for this one.
        if junit.is_file() and not junit.is_symlink():
            junit.unlink()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        sources = _source(settings.old, "--from", content), _source(settings.new, "--to", content)
        result = Suite(settings, sources, choice, scale, artifacts, log).run()
    except KeyboardInterrupt:
        raise CvoError("interrupted; nothing was left running") from None
    if junit:
        _write(junit, as_junit(result.verdicts, time.monotonic() - began))
    if output is options.Format.JSON:
        print_json(
            {"passed": not result.failed, "verdicts": [asdict(verdict) for verdict in result.verdicts]}
        )
    print(result.text, file=sys.stderr if output is options.Format.JSON else sys.stdout)
    log("Failed" if result.failed else "Passed")
    if result.failed:
        sys.exit(1)


def _side(
    stored: ReleaseConfig, payload: str | None, version: str | None, runs: tuple[str, ...]
) -> ReleaseConfig:
    chosen = (*stored.runs, *map(_mapped, runs))
    return replace(stored, payload=payload or stored.payload, version=version or stored.version, runs=chosen)


def _add_paths(stored: tuple[Path, ...], flagged: tuple[Path, ...]) -> tuple[Path, ...]:
    """A flag may repeat what the configuration file says."""
    known = {path.resolve() for path in stored}
    return (*stored, *(path for path in flagged if path.resolve() not in known))


def _source(side: ReleaseConfig, flag: str, content: ContentFlags) -> LoadOptions:
    if side.payload is None:
        raise UsageError(f"{flag} is needed", "It names manifests, a kustomization, a chart, or a release.")
    return replace(content, payload=side.payload, version=side.version).load_options()


def _mapped(text: str) -> ImageMapping:
    named = re.fullmatch(r"(\w[-\w.:/@]*)=(.*)", text, re.DOTALL)
    return ImageMapping(named[1], named[2], Path()) if named else ImageMapping(SOLE_IMAGE, text, Path())


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
