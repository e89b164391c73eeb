"""`cvo lint`"""

from typing import Annotated

import typer

from cvo.cli import options
from cvo.cli.output import print_json


def lint(
    payload: options.PayloadPath,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 for warnings too.")] = False,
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
    output: options.Output = options.Format.TEXT,
) -> None:
    """Find what would make a release fail or hang. Needs no cluster."""
    from cvo.lint.findings import Severity
    from cvo.lint.listing import as_text
    from cvo.lint.rules import check
    from cvo.lint.subject import load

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
    subject = load(chosen, install_by_levels=install_order is options.InstallOrder.LEVELS)
    findings = check(subject)
    if output is options.Format.JSON:
        print_json({"findings": [finding.as_json() for finding in findings]})
    else:
        print(as_text(findings, len(subject.payload.tasks)))
    if any(strict or finding.severity is Severity.ERROR for finding in findings):
        raise typer.Exit(1)
