"""FP-growth on a pattern base of at most 63 items, where each path is one word of bits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruletide.kernels.bits import lowest_bit, popcount, scramble
from ruletide.kernels.jit import step
from ruletide.model.arrays import Ints, Longs
from ruletide.model.itemsets import Itemsets

MAX_ITEMS = 63
FOUND_FULL, STACK_FULL = -1, -2

# A frame: where its paths start and stop, its entry among the itemsets, the items that are
# frequent in it, those that are still to try, and those that all its baskets hold.
_START, _STOP, _ENTRY, _FREQUENT, _TO_TRY, _PERFECT = range(6)


class Masks(NamedTuple):
    """A stack of pattern bases, each conditional on one more item than the one below."""

    bits: Longs
    weights: Longs
    recent: Ints  # by hash, where a mask was last put: a miss only costs a merge
    items: Ints  # the item of each bit
    frames: Longs
    counts: Longs  # for each frame and bit


def empty_stack(capacity: int) -> Masks:
    bits, weights = np.empty((2, capacity), np.int64)
    frames, counts = np.empty((65, 6), np.int64), np.empty((65, 64), np.int64)
    return Masks(bits, weights, np.zeros(1 << 13, np.int32), np.empty(64, np.int32), frames, counts)


@step
def push(masks: Masks, start: int, stop: int, mask: int, weight: int) -> int:
    """Add a path to the base in `start:stop`, merged with an equal one. Returns the new stop."""
    bucket = scramble(mask) & (len(masks.recent) - 1)
    at = masks.recent[bucket]
    if start <= at < stop and masks.bits[at] == mask:
        masks.weights[at] += weight
        return stop
    masks.recent[bucket], masks.bits[stop], masks.weights[stop] = stop, mask, weight
    return stop + 1


@step
def _count_bits(masks: Masks, depth: int, min_count: int, total: int, room: int) -> None:
    """Find a frame's frequent items. `room` is how many more a set may take."""
    frame, counts = masks.frames[depth], masks.counts[depth]
    present = 0
    for at in range(frame[_START], frame[_STOP]):
        mask, new = masks.bits[at], masks.bits[at] & ~present
        present |= new
        while new:
            counts[lowest_bit(new)] = 0
            new &= new - 1
        while mask:
            counts[lowest_bit(mask)] += masks.weights[at]
            mask &= mask - 1
    frequent = perfect = 0
    while present:
        bit = lowest_bit(present)
        frequent |= (counts[bit] >= min_count) << bit
        perfect |= (counts[bit] == total) << bit
        present &= present - 1
    if popcount(frequent) > room:
        perfect = 0  # copying could make sets too long
    frame[_FREQUENT] = frame[_TO_TRY] = frequent & ~perfect
    frame[_PERFECT] = perfect


@step
def _copy_with(found: Itemsets, size: int, entry: int, item: int) -> int:
    """Repeat the sets from `entry` on with one more item, which changes none of their counts."""
    shift = size - entry
    for source in range(entry, size):
        found.parent[source + shift] = found.parent[source] + shift
        found.item[source + shift] = found.item[source]
        found.count[source + shift] = found.count[source]
    found.parent[size], found.item[size] = entry, item
    return size + shift


@step
def grow(
    masks: Masks, n_paths: int, found: Itemsets, size: int, min_count: int, max_more: int
) -> int:
    """Add the supersets of the last set found, whose pattern base is on the stack.

    Returns the new number of sets, or which array is full.
    """
    frames, depth, fresh = masks.frames, 0, True
    frames[0, _START], frames[0, _STOP], frames[0, _ENTRY] = 0, n_paths, size - 1
    while depth >= 0:
        frame = frames[depth]
        if fresh:
            _count_bits(masks, depth, min_count, found.count[frame[_ENTRY]], max_more - depth)
        fresh = False
        if frame[_TO_TRY]:
            bit = lowest_bit(frame[_TO_TRY])
            frame[_TO_TRY] &= frame[_TO_TRY] - 1
            start = stop = frame[_STOP]
            if size == len(found.item):
                return FOUND_FULL
            if 2 * start - frame[_START] > len(masks.bits):
                return STACK_FULL
            found.parent[size], found.item[size] = frame[_ENTRY], masks.items[bit]
            found.count[size] = masks.counts[depth, bit]
            size += 1

            before = frame[_FREQUENT] & ~(-1 << bit)
            if before and depth + 1 < max_more:
                for at in range(frame[_START], start):
                    if masks.bits[at] & before & -(masks.bits[at] >> bit & 1):
                        stop = push(masks, start, stop, masks.bits[at] & before, masks.weights[at])
                depth, fresh = depth + 1, True
                frames[depth, _START], frames[depth, _STOP] = start, stop
                frames[depth, _ENTRY] = size - 1
        elif frame[_PERFECT]:
            if 2 * size - frame[_ENTRY] > len(found.item):
                return FOUND_FULL
            size = _copy_with(found, size, frame[_ENTRY], masks.items[lowest_bit(frame[_PERFECT])])
            frame[_PERFECT] &= frame[_PERFECT] - 1
        else:
            depth -= 1
    return size
