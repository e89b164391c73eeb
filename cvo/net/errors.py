"""How an HTTP request can fail, and aiohttp's errors in those terms."""

import os
import ssl

import aiohttp

REQUEST_ERRORS = (aiohttp.ClientError, OSError)
"""What aiohttp raises for a failed request. TimeoutError is an OSError."""


class SocksError(aiohttp.ClientConnectionError):
    """A SOCKS proxy gave no connection. It is one of the REQUEST_ERRORS."""


class WebError(Exception):
    """The request got no usable response."""


class BodyError(WebError):
    """The response body was cut short, or is too large."""


class UntrustedError(WebError):
    """The server's certificate does not verify."""


class HandshakeError(WebError):
    """The TLS handshake failed, as with a server that speaks plain HTTP."""


class StatusError(WebError):
    def __init__(self, status: int, reason: str | None) -> None:
        super().__init__(f"unexpected HTTP status: {status} {reason or ''}".strip())
        self.status = status


def web_error(error: Exception, server: str) -> WebError:
    """Describes a failed request to `server`. The most specific classes come first."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return UntrustedError(f"the certificate of {server} is not trusted: {error.certificate_error}")
        case aiohttp.ClientSSLError():
            return HandshakeError(f"cannot connect to {server}: {_cause(error.os_error)}")
        case aiohttp.ClientProxyConnectionError():
            return WebError(f"cannot connect to the proxy for {server}: {_cause(error.os_error)}")
        case aiohttp.ClientConnectorError():
            return WebError(f"cannot connect to {server}: {_cause(error.os_error)}")
        case TimeoutError():
            return WebError(f"{server} did not answer in time")
        case aiohttp.ClientPayloadError():
            return BodyError(f"the answer of {server} broke off")
        case aiohttp.ClientResponseError():  # str(error) has the URL, and so any password.
            status = f"{error.status} " if isinstance(error, aiohttp.ClientHttpProxyError) else ""
            reason = str(error.message)[:200] or type(error).__name__
            return WebError(f"the request to {server} failed: {status}{reason}")
        case aiohttp.InvalidURL() | aiohttp.NonHttpUrlClientError():
            return WebError(f"{server} is, or redirects to, something that is not an HTTP URL")
    return WebError(f"the request to {server} failed: {error}")


def _cause(error: OSError) -> str:
    known = error.errno and error.errno > 0 and not isinstance(error, ssl.SSLError)
    return os.strerror(error.errno or 0).lower() if known else str(error.strerror or error)
