"""Authenticates a kubeconfig's user: by token, certificate, password, OIDC or plugin."""

import base64
import logging
import math
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cvo.errors import UsageError
from cvo.kube import oidc
from cvo.kube.kubeconfig import Context
from cvo.objects import dig

_TOKEN_FILE_TTL = 60.0


@dataclass(frozen=True, slots=True)
class Login:
    authorization: str = field(default="", repr=False)
    certificate_and_key: bytes = field(default=b"", repr=False)
    expires: float = math.inf


def log_in(context: Context) -> Login:
    """Blocks, for as long as a plugin takes."""
    user = context.user
    certificate = user.pem("client-certificate")
    login = Login("", certificate and certificate + b"\n" + user.pem("client-key"))
    if token := user.text("token"):
        return replace(login, authorization=f"Bearer {token.strip()}")
    if file := user.text("tokenFile"):
        if not (token := (user.folder / file).read_text().strip()):
            raise ValueError(f"the token file {user.folder / file} is empty")
        return replace(login, authorization=f"Bearer {token}", expires=time.time() + _TOKEN_FILE_TTL)
    if dig(user.fields, "auth-provider", "name") == "oidc":
        token, expires = oidc.id_token(context)
        return replace(login, authorization=f"Bearer {token}", expires=expires)
    if user.fields.get("exec") or user.fields.get("auth-provider"):
        return _run_plugin(context)
    if name := user.text("username"):
        pair = base64.b64encode(f"{name}:{user.text('password')}".encode()).decode()
        return replace(login, authorization=f"Basic {pair}")
    return login


def _run_plugin(context: Context) -> Login:
    # The official client takes a fifth of a second to import, so only a plugin's user pays for it.
    from kubernetes.client import Configuration
    from kubernetes.config import ConfigException
    from kubernetes.config.kube_config import KubeConfigLoader

    cluster = {k: v for k, v in context.cluster.fields.items() if k != "certificate-authority"}
    if authority := context.cluster.pem("certificate-authority"):
        cluster["certificate-authority-data"] = base64.b64encode(authority).decode()
    config = {
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": context.user.fields}],
    }
    # The library writes keys to files. They are gone as soon as they are read.
    with tempfile.TemporaryDirectory() as private, _logged_errors() as errors:
        folder, found = str(context.user.folder), Configuration()
        try:
            loader = KubeConfigLoader(config, "it", config_base_path=folder, temp_file_path=private)
            loader.load_and_set(found)
        except ConfigException as error:
            errors.append(str(error))
        if errors:
            raise UsageError(f'the credential plugin of the context "{context.name}" failed: {errors[0]}')
        pair = b"\n".join(Path(file).read_bytes() for file in (found.cert_file, found.key_file) if file)
        settings: Any = found.auth_settings()
        authorization = next((entry["value"].strip() for entry in settings.values()), "")
    expiry = getattr(loader, "expiry", None)
    return Login(authorization, pair, max(expiry.timestamp() - 10, time.time() + 1) if expiry else math.inf)


@contextmanager
def _logged_errors() -> Iterator[list[str]]:
    """The library logs an exec plugin's failure and goes on with no credentials."""
    errors: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            errors.append(record.getMessage())

    collector = Collector(logging.ERROR)
    logging.getLogger().addHandler(collector)
    try:
        yield errors
    finally:
        logging.getLogger().removeHandler(collector)
