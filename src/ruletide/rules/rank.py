"""The one order of rules: best first, then by count, then by items.

NumPy sorts plain ints many times faster than it finds an order. So each row's keys are packed into
one int, above the row's place, and those are sorted: the least important keys first.
"""

from __future__ import annotations

import numpy as np

from ruletide.kernels.jit import kernel
from ruletide.kernels.threads import CELLS_FOR_THREADS, map_on_cores, n_cores
from ruletide.model.arrays import Floats, Indices, Longs
from ruletide.protocols.metric import Better

_MAGNITUDE, _INFINITY = 2**63 - 1, 0x7FF << 52


def best_first(values: Floats, better: Better, ties: list[Indices]) -> Longs:
    """The order of `values`, with NaN last. Each of `ties`, ascending, settles what is left."""
    order = lexical_order(ties)
    keys, packed = np.empty((2, len(order)), np.int64)
    bits = np.require(values, np.float64, ["C", "W"]).view(np.int64)
    least, most = _sortable(bits, -1 if better == "higher" else 1, order, keys)

    # There is no room for all 64 bits, but the leading ones nearly always tell the values apart.
    place_bits = len(order).bit_length()
    spare = max(1, (most - least).bit_length() + place_bits - 62)
    _pack_leading(keys, least, spare, place_bits, packed)
    _sort(packed)
    if _unpack(packed, place_bits, keys, order):
        return packed
    return order.take(lexical_order([(keys >> 32) + 2**31, keys & (2**32 - 1)]))


def lexical_order(keys: list[Indices]) -> Longs:
    """A stable sort by the first key, then the second, and so on. None may be negative."""
    size = len(keys[0])
    fields = [(key, int(key.max(initial=0)).bit_length()) for key in keys]
    order = None
    while fields:
        packed, used = np.arange(size), size.bit_length()
        while fields and used + fields[-1][1] <= 63:
            key, bits = fields.pop()
            _pack(key if order is None else key.take(order), used, packed)
            used += bits
        _sort(packed)
        packed &= (1 << size.bit_length()) - 1
        order = packed if order is None else order.take(packed)
    assert order is not None
    return order


def _sort(values: Longs) -> None:
    if len(values) < 10 * CELLS_FOR_THREADS or n_cores() == 1:
        values.sort()
        return
    half = len(values) // 2
    values.partition(half)
    map_on_cores(np.ndarray.sort, [values[:half], values[half:]], len(values))


@kernel
def _pack(key: Indices, shift: int, packed: Longs) -> None:
    for row in range(len(key)):
        packed[row] |= key[row] << shift


@kernel
def _sortable(floats: Longs, sign: int, order: Longs, keys: Longs) -> tuple[int, int]:
    """From the bits of floats, ints that rise as those get worse. Returns the least and most."""
    least, most = _MAGNITUDE, -_MAGNITUDE
    for place in range(len(order)):
        bits = floats[order[place]]
        size = bits & _MAGNITUDE
        key = _INFINITY + 1 if size > _INFINITY else sign * (-size if bits < 0 else size)
        keys[place], least, most = key, min(least, key), max(most, key)
    return least, most


@kernel
def _pack_leading(keys: Longs, least: int, spare: int, place_bits: int, packed: Longs) -> None:
    for place in range(len(keys)):
        packed[place] = (((keys[place] >> spare) - (least >> spare)) << place_bits) | place


@kernel
def _unpack(packed: Longs, place_bits: int, keys: Longs, order: Longs) -> bool:
    """Turn sorted places into rows. Returns whether the whole keys are in order too."""
    in_order, previous = True, -_MAGNITUDE
    for at in range(len(packed)):
        place = packed[at] & ~(-1 << place_bits)
        in_order &= keys[place] >= previous
        packed[at], previous = order[place], keys[place]
    return in_order
