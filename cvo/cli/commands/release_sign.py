"""`cvo release sign`"""

import asyncio
import getpass
import sys
from pathlib import Path

import click
import yaml

from cvo.cli.options.payload_source import OCI
from cvo.cli.options.types import PATH
from cvo.errors import UsageError
from cvo.registry.connection_settings import RegistryAccess
from cvo.registry.errors import RegistryError
from cvo.registry.pulling import resolve
from cvo.registry.references import Reference
from cvo.signatures import configmaps
from cvo.signatures.claims import claim
from cvo.signatures.errors import PassphraseError, SignatureError
from cvo.signatures.openpgp import SecretKey
from cvo.signatures.stores import add_to_store
from cvo.text import one_line
from cvo.times import now

_MAX_FILE_BYTES = 2**20


@click.command()
@click.argument("image")
@click.option(
    "--key", type=PATH, required=True, metavar="FILE", help="One key, from `gpg --export-secret-keys`."
)
@click.option("--store", type=PATH, metavar="DIR", help="The folder that the store's URL serves.")
@click.option(
    "--passphrase-file",
    type=PATH,
    metavar="FILE",
    help="Its first line unlocks the key. Default: ask on the terminal.",
)
@click.option("--configmap", is_flag=True, help="Print the signature as a ConfigMap, for kubectl apply.")
def sign(
    image: str, key: Path, store: Path | None, passphrase_file: Path | None = None, configmap: bool = False
) -> None:
    """Sign a release image, so that a resident operator that trusts the key accepts it.

    IMAGE is a release image, by digest or by tag.
    """
    if not (store or configmap):
        raise UsageError("the signature needs somewhere to go", "Give --store DIR, --configmap, or both.")
    if store and store.parts[:1] in (("http:",), ("https:",), ("file:",)):
        raise UsageError("--store is a folder, not a URL", "Sign into a folder, and publish that.")
    image = image.removeprefix(OCI)
    try:
        secret = SecretKey(_read("--key", key))
        passphrase = _passphrase(key, passphrase_file) if secret.is_locked else None
        digest = _digest(image)
        signature = secret.sign(claim(image, digest, now()), passphrase)
    except PassphraseError as error:
        raise UsageError(f"cannot sign with {key}: {error}") from None
    except SignatureError as error:
        raise UsageError(
            f"cannot sign with {key}: {error}", "`gpg --export-secret-keys NAME` writes a key file."
        ) from None
    where = f": {add_to_store(store, digest, signature)}" if store else ""
    report = one_line(f"Signed {digest} with the key {secret.fingerprint}{where}")
    print(report, file=sys.stderr if configmap else sys.stdout)
    if configmap:
        # Named for the key as well, so that applying a second signer's does not remove the first's.
        name = f"{configmaps.key_prefix(digest)}-{secret.fingerprint[-16:]}"
        print(yaml.safe_dump(configmaps.holding(name, digest, [signature])), end="")


def _digest(image: str) -> str:
    try:
        if digest := Reference.parse(image).digest:
            return digest
        # A mirror must not choose what is signed.
        digest = asyncio.run(resolve(image, RegistryAccess.from_environment(), use_mirrors=False))
    except RegistryError as error:
        raise UsageError(f"cannot sign: {error}", error.advice) from None
    print(one_line(f"{image} is a tag. Signing the digest that it has now, {digest}"), file=sys.stderr)
    return digest


def _passphrase(key: Path, file: Path | None) -> str:
    if file:
        try:
            return _read("--passphrase-file", file).decode("utf-8-sig").partition("\n")[0].removesuffix("\r")
        except UnicodeDecodeError:
            raise UsageError(f"--passphrase-file {file} is not UTF-8 text") from None
    try:
        if sys.stdin and sys.stdin.isatty():
            return getpass.getpass(one_line(f"Passphrase for {key}: "))
    except EOFError:
        pass
    raise UsageError(f"{key} needs a passphrase", "Give --passphrase-file, or run this on a terminal.")


def _read(flag: str, path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {flag} {path}: {error.strerror}") from None
    if len(content) > _MAX_FILE_BYTES:
        raise UsageError(f"{flag} {path} is larger than 1 MiB")
    return content
