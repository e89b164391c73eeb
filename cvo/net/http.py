"""HTTP to anything but the API server. Every reply is bounded in time and size."""

import asyncio
import ipaddress
import os
import ssl
import urllib.request
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit, urlunsplit

import aiohttp
from yarl import URL

from cvo import __version__


class WebError(Exception):
    """No usable answer came."""


class BodyError(WebError):
    """An answer began, and broke off or would not end."""


class UntrustedError(WebError):
    """The server's certificate does not verify."""


class HandshakeError(WebError):
    """No TLS session came about, as with a server that speaks plain HTTP."""


class StatusError(WebError):
    def __init__(self, status: int, reason: str | None) -> None:
        super().__init__(f"unexpected HTTP status: {status} {reason or ''}".strip())
        self.status = status


@dataclass(frozen=True, slots=True)
class EgressConfig:
    """How to reach the outside."""

    proxies: Mapping[str, str] = field(default_factory=urllib.request.getproxies_environment)
    """By `http`, `https` and `no`."""
    authorities: str = ""
    """PEM certificates that take the place of the system's."""
    more_authorities: str = ""

    def options(self, url: str) -> dict[str, Any]:
        """For one aiohttp request."""
        try:
            tls = _tls(self.authorities, self.more_authorities)
        except (ssl.SSLError, ValueError, TypeError):
            raise WebError("the CA bundle is not PEM certificates") from None
        proxy = proxy_for(url, self.proxies)
        if proxy and not _is_http(proxy):
            raise WebError(f"the proxy for {origin(url)} is not an HTTP URL")
        return {"ssl": tls, "proxy": proxy}


def session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        headers={"User-Agent": f"ClusterVersionOperator/{__version__}"},
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(sock_connect=15),
    )


@asynccontextmanager
async def translate_errors(url: str, seconds: float | None) -> AsyncIterator[None]:
    """Turns whatever goes wrong on the way to `url`, or its taking longer than that, into a WebError."""
    where = origin(url)
    try:
        async with asyncio.timeout(seconds):
            yield
    except aiohttp.ClientConnectorCertificateError as error:
        raise UntrustedError(
            f"the certificate of {where} is not trusted: {error.certificate_error}"
        ) from None
    except aiohttp.ClientSSLError as error:
        raise HandshakeError(f"cannot connect to {where}: {_cause(error.os_error)}") from None
    except aiohttp.ClientProxyConnectionError as error:
        raise WebError(f"cannot connect to the proxy for {where}: {_cause(error.os_error)}") from None
    except aiohttp.ClientConnectorError as error:
        raise WebError(f"cannot connect to {where}: {_cause(error.os_error)}") from None
    except TimeoutError:
        raise WebError(f"{where} did not answer in time") from None
    except aiohttp.ClientPayloadError:
        raise BodyError(f"the answer of {where} broke off") from None
    except aiohttp.ClientResponseError as error:  # Its own text has the URL, and so any password.
        raise WebError(
            f"the request to {where} failed: {str(error.message)[:200] or type(error).__name__}"
        ) from None
    except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
        raise WebError(f"{where} is, or redirects to, something that is not an HTTP URL") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise WebError(f"the request to {where} failed: {error}") from None


async def read_at_most(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """The limit is on what it unpacks to."""
    content = bytearray()
    async for chunk in response.content.iter_chunked(2**16):
        content += chunk
        if len(content) > limit:
            raise BodyError(f"the answer is larger than {limit // 1024} KiB")
    return bytes(content)


async def get(
    url: str, route: EgressConfig, *, limit: int, seconds: float, headers: Mapping[str, str] | None = None
) -> bytes:
    async with (
        translate_errors(url, seconds),
        session() as http,
        http.get(url, headers=headers, **route.options(url)) as response,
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
            domain = entry.lstrip("*.")
            exempt = f".{host}".endswith(f".{domain}") if domain else entry == "*"
        if exempt:
            return None
    proxy = proxies.get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _is_http(text: str) -> bool:
    try:
        url = URL(text)
        return url.scheme in ("http", "https") and bool(url.host and url.port)
    except ValueError:
        return False


@lru_cache(maxsize=4)
def _tls(instead: str, besides: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not instead:
        context.load_default_certs()
    for bundle in filter(None, (instead, besides)):
        # A bundle's comments may name authorities in any alphabet.
        context.load_verify_locations(cadata=bundle.encode("ascii", "ignore").decode())
    return context


def _cause(error: OSError) -> str:
    known = error.errno and error.errno > 0 and not isinstance(error, ssl.SSLError)
    return os.strerror(error.errno or 0).lower() if known else str(error.strerror or error)
