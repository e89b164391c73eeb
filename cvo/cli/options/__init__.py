"""The single options that several commands share."""

from enum import StrEnum
from pathlib import Path

import click

from cvo.cli.options.types import PATH, PATH_TEXT, Decorator, OneOf, if_given


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def _output(help: str) -> Decorator:
    return click.option("--output", "-o", type=OneOf(Format), default="text", help=help)


def output_file(help: str, default: str | None = None) -> Decorator:
    def check(_context: click.Context, _option: click.Parameter, path: str | None) -> Path | None:
        if path in tuple(Format):
            raise click.BadParameter(f"here it names a file, not a format. For that name, write ./{path}.")
        return None if path is None else Path(path)

    return click.option(
        "--output", "-o", type=PATH_TEXT, default=default, metavar="FILE", callback=check, help=help
    )


output = _output("json is for programs.")
stream = _output("json streams the events to stdout, one a line.")
payload = click.option(
    "--payload",
    type=PATH_TEXT,
    required=True,
    metavar="PATH",
    help="A folder of manifests or with cvo.toml, a file, -, a chart, a kustomization, a tar archive, "
    "or a release image or chart at oci://.",
)
archive = click.option(
    "--from", "archive", type=PATH, metavar="ARCHIVE", help="Read what `cvo gather` wrote, not a cluster."
)
run = click.option(
    "--run",
    multiple=True,
    metavar="IMAGE=COMMAND",
    help="local: run that image's containers as this command, which may use {kubeconfig}, {namespace} "
    "and {port}. May be repeated.",
)
install_order = click.option(
    "--install-order",
    "install_by_levels",
    type=click.Choice(["parallel", "levels"]),
    default="parallel",
    callback=if_given("levels"),
    help="levels orders an install like an update, and is the default for components.",
)
wait_for = click.option(
    "--wait-for",
    "wait_for_all",
    type=click.Choice(["workloads", "all"]),
    default="workloads",
    callback=if_given("all"),
    help="all, the default for components, also waits for custom resources, claims, APIServices and pods.",
)
