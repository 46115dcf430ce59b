"""The one order of rules: best first, then by count, then by items.

The values are turned into small ints, their grades, and all the rest is counting sorts.
"""

from __future__ import annotations

from functools import partial
from operator import call

import numpy as np
from numpy.typing import NDArray

from ruletide.kernels.jit import kernel
from ruletide.kernels.threads import map_on_cores
from ruletide.model.arrays import Floats, Indices, Longs
from ruletide.protocols.metric import Better

Places = NDArray[np.uint32]

_MAGNITUDE, _INFINITY = 2**63 - 1, 0x7FF << 52


def best_first(values: Floats, better: Better, ties: list[Indices]) -> Longs:
    """The order of `values`, with NaN last. Each of `ties`, ascending, settles what is left."""
    jobs = partial(_grades, values, better), partial(lexical_order, ties)
    grades, order = map_on_cores(call, jobs, len(values) // 2)
    return lexical_order([grades], order)


def lexical_order(keys: list[Indices], start: Longs | None = None) -> Longs:
    """Rows, from the order `start`, stably sorted by the first key, then the next. None is < 0."""
    order = np.arange(len(keys[0]), dtype=np.uint32) if start is None else start.astype(np.uint32)
    spare = np.empty_like(order)
    for key in reversed(keys):
        n_bits = int(key.max(initial=0)).bit_length()
        for shift in range(0, n_bits, 16):
            _spread(key, shift, np.zeros(1 << min(16, n_bits - shift), np.uint32), order, spare)
            order, spare = spare, order
    return order.astype(np.int64)


def _grades(values: Floats, better: Better) -> Longs:
    """For each value, how many different ones are better.

    NumPy sorts plain ints many times faster than it finds an order, so each row's number is packed
    under the leading bits of its value. Those nearly always tell the values apart.
    """
    keys, packed, grades = np.empty((3, len(values)), np.int64)
    bits = np.require(values, np.float64, ["C", "W"]).view(np.int64)
    least, most = _sortable(bits, -1 if better == "higher" else 1, keys)
    row_bits = len(values).bit_length()
    _pack(keys, least, max(1, (most - least).bit_length() + row_bits - 62), row_bits, packed)
    packed.sort()
    if _grade(packed, row_bits, keys, grades):
        return np.asarray(grades)
    return np.unique(keys, return_inverse=True)[1]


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
def _sortable(floats: Longs, sign: int, keys: Longs) -> tuple[int, int]:
    """From the bits of floats, ints that rise as those get worse. Returns the least and most."""
    least, most = _MAGNITUDE, -_MAGNITUDE
    for row in range(len(floats)):
        size = floats[row] & _MAGNITUDE
        key = _INFINITY + 1 if size > _INFINITY else sign * (-size if floats[row] < 0 else size)
        keys[row], least, most = key, min(least, key), max(most, key)
    return least, most


@kernel
def _pack(keys: Longs, least: int, spare: int, row_bits: int, packed: Longs) -> None:
    for row in range(len(keys)):
        packed[row] = (((keys[row] >> spare) - (least >> spare)) << row_bits) | row


@kernel
def _grade(packed: Longs, row_bits: int, keys: Longs, grades: Longs) -> bool:
    """Grade the sorted rows. Returns whether their whole keys are in order too."""
    in_order, previous, grade = True, -_MAGNITUDE, -1
    for entry in packed:
        row = entry & ~(-1 << row_bits)
        in_order &= keys[row] >= previous
        grade += keys[row] != previous
        grades[row], previous = grade, keys[row]
    return in_order
