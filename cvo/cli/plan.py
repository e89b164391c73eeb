"""`cvo plan`"""

from enum import StrEnum
from typing import Annotated

import typer

from cvo.cli import options
from cvo.cli.output import print_json, print_warning


class PlanMode(StrEnum):
    INSTALL = "install"
    UPDATE = "update"
    RECONCILE = "reconcile"


class PlanFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    DOT = "dot"


def plan(
    payload: options.PayloadPath,
    mode: Annotated[PlanMode, typer.Option(help="The kind of pass to show.")] = PlanMode.UPDATE,
    install_order: options.Order = options.InstallOrder.PARALLEL,
    version: options.Version = None,
    release_image: options.ReleaseImage = None,
    namespace: options.Namespace = None,
    profile: options.Profile = None,
    exclude: options.Exclude = None,
    feature_set: options.FeatureSet = None,
    feature_gates: options.FeatureGates = None,
    capabilities: options.Capabilities = None,
    unmanaged: options.Unmanaged = None,
    output: Annotated[
        PlanFormat, typer.Option("--output", "-o", help="dot is for Graphviz.")
    ] = PlanFormat.TEXT,
) -> None:
    """Show the order in which a release is applied. Needs no cluster."""
    from cvo import graph
    from cvo.cli import plan_formats
    from cvo.payload.contents import choose
    from cvo.payload.inclusion import Selection

    chosen = options.choices(
        payload,
        version,
        release_image,
        namespace,
        profile,
        exclude,
        feature_set,
        feature_gates,
        capabilities,
        unmanaged,
    )
    contents = choose(chosen.load(), chosen.over(Selection()))
    for warning in contents.warnings:
        print_warning(warning)
    by_levels = install_order is options.InstallOrder.LEVELS
    ordered = graph.order(contents, graph.Mode(mode.value), install_by_levels=by_levels)
    if output is PlanFormat.JSON:
        print_json(plan_formats.as_json(ordered))
    elif output is PlanFormat.DOT:
        print(plan_formats.as_dot(ordered))
    else:
        print(plan_formats.as_text(contents, ordered, graph.Mode(mode.value)))
