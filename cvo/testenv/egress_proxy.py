"""The API server makes its calls through this proxy, which lets none leave the machine."""

import asyncio
import os
import socket
from contextlib import chdir, closing, suppress
from pathlib import Path

from cvo.net.http import is_loopback
from cvo.testenv.control_plane import EGRESS_SOCKET


async def serve(folder: Path) -> asyncio.Server:
    listener = socket.socket(socket.AF_UNIX)
    (folder / EGRESS_SOCKET).unlink(missing_ok=True)
    with chdir(folder):
        listener.bind(EGRESS_SOCKET)
    return await asyncio.start_unix_server(_tunnel, sock=listener)


async def _tunnel(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Answers `CONNECT HOST:PORT`. The API server's error quotes the reason of a refusal."""
    with closing(writer), suppress(OSError, EOFError):
        address = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
        host, _, port = address.rpartition(":")
        if not is_loopback(host := host.strip("[]").lower()):
            writer.write(b"HTTP/1.1 502 the local cluster has no network beyond loopback\r\n\r\n")
            return
        try:
            far_reader, far_writer = await asyncio.open_connection(host, int(port))
        except (OSError, ValueError, OverflowError) as error:
            number = getattr(error, "errno", None)
            reason = os.strerror(number).lower() if number else "connection refused"
            writer.write(f"HTTP/1.1 502 {reason}\r\n\r\n".encode())
            return
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
