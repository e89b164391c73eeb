"""`cvo diff`"""

import os
import sys
from typing import Annotated

import typer

from cvo.cli import options
from cvo.cli.output import print_json, print_warning


def diff(
    payload: options.PayloadPath,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    stand_ins: Annotated[bool, typer.Option("--stand-ins", help="As `apply --stand-ins` would.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Count what `apply --prune` would delete.")] = False,
    force: Annotated[bool, typer.Option("--force", help="As `apply --force` would.")] = False,
    install_order: options.Order = options.InstallOrder.PARALLEL,
    brief: Annotated[bool, typer.Option("--brief", help="Name the changes, without their diffs.")] = False,
    version: options.Version = None,
    release_image: options.ReleaseImage = None,
    namespace: options.Namespace = None,
    profile: options.Profile = None,
    exclude: options.Exclude = None,
    feature_set: options.FeatureSet = None,
    feature_gates: options.FeatureGates = None,
    capabilities: options.Capabilities = None,
    unmanaged: options.Unmanaged = None,
    output: options.Output = options.Format.TEXT,
) -> None:
    """Show what applying a release would change. Writes nothing; exits 1 if anything would."""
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
    release = chosen.load()

    import asyncio

    from cvo.cli import diff_formats
    from cvo.kube.credentials import Access
    from cvo.sync.passes import Options
    from cvo.sync.preview import preview

    by_levels = install_order is options.InstallOrder.LEVELS
    settings = Options(force=force, stand_ins=stand_ins, install_by_levels=by_levels, prune=prune)
    result = asyncio.run(preview(Access(kubeconfig, context), chosen, release, settings))
    if output is options.Format.JSON:
        print_json(diff_formats.as_json(result))
    else:
        for warning in result.warnings:
            print_warning(warning)
        colour = sys.stdout.isatty() and os.environ.get("TERM") != "dumb" and not os.environ.get("NO_COLOR")
        print(diff_formats.as_text(result, colour=colour, brief=brief))
    if result.differs:
        raise typer.Exit(1)
