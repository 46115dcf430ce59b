"""FP-growth on a pattern base of at most 63 items, where each path is one word of bits.

An item that all of a base's baskets hold is a *perfect extension*, and is taken out of the search.
For all itemsets, what is found below is copied with it. A closed or maximal set takes it in, and a
generator never holds it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruletide.engine.kernels.bits import hash_combine, highest_bit, lowest_bit, popcount
from ruletide.engine.kernels.jit import inline_kernel
from ruletide.model.arrays import Ints, Longs
from ruletide.model.itemsets import Itemsets

MAX_ITEMS = 63
FOUND_FULL, STACK_FULL = -1, -2
ALL, GENERATORS, CLOSED, MAXIMAL = range(4)

# A frame: where its paths start and stop, its set's entry and bits, the first entry that it made,
# the items that are still to try, and the perfect extensions that are still to copy.
_START, _STOP, _ENTRY, _HAVE, _FIRST, _TO_TRY, _TO_COPY = range(7)
#: A branch is checked against this many of the latest maximal sets.
_RECALL = 256


class Goal(NamedTuple):
    kind: int
    min_count: int
    max_length: int


class Masks(NamedTuple):
    """A stack of pattern bases, each conditional on one more item than the one below."""

    bits: Longs
    weights: Longs
    common: Longs  # what all the baskets of a path hold, counting the items that it has shed
    recent: Ints  # by hash, where a mask was last put: a miss only costs a merge
    items: Ints  # the item of each bit
    frames: Longs
    counts: Longs  # for each frame and bit
    maximal: Longs


def empty_stack(capacity: int) -> Masks:
    bits, weights, common = np.empty((3, capacity), np.int64)
    frames, counts = np.empty((65, 7), np.int64), np.empty((65, 64), np.int64)
    recent, items = np.zeros(1 << 13, np.int32), np.empty(64, np.int32)
    return Masks(bits, weights, common, recent, items, frames, counts, np.empty(_RECALL, np.int64))


@inline_kernel
def push(masks: Masks, start: int, stop: int, mask: int, weight: int, common: int) -> int:
    """Add a path to the base in `start:stop`, merged with an equal one. Returns the new stop."""
    bucket = hash_combine(mask) & (len(masks.recent) - 1)
    at = masks.recent[bucket]
    is_new = (at < start) | (at >= stop) | (masks.bits[at] != mask)  # too random to branch on
    masks.bits[stop], masks.weights[stop], masks.common[stop] = mask, 0, -1
    masks.recent[bucket] = at = at + is_new * (stop - at)
    masks.weights[at] += weight
    masks.common[at] &= common
    return int(stop + is_new)


@inline_kernel
def _project(masks: Masks, first: int, start: int, bit: int, before: int, keep_empty: bool) -> int:
    """Put at `start` the paths from `first` on that hold `bit`, cut down to `before`."""
    n_chosen, chosen = 0, masks.weights[start:]  # listed first, in a loop with no branch
    for at in range(first, start):
        chosen[n_chosen] = at
        n_chosen += (masks.bits[at] >> bit) & (((masks.bits[at] & before) != 0) | keep_empty)
    stop = start
    for at in chosen[:n_chosen]:
        stop = push(
            masks, start, stop, masks.bits[at] & before, masks.weights[at], masks.common[at]
        )
    return stop


@inline_kernel
def _count_bits(masks: Masks, depth: int, min_count: int, total: int) -> tuple[int, int, int]:
    """A frame's frequent items, the perfect ones among them, and what all its baskets hold."""
    frame, counts = masks.frames[depth], masks.counts[depth]
    start, stop = frame[_START], frame[_STOP]
    present, common = 0, -1
    for at in range(start, stop):
        present, common = present | masks.bits[at], common & masks.common[at]
    frequent = perfect = 0
    while present:
        bit, count = lowest_bit(present), 0
        for at in range(start, stop):
            count += masks.weights[at] if masks.bits[at] & present & -present else 0
        counts[bit] = count
        frequent |= (count >= min_count) << bit
        perfect |= (count == total) << bit
        present &= present - 1
    return frequent, perfect, common


