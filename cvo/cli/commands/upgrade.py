"""`cvo upgrade`"""

import asyncio
import sys

import click

from cvo.cli import options
from cvo.cli.options import parse_values, payload_source, release_name
from cvo.cli.options.connection import connection_options
from cvo.cli.render.printing import print_json, print_table, print_warning
from cvo.errors import RefusedError, UsageError
from cvo.kube.client import Client, connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.kube.errors import KubeError
from cvo.kube.resources import CLUSTER_VERSIONS
from cvo.objects import Json, condition, dig, explanation, mappings
from cvo.redact import Redactor
from cvo.registry.errors import RegistryError
from cvo.registry.references import Reference
from cvo.state.live_secrets import hide_live_secrets
from cvo.state.names import ReleaseRef
from cvo.state.pauses import is_paused
from cvo.state.store import StateStore
from cvo.status.release_health import unusual_conditions
from cvo.text import indented, one_line
from cvo.updates import upgrade_client
from cvo.updates.upgrade_client import UpdateRequest

_NO_OPERATOR = "no resident operator is running, so nothing would act on a request"


@click.command()
@click.option("--to", metavar="VERSION", help="One of the listed updates.")
@click.option("--to-latest", is_flag=True, help="The highest that is recommended.")
@click.option("--to-image", metavar="IMAGE", help="Any release image.")
@click.option("--clear", is_flag=True, help="Withdraw a request that has not begun.")
@click.option("--channel", metavar="NAME", help="Set the channel; empty for none.")
@click.option("--force", is_flag=True, help="Go on with no signature, and despite preconditions.")
@click.option("--allow-not-recommended", is_flag=True, help="Take an update whose risks apply.")
@click.option("--wait", is_flag=True, help="Stay until the update is complete.")
@click.option("--timeout", metavar="DURATION", help="For --wait. Default: 0, for never.")
@release_name.option
@connection_options
@options.output
def upgrade(
    to: str | None,
    to_latest: bool,
    to_image: str | None,
    clear: bool,
    channel: str | None,
    force: bool,
    allow_not_recommended: bool,
    wait: bool,
    timeout: str | None,
    ref: ReleaseRef,
    connection: ConnectionOptions,
    output: options.Format,
) -> None:
    """List the updates, or ask the resident operator for one."""
    requests_update = to is not None or to_latest or to_image is not None
    if sum((to is not None, to_latest, to_image is not None, clear, channel is not None)) > 1:
        raise UsageError("give only one of --to, --to-latest, --to-image, --clear and --channel")
    if (force or allow_not_recommended) and not requests_update:
        raise UsageError("--force and --allow-not-recommended go with --to, --to-latest or --to-image")
    if timeout is not None and not wait:
        raise UsageError("--timeout goes with --wait")
    if to_image is not None:
        to_image = to_image.removeprefix(payload_source.OCI)
        _check_image(to_image)
    limit = None if timeout is None else parse_values.seconds("--timeout", timeout) or None
    redactor = Redactor()

    async def run(client: Client) -> None:
        live = await upgrade_client.read_cluster_version(client, ref)
        journal = await StateStore(client, ref).read_journal()
        for gap in await hide_live_secrets(redactor, client, journal, ref=ref):
            print_warning(f"could not read {gap}")
        message = ""
        if requests_update:
            live, message = await _request_update(
                client, ref, live, UpdateRequest(to, to_image, force, allow_not_recommended)
            )
        elif clear:
            asked = any(dig(live, "spec", "desiredUpdate", key) for key in ("version", "image"))
            begun = asked and not upgrade_client.pending(live)
            live = await upgrade_client.send(client, live, None)
            message = "Cleared the request." if asked else "There is no request to clear."
            if begun:
                message += " It had been accepted, and is not undone."
        elif channel is not None:
            live = await client.patch(CLUSTER_VERSIONS, live, {"spec": {"channel": channel or None}})
            message = f"The channel is {channel or 'unset'}."
        if wait:
            if message:
                print(one_line(message), file=sys.stderr)
            image = upgrade_client.target_image(live)
            version = await upgrade_client.follow(
                client, live, image, limit, lambda text: print(indented(redactor.text(text)), file=sys.stderr)
            )
            live = await upgrade_client.read_cluster_version(client, ref)
            message = f"Cluster version is {version}"
        live = redactor.scrub(live)
        if output is options.Format.JSON:
            print_json(_as_json(live))
        elif message:
            print(one_line(message))
        else:
            _print_updates(live)
            if not await upgrade_client.has_resident(client, ref):
                print_warning("no resident operator is running, so this is not kept up to date")

    async def connected() -> None:
        async with connect(connection) as client:
            await run(client)

    with redactor.masking_errors():
        try:
            asyncio.run(connected())
        except KubeError as error:
            raise UsageError(f"the cluster refused a request: {error}") from None


def _check_image(image: str) -> None:
    try:
        Reference.parse(image)
    except RegistryError as error:
        raise UsageError(f"--to-image: {error}") from None


async def _request_update(
    client: Client, ref: ReleaseRef, live: Json, update: UpdateRequest
) -> tuple[Json, str]:
    chosen = upgrade_client.choose_update(live, update)
    if chosen is None:
        state = f"the cluster's release is {dig(live, 'status', 'desired', 'version')}."
        if earlier := upgrade_client.pending(live):
            live = await upgrade_client.send(client, live, None)
            return live, f"Withdrew the request for {earlier}: {state}"
        return live, f"Nothing to do: {state}"
    if not await upgrade_client.has_resident(client, ref):
        start, apply = ref.command("start"), ref.command(f"apply --payload oci://{chosen.image}")
        raise RefusedError(_NO_OPERATOR, f"Run `{start}`, or `{apply}`.")
    live = await upgrade_client.send(client, live, chosen)
    message = f"Requested the update to {chosen.version or chosen.image}."
    if is_paused(live):
        message += f" The release is paused, so it begins after `{ref.command('resume')}`."
    return live, message


def _as_json(live: Json) -> Json:
    return {
        "version": dig(live, "status", "desired", "version"),
        "channel": dig(live, "spec", "channel"),
        "desiredUpdate": dig(live, "spec", "desiredUpdate"),
        **{
            key: mappings(live, "status", key)
            for key in ("availableUpdates", "conditionalUpdates", "conditions")
        },
    }


def _print_updates(live: Json) -> None:
    print(indented(condition(live, "Progressing").get("message", "")))
    channels = dig(live, "status", "desired", "channels")
    others = f" (this release is in {', '.join(channels)})" if channels else ""
    print(one_line(f"Channel: {dig(live, 'spec', 'channel') or 'none'}{others}"))
    for found in unusual_conditions(live, "Invalid", "ReleaseAccepted", "Upgradeable", "RetrievedUpdates"):
        print(
            "\n" + indented(f"{found['type']}={found['status']}\n{explanation(found) or 'Not checked yet.'}")
        )
    if offered := mappings(live, "status", "availableUpdates"):
        print("\nRecommended updates:")
        print_table([("  VERSION", "IMAGE"), *((f"  {r['version']}", r["image"]) for r in offered)])
    elif condition(live, "RetrievedUpdates").get("status") == "True":
        print("\nNo update is recommended.")
    for entry in mappings(live, "status", "conditionalUpdates"):
        if (recommended := condition({"status": entry}, "Recommended")).get("status") != "True":
            state = "is not recommended" if recommended.get("status") == "False" else "may have risks"
            title = f"{entry['release']['version']} {state} ({recommended.get('reason')}):"
            print("\n" + indented(f"{title}\n{recommended.get('message')}"))
