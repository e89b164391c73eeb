"""`cvo lint`"""

import sys

import click

from cvo.cli import options
from cvo.cli.options.manifest_selection import ContentFlags, content_options
from cvo.cli.render.lint import as_text
from cvo.cli.render.printing import print_json
from cvo.lint.context import LintContext
from cvo.lint.findings import FindingLevel
from cvo.lint.rules import check
from cvo.payload.secret_manifests import hide_payload_secrets
from cvo.redact import Redactor


@click.command()
@options.payload
@click.option("--strict", is_flag=True, help="Exit 1 for warnings too.")
@options.install_order
@content_options()
@options.output
def lint(strict: bool, install_by_levels: bool | None, content: ContentFlags, output: options.Format) -> None:
    """Find what would make a release fail or hang. Needs no cluster."""
    context = LintContext(content.load_options(), install_by_levels=install_by_levels)
    redactor = Redactor()
    for rendering in context.renderings:
        hide_payload_secrets(redactor, rendering.payload)
    findings = redactor.scrub(check(context))
    if output is options.Format.JSON:
        print_json({"findings": [finding.as_json() for finding in findings]})
    else:
        print(as_text(findings, len(context.payload.tasks)))
    if any(strict or finding.severity is FindingLevel.ERROR for finding in findings):
        sys.exit(1)
