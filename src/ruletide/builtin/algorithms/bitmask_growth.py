"""FP-growth on a pattern base of at most 63 items, where each path is one bit mask.

An item that all of a base's baskets hold is a *perfect extension*, and is left out of the search.
When mining all itemsets, each one found below is copied with that item added. A closed or maximal
itemset always includes it, and a generator never does. A non-redundant itemset, whose proper
subsets are all generators, may have it only as the last item added.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruletide import Itemsets
from ruletide import algorithm_api as api
from ruletide.algorithm_api import Ints, Longs, inline_kernel

MAX_ITEMS = 63
FOUND_FULL = -1
STACK_FULL = -2
ALL, GENERATORS, NON_REDUNDANT, CLOSED, MAXIMAL = range(5)

# A frame's columns: where its paths start and stop, its itemset's entry and bits, the first entry
# that it made, the items still to try, and the perfect extensions still to copy.
_START, _STOP, _ENTRY, _ITEMSET, _FIRST, _TO_TRY, _TO_COPY = range(7)
#: A branch is checked against this many of the latest maximal sets.
_N_RECENT_MAXIMAL = 256


class Goal(NamedTuple):
    """A `Task` in the form that kernels take. `kind` is one of the constants above."""

    kind: int
    min_count: int
    max_length: int


class MaskStack(NamedTuple):
    """A stack of pattern bases, each conditional on one more item than the one below."""

    bits: Longs
    weights: Longs
    common: Longs  # the items in all the baskets of a path, including those projected away
    recent: Ints  # by hash, where a mask was last put; after a miss, equal paths stay unmerged
    items: Ints  # the item of each bit
    frames: Longs
    counts: Longs  # for each frame and bit
    maximal: Longs  # the latest maximal itemsets


def empty_stack(capacity: int) -> MaskStack:
    """Return a stack that can hold `capacity` paths in all its pattern bases together."""
    bits, weights, common = np.empty((3, capacity), np.int64)
    frames, counts = np.empty((65, 7), np.int64), np.empty((65, 64), np.int64)
    recent, items = np.zeros(1 << 13, np.int32), np.empty(64, np.int32)
    maximal = np.empty(_N_RECENT_MAXIMAL, np.int64)
    return MaskStack(bits, weights, common, recent, items, frames, counts, maximal)


@inline_kernel
def push_path(stack: MaskStack, start: int, stop: int, mask: int, weight: int, common: int) -> int:
    """Add a path to the base in `start:stop`, merging it with an equal one. Return the new stop."""
    bucket = api.hash_combine(mask) & (len(stack.recent) - 1)
    at = stack.recent[bucket]
    is_new = (at < start) | (at >= stop) | (stack.bits[at] != mask)  # too random to branch on
    stack.bits[stop], stack.weights[stop], stack.common[stop] = mask, 0, -1
    stack.recent[bucket] = at = at + is_new * (stop - at)
    stack.weights[at] += weight
    stack.common[at] &= common
    return int(stop + is_new)


@inline_kernel
def _project(
    stack: MaskStack, first: int, start: int, bit: int, before: int, keep_empty: bool
) -> int:
    """Write a conditional base at `start`, and return where it stops.

    It has the paths in `first:start` that hold `bit`, restricted to the items in the mask `before`.
    """
    n_chosen, chosen = 0, stack.weights[start:]  # listed first, in a loop with no branch
    for at in range(first, start):
        chosen[n_chosen] = at
        n_chosen += (stack.bits[at] >> bit) & (((stack.bits[at] & before) != 0) | keep_empty)
    stop = start
    for at in chosen[:n_chosen]:
        mask = stack.bits[at] & before
        stop = push_path(stack, start, stop, mask, stack.weights[at], stack.common[at])
    return stop


@inline_kernel
def _count_bits(stack: MaskStack, depth: int, min_count: int, total: int) -> tuple[int, int, int]:
    """Count a frame's items. Return masks of the frequent, the perfect and the common ones."""
    frame, counts = stack.frames[depth], stack.counts[depth]
    start, stop = frame[_START], frame[_STOP]
    present, common = 0, -1
    for at in range(start, stop):
        present, common = present | stack.bits[at], common & stack.common[at]
    frequent = perfect = 0
    while present:
        bit, count = api.lowest_bit(present), 0
        for at in range(start, stop):
            count += stack.weights[at] if stack.bits[at] & present & -present else 0
        counts[bit] = count
        frequent |= (count >= min_count) << bit
        perfect |= (count == total) << bit
        present &= present - 1
    return frequent, perfect, common


