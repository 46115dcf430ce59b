"""Sorts rules: by a metric, best first, then by count, then by items.

The metric's values are turned into dense ranks, so that a radix sort can do all the rest.
"""

from __future__ import annotations

from functools import partial
from operator import call

import numpy as np

from ruletide.engine.kernels.bits import hash_combine, highest_bit
from ruletide.engine.kernels.jit import kernel
from ruletide.engine.kernels.ragged_rows import take
from ruletide.engine.kernels.threads import map_on_cores
from ruletide.hooks.metric import Better
from ruletide.model.arrays import Floats, Indices, Ints, Longs
from ruletide.model.tuning import tuning

_MAGNITUDE_MASK = 2**63 - 1
_NAN_KEY = (0x7FF << 52) + 1  # just above the bits of infinity


def best_first(values: Floats, better: Better, ties: list[Indices]) -> Ints:
    """Return the rows best first, with NaN last. The ascending keys `ties` break ties."""
    jobs = partial(_dense_ranks, values, better), partial(lexical_order, ties)
    ranks, order = map_on_cores(call, jobs, len(values) // 4)
    return lexical_order([ranks], order)


def lexical_order(keys: list[Indices], start: Ints | None = None) -> Ints:
    """Return the rows, stably sorted by the first key, then by the next, and so on.

    No key may be negative. `start` is the order to begin with, by default that of the rows.
    """
    order = np.arange(len(keys[0]), dtype=np.int32) if start is None else start
    for key in reversed(keys):
        n_bits = _bit_length(key)
        for shift in range(0, n_bits, tuning.radix_bits):
            n_digits = 1 << min(tuning.radix_bits, n_bits - shift)
            starts, out = np.zeros(n_digits, np.int32), np.empty_like(order)
            _counting_sort(key, shift, starts, order, out)
            order = out
    return order


def _dense_ranks(values: Floats, better: Better) -> Ints:
    """Return, for each value, the number of distinct values that are better.

    Ratios of counts repeat a lot, so most repeats are merged before any are sorted. NumPy sorts
    plain ints many times faster than it finds an order, so each value's index is packed under its
    leading bits, which nearly always tell the values apart.
    """
    bits, keys = np.ascontiguousarray(values).view(np.int64), np.empty(len(values) + 1, np.int64)
    recent = np.zeros(1 << min(tuning.recent_value_bits, len(values).bit_length()), np.int32)
    places = np.empty(len(values), np.int32)
    keys = keys[: _merge_repeats(bits, recent, keys, places)]
    packed, ranks = np.empty_like(keys), np.empty(len(keys), np.int32)
    place_bits = len(keys).bit_length()
    _pack_keys(keys, -1 if better == "higher" else 1, place_bits, packed)
    packed.sort()
    if not _assign_ranks(packed, place_bits, keys, ranks):
        ranks[:] = np.unique(keys, return_inverse=True)[1]
    return take(ranks, places)


@kernel
def _bit_length(key: Indices) -> int:
    """Return the number of bits in the largest value."""
    union = 0
    for row in range(len(key)):
        union |= key[row]
    return highest_bit(union) + 1


@kernel
def _counting_sort(key: Indices, shift: int, starts: Ints, order: Ints, out: Ints) -> None:
    """Copy `order` to `out`, stably sorted by the digit of the keys at the bit `shift`."""
    mask = len(starts) - 1
    for row in range(len(key)):
        starts[(key[row] >> shift) & mask] += 1
    total = 0
    for value in range(len(starts)):
        starts[value], total = total, total + starts[value]
    for at in range(len(order)):
        value = (key[order[at]] >> shift) & mask
        place = starts[value]
        out[place], starts[value] = order[at], place + 1


@kernel
def _merge_repeats(words: Longs, recent: Ints, kept: Longs, places: Ints) -> int:
    """Copy `words` to `kept`, except repeats that the hash table `recent` finds. Return how many.

    `places` gets each word's index in `kept`.
    """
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
def _pack_keys(keys: Longs, sign: int, place_bits: int, packed: Longs) -> None:
    """Turn `keys` from the bits of floats into ints that rise as the floats get worse.

    `packed` gets each key's leading bits, followed by its index in `place_bits` bits.
    """
    least, most = _MAGNITUDE_MASK, -_MAGNITUDE_MASK
    for at in range(len(keys)):
        bits = keys[at] & _MAGNITUDE_MASK
        key = _NAN_KEY if bits >= _NAN_KEY else sign * (-bits if keys[at] < 0 else bits)
        keys[at], least, most = key, min(least, key), max(most, key)
    shift = max(1, highest_bit((most >> 1) - (least >> 1)) + place_bits - 60)
    for at in range(len(keys)):
        packed[at] = (((keys[at] >> shift) - (least >> shift)) << place_bits) | at


@kernel
def _assign_ranks(packed: Longs, place_bits: int, keys: Longs, ranks: Ints) -> bool:
    """Rank the keys in the order of `packed`, and return whether that order is fully sorted."""
    in_order, previous, rank = True, -_MAGNITUDE_MASK, -1
    for entry in packed:
        at = entry & ~(-1 << place_bits)
        in_order &= keys[at] >= previous
        rank += keys[at] != previous
        ranks[at], previous = rank, keys[at]
    return in_order
