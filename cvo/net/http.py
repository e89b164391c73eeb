"""HTTP to anything but the API server. Every reply is bounded in time and size."""

import asyncio
import ipaddress
import os
import ssl
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self
from urllib.parse import urlsplit, urlunsplit

import aiohttp
from yarl import URL

from cvo import __version__
from cvo.net.errors import REQUEST_ERRORS, BodyError, StatusError, WebError, web_error

SOCKS_SCHEMES = ("socks5", "socks5h")
PROXY_SCHEMES = ("http", "https", *SOCKS_SCHEMES)


def environment_proxies() -> dict[str, str]:
    """HTTP_PROXY, HTTPS_PROXY and NO_PROXY. As in Go, upper case wins over lower case."""
    found = {}
    for key in ("http", "https", "no"):
        if value := os.environ.get(f"{key.upper()}_PROXY") or os.environ.get(f"{key}_proxy"):
            found[key] = value
    return found


@dataclass(frozen=True, slots=True)
class EgressConfig:
    """The proxies and certificate authorities for requests that leave the cluster."""

    proxies: Mapping[str, str] = field(default_factory=environment_proxies)
    """By `http`, `https` and `no`."""
    authorities: str = ""
    """PEM certificates that take the place of the system's."""
    more_authorities: str = ""

    def options(self, url: str) -> dict[str, Any]:
        """The TLS context and the proxy for one request."""
        try:
            tls = _cached_tls_context(self.authorities, self.more_authorities)
        except (ssl.SSLError, ValueError, TypeError):
            raise WebError("the CA bundle is not PEM certificates") from None
        proxy = proxy_for(url, self.proxies)
        if proxy and not parse_url(proxy, PROXY_SCHEMES):
            raise WebError(f"the proxy for {origin(url)} is not an http, https or socks5 URL")
        return {"ssl": tls, "proxy": proxy}


class Session:
    """Takes any proxy with each request. aiohttp does so only for HTTP: SOCKS needs a session of its own."""

    def __init__(self) -> None:
        self._by_socks_proxy: dict[str | None, aiohttp.ClientSession] = {}

    def request(
        self, method: str, url: str | URL, *, proxy: str | None, **options: Any
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        socks_proxy, http_proxy = (proxy, None) if is_socks(proxy) else (None, proxy)
        if socks_proxy not in self._by_socks_proxy:
            self._by_socks_proxy[socks_proxy] = aiohttp.ClientSession(
                connector=connector(socks_proxy),
                headers={"User-Agent": f"ClusterVersionOperator/{__version__}"},
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(sock_connect=15),
            )
        return self._by_socks_proxy[socks_proxy].request(method, url, proxy=http_proxy, **options)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for session in self._by_socks_proxy.values():
            await session.close()


def connector(proxy: str | None, **options: Any) -> aiohttp.TCPConnector:
    """It goes through a SOCKS proxy. An HTTP proxy must be given with each request instead."""
    if proxy and is_socks(proxy):
        from cvo.net.socks import SocksConnector  # Few need it, so few import it.

        return SocksConnector(proxy, **options)
    return aiohttp.TCPConnector(**options)


def is_socks(proxy: str | None) -> bool:
    return bool(proxy and parse_url(proxy, SOCKS_SCHEMES))


@asynccontextmanager
async def translate_errors(url: str, seconds: float | None) -> AsyncIterator[None]:
    """Raises WebError if a request to `url` fails, or takes longer than `seconds`."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except (*REQUEST_ERRORS, ValueError) as error:
        raise web_error(error, origin(url)) from None


async def read_at_most(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """The limit applies after decompression."""
    content = bytearray()
    async for chunk in response.content.iter_chunked(2**16):
        content += chunk
        if len(content) > limit:
            raise BodyError(f"the answer is larger than {limit // 1024} KiB")
    return bytes(content)


async def get(
    url: str, egress: EgressConfig, *, limit: int, seconds: float, headers: Mapping[str, str] | None = None
) -> bytes:
    async with (
        translate_errors(url, seconds),
        Session() as session,
        session.request("GET", url, headers=headers, **egress.options(url)) as response,
    ):
        if response.status != 200:
            raise StatusError(response.status, response.reason)
        return await read_at_most(response, limit)


def origin(url: str) -> str:
    """The part of a URL that holds no secret."""
    parts = urlsplit(url)
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], "", "", ""))


def proxy_for(server: str, proxies: Mapping[str, str]) -> str | None:
    """The proxy that kubectl would use: none for loopback, and NO_PROXY may list address ranges."""
    url = urlsplit(server)
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    for entry in ("localhost", "127.0.0.0/8", "::1", *proxies.get("no", "").lower().split(",")):
        entry = entry.strip().removesuffix(f":{port}" if entry.count(":") == 1 else "")
        try:
            exempt = ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
        except ValueError:
            # With a leading `.` or `*.`, only its subdomains.
            domain = entry.lstrip("*.")
            exempt = entry in ("*", host) or (domain != "" and host.endswith(f".{domain}"))
        if exempt:
            return None
    proxy = proxies.get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_private(url: str) -> bool:
    """Whether no one on the network can read a request to it."""
    parts = urlsplit(url)
    return parts.scheme == "https" or is_loopback(parts.hostname or "")


def parse_url(text: str, schemes: Collection[str] = ("http", "https")) -> URL | None:
    """None unless it has a host and one of the schemes."""
    try:
        url = URL(text)
        return url if url.scheme in schemes and url.host else None
    except ValueError:
        return None


def tls_context(authorities: str = "", more_authorities: str = "") -> ssl.SSLContext:
    """A new client context. It trusts `authorities`, or else the system's, and also `more_authorities`."""
    # Not create_default_context: from Python 3.13 it refuses cluster certificates that kubectl accepts.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As in Go, any trusted certificate ends a chain: an intermediate authority, or the server's own.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    if not authorities:
        context.load_default_certs()
    for bundle in filter(None, (authorities, more_authorities)):
        # A bundle's comments may name authorities in any alphabet.
        context.load_verify_locations(cadata=bundle.encode("ascii", "ignore").decode())
    return context


_cached_tls_context = lru_cache(maxsize=4)(tls_context)
