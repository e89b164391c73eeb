"""`cvo start`"""

from pathlib import Path
from typing import Annotated

import typer

from cvo.cli import options
from cvo.cli.options import option
from cvo.errors import CvoError, UsageError


def start(
    payload: options.PayloadPath,
    release_image: options.ReleaseImage = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="For metrics and health. Empty serves nothing.")
    ] = "127.0.0.1:9099",
    serving_cert_file: Annotated[
        Path | None, option("--serving-cert-file", metavar="FILE", help="Serve HTTPS. Read again on change.")
    ] = None,
    serving_key_file: Annotated[
        Path | None, option("--serving-key-file", metavar="FILE", help="That certificate's key.")
    ] = None,
    self_signed: Annotated[
        bool,
        typer.Option("--self-signed", help="Serve HTTPS with a throw-away certificate, until those exist."),
    ] = False,
    update_service: Annotated[
        str | None,
        option("--update-service", metavar="URL", help="Default: the ClusterVersion's spec.upstream."),
    ] = None,
    enable_auto_update: Annotated[
        bool, typer.Option("--enable-auto-update", help="Take the highest recommended update unasked.")
    ] = False,
    allow_unsigned: Annotated[
        bool, typer.Option("--allow-unsigned", help="Accept release images that cannot be verified.")
    ] = False,
    metrics_url: Annotated[
        str | None,
        option("--metrics-url", metavar="URL", help="The Prometheus that evaluates updates' risks."),
    ] = None,
    metrics_ca_bundle_file: Annotated[
        Path | None,
        option("--metrics-ca-bundle-file", metavar="FILE", help="Its authority. Default: the system's."),
    ] = None,
    metrics_token_file: Annotated[
        Path | None, option("--metrics-token-file", metavar="FILE", help="A bearer token for it.")
    ] = None,
    lease_duration: Annotated[
        str | None,
        option(
            "--lease-duration",
            metavar="DURATION",
            envvar="CVO_LEASE_DURATION",
            help="How long a dead leader holds up the next. Default: 137s.",
        ),
    ] = None,
    resync: Annotated[
        str,
        typer.Option(metavar="DURATION", help="How often every object is read, whatever the watches say."),
    ] = "10m",
    force: options.Force = False,
    stand_ins: options.StandIns = False,
    workers: options.Workers = None,
    install_order: options.Order = options.InstallOrder.PARALLEL,
    no_wait_workloads: options.NoWaitWorkloads = False,
    prune: options.Prune = False,
    version: options.Version = None,
    namespace: options.Namespace = None,
    profile: options.Profile = None,
    exclude: options.Exclude = None,
    feature_set: options.FeatureSet = None,
    feature_gates: options.FeatureGates = None,
    capabilities: options.Capabilities = None,
    unmanaged: options.Unmanaged = None,
    output: options.Stream = options.Format.TEXT,
) -> None:
    """Run as the operator: apply a release, and keep it in place."""
    import asyncio

    from cvo.cli.signals import stop_on_signal
    from cvo.cli.views import lines
    from cvo.kube.credentials import Access
    from cvo.operator.listening import Listening
    from cvo.operator.memory import economise
    from cvo.operator.resident import reside
    from cvo.operator.settings import Settings, Updates
    from cvo.status.spec import is_url
    from cvo.sync.passes import Options
    from cvo.updates.promql import Prometheus

    for flag, url in (("--update-service", update_service), ("--metrics-url", metrics_url)):
        if url and not is_url(url):
            raise UsageError(f"{flag} must be an http or https URL")
    prometheus = Prometheus(metrics_url or "", metrics_ca_bundle_file, metrics_token_file)
    by_levels = install_order is options.InstallOrder.LEVELS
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
    settings = Settings(
        chosen,
        Options(
            None, force, stand_ins, workers, by_levels, wait_workloads=not no_wait_workloads, prune=prune
        ),
        Listening.parse(listen, serving_cert_file, serving_key_file, self_signed),
        _at_least("--resync", resync, 1),
        _at_least("--lease-duration", lease_duration, 4) if lease_duration else None,
        Updates(update_service or "", enable_auto_update, allow_unsigned, prometheus),
    )

    async def run() -> None:
        release = chosen.load()
        economise()
        emit = lines(as_json=output is options.Format.JSON)
        await reside(Access(kubeconfig, context), release, settings, emit, stop_on_signal())

    try:
        asyncio.run(run())
    except KeyboardInterrupt:
        raise CvoError("interrupted, with the Lease still held") from None


def _at_least(flag: str, text: str, least: float) -> float:
    if (seconds := options.seconds(flag, text)) < least:
        raise UsageError(f"{flag} must be at least {least}s")
    return seconds