@inline_kernel
def _open(masks: Masks, depth: int, found: Itemsets, size: int, goal: Goal, n_maximal: int) -> int:
    """Work out what there is to try in a new frame, whose set is the last one found."""
    frame, total = masks.frames[depth], found.count[size - 1]
    frequent, perfect, common = _count_bits(masks, depth, goal.min_count, total)
    if goal.kind == ALL and popcount(frequent) > goal.max_length - depth - 1:
        perfect = 0  # copying could make sets too long
    frame[_FIRST] = frame[_ENTRY] = size - 1
    frame[_TO_TRY], frame[_TO_COPY] = frequent & ~perfect, perfect if goal.kind == ALL else 0
    if goal.kind < CLOSED:
        return size

    # If all its baskets hold an item that it has shed, that item's branch has these sets.
    seen = (common & ~(frame[_HAVE] | perfect)) != 0
    if goal.kind == MAXIMAL:
        for at in range(min(n_maximal, _RECALL)):
            seen |= ((frame[_HAVE] | frequent) & ~masks.maximal[at]) == 0
        together = 0
        for at in range(frame[_START], frame[_STOP]):
            together += masks.weights[at] * ((frequent & ~masks.bits[at]) == 0)
        if together >= goal.min_count:  # look ahead: all that is left is frequent as one set
            perfect, total, frame[_TO_TRY] = frequent, together, 0
    if seen:
        frame[_TO_TRY] = 0
        return size - 1

    frame[_HAVE] |= perfect
    while perfect:
        found.count[size - 1] = 0
        found.parent[size], found.item[size] = size - 1, masks.items[lowest_bit(perfect)]
        size, perfect = size + 1, perfect & (perfect - 1)
    frame[_ENTRY] = size - 1
    found.count[size - 1] = 0 if goal.kind == MAXIMAL and frame[_TO_TRY] else total
    return size


@inline_kernel
def _copy_with(found: Itemsets, size: int, entry: int, item: int) -> int:
    """Repeat the sets from `entry` on with one more item, which changes none of their counts."""
    shift = size - entry
    for source in range(entry, size):
        found.parent[source + shift] = found.parent[source] + shift
        found.item[source + shift] = found.item[source]
        found.count[source + shift] = found.count[source]
    found.parent[size], found.item[size] = entry, item
    return size + shift


@inline_kernel
def grow(masks: Masks, n_paths: int, found: Itemsets, size: int, goal: Goal) -> int:
    """Add the supersets of the last set found, whose pattern base is on the stack.

    Returns the new number of sets, or which array is full.
    """
    frames, depth, fresh, n_maximal = masks.frames, 0, True, 0
    frames[0, _START], frames[0, _STOP], frames[0, _HAVE] = 0, n_paths, 0
    while depth >= 0:
        frame = frames[depth]
        if size + MAX_ITEMS >= len(found.item):
            return FOUND_FULL
        if fresh:
            size, fresh = _open(masks, depth, found, size, goal, n_maximal), False
            if goal.kind == MAXIMAL and size > frame[_FIRST] and not frame[_TO_TRY]:
                masks.maximal[n_maximal % _RECALL] = frame[_HAVE]
                n_maximal += 1
        elif frame[_TO_TRY]:
            bit = highest_bit(frame[_TO_TRY])
            frame[_TO_TRY] = before = frame[_TO_TRY] ^ (1 << bit)
            found.parent[size], found.item[size] = frame[_ENTRY], masks.items[bit]
            found.count[size] = masks.counts[depth, bit]
            size += 1
            if goal.kind >= CLOSED or (before and depth + 2 < goal.max_length):
                start = frame[_STOP]
                if 2 * start - frame[_START] > len(masks.bits):
                    return STACK_FULL
                stop = _project(masks, frame[_START], start, bit, before, goal.kind >= CLOSED)
                depth, fresh = depth + 1, True
                frames[depth, _START], frames[depth, _STOP] = start, stop
                frames[depth, _HAVE] = frame[_HAVE] | 1 << bit
        elif frame[_TO_COPY]:
            if 2 * size - frame[_ENTRY] > len(found.item):
                return FOUND_FULL
            size = _copy_with(found, size, frame[_ENTRY], masks.items[lowest_bit(frame[_TO_COPY])])
            frame[_TO_COPY] &= frame[_TO_COPY] - 1
        else:
            if size == frame[_ENTRY] + 1 and not found.count[size - 1]:
                size = frame[_FIRST]  # a prefix of nothing
            depth -= 1
    return size
