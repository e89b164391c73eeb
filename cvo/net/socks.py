"""Connects through a SOCKS5 proxy, such as `ssh -D`."""

import asyncio
import ssl
from typing import Any

import aiohttp
import aiohttp_socks
from aiohttp.connector import Connection
from yarl import URL

from cvo.net.errors import SocksError


class SocksConnector(aiohttp_socks.ProxyConnector):
    """The proxy resolves host names. A failure is one of aiohttp's errors."""

    def __init__(self, proxy: str, **options: Any) -> None:
        url = URL(proxy)
        login: dict[str, Any] = {"username": url.user, "password": url.password}
        super().__init__(url.host or "", url.port or 1080, rdns=True, **login, **options)

    async def connect(self, req: aiohttp.ClientRequest, *args: Any, **options: Any) -> Connection:
        try:
            return await super().connect(req, *args, **options)
        except ssl.SSLCertVerificationError as error:
            raise aiohttp.ClientConnectorCertificateError(req.connection_key, error) from None
        except ssl.SSLError as error:
            raise aiohttp.ClientConnectorSSLError(req.connection_key, error) from None
        except (
            aiohttp_socks.ProxyError,
            aiohttp_socks.ProxyConnectionError,
            aiohttp_socks.ProxyTimeoutError,
            asyncio.IncompleteReadError,
        ) as error:
            raise SocksError(f"cannot use the SOCKS proxy: {error}") from None
