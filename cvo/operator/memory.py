"""Gives back the memory that a pass or a storm of reconnections has left behind."""

import asyncio
import ctypes
import gc
from contextlib import suppress

_INTERVAL = 10.0


async def keep_trim() -> None:
    """A closed TLS connection is a cycle that holds 256 KiB, and glibc keeps what is freed amid its heap."""
    while True:
        await asyncio.sleep(_INTERVAL)
        gc.collect()
        with suppress(OSError, AttributeError, TypeError):
            ctypes.CDLL(None).malloc_trim(0)
