"""Asks the cluster who a client of the metrics is, and whether it may read them."""

import hashlib
import time
from http import HTTPStatus
from typing import Any

from cvo.kube.client import Client
from cvo.objects import Json, dig

_REMEMBER_SECONDS = 60
_REMEMBERED = 256


class Authorizer:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._allowed: dict[bytes, float] = {}

    async def decide(self, token: str, certificate: dict[str, Any] | None) -> HTTPStatus:
        """`certificate` has passed the TLS handshake's check against the cluster's authority."""
        if not (token or certificate):
            return HTTPStatus.UNAUTHORIZED
        who = hashlib.sha256(ascii((token, certificate)).encode()).digest()
        if time.monotonic() < self._allowed.get(who, 0):
            return HTTPStatus.OK
        user = _subject(certificate) if certificate else await self._owner(token)
        if not user:
            return HTTPStatus.UNAUTHORIZED
        attributes = {"nonResourceAttributes": {"path": "/metrics", "verb": "get"}}
        if not (await self._review("authorization.k8s.io/v1/subjectaccessreviews", user | attributes)).get(
            "allowed"
        ):
            return HTTPStatus.FORBIDDEN
        if len(self._allowed) >= _REMEMBERED:
            self._allowed.clear()
        self._allowed[who] = time.monotonic() + _REMEMBER_SECONDS
        return HTTPStatus.OK

    async def _owner(self, token: str) -> Json | None:
        if not (token.isascii() and token.isprintable()):
            return None
        status = await self._review("authentication.k8s.io/v1/tokenreviews", {"token": token})
        user = status.get("user") or {}
        rest = {key: user[key] for key in ("uid", "groups", "extra") if key in user}
        return {"user": user.get("username")} | rest if status.get("authenticated") else None

    async def _review(self, path: str, spec: Json) -> Json:
        reply = await self._client.transport.request("POST", f"/apis/{path}", body={"spec": spec})
        return dig(reply.body, "status") or {}


def _subject(certificate: dict[str, Any]) -> Json | None:
    parts = [part for name in certificate.get("subject", ()) for part in name]
    groups = [value for key, value in parts if key == "organizationName"]
    name = dict(parts).get("commonName")
    return {"user": name, "groups": [*groups, "system:authenticated"]} if name else None
