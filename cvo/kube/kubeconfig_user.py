"""Authenticates a kubeconfig's user: by token, certificate, password, OIDC or plugin."""

import base64
import math
import threading
import time
from dataclasses import dataclass, field

from cvo.kube import oidc
from cvo.kube.kubeconfig import Context, NamedEntry
from cvo.objects import dig

_TOKEN_FILE_TTL = 60.0
_RENEW_EARLY = 10.0


@dataclass(frozen=True, slots=True)
class Login:
    authorization: str = field(default="", repr=False)
    certificate_and_key: bytes = field(default=b"", repr=False)
    expires: float = math.inf


# Some commands connect twice, and a plugin may prompt each time that it runs.
_plugin_logins: list[tuple[Context, Login]] = []


def log_in(context: Context, cancelled: threading.Event) -> Login:
    """Blocks, for as long as a plugin takes. The first of these ways wins, as it does for kubectl."""
    user = context.user
    _check(user)
    pair = _certificate_and_key(user)
    if user.text("tokenFile"):
        return Login(f"Bearer {_token_of_file(user)}", pair, time.time() + _TOKEN_FILE_TTL)
    if token := user.text("token"):
        return Login(f"Bearer {token.strip()}", pair)
    if name := user.text("username"):
        return Login(basic_authorization(name, user.text("password")), pair)
    if user.fields.get("auth-provider") is not None:
        token, expires = oidc.id_token(context)
        return Login(f"Bearer {token}", pair, expires)
    if user.fields.get("exec") is not None and not pair:
        return _plugin_login(context, cancelled)
    return Login("", pair)


def forget_logins() -> None:
    """The next login runs its plugin again."""
    _plugin_logins.clear()


def basic_authorization(name: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()


def _check(user: NamedEntry) -> None:
    if (user.text("token") or user.text("tokenFile")) and user.text("username"):
        raise ValueError(f'the user "{user.name}" has both a token and a username; remove one')
    if user.fields.get("auth-provider") is None:
        return
    if user.fields.get("exec") is not None:
        raise ValueError(f'the user "{user.name}" has both exec and auth-provider; remove one')
    if (provider := dig(user.fields, "auth-provider", "name")) != "oidc":
        raise ValueError(
            f'the auth-provider "{provider}" is not supported, nor by kubectl; use its exec plugin instead'
        )


def _certificate_and_key(user: NamedEntry) -> bytes:
    if not (certificate := user.pem("client-certificate")):
        return b""
    if not (key := user.pem("client-key")):
        raise ValueError(f'the user "{user.name}" has a client-certificate, but no client-key')
    return certificate + b"\n" + key


def _token_of_file(user: NamedEntry) -> str:
    """`token` stands in for a file that is absent or empty."""
    path, spare = user.resolve(user.text("tokenFile")), user.text("token").strip()
    try:
        token = path.read_text().strip() or spare
    except OSError:
        if not spare:
            raise
        token = spare
    if not token:
        raise ValueError(f"the token file {path} is empty")
    return token


def _plugin_login(context: Context, cancelled: threading.Event) -> Login:
    from cvo.kube.exec_plugin import run_plugin  # msgspec is slow to import.

    for known, login in _plugin_logins:
        if known == context and login.expires > time.time():
            return login
    answer = run_plugin(context, cancelled)
    pair = f"{answer.client_certificate_data}\n{answer.client_key_data}" if answer.client_key_data else ""
    # A plugin may give out the same credential until its last moment, and should not run for each request.
    expires = max(answer.expires - _RENEW_EARLY, time.time() + 1)
    login = Login(f"Bearer {answer.token.strip()}" if answer.token else "", pair.encode(), expires)
    _plugin_logins.append((context, login))
    return login
