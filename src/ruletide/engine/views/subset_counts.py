"""Counts all the subsets of itemsets, each in its own selection of the baskets."""

from __future__ import annotations

from typing import NamedTuple

from ruletide.engine.kernels.bits import lowest_bit, popcount
from ruletide.engine.kernels.jit import kernel
from ruletide.model.arrays import Ints, Longs, Rows


class SubsetRequest(NamedTuple):
    """Itemsets of one length, each with some other sets whose baskets are not to be counted."""

    itemsets: Rows
    excluded: Rows
    #: The sets excluded for itemset `i` are the rows from `bounds[i]` up to `bounds[i + 1]`.
    bounds: Longs

    def renumber(self, numbers: Ints) -> SubsetRequest:
        itemsets, excluded, bounds = self
        return SubsetRequest(itemsets.renumber(numbers), excluded.renumber(numbers), bounds)


@kernel
def add_subset_counts(request: SubsetRequest, bitmaps: Longs, words: Longs, counts: Longs) -> None:
    """Add one block of baskets to `counts`, whose column 0 must start at the number of baskets.

    `words` is scratch space for a bitmap of each length of subset, from 0 up.
    """
    itemsets, excluded, bounds = request
    n_words = bitmaps.shape[1]
    for row in range(len(counts)):
        for at in range(n_words):
            words[0, at] = -1
        for other in range(bounds[row], bounds[row + 1]):
            for at in range(n_words):
                words[1, at] = -1
            for cell in range(excluded.offsets[other], excluded.offsets[other + 1]):
                item = excluded.values[cell]
                for at in range(n_words):
                    words[1, at] &= bitmaps[item, at]
            for at in range(n_words):
                words[0, at] &= ~words[1, at]
        for at in range(n_words):
            counts[row, 0] -= popcount(~words[0, at])

        # In this order, a subset without its first item is the latest one of that length.
        for subset in range(1, counts.shape[1]):
            item = itemsets.values[itemsets.offsets[row] + lowest_bit(subset)]
            length, count = popcount(subset), 0
            for at in range(n_words):
                word = words[length - 1, at] & bitmaps[item, at]
                words[length, at] = word
                count += popcount(word)
            counts[row, subset] += count
