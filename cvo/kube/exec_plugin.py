"""Runs a kubeconfig's credential plugin, by the protocol `client.authentication.k8s.io`."""

import base64
import math
import os
import shutil
import subprocess
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Annotated, Literal

import msgspec
import orjson

from cvo.errors import UsageError
from cvo.kube.kubeconfig import Context, NamedEntry
from cvo.objects import Json, mappings
from cvo.payload.errors import LineError
from cvo.payload.yaml_documents import decode, to_text

free_terminal = ContextVar[Callable[[], AbstractContextManager[None]]]("free_terminal", default=nullcontext)
"""Entered in the plugin's thread while it runs. Whatever draws on the terminal sets it, and makes way."""

_V1, _V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
_GO_ZERO_TIME = datetime.min.replace(tzinfo=UTC)
_Required = Annotated[str, msgspec.Meta(min_length=1)]


class _Variable(msgspec.Struct):
    name: _Required
    value: str | None = None


class _Settings(msgspec.Struct, rename="camel"):
    command: _Required
    api_version: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    install_hint: str | None = None
    provide_cluster_info: bool | None = None
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] | None = None


class PluginAnswer(msgspec.Struct, rename="camel", frozen=True):
    """The `status` of an ExecCredential."""

    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None

    def __repr__(self) -> str:
        return "PluginAnswer(...)"

    @property
    def expires(self) -> float:
        if self.expiration_timestamp is None or self.expiration_timestamp == _GO_ZERO_TIME:
            return math.inf
        return self.expiration_timestamp.timestamp()


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    kind: str = "ExecCredential"
    status: PluginAnswer | None = None


class _PluginError(Exception):
    """What the plugin did wrong. It never quotes the plugin's output, which is secret."""


def run_plugin(context: Context, cancelled: threading.Event) -> PluginAnswer:
    """Blocks until the plugin ends, or `cancelled` is set, which kills it. Bad settings raise ValueError."""
    settings = _settings(context.user)
    name = f'the credential plugin {settings.command} of the context "{context.name}"'
    advice = f'Check the user "{context.user.name}" in {context.user.file}.'
    program = _find(settings.command, context.user)
    if program is None:
        raise UsageError(f"{name} was not found", (settings.install_hint or f"Install it. {advice}").strip())
    interactive = settings.interactive_mode != "Never" and os.isatty(0)
    if settings.interactive_mode == "Always" and not interactive:
        raise UsageError(
            f"{name} must be able to prompt (interactiveMode: Always), and standard input is not a terminal",
            "Run cvo at a terminal, and pipe nothing into it.",
        )
    spec: Json = {"interactive": interactive}
    if settings.provide_cluster_info:
        spec["cluster"] = _cluster_info(context.cluster)
    request = {"kind": "ExecCredential", "apiVersion": settings.api_version, "spec": spec}
    env = os.environ | {each.name: each.value or "" for each in settings.env or ()}
    env["KUBERNETES_EXEC_INFO"] = orjson.dumps(request).decode()
    try:
        with free_terminal.get()():
            output = _run([program, *(settings.args or ())], env, interactive, cancelled)
        return _answer(output, settings.api_version)
    except _PluginError as error:
        raise UsageError(f"{name} {error}", f"See any message of its own, above. {advice}") from None


def _settings(user: NamedEntry) -> _Settings:
    try:
        settings = msgspec.convert(user.fields["exec"], _Settings)
    except msgspec.ValidationError as error:
        raise ValueError(f'the exec of the user "{user.name}" is not valid: {error}') from None
    if settings.api_version not in (_V1, _V1BETA1):
        raise ValueError(f'the apiVersion of exec is "{settings.api_version}"; use {_V1} or {_V1BETA1}')
    if settings.api_version == _V1 and not settings.interactive_mode:
        raise ValueError(f"with {_V1}, exec needs an interactiveMode: Never, IfAvailable or Always")
    return settings


def _find(command: str, user: NamedEntry) -> str | None:
    """A bare name is looked up on our own PATH, whatever PATH the plugin is given."""
    if os.sep not in command:
        return shutil.which(command)
    path = user.resolve(command)
    return str(path) if path.exists() else None


def _cluster_info(cluster: NamedEntry) -> Json:
    keys = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")
    info = {key: cluster.fields[key] for key in keys if cluster.fields.get(key)}
    if authority := cluster.pem("certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    extensions = {each.get("name"): each.get("extension") for each in mappings(cluster.fields, "extensions")}
    return info | {"config": extensions.get(_CLUSTER_EXTENSION)}


def _run(command: list[str], env: dict[str, str], interactive: bool, cancelled: threading.Event) -> bytes:
    """It shares our standard error. It gets standard input only to prompt: a payload may be waiting there."""
    stdin = None if interactive else subprocess.DEVNULL
    try:
        process = subprocess.Popen(command, env=env, stdin=stdin, stdout=subprocess.PIPE)
    except OSError as error:
        raise _PluginError(f"cannot be run: {error.strerror}") from None
    with process:
        while not cancelled.is_set():
            with suppress(subprocess.TimeoutExpired):
                output, _ = process.communicate(timeout=0.1)
                break
        else:
            process.kill()
            raise _PluginError("was stopped")
    if process.returncode < 0:
        raise _PluginError(f"was ended by signal {-process.returncode}")
    if process.returncode:
        raise _PluginError(f"exited with {process.returncode}")
    return output


def _answer(output: bytes, api_version: str) -> PluginAnswer:
    try:
        document = next(decode(to_text(output)), None)
    except LineError:
        document = None
    if document is None or isinstance(document, LineError):
        raise _PluginError("printed no ExecCredential in JSON or YAML")
    try:
        credential = msgspec.convert(document.value, _ExecCredential)
    except msgspec.ValidationError as error:
        raise _PluginError(f"printed no valid ExecCredential: {error}") from None
    if (credential.kind, credential.api_version) != ("ExecCredential", api_version):
        raise _PluginError(
            f"printed a {credential.kind} of {credential.api_version}, not an ExecCredential of {api_version}"
        )
    answer = credential.status or PluginAnswer()
    if bool(answer.client_certificate_data) != bool(answer.client_key_data):
        raise _PluginError("printed only one of clientCertificateData and clientKeyData")
    if not (answer.token or answer.client_certificate_data):
        raise _PluginError("printed no token and no certificate")
    return answer
