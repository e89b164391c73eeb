"""The options that verify a release image: `--payload` is pinned to one digest, checked, and then pulled."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path

import click

from cvo.cli.options.manifest_selection import ContentFlags
from cvo.cli.options.payload_source import OCI, pin
from cvo.cli.options.types import PATH, bundle
from cvo.engine.bus import EventBus
from cvo.errors import UsageError
from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.payload.options import LoadOptions
from cvo.state.names import ReleaseRef

_ONLY_IMAGES = "Name an image from `cvo release push` and `cvo release sign`, or leave out --keyring."


@dataclass(frozen=True)
class SignatureCheck:
    content: ContentFlags
    verified_image: str | None = None
    """Its name in the history. None if no keyring was given."""

    def load_options(self) -> LoadOptions:
        load_options = self.content.load_options()
        if self.verified_image and not load_options.components.is_image:
            raise UsageError(f"--keyring cannot verify {self.content.payload}: it is a chart", _ONLY_IMAGES)
        return load_options

    def report(self, bus: EventBus, load_options: LoadOptions) -> None:
        payload = self.content.payload
        if self.verified_image:
            bus.info(f"The signature of {payload} is valid")
        elif load_options.components.is_image:
            bus.warn(f"the signature of {payload} was not checked. To check it, give --keyring FILE.")
        elif payload.startswith(OCI):
            bus.warn(f"the signature of {payload} was not checked. cvo cannot check a chart's.")


@dataclass(frozen=True)
class KeyringFlags:
    keyrings: tuple[Path, ...] = ()
    signature_stores: tuple[str, ...] = ()

    def check(
        self, content: ContentFlags, connection: ConnectionOptions, name: str | None, timeout: float | None
    ) -> SignatureCheck:
        """Raises RefusedError for a bad or missing signature. With no keyring, it contacts nothing."""
        if not self.keyrings:
            if self.signature_stores:
                raise UsageError("--signature-store checks nothing without --keyring", "Add --keyring FILE.")
            return SignatureCheck(content)
        if not content.payload.startswith(OCI):
            raise UsageError(f"--keyring needs a release image at {OCI} as the --payload", _ONLY_IMAGES)

        # Imported here so that a run with no keyring does not wait for them.
        from cvo.engine.verify_image import verify_image
        from cvo.signatures.trust import given_trust

        trust, ref = given_trust(self.keyrings, self.signature_stores), ReleaseRef.named(name)
        image = pin(content.payload)
        digest = image.rpartition("@")[2]
        # The resident operator pulls the image that the history names, and does not verify it again.
        if content.release_image and not content.release_image.endswith(f"@{digest}"):
            raise UsageError(
                "with --keyring, --release-image must name the digest that is verified",
                f"End it with @{digest}, or leave it out.",
            )

        async def verify() -> None:
            async with connect(connection) as client:
                await verify_image(client, digest, trust, ref, timeout)

        asyncio.run(verify())
        return SignatureCheck(replace(content, payload=OCI + image), content.release_image or image)


keyring_options = bundle(
    "signing",
    KeyringFlags,
    click.option(
        "--keyring",
        "keyrings",
        multiple=True,
        type=PATH,
        metavar="FILE",
        help="Refuse the image at oci:// unless one of these public keys signed it. "
        "If repeated, each keyring needs a signature.",
    ),
    click.option(
        "--signature-store",
        "signature_stores",
        multiple=True,
        metavar="URL|DIR",
        help="Where signatures are, besides the cluster's ConfigMaps. May be repeated. "
        "Default: spec.signatureStores.",
    ),
)
