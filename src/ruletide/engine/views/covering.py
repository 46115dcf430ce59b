"""Which of some sets lie inside another."""

from __future__ import annotations

import numpy as np

from ruletide.engine.kernels.jit import kernel
from ruletide.engine.kernels.rows import transpose
from ruletide.engine.views.bitmaps import bitmaps_of
from ruletide.model.arrays import Bools, Longs, Rows


def without_superset(sets: Rows, n_items: int, classes: Longs) -> Bools:
    """The sets, all different, that have no superset in their own class."""
    # Sorted so, a set's possible supersets are the run of longer ones at the start of its class.
    order = np.lexsort((-sets.lengths, classes)).astype(np.int32)
    holders = transpose(sets, n_items, order)
    sets = transpose(holders, sets.n, np.argsort(holders.lengths).astype(np.int32))  # rarest first
    classes = classes[order]
    starts = np.searchsorted(classes, classes)
    ranks = starts * (n_items + 1) - sets.lengths
    stops = np.searchsorted(ranks, ranks)

    free, first = np.ones(sets.n, np.bool_), 0
    for bitmaps in bitmaps_of(sets, np.ones(sets.n, np.int64), n_items):
        items, words = np.nonzero(bitmaps)
        nonzero = Rows(np.searchsorted(items, np.arange(n_items + 1)), words.astype(np.int32))
        _strike_covered(sets, starts - first, stops - first, bitmaps, nonzero, free)
        first += 64 * bitmaps.shape[1]
    answers = np.empty_like(free)
    answers[order] = free
    return answers


@kernel
def _strike_covered(
    sets: Rows, starts: Longs, stops: Longs, bitmaps: Longs, nonzero: Rows, free: Bools
) -> None:
    """`nonzero` has each item's words that are not zero. Only the rarest item's are looked at."""
    for row in range(len(free)):
        start, stop = max(starts[row], 0), min(stops[row], 64 * bitmaps.shape[1])
        if start >= stop or not free[row]:
            continue
        first, last, rarest = start >> 6, (stop - 1) >> 6, sets.values[sets.offsets[row]]
        low = place = nonzero.offsets[rarest]
        high = nonzero.offsets[rarest + 1]
        while place < high:  # bisect for the end of the words up to `last`
            middle = (place + high) >> 1
            place, high = (middle + 1, high) if nonzero.values[middle] <= last else (place, middle)
        while place > low and nonzero.values[place - 1] >= first:
            place -= 1
            word = nonzero.values[place]
            supersets = -1 << (start & 63) if word == first else -1
            if word == last:
                supersets &= ~(-2 << ((stop - 1) & 63))
            at = sets.offsets[row]
            while supersets and at < sets.offsets[row + 1]:
                supersets &= bitmaps[sets.values[at], word]
                at += 1
            if supersets:
                free[row] = False
                break
