"""Logs in with a kubeconfig's `auth-provider: oidc`, and refreshes its tokens."""

import asyncio
import base64
import time
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote_plus

import orjson

from cvo.errors import UsageError
from cvo.kube.kubeconfig import Context, NamedEntry
from cvo.kube.kubeconfig_edit import editing_user
from cvo.net import http
from cvo.net.errors import WebError
from cvo.objects import Json, dig
from cvo.redact import Redactor

_CLOCK_SKEW = 10
_SECONDS = 20
_MAX_ANSWER = 2**20


class IdToken(NamedTuple):
    text: str
    expires: float


def id_token(context: Context) -> IdToken:
    """Blocks, while the issuer is asked for a new one."""
    settings = _settings(context.user.fields)
    try:
        for key in ("idp-issuer-url", "client-id"):
            if not settings.text(key):
                raise ValueError(f"it has no {key}")
        return _unexpired(settings) or _refresh(context, settings)
    except (WebError, ValueError) as error:
        redactor = Redactor()
        redactor.add(map(settings.text, ("refresh-token", "client-secret")))
        raise UsageError(
            f'the OIDC login of the context "{context.name}" failed: {redactor.text(str(error))}',
            f"Check the user's auth-provider in {context.user.file}, or log in again.",
        ) from None


def _settings(user: Json) -> NamedEntry:
    """As for kubectl, a relative path in them starts from the working directory."""
    return NamedEntry(dig(user, "auth-provider", "config") or {})


def _unexpired(settings: NamedEntry) -> IdToken | None:
    if not (token := settings.text("id-token")):
        return None
    try:
        claims = orjson.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        expires = float(claims.get("exp", 0)) - _CLOCK_SKEW
    except (ValueError, IndexError, TypeError, AttributeError):
        raise ValueError("its id-token is not a JWT") from None
    return IdToken(token, expires) if expires > time.time() else None


def _refresh(context: Context, settings: NamedEntry) -> IdToken:
    if not settings.text("refresh-token"):
        raise ValueError("it has no valid id-token, and no refresh-token to get one with")
    egress = http.EgressConfig(authorities=_authorities(settings))
    endpoint = asyncio.run(_token_endpoint(settings.text("idp-issuer-url"), egress))
    # A refresh token may work only once, so it is not used until the next one can be stored.
    with editing_user(context.user) as user:
        settings = _settings(user)
        if token := _unexpired(settings):  # Another process was first.
            return token
        answer = asyncio.run(_exchange(endpoint, settings, egress))
        for key in ("id_token", "refresh_token"):
            if answer.get(key) and isinstance(answer[key], str):
                settings.fields[key.replace("_", "-")] = answer[key]
    if not answer.get("id_token"):
        raise ValueError(f"{http.origin(endpoint)} gave no id_token; the login needs the scope openid")
    # If our clock runs ahead of the issuer's, the API server may yet accept it.
    return _unexpired(settings) or IdToken(settings.text("id-token"), time.time() + _CLOCK_SKEW)


def _authorities(settings: NamedEntry) -> str:
    """Unlike a cluster, a provider may have both the data and a file. The data wins."""
    key = "idp-certificate-authority"
    if data := settings.text(f"{key}-data"):
        settings = NamedEntry({f"{key}-data": data})
    return settings.pem(key).decode(errors="replace")


async def _token_endpoint(issuer: str, egress: http.EgressConfig) -> str:
    url = f"{_require_tls(issuer).rstrip('/')}/.well-known/openid-configuration"
    found = _mapping(await http.get(url, egress, limit=_MAX_ANSWER, seconds=_SECONDS)).get("token_endpoint")
    if not isinstance(found, str):
        raise ValueError(f"the issuer {http.origin(issuer)} names no token_endpoint")
    return _require_tls(found)


def _require_tls(url: str) -> str:
    """Except on loopback."""
    if not http.is_private(url):
        raise ValueError(f"the issuer's address {http.origin(url) or url} is not an https URL")
    return url


async def _exchange(endpoint: str, settings: NamedEntry, egress: http.EgressConfig) -> Json:
    client, secret = settings.text("client-id"), settings.text("client-secret")
    form = {"grant_type": "refresh_token", "refresh_token": settings.text("refresh-token")}
    basic = base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
    in_header: Json = {"data": form, "headers": {"Authorization": f"Basic {basic}"}}
    in_form: Json = {"data": form | {"client_id": client} | ({"client_secret": secret} if secret else {})}
    async with http.translate_errors(endpoint, _SECONDS), http.Session() as session:
        # Issuers differ in where they want the client's name and secret.
        for request in (in_header, in_form) if secret else (in_form, in_header):
            options = request | egress.options(endpoint)
            async with session.request("POST", endpoint, allow_redirects=False, **options) as response:
                answer = _mapping(await http.read_at_most(response, _MAX_ANSWER))
            if response.status == 200:
                return answer
            if answer.get("error") == "invalid_grant":
                break
    said = ": ".join(str(answer[key]) for key in ("error", "error_description") if answer.get(key))
    raise ValueError(f"{http.origin(endpoint)} refused the refresh-token: {said or response.status}")


def _mapping(content: bytes) -> Json:
    with suppress(orjson.JSONDecodeError):
        if isinstance(value := orjson.loads(content), dict):
            return value
    return {}
