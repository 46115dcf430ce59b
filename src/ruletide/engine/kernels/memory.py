"""Control over when the C allocator returns freed memory to the system."""

import ctypes
import platform
from functools import cache

import numpy as np


@cache
def keep_freed_memory() -> None:
    """Make glibc keep the memory of one snapshot's temporary arrays for the next.

    glibc returns freed memory to the system, and faulting it in again can double a query's time.
    Once it has seen a block of this size freed, it keeps up to twice as much. With other allocators
    this does nothing, since the block is never written.
    """
    np.empty(31 << 20, np.uint8)


def release_freed_memory() -> None:
    """Make glibc return to the system the freed blocks that lie between blocks in use."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
