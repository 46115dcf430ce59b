"""Which of some sets lie inside another."""

from __future__ import annotations

import numpy as np

from ruletide.kernels.jit import kernel
from ruletide.kernels.rows import transpose
from ruletide.model.arrays import Bools, Longs, Rows
from ruletide.views.bitmaps import bitmaps_of


def uncovered(sets: Rows, n_items: int, classes: Longs) -> Bools:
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
        _strike_covered(sets, starts - first, stops - first, bitmaps, free)
        first += 64 * bitmaps.shape[1]
    answers = np.empty_like(free)
    answers[order] = free
    return answers


@kernel
def _strike_covered(sets: Rows, starts: Longs, stops: Longs, bitmaps: Longs, free: Bools) -> None:
    for row in range(len(free)):
        start, stop = max(starts[row], 0), min(stops[row], 64 * bitmaps.shape[1])
        if start >= stop or not free[row]:
            continue
        first, last = start >> 6, (stop - 1) >> 6
        for word in range(last, first - 1, -1):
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
