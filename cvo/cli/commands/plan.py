"""`cvo plan`"""

from enum import StrEnum

import click

from cvo.cli import options
from cvo.cli.options.manifest_selection import ContentFlags, content_options
from cvo.cli.options.types import OneOf
from cvo.cli.render.plan import as_dot, as_json, as_text
from cvo.cli.render.printing import print_json, print_warning
from cvo.payload.exclusion_rules import Selection
from cvo.payload.selected_payload import select
from cvo.plan.graph import Mode
from cvo.plan.model import Plan


class PlanFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    DOT = "dot"


@click.command()
@options.payload
@click.option("--mode", type=OneOf(Mode), default="update", help="The kind of rollout to show.")
@options.install_order
@options.wait_for
@content_options()
@click.option("--output", "-o", type=OneOf(PlanFormat), default="text", help="dot is for Graphviz.")
def plan(
    mode: Mode,
    install_by_levels: bool | None,
    wait_for_all: bool | None,
    content: ContentFlags,
    output: PlanFormat,
) -> None:
    """Show the order in which a release is applied. Needs no cluster."""
    load_options = content.load_options()
    contents = select(
        load_options.load_offline(installing=mode is Mode.INSTALL), load_options.over(Selection())
    )
    for warning in contents.warnings:
        print_warning(warning)
    ordered = Plan.of(contents, mode, install_by_levels=install_by_levels, wait_for_all=wait_for_all)
    if output is PlanFormat.JSON:
        print_json(as_json(ordered.graph))
    elif output is PlanFormat.DOT:
        print(as_dot(ordered.graph))
    else:
        print(as_text(ordered))
