"""HTTP to the API server, on plain dicts: authentication, encoding, timeouts and retries."""

import asyncio
import re
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import aiohttp
import orjson
from yarl import URL

from cvo import __version__
from cvo.errors import UsageError
from cvo.kube.connection_config import ConnectionOptions, Credentials, reload_credentials
from cvo.kube.errors import ApiError, KubeError, UnreachableError
from cvo.net.errors import REQUEST_ERRORS, web_error
from cvo.net.http import connector, is_socks
from cvo.objects import Json

JSON = "application/json"

WriteGuard = Callable[[], Awaitable[None]]
"""Awaited before each attempt at a write."""

# Just above the server's own limit on a request.
_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=65, sock_connect=10)
# The server reads an apply as YAML, which forbids these characters or takes them for line breaks.
_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
# By status: 401 is retried with reloaded credentials, and 429 after the delay that the server asks for.
_MAX_ATTEMPTS = {401: 2, 429: 8}
_RENEW_AGAIN_SECONDS = 10
_WARNING = re.compile(r'\d+ \S+ "(.*)"')


@dataclass(frozen=True, slots=True)
class Reply:
    code: int
    body: Json
    warnings: tuple[str, ...]


class Transport:
    def __init__(self, options: ConnectionOptions, credentials: Credentials) -> None:
        self.credentials = credentials
        self.options = options
        self._reloading: asyncio.Task[Credentials] | None = None
        self._http_proxy = None if is_socks(credentials.proxy) else credentials.proxy
        self._closed = threading.Event()
        self._session = aiohttp.ClientSession(
            connector=connector(credentials.proxy, limit=0, keepalive_timeout=60),
            headers={"User-Agent": f"cvo/{__version__}"},
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=["Accept-Encoding"],
        )

    async def close(self) -> None:
        self._closed.set()  # A plugin may be waiting for its user, and would keep the process from ending.
        await self._session.close()

    async def request(
        self,
        method: str,
        path: str,
        params: Mapping[str, str] | None = None,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        guard: WriteGuard | None = None,
    ) -> Reply:
        data = None if body is None else _encode(body)
        headers = {"Accept": JSON, "Content-Type": JSON, **(headers or {})}
        with self._translate_errors():
            response = await self._open(method, path, params, data, headers, _REQUEST_TIMEOUT, guard)
            async with response:
                content = await response.read()
            found = map(_WARNING.fullmatch, response.headers.getall("Warning", ()))
            warnings = tuple(re.sub(r"\\(.)", r"\1", warning[1]) for warning in found if warning)
            return Reply(response.status, orjson.loads(content), warnings)

    async def text(self, path: str, params: Mapping[str, str]) -> str:
        return (await self.read(path, params)).decode(errors="replace")

    async def read(self, path: str, params: Mapping[str, str]) -> bytes:
        with self._translate_errors():
            async with await self._open("GET", path, params, None, {}, _REQUEST_TIMEOUT) as response:
                return await response.read()

    async def is_ready(self) -> bool:
        with suppress(KubeError), self._translate_errors():
            async with await self._open("GET", "/readyz", None, None, {}, _REQUEST_TIMEOUT) as response:
                return response.ok
        return False

    async def stream(
        self, path: str, params: Mapping[str, str], idle_timeout: float, accept: str = JSON
    ) -> AsyncIterator[Json]:
        """The events of a watch. It fails after `idle_timeout` seconds with no data."""
        timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=idle_timeout)
        with self._translate_errors():
            async with await self._open("GET", path, params, None, {"Accept": accept}, timeout) as response:
                pending = bytearray()
                async for chunk in response.content.iter_any():
                    pending += chunk
                    if b"\n" in chunk:
                        *lines, pending = pending.split(b"\n")
                        for line in lines:
                            yield orjson.loads(line)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        server = self.credentials.server
        try:
            yield
        except REQUEST_ERRORS as error:
            raise UnreachableError(str(web_error(error, server))) from None
        except orjson.JSONDecodeError:
            raise UnreachableError(f"{server} answered with something that is not JSON") from None

    async def _open(
        self,
        method: str,
        path: str,
        params: Mapping[str, str] | None,
        data: bytes | None,
        headers: Mapping[str, str],
        timeout: aiohttp.ClientTimeout,
        guard: WriteGuard | None = None,
    ) -> aiohttp.ClientResponse:
        async def send() -> aiohttp.ClientResponse:
            if time.time() > self.credentials.expires:
                await self._renew()
            if guard:
                await guard()
            credentials = self.credentials
            response = await self._session.request(
                method,
                URL(credentials.server + path, encoded=True).with_query(params),
                data=data,
                headers=[*headers.items(), *credentials.headers],
                timeout=timeout,
                ssl=credentials.tls,
                server_hostname=credentials.server_name,
                proxy=self._http_proxy,
                allow_redirects=False,
            )
            if response.status < 300:
                return response
            error = await _error(response)
            if error.code == 401 and credentials is self.credentials:
                await self._reload()
            raise error

        attempt = 1
        while True:
            try:
                return await send()
            except ApiError as error:
                if attempt >= _MAX_ATTEMPTS.get(error.code, 1):
                    raise
                await asyncio.sleep(_retry_delay(error, attempt))
            attempt += 1

    async def _renew(self) -> None:
        """If that fails, the old credentials serve until the server refuses them."""
        try:
            await self._reload()
        except ApiError:
            self.credentials = replace(self.credentials, expires=time.time() + _RENEW_AGAIN_SECONDS)

    async def _reload(self) -> None:
        """Loads the credentials again, once for all the requests that found them stale."""
        if self._reloading is None or self._reloading.done():
            reloading = asyncio.to_thread(reload_credentials, self.credentials, self._closed)
            self._reloading = asyncio.create_task(reloading)
        try:
            self.credentials = await asyncio.shield(self._reloading)
        except UsageError as error:
            raise ApiError(401, {"message": str(error)}) from None


def _encode(body: Any) -> bytes:
    data = orjson.dumps(body)
    if data.isascii() and b"\x7f" not in data:
        return data
    return _NOT_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", data.decode()).encode()


async def _error(response: aiohttp.ClientResponse) -> ApiError:
    async with response:
        content = await response.read()
    try:
        status = orjson.loads(content)
    except orjson.JSONDecodeError:
        status = None
    if not isinstance(status, dict):
        text = content[:300].decode(errors="replace").strip()
        status = {"message": f"{text}..." if len(content) > 300 else text}
    if response.status == 401 and response.url.scheme == "http":
        status["message"] = "Unauthorized: credentials are not sent to an http:// server; use https://"
    elif 300 <= response.status < 400:
        status["message"] = (
            f"the server redirects (HTTP {response.status}); name the new one in the kubeconfig"
        )
    elif "HTTP request to an HTTPS server" in str(status.get("message")):
        status["message"] = "the server speaks TLS; in the kubeconfig, start its address with https://"
    delay = response.headers.get("Retry-After", "")
    return ApiError(response.status, status, float(delay) if delay.isdecimal() else None)


def _retry_delay(error: ApiError, attempt: int) -> float:
    if error.code != 429:
        return 0
    if "storage is (re)initializing" in str(error):
        # A new kind's watch cache asks for a second and is ready in milliseconds.
        return min(0.02 * 2.0**attempt, 1)
    return min(error.retry_after or 1, 30)
