"""`cvo plan`"""

from enum import StrEnum

import click

from cvo.cli import options
from cvo.cli.options.contents import ContentFlags, content_options
from cvo.cli.options.rollout import install_order
from cvo.cli.options.types import OneOf
from cvo.cli.render.console import print_json, print_warning


class PlanMode(StrEnum):
    INSTALL = "install"
    UPDATE = "update"
    RECONCILE = "reconcile"


class PlanFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    DOT = "dot"


@options.payload
@click.option("--mode", type=OneOf(PlanMode), default="update", help="The kind of pass to show.")
@install_order
@content_options()
@click.option("--output", "-o", type=OneOf(PlanFormat), default="text", help="dot is for Graphviz.")
def plan(mode: PlanMode, by_levels: bool, content: ContentFlags, output: PlanFormat) -> None:
    """Show the order in which a release is applied. Needs no cluster."""
    from cvo.cli.render import plan
    from cvo.payload.inclusion import Selection
    from cvo.payload.selection import select
    from cvo.plan import graph

    chosen = content.choices()
    contents = select(chosen.load(), chosen.over(Selection()))
    for warning in contents.warnings:
        print_warning(warning)
    ordered = graph.order(contents, graph.Mode(mode.value), install_by_levels=by_levels)
    if output is PlanFormat.JSON:
        print_json(plan.as_json(ordered))
    elif output is PlanFormat.DOT:
        print(plan.as_dot(ordered))
    else:
        print(plan.as_text(contents, ordered, graph.Mode(mode.value)))
