"""What may stand between a client and a real API server. Each listens on loopback, and leads only there."""

import asyncio
import base64
import ssl
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from cryptography import x509
from cryptography.hazmat.primitives import hashes

from cvo import pki

BASIC = "Basic " + base64.b64encode(b"me:hush").decode()


def signed_again(pair, issuer, without=None):
    """The same certificate from another issuer. `without` is an extension to leave out."""
    old = pair.certificate
    left_out = (x509.AuthorityKeyIdentifier, without)
    builder = x509.CertificateBuilder(
        issuer.certificate.subject,
        old.subject,
        pair.key.public_key(),
        x509.random_serial_number(),
        old.not_valid_before_utc,
        old.not_valid_after_utc,
        [each for each in old.extensions if type(each.value) not in left_out],
    )
    return pki.Pair(pair.key, builder.sign(issuer.key, hashes.SHA256()))


def serving(file, pair, *chain):
    file.write_bytes(b"".join([pair.key_pem, *(each.certificate_pem for each in (pair, *chain))]))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(file)
    return tls


@asynccontextmanager
async def gateway(server, authority, tokens, tls=None):
    """A reverse proxy, also under /prefix. `tokens` are what it sends for an Authorization, or for none."""
    trust = ssl.create_default_context(cadata=authority)

    async def forward(request):
        if request.path.startswith("/moved/"):
            raise web.HTTPTemporaryRedirect(request.path_qs.removeprefix("/moved"))
        given = request.headers.get("Authorization")
        headers = {
            "Authorization": f"Bearer {tokens[given]}" if given in tokens else given,
            "Content-Type": request.content_type,
            "Accept": "application/json",
        }
        url, body = server + request.path_qs.removeprefix("/prefix"), await request.read()
        async with (
            aiohttp.ClientSession() as session,
            session.request(request.method, url, data=body, headers=headers, ssl=trust) as reply,
        ):
            return web.Response(status=reply.status, body=await reply.read(), content_type=reply.content_type)

    listener = RawTestServer(forward)
    await listener.start_server(ssl=tls)
    try:
        yield f"127.0.0.1:{listener.port}"
    finally:
        await listener.close()


async def http_connect(reader, writer):
    head = (await reader.readuntil(b"\r\n\r\n")).decode()
    is_known = head.startswith("CONNECT ") and f"Proxy-Authorization: {BASIC}\r\n" in head
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n" if is_known else b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
    return is_known


async def socks5(reader, writer):
    """It wants no login, or me:hush, and a host by name."""

    async def counted():
        return await reader.readexactly((await reader.readexactly(1))[0])

    await reader.readexactly(1)
    if 2 in await counted():
        writer.write(b"\x05\x02")
        await reader.readexactly(1)
        is_known = (await counted(), await counted()) == (b"me", b"hush")
        writer.write(b"\x01\x00" if is_known else b"\x01\x01")
        if not is_known:
            return False
    else:
        writer.write(b"\x05\x00")
    assert await reader.readexactly(4) == b"\x05\x01\x00\x03"
    await counted()
    await reader.readexactly(2)
    writer.write(b"\x05\x00\x00\x01" + bytes(6))
    return True


@asynccontextmanager
async def tunnel(port, greet, tls=None):
    """A forward proxy. Whatever host a client asks for, it gets `port` on loopback."""

    async def carry(reader, writer):
        with suppress(OSError):
            while data := await reader.read(2**16):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        with suppress(OSError, asyncio.IncompleteReadError):
            if await greet(reader, writer):
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
                await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as listener:
        yield f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"
