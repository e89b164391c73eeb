"""Which proxy is used, and what is said when a request fails."""

import asyncio

import pytest
from aiohttp.test_utils import RawTestServer
from aiohttp.web import Response

from cvo.net import http
from cvo.net.errors import HandshakeError, WebError
from tests.support import gateways


@pytest.mark.parametrize(
    ("url", "exempt", "proxied"),
    [
        ("https://127.0.0.1:6443", "", False),
        ("https://api.cluster.invalid", "", True),
        ("https://api.cluster.invalid", ".cluster.invalid", False),
        ("https://api.cluster.invalid", "ter.invalid", True),
        ("https://api.cluster.invalid", "cluster.invalid", False),
        ("https://cluster.invalid", "cluster.invalid", False),
        ("https://cluster.invalid", "*.cluster.invalid", True),
        ("https://192.0.2.7", "a,192.0.2.0/24", False),
        ("https://r.invalid./", "", True),
        ("https://r.invalid./", "a.invalid,", True),
        ("https://r.invalid/", "*", False),
        ("https://r.invalid/", "r.invalid:443", False),
        ("https://r.invalid/", "r.invalid:80", True),
        ("http://r.invalid/", "r.invalid:80", False),
        ("https://[2001:db8::1:443]/", "2001:db8::1:443", False),
    ],
)
def test_proxies_are_chosen_as_kubectl_chooses_them(url, exempt, proxied):
    scheme = url.partition(":")[0]
    chosen = http.proxy_for(url, {scheme: "proxy.invalid", "no": exempt})
    assert chosen == ("http://proxy.invalid" if proxied else None)


@pytest.mark.parametrize("proxy", ["http://bob:hun/ter2@p.invalid", "http://", "socks4://p.invalid"])
def test_a_malformed_proxy_is_blamed_and_not_shown(proxy):
    with pytest.raises(
        WebError, match=r"^the proxy for https://r.invalid is not an http, https or socks5 URL$"
    ):
        http.EgressConfig({"https": proxy}).options("https://r.invalid/a")


async def test_a_socks_proxy_carries_a_request_and_its_redirect():
    async def answer(request):
        if request.path == "/old":
            return Response(status=302, headers={"Location": "http://b.invalid/new"})
        return Response(text=request.host)

    async with RawTestServer(answer) as server, gateways.tunnel(server.port, gateways.socks5) as proxy:
        egress = http.EgressConfig({"http": f"socks5://{proxy}"})
        assert await http.get("http://a.invalid/old", egress, limit=99, seconds=30) == b"b.invalid"


async def test_a_redirect_out_of_http_is_not_shown():
    async def answer(request):
        return Response(status=302, headers={"Location": f"ftp://bob:hunter2@{request.host}/"})

    async with RawTestServer(answer) as server:
        with pytest.raises(WebError, match=r"redirects to, something that is not an HTTP URL$"):
            await http.get(str(server.make_url("/")), http.EgressConfig({}), limit=99, seconds=30)


async def test_a_server_that_speaks_no_tls_fails_the_handshake():
    async def answer(reader, writer):
        await reader.read(2**16)
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        with pytest.raises(HandshakeError):
            await http.get(f"https://127.0.0.1:{port}/", http.EgressConfig({}), limit=99, seconds=30)
