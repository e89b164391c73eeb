"""Requests to one registry: the scheme, redirects and stall timeouts."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import IO, Any

import aiohttp
from yarl import URL

from cvo.net import http
from cvo.net.errors import HandshakeError, SocksError, UntrustedError, WebError
from cvo.registry.certificates import tls_for
from cvo.registry.connection_settings import RegistryAccess
from cvo.registry.errors import NoConnectionError, RegistryError
from cvo.registry.references import HUB, HUB_API

STALL_SECONDS: float = 30
"""The time for a response to begin, and for each further MIN_PROGRESS_BYTES of a transfer."""
MIN_PROGRESS_BYTES = 64 * 2**10
_MAX_REDIRECTS = 10
_NO_TLS_ERRORS = (
    aiohttp.ClientConnectorError,
    aiohttp.ClientHttpProxyError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ServerDisconnectedError,
    SocksError,
)
_ADVICE = {
    UntrustedError: "Name its authority's PEM file in CVO_REGISTRY_CA.",
    HandshakeError: "If it serves plain HTTP, list it in CVO_INSECURE_REGISTRIES.",
}


class TransientError(RegistryError):
    """A retry may succeed."""

    retry_after: float = 0


@dataclass(frozen=True, slots=True)
class RegistryReply:
    response: aiohttp.ClientResponse
    deadline: asyncio.Timeout

    async def chunks(self) -> AsyncIterator[bytes]:
        """A very slow transfer times out, like one that has stopped."""
        progress = 0
        async for chunk in self.response.content.iter_chunked(2**18):
            if (progress := progress + len(chunk)) >= MIN_PROGRESS_BYTES:
                progress = 0
                _extend(self.deadline, STALL_SECONDS)
            yield chunk


class RegistryTransport:
    def __init__(self, session: http.Session, access: RegistryAccess, host: str, *, insecure: bool) -> None:
        """With `insecure`, any certificate is accepted, and so is plain HTTP."""
        self._http = session
        self._access = access
        self._insecure = insecure
        self._tls = tls_for(access, host, insecure=insecure)
        host = HUB_API if host == HUB else host
        self.root = _url(f"https://{host}/")
        if access.uses_plain_http(self.root.host or "", self.root.explicit_port):
            self.root = _url(f"http://{host}/")

    async def detect_scheme(self) -> None:
        """Falls back to HTTP for an insecure or loopback server with no TLS, never for a bad certificate."""
        if self.root.scheme == "http" or not (self._insecure or http.is_loopback(self.root.host or "")):
            return
        async with _translate_errors(self.root):
            try:
                options = self._options(self.root)
                async with self._http.request("GET", self.root / "v2/", allow_redirects=False, **options):
                    pass
            except aiohttp.ClientConnectorCertificateError:
                raise
            except _NO_TLS_ERRORS:
                self.root = self.root.with_scheme("http")

    def _options(self, url: URL) -> dict[str, Any]:
        options = self._access.egress.options(str(url))
        return options | {"ssl": self._tls} if self._tls else options

    def resolve_location(self, location: str, base: URL) -> URL:
        """The URL that a header names. Its escapes are kept, since a signature may cover them."""
        url = _url(location, base)
        secure = not self._insecure and "https" in (self.root.scheme, base.scheme)
        if secure and url.scheme == "http" and not self._access.uses_plain_http(url.host or "", url.port):
            raise RegistryError(f"the registry points from HTTPS to plain {url.origin()}")
        return url

    @asynccontextmanager
    async def request(
        self,
        method: str,
        url: URL,
        authorization: str = "",
        headers: Mapping[str, str] | None = None,
        body: IO[bytes] | None = None,
    ) -> AsyncIterator[RegistryReply]:
        """Only the origin of `url` gets `authorization` or a POST's body."""
        first = url
        for _ in range(_MAX_REDIRECTS + 1):
            sent = {"Accept-Encoding": "identity", **(headers or {})}
            if authorization and same_origin(url, first):
                sent["Authorization"] = authorization
            if body:
                sent["Content-Length"] = str(body.seek(0, 2))
            async with (
                _translate_errors(url) as deadline,
                self._http.request(
                    method,
                    url,
                    headers=sent,
                    data=_upload(body, deadline) if body else None,
                    allow_redirects=False,
                    auto_decompress=False,
                    **self._options(url),
                ) as response,
            ):
                redirects = (301, 302, 303, 307, 308) if method in ("GET", "HEAD") else (307, 308)
                if response.status not in redirects or "Location" not in response.headers:
                    yield RegistryReply(response, deadline)
                    return
                url = self.resolve_location(response.headers["Location"], url)
            if method == "POST" and body and not same_origin(url, first):
                raise RegistryError(f"{first.origin()} redirects a login to another host")
        raise RegistryError(f"{first.origin()} redirects more than {_MAX_REDIRECTS} times")


def same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, (one.host or "").lower(), one.port) == (
        other.scheme,
        (other.host or "").lower(),
        other.port,
    )


def _url(text: str, base: URL | None = None) -> URL:
    try:
        url = base.join(URL(text, encoded=True)) if base else URL(text)
        plain = text.isascii() and text.isprintable() and " " not in text and "@" not in url.raw_authority
        if plain and url.scheme in ("http", "https") and url.host and url.port:
            return url
    except ValueError:
        pass
    raise RegistryError("the registry is at, or points to, something that is not an HTTP URL")


@asynccontextmanager
async def _translate_errors(url: URL) -> AsyncIterator[asyncio.Timeout]:
    try:
        async with http.translate_errors(str(url), None), asyncio.timeout(STALL_SECONDS) as deadline:
            try:
                yield deadline
            except (aiohttp.ClientPayloadError, aiohttp.ServerDisconnectedError, aiohttp.ClientOSError) as e:
                if isinstance(e, aiohttp.ClientConnectorError):
                    raise
                # In TLS 1.3, a server refuses a client's certificate only after the handshake.
                if "ALERT" in str(e) and re.search("CERTIFICATE|UNKNOWN_CA", str(e)):
                    raise RegistryError(
                        f"{url.origin()} demands a client certificate that it trusts",
                        "Put client.cert and client.key in ~/.config/containers/certs.d/HOST[:PORT].",
                    ) from None
                raise TransientError(f"the answer of {url.origin()} broke off") from None
    except WebError as error:
        if type(error) is WebError:
            raise NoConnectionError(str(error)) from None
        raise RegistryError(str(error), _ADVICE.get(type(error), "")) from None


async def _upload(body: IO[bytes], deadline: asyncio.Timeout) -> AsyncIterator[bytes]:
    body.seek(0)
    while chunk := body.read(MIN_PROGRESS_BYTES):
        _extend(deadline, STALL_SECONDS)
        yield chunk
        await asyncio.sleep(0)
    _extend(deadline, 4 * STALL_SECONDS)  # The registry now checks and stores all of it.


def _extend(deadline: asyncio.Timeout, seconds: float) -> None:
    if not deadline.expired():
        deadline.reschedule(asyncio.get_running_loop().time() + seconds)
