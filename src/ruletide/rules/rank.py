"""The one order of rules: best first, then by count, then by items.

NumPy sorts plain ints many times faster than it finds an order. So once counting sorts have settled
the ties, each row's value is packed into one int, above the row's place, and those are sorted.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ruletide.kernels.jit import kernel
from ruletide.kernels.threads import CELLS_FOR_THREADS, map_on_cores, n_cores
from ruletide.model.arrays import Floats, Indices, Longs
from ruletide.protocols.metric import Better

Places = NDArray[np.uint32]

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
    order, spare = np.arange(len(keys[0]), dtype=np.uint32), np.empty(len(keys[0]), np.uint32)
    for key in reversed(keys):
        n_bits = int(key.max(initial=0)).bit_length()
        for shift in range(0, n_bits, 16):
            _spread(key, shift, np.zeros(1 << min(16, n_bits - shift), np.uint32), order, spare)
            order, spare = spare, order
    return order.astype(np.int64)


def _sort(values: Longs) -> None:
    if len(values) < 10 * CELLS_FOR_THREADS or n_cores() == 1:
        values.sort()
        return
    half = len(values) // 2
    values.partition(half)
    map_on_cores(np.ndarray.sort, [values[:half], values[half:]], len(values))


@kernel
def _spread(key: Indices, shift: int, starts: Places, order: Places, out: Places) -> None:
    """One pass of a counting sort, on the digit of the keys at `shift`."""
    digit = len(starts) - 1
    for row in range(len(key)):
        starts[(key[row] >> shift) & digit] += 1
    total = 0
    for value in range(len(starts)):
        starts[value], total = total, total + starts[value]
    for row in order:
        value = (key[row] >> shift) & digit
        out[starts[value]] = row
        starts[value] += 1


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
