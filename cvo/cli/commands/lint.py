"""`cvo lint`"""

import sys
from dataclasses import replace

import click

from cvo.cli import options
from cvo.cli.options.manifest_selection import ContentFlags, content_options
from cvo.cli.options.types import PATH_TEXT
from cvo.cli.render.lint import as_text
from cvo.cli.render.printing import print_json
from cvo.errors import UsageError
from cvo.lint.context import LintContext
from cvo.lint.findings import FindingLevel
from cvo.lint.rules import check
from cvo.payload.exclusion_rules import Selection
from cvo.payload.secret_manifests import hide_payload_secrets
from cvo.payload.selected_payload import Payload, select
from cvo.redact import Redactor


@click.command()
@options.payload
@click.option(
    "--from",
    "old",
    type=PATH_TEXT,
    metavar="OLD",
    help="An earlier release, in any form that --payload takes. Finds unsafe changes to its CRDs.",
)
@click.option("--strict", is_flag=True, help="Exit 1 for warnings too.")
@options.install_order
@content_options()
@options.output
def lint(
    old: str | None,
    strict: bool,
    install_by_levels: bool | None,
    content: ContentFlags,
    output: options.Format,
) -> None:
    """Find what would make a release fail or hang. Needs no cluster."""
    if old == content.payload == "-":
        raise UsageError("only one of --from and --payload can read standard input")
    context = LintContext(content.load_options(), install_by_levels=install_by_levels)
    earlier = None if old is None else _load_earlier(old, content)
    redactor = Redactor()
    for rendering in context.renderings:
        hide_payload_secrets(redactor, rendering.payload)
    if earlier:
        hide_payload_secrets(redactor, earlier)
    findings = redactor.scrub(check(context, earlier))
    if output is options.Format.JSON:
        print_json({"findings": [finding.as_json() for finding in findings]})
    else:
        print(as_text(findings, len(context.payload.tasks)))
    if any(strict or finding.severity is FindingLevel.ERROR for finding in findings):
        sys.exit(1)


def _load_earlier(source: str, content: ContentFlags) -> Payload:
    """With the flags that choose contents, but not those that name the new release."""
    try:
        flags = replace(content, payload=source, version=None, release_image=None, unmanaged=())
        load_options = flags.load_options()
        return select(load_options.load_offline(installing=True), load_options.over(Selection()))
    except UsageError as error:
        raise UsageError(f"in --from: {str(error).replace('--payload ', '')}", error.advice) from None
