"""`cvo start`"""

import asyncio
import gc
from dataclasses import replace
from pathlib import Path

import click

from cvo.cli import options
from cvo.cli.options import parse_values, release_name
from cvo.cli.options.connection import connection_options
from cvo.cli.options.keyrings import KeyringFlags, keyring_options
from cvo.cli.options.manifest_selection import ContentFlags, content_options, release_image
from cvo.cli.options.rollout import rollout_options
from cvo.cli.options.types import PATH
from cvo.cli.render.progress import line_writer
from cvo.cli.signals import stop_on_signal
from cvo.engine.bus import EventBus
from cvo.errors import CvoError, UsageError
from cvo.kube.connection_config import ConnectionOptions
from cvo.net.http import is_private
from cvo.operator.main import run_operator
from cvo.operator.server.tls import ListenOptions
from cvo.operator.settings import Settings, UpdateSettings
from cvo.status.decide_rollout import RolloutOptions
from cvo.status.spec import is_url
from cvo.updates.promql import Prometheus


@click.command()
@options.payload
@release_image
@release_name.for_payload
@connection_options
@click.option(
    "--listen",
    default="127.0.0.1:9099",
    metavar="HOST:PORT",
    help="For metrics and health. Empty serves nothing.",
)
@click.option("--serving-cert-file", type=PATH, metavar="FILE", help="Serve HTTPS. Read again on change.")
@click.option("--serving-key-file", type=PATH, metavar="FILE", help="That certificate's key.")
@click.option(
    "--self-signed", is_flag=True, help="Serve HTTPS with a throw-away certificate, until those exist."
)
@click.option("--update-service", metavar="URL", help="Default: the ClusterVersion's spec.upstream.")
@click.option("--enable-auto-update", is_flag=True, help="Take the highest recommended update unasked.")
@click.option("--allow-unsigned", is_flag=True, help="Accept updates that cannot be verified.")
@click.option("--metrics-url", metavar="URL", help="The Prometheus that evaluates updates' risks.")
@click.option(
    "--metrics-ca-bundle-file", type=PATH, metavar="FILE", help="Its authority. Default: the system's."
)
@click.option("--metrics-token-file", type=PATH, metavar="FILE", help="A bearer token for it.")
@click.option(
    "--lease-duration",
    envvar="CVO_LEASE_DURATION",
    show_envvar=True,
    metavar="DURATION",
    help="How long a dead leader holds up the next. Default: 137s.",
)
@click.option(
    "--resync",
    default="10m",
    metavar="DURATION",
    help="How often every object is read, whatever the watches say.",
)
@rollout_options
@keyring_options
@content_options(with_release_image=False)
@options.stream
def start(
    name: str | None,
    connection: ConnectionOptions,
    listen: str,
    serving_cert_file: Path | None,
    serving_key_file: Path | None,
    self_signed: bool,
    update_service: str | None,
    enable_auto_update: bool,
    allow_unsigned: bool,
    metrics_url: str | None,
    metrics_ca_bundle_file: Path | None,
    metrics_token_file: Path | None,
    lease_duration: str | None,
    resync: str,
    rollout: RolloutOptions,
    signing: KeyringFlags,
    content: ContentFlags,
    output: options.Format,
) -> None:
    """Run as the operator: apply a release, and keep it in place."""
    for flag, url in (("--update-service", update_service), ("--metrics-url", metrics_url)):
        if url and not is_url(url):
            raise UsageError(f"{flag} must be an http or https URL")
    if metrics_token_file and metrics_url and not is_private(metrics_url):
        raise UsageError(
            "--metrics-token-file needs an https --metrics-url: anyone on the way could read the token",
            "Use https, or leave out the token.",
        )
    prometheus = Prometheus(metrics_url or "", metrics_ca_bundle_file, metrics_token_file)
    signature = signing.check(content, connection, name, timeout=None)
    load_options = signature.load_options()
    settings = Settings(
        load_options,
        replace(rollout, timeout=None, verified_image=signature.verified_image),
        ListenOptions.parse(listen, serving_cert_file, serving_key_file, self_signed),
        _at_least("--resync", resync, 1),
        _at_least("--lease-duration", lease_duration, 4) if lease_duration else None,
        UpdateSettings(update_service or "", enable_auto_update, allow_unsigned, prometheus),
    )

    release = load_options.load()
    settings = replace(settings, ref=release_name.ref_of(name, release))

    async def run() -> None:
        gc.set_threshold(700, 10, 10)  # Python's default again: closed connections leave cycles behind.
        bus = EventBus(line_writer(as_json=output is options.Format.JSON))
        signature.report(bus, load_options)
        with bus.redactor.masking_errors():
            await run_operator(connection, release, settings, bus, stop_on_signal())

    try:
        asyncio.run(run())
    except KeyboardInterrupt:
        raise CvoError("interrupted, with the Lease still held") from None


def _at_least(flag: str, text: str, least: float) -> float:
    if (seconds := parse_values.seconds(flag, text)) < least:
        raise UsageError(f"{flag} must be at least {least}s")
    return seconds
