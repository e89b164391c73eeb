"""The TLS settings for one registry, with the authorities and client certificate of its certs.d folder."""

import os
import ssl
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cvo.net import http
from cvo.registry.connection_settings import RegistryAccess
from cvo.registry.errors import RegistryError


def tls_for(access: RegistryAccess, host: str, *, insecure: bool) -> ssl.SSLContext | None:
    """None where the settings for all other hosts will do."""
    folder = _folder_of(host, access.certificate_folders)
    from_cluster = access.authorities_by_host.get(host)
    if not (folder or from_cluster or insecure):
        return None
    try:
        context = http.tls_context(access.egress.authorities, access.egress.more_authorities)
    except (ssl.SSLError, ValueError):
        raise RegistryError("the CA bundle is not PEM certificates") from None
    if from_cluster:
        _trust(context, from_cluster.encode())
    if folder:
        _load_folder(context, folder)
    if insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _folder_of(host: str, parents: Iterable[Path]) -> Path | None:
    folders = (parent / host for parent in parents)
    return next((folder for folder in folders if os.access(folder, os.R_OK)), None)


def _load_folder(context: ssl.SSLContext, folder: Path) -> None:
    for path in folder.glob("*.crt"):
        try:
            _trust(context, path.read_bytes())
        except FileNotFoundError:
            continue  # A link whose target is gone.
        except OSError as error:
            raise RegistryError(f"cannot read {path}: {error.strerror}") from None
    pairs = {path.with_suffix(".cert") for path in folder.glob("*") if path.suffix in (".cert", ".key")}
    # Each replaces the one before, so the first by name stays.
    for certificate in sorted(pairs, reverse=True):
        key = certificate.with_suffix(".key")
        try:
            context.load_cert_chain(certificate, key, password="")
        except OSError as error:
            why = "they are not a pair, in PEM with no passphrase"
            raise RegistryError(
                f"cannot use the client certificate {certificate} with {key.name}: "
                f"{why if isinstance(error, ssl.SSLError) else error.strerror}",
                "A client certificate is NAME.cert with NAME.key. An authority is NAME.crt.",
            ) from None


def _trust(context: ssl.SSLContext, bundle: bytes) -> None:
    """As in Go, what is not a certificate adds no trust and is no error."""
    with suppress(ssl.SSLError, ValueError):
        context.load_verify_locations(cadata=bundle.decode("ascii", "ignore"))
