"""Handing freed memory back to the system."""

import asyncio
import ctypes
import platform

import pyarrow as pa

_EVERY_SECONDS = 30


def release_unused() -> None:
    """A stay's growing log frees blocks that are too small to use again, and glibc would keep them."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


async def keep_releasing() -> None:
    while True:
        await asyncio.sleep(_EVERY_SECONDS)
        release_unused()
