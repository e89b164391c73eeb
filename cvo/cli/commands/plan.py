"""`cvo plan`"""

from enum import StrEnum

import click

from cvo.cli import options
from cvo.cli.options import until as until_option
from cvo.cli.options.manifest_selection import ContentFlags, content_options
from cvo.cli.options.types import OneOf
from cvo.cli.render.plan import as_dot, as_json, as_text, task_json
from cvo.cli.render.printing import print_json, print_warning
from cvo.payload.exclusion_rules import Selection
from cvo.payload.selected_payload import select
from cvo.plan.graph import Mode
from cvo.plan.model import Plan
from cvo.plan.stop import stop_at


class PlanFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    DOT = "dot"


@click.command()
@options.payload
@click.option("--mode", type=OneOf(Mode), default="update", help="The kind of rollout to show.")
@options.install_order
@until_option.option
@options.wait_for
@content_options()
@click.option("--output", "-o", type=OneOf(PlanFormat), default="text", help="dot is for Graphviz.")
def plan(
    mode: Mode,
    install_by_levels: bool | None,
    until: str | None,
    wait_for_all: bool | None,
    content: ContentFlags,
    output: PlanFormat,
) -> None:
    """Show the order in which a release is applied. Needs no cluster."""
    until_option.check_order(until, install_by_levels)
    install_by_levels = install_by_levels if until is None else True
    load_options = content.load_options()
    contents = select(
        load_options.load_offline(installing=mode is Mode.INSTALL), load_options.over(Selection())
    )
    for warning in contents.warnings:
        print_warning(warning)
    ordered = Plan.of(contents, mode, install_by_levels=install_by_levels, wait_for_all=wait_for_all)
    stop = None if until is None else stop_at(ordered, until)
    ordered = stop.plan if stop else ordered
    if output is PlanFormat.JSON:
        stopping = {"until": stop.level, "held": list(map(task_json, stop.held))} if stop else {}
        print_json(as_json(ordered.graph) | stopping)
    elif output is PlanFormat.DOT:
        print(as_dot(ordered.graph))
    else:
        print(as_text(ordered) + (f"\n\n{stop.description}" if stop else ""))
