"""Finding the itemsets that no other one contains, which picks closed and maximal itemsets."""

from __future__ import annotations

import numpy as np

from ruletide.engine.kernels.jit import kernel
from ruletide.engine.kernels.rows import transpose
from ruletide.engine.views.bitmaps import bitmaps_of
from ruletide.model.arrays import Bools, Longs, Rows, places_of


def without_superset(sets: Rows, n_items: int, classes: Longs) -> Bools:
    """Return whether each of some distinct sets has no superset with its value in `classes`."""
    # In this order, a set's possible supersets are the longer sets at the start of its class.
    order = np.lexsort((-sets.lengths, classes)).astype(np.int32)
    containing = transpose(sets, n_items, order)
    rarest_first = np.argsort(containing.lengths).astype(np.int32)
    sets = transpose(containing, sets.n, rarest_first)
    classes = classes[order]
    starts = np.searchsorted(classes, classes)
    ranks = starts * (n_items + 1) - sets.lengths
    stops = np.searchsorted(ranks, ranks)

    uncovered, first = np.ones(sets.n, np.bool_), 0
    for bitmaps in bitmaps_of(sets, np.ones(sets.n, np.int64), n_items):
        items, words = np.nonzero(bitmaps)
        nonzero = Rows(np.searchsorted(items, np.arange(n_items + 1)), words.astype(np.int32))
        _clear_covered(sets, starts - first, stops - first, bitmaps, nonzero, uncovered)
        first += 64 * bitmaps.shape[1]
    return uncovered[places_of(order, sets.n)]


@kernel
def _clear_covered(
    sets: Rows, starts: Longs, stops: Longs, bitmaps: Longs, nonzero: Rows, uncovered: Bools
) -> None:
    """Clear `uncovered[row]` for each set with a superset in `starts[row]:stops[row]`.

    `nonzero` lists each item's words that are not zero. Only those of a set's rarest item are
    examined.
    """
    offsets, words = nonzero
    for row in range(len(uncovered)):
        start, stop = max(starts[row], 0), min(stops[row], 64 * bitmaps.shape[1])
        if start >= stop or not uncovered[row]:
            continue
        first, last, rarest = start >> 6, (stop - 1) >> 6, sets.values[sets.offsets[row]]
        low = offsets[rarest]
        position = low + np.searchsorted(words[low : offsets[rarest + 1]], last + 1)
        while position > low and words[position - 1] >= first:
            position -= 1
            word = words[position]
            supersets = -1 << (start & 63) if word == first else -1
            if word == last:
                supersets &= ~(-2 << ((stop - 1) & 63))
            at = sets.offsets[row]
            while supersets and at < sets.offsets[row + 1]:
                supersets &= bitmaps[sets.values[at], word]
                at += 1
            if supersets:
                uncovered[row] = False
                break
