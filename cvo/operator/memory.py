"""Keeps the process small, and gives back what a pass or a storm of reconnections has left behind."""

import asyncio
import asyncio.sslproto
import ctypes
import gc
from contextlib import suppress

_INTERVAL = 10.0


def economise() -> None:
    """For the process as a whole, once the release is loaded."""
    gc.freeze()  # What is loaded by now stays for good, and need not be scanned again.
    # Each of a hundred connections would have a buffer of 256 KiB.
    asyncio.sslproto.SSLProtocol.max_size = 32 * 1024


async def keep_trim() -> None:
    """A closed TLS connection is a cycle of references, and glibc keeps what is freed amid its heap."""
    while True:
        await asyncio.sleep(_INTERVAL)
        gc.collect()
        with suppress(OSError, AttributeError, TypeError):
            ctypes.CDLL(None).malloc_trim(0)
