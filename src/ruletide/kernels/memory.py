"""Keeping the memory of one snapshot's temporary arrays for the next."""

from functools import cache

import numpy as np


@cache
def keep_freed_memory() -> None:
    """glibc hands freed memory back to the system, and faulting it in again can double a query's
    time. Once it has seen a block of this size freed, it keeps up to twice as much. Elsewhere, and
    since the block is never written, this does nothing.
    """
    np.empty(31 << 20, np.uint8)
