"""Keeping the memory of one snapshot's temporary arrays for the next, and giving it back."""

import ctypes
import platform
from functools import cache

import numpy as np


@cache
def keep_freed_memory() -> None:
    """glibc hands freed memory back to the system, and faulting it in again can double a query's
    time. Once it has seen a block of this size freed, it keeps up to twice as much. Elsewhere, and
    since the block is never written, this does nothing.
    """
    np.empty(31 << 20, np.uint8)


def release_freed_memory() -> None:
    """Have glibc hand back the freed blocks that lie between blocks in use."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
