"""`cvo diff`"""

import asyncio
import os
import sys
from pathlib import Path

import click

from cvo.cli import options
from cvo.cli.options.contents import ContentFlags, content_options
from cvo.cli.render.console import print_json, print_warning
from cvo.cli.render.diff import as_json, as_text
from cvo.engine.diff import diff_release
from cvo.engine.passes import Options
from cvo.kube.credentials import ConnectionOptions


@click.command()
@options.payload
@options.kubeconfig
@options.context
@click.option("--stand-ins", is_flag=True, help="As `apply --stand-ins` would.")
@click.option("--prune", is_flag=True, help="Count what `apply --prune` would delete.")
@click.option("--force", is_flag=True, help="As `apply --force` would.")
@options.install_order
@click.option("--brief", is_flag=True, help="Name the changes, without their diffs.")
@content_options()
@options.output
def diff(
    kubeconfig: Path | None,
    context: str | None,
    stand_ins: bool,
    prune: bool,
    force: bool,
    by_levels: bool,
    brief: bool,
    content: ContentFlags,
    output: options.Format,
) -> None:
    """Show what applying a release would change. Writes nothing; exits 1 if anything would."""
    load_options = content.load_options()
    release = load_options.load()

    settings = Options(force=force, stand_ins=stand_ins, install_by_levels=by_levels, prune=prune)
    result = asyncio.run(
        diff_release(ConnectionOptions(kubeconfig, context), load_options, release, settings)
    )
    if output is options.Format.JSON:
        print_json(as_json(result))
    else:
        for warning in result.warnings:
            print_warning(warning)
        colour = sys.stdout.isatty() and os.environ.get("TERM") != "dumb" and not os.environ.get("NO_COLOR")
        print(as_text(result, colour=colour, brief=brief))
    if result.differs:
        sys.exit(1)
