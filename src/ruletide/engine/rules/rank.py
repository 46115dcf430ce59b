"""The one order of rules: best first, then by count, then by items.

The values are turned into small ints, their grades, and all the rest is counting sorts.
"""

from __future__ import annotations

from functools import partial
from operator import call

import numpy as np

from ruletide.engine.kernels.bits import hash_combine, highest_bit
from ruletide.engine.kernels.jit import kernel
from ruletide.engine.kernels.rows import take
from ruletide.engine.kernels.threads import map_on_cores
from ruletide.hooks.metric import Better
from ruletide.model.arrays import Floats, Indices, Ints, Longs
from ruletide.model.tuning import tuning

_MAGNITUDE, _INFINITY = 2**63 - 1, 0x7FF << 52


def best_first(values: Floats, better: Better, ties: list[Indices]) -> Ints:
    """The order of `values`, with NaN last. Each of `ties`, ascending, settles what is left."""
    jobs = partial(_grades, values, better), partial(lexical_order, ties)
    grades, order = map_on_cores(call, jobs, len(values) // 4)
    return lexical_order([grades], order)


def lexical_order(keys: list[Indices], start: Ints | None = None) -> Ints:
    """Rows, from the order `start`, stably sorted by the first key, then the next. None is < 0."""
    order = np.arange(len(keys[0]), dtype=np.int32) if start is None else start
    for key in reversed(keys):
        n_bits = _bit_length(key)
        for shift in range(0, n_bits, tuning.radix_bits):
            starts, out = (
                np.zeros(1 << min(tuning.radix_bits, n_bits - shift), np.int32),
                np.empty_like(order),
            )
            _spread(key, shift, starts, order, out)
            order = out
    return order


def _grades(values: Floats, better: Better) -> Ints:
    """For each value, how many different ones are better.

    Ratios of counts repeat a lot, so most repeats are merged before any are sorted. NumPy sorts
    plain ints many times faster than it finds an order, so each one's place is packed under its
    leading bits. Those nearly always tell the values apart.
    """
    bits, keys = np.ascontiguousarray(values).view(np.int64), np.empty(len(values) + 1, np.int64)
    recent = np.zeros(1 << min(tuning.recent_value_bits, len(values).bit_length()), np.int32)
    places = np.empty(len(values), np.int32)
    keys = keys[: _merge_repeats(bits, recent, keys, places)]
    packed, grades = np.empty_like(keys), np.empty(len(keys), np.int32)
    place_bits = len(keys).bit_length()
    _pack(keys, -1 if better == "higher" else 1, place_bits, packed)
    packed.sort()
    if not _grade(packed, place_bits, keys, grades):
        grades[:] = np.unique(keys, return_inverse=True)[1]
    return take(grades, places)


@kernel
def _bit_length(key: Indices) -> int:
    union = 0
    for row in range(len(key)):
        union |= key[row]
    return highest_bit(union) + 1


@kernel
def _spread(key: Indices, shift: int, starts: Ints, order: Ints, out: Ints) -> None:
    """One pass of a counting sort, on the digit of the keys at `shift`."""
    digit = len(starts) - 1
    for row in range(len(key)):
        starts[(key[row] >> shift) & digit] += 1
    total = 0
    for value in range(len(starts)):
        starts[value], total = total, total + starts[value]
    for at in range(len(order)):
        value = (key[order[at]] >> shift) & digit
        place = starts[value]
        out[place], starts[value] = order[at], place + 1


@kernel
def _merge_repeats(words: Longs, recent: Ints, kept: Longs, places: Ints) -> int:
    """Keep the words, but for those found by their hash among the `recent`. Returns how many."""
    size, kept[0] = 1, words[0] if len(words) else 0
    for row in range(len(words)):
        word = words[row]
        bucket = hash_combine(word) & (len(recent) - 1)
        place = recent[bucket]
        is_new = kept[place] != word
        places[row] = recent[bucket] = place + is_new * (size - place)
        kept[size] = word
        size += is_new
    return size


@kernel
def _pack(keys: Longs, sign: int, place_bits: int, packed: Longs) -> None:
    """Turn the bits of floats into ints that rise as those get worse, and pack each one."""
    least, most = _MAGNITUDE, -_MAGNITUDE
    for at in range(len(keys)):
        size = keys[at] & _MAGNITUDE
        key = _INFINITY + 1 if size > _INFINITY else sign * (-size if keys[at] < 0 else size)
        keys[at], least, most = key, min(least, key), max(most, key)
    spare = max(1, highest_bit((most >> 1) - (least >> 1)) + place_bits - 60)
    for at in range(len(keys)):
        packed[at] = (((keys[at] >> spare) - (least >> spare)) << place_bits) | at


@kernel
def _grade(packed: Longs, place_bits: int, keys: Longs, grades: Ints) -> bool:
    """Grade the sorted keys. Returns whether they are in order in all their bits."""
    in_order, previous, grade = True, -_MAGNITUDE, -1
    for entry in packed:
        at = entry & ~(-1 << place_bits)
        in_order &= keys[at] >= previous
        grade += keys[at] != previous
        grades[at], previous = grade, keys[at]
    return in_order