@inline_kernel
def _enter(
    stack: MaskStack, depth: int, found: Itemsets, size: int, goal: Goal, n_maximal: int
) -> int:
    """Decide what to try in a new frame, whose itemset is the last found. Return the new size."""
    frame, total = stack.frames[depth], found.count[size - 1]
    frequent, perfect, common = _count_bits(stack, depth, goal.min_count, total)
    if goal.kind == ALL and api.popcount(frequent) > goal.max_length - depth - 1:
        perfect = 0  # copying could make sets too long
    frame[_FIRST] = frame[_ENTRY] = size - 1
    frame[_TO_TRY], frame[_TO_COPY] = frequent & ~perfect, perfect if goal.kind == ALL else 0
    while goal.kind == NON_REDUNDANT and perfect:
        found.parent[size], found.item[size] = frame[_ENTRY], stack.items[api.lowest_bit(perfect)]
        found.count[size] = total
        size, perfect = size + 1, perfect & (perfect - 1)
    if goal.kind < CLOSED:
        return size

    # If all the baskets hold an item that was projected away, that item's branch has these sets.
    is_subsumed = (common & ~(frame[_ITEMSET] | perfect)) != 0
    if goal.kind == MAXIMAL:
        for at in range(min(n_maximal, _N_RECENT_MAXIMAL)):
            is_subsumed |= ((frame[_ITEMSET] | frequent) & ~stack.maximal[at]) == 0
        joint_count = 0
        for at in range(frame[_START], frame[_STOP]):
            joint_count += stack.weights[at] * ((frequent & ~stack.bits[at]) == 0)
        if joint_count >= goal.min_count:  # look ahead: all that is left is frequent as one set
            perfect, total, frame[_TO_TRY] = frequent, joint_count, 0
    if is_subsumed:
        frame[_TO_TRY] = 0
        return size - 1

    frame[_ITEMSET] |= perfect
    while perfect:
        found.count[size - 1] = 0
        found.parent[size], found.item[size] = size - 1, stack.items[api.lowest_bit(perfect)]
        size, perfect = size + 1, perfect & (perfect - 1)
    frame[_ENTRY] = size - 1
    found.count[size - 1] = 0 if goal.kind == MAXIMAL and frame[_TO_TRY] else total
    return size


@inline_kernel
def _copy_with(found: Itemsets, size: int, entry: int, item: int) -> int:
    """Copy the itemsets from `entry` on, adding a perfect extension. Return the new size."""
    shift = size - entry
    for source in range(entry, size):
        found.parent[source + shift] = found.parent[source] + shift
        found.item[source + shift] = found.item[source]
        found.count[source + shift] = found.count[source]
    found.parent[size], found.item[size] = entry, item
    return size + shift


@inline_kernel
def grow(stack: MaskStack, n_paths: int, found: Itemsets, size: int, goal: Goal) -> int:
    """Add the supersets of the last itemset found, whose pattern base is on the stack.

    Return the new number of entries in `found`, or `FOUND_FULL` or `STACK_FULL`.
    """
    frames, depth, is_new, n_maximal = stack.frames, 0, True, 0
    frames[0, _START], frames[0, _STOP], frames[0, _ITEMSET] = 0, n_paths, 0
    while depth >= 0:
        frame = frames[depth]
        if size + MAX_ITEMS >= len(found.item):
            return FOUND_FULL
        if is_new:
            size, is_new = _enter(stack, depth, found, size, goal, n_maximal), False
            if goal.kind == MAXIMAL and size > frame[_FIRST] and not frame[_TO_TRY]:
                stack.maximal[n_maximal % _N_RECENT_MAXIMAL] = frame[_ITEMSET]
                n_maximal += 1
        elif frame[_TO_TRY]:
            bit = api.highest_bit(frame[_TO_TRY])
            frame[_TO_TRY] = before = frame[_TO_TRY] ^ (1 << bit)
            found.parent[size], found.item[size] = frame[_ENTRY], stack.items[bit]
            found.count[size] = stack.counts[depth, bit]
            size += 1
            if goal.kind >= CLOSED or (before and depth + 2 < goal.max_length):
                start = frame[_STOP]
                if 2 * start - frame[_START] > len(stack.bits):
                    return STACK_FULL
                stop = _project(stack, frame[_START], start, bit, before, goal.kind >= CLOSED)
                depth, is_new = depth + 1, True
                frames[depth, _START], frames[depth, _STOP] = start, stop
                frames[depth, _ITEMSET] = frame[_ITEMSET] | 1 << bit
        elif frame[_TO_COPY]:
            if 2 * size - frame[_ENTRY] > len(found.item):
                return FOUND_FULL
            item = stack.items[api.lowest_bit(frame[_TO_COPY])]
            size = _copy_with(found, size, frame[_ENTRY], item)
            frame[_TO_COPY] &= frame[_TO_COPY] - 1
        else:
            if size == frame[_ENTRY] + 1 and not found.count[size - 1]:
                size = frame[_FIRST]  # drop a prefix that no itemset came to use
            depth -= 1
    return size
