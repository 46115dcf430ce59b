"""The one order of rules: best first, then by count, then by items."""

from __future__ import annotations

import numpy as np

from ruletide.kernels.threads import CELLS_FOR_THREADS, map_on_cores, n_cores
from ruletide.model.arrays import Floats, Indices, Longs
from ruletide.protocols.metric import Better

_SIGN = np.int64(-(2**63))


def best_first(values: Floats, better: Better, ties: list[Indices]) -> Longs:
    """The order of `values`, with NaN last. Each of `ties`, ascending, settles what is left."""
    if len(values) < 2:
        return np.arange(len(values))
    order = lexical_order(ties)
    keys = _sortable(values.take(order), better)
    # One sort has no room for all 64 bits, but the leading ones nearly always tell values apart.
    spare = max(0, int(keys.max()).bit_length() - _key_bits(len(keys)))
    leading = (keys >> spare).view(np.int64)
    places = lexical_order([leading])
    ranked = keys.take(places)
    if (ranked[1:] < ranked[:-1]).any():
        places = lexical_order([leading, (keys & (1 << spare) - 1).view(np.int64)])
    return order.take(places)


def lexical_order(keys: list[Indices]) -> Longs:
    """A stable sort by the first key, then the second, and so on. None may be negative.

    NumPy sorts plain ints many times faster than it finds an order. So this packs into each int
    as many keys as fit, above the row's place, and sorts those: the least important first.
    """
    size = len(keys[0])
    place_bits = 63 - _key_bits(size)
    fields = [(key, int(key.max(initial=0)).bit_length()) for key in keys]
    order = None
    while fields:
        packed, used = np.arange(size), place_bits
        while fields and used + fields[-1][1] <= 63:
            key, bits = fields.pop()
            packed |= np.left_shift(key if order is None else key.take(order), used, dtype=np.int64)
            used += bits
        _sort(packed)
        packed &= (1 << place_bits) - 1
        order = packed if order is None else order.take(packed)
    assert order is not None
    return order


def _sort(values: Longs) -> None:
    if len(values) < 4 * CELLS_FOR_THREADS or n_cores() == 1:
        values.sort()
        return
    half = len(values) // 2
    values.partition(half)
    map_on_cores(np.ndarray.sort, [values[:half], values[half:]], len(values))


def _key_bits(size: int) -> int:
    return 63 - size.bit_length()


def _sortable(values: Floats, better: Better) -> np.ndarray[tuple[int], np.dtype[np.uint64]]:
    """Unsigned ints from 0 that rise as the values get worse."""
    rising = 0.0 - values if better == "higher" else values + 0.0  # neither leaves a -0.0
    if np.isnan(rising.max()):
        rising[np.isnan(rising)] = np.nan  # one NaN, and one that is above infinity
    bits = rising.view(np.int64)
    bits ^= bits >> 63 | _SIGN
    keys = bits.view(np.uint64)
    keys -= keys.min()
    return keys
