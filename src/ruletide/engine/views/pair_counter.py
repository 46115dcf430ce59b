"""Counts the pairs of items in some baskets. Items are numbered from 0, the commonest first.

The commonest items' pairs are counted in one pass, in a triangular matrix of bounded size. Any
other item's pairs are counted when they are asked for, by reading each of its baskets.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from ruletide.engine.kernels.jit import inline_kernel, kernel
from ruletide.engine.kernels.ragged_rows import transpose
from ruletide.model.arrays import Ints, Longs, Rows
from ruletide.model.tuning import tuning


class SizeBands(NamedTuple):
    """Counts in each band of basket size. Band `b` starts at `cuts[b - 1]`."""

    baskets: Longs
    item_counts: Longs  #: a row for each item, and a column for each band


class CountedPairs(NamedTuple):
    """Pairs of items, and the number of baskets that hold each."""

    first: Ints
    second: Ints
    counts: Longs


class PairCounter(Protocol):
    """Counts pairs in baskets that are in this process, or on a cluster's workers."""

    bands: SizeBands
    is_thread_safe: bool

    def count(self, first: Ints, second: Ints) -> Longs:
        """Count some pairs. An item is never paired with itself, so that count is 0.

        It is quickest if the pairs that have the same rarer item are adjacent.
        """

    def seen(self, items: range, min_count: int) -> CountedPairs:
        """Return the pairs of each of `items` with a lower number that reach `min_count`."""


class _Index(NamedTuple):
    baskets: Rows  # each in ascending order
    weights: Longs
    n_dense: int  # the items that `triangle` has
    triangle: Ints


class _Scratch(NamedTuple):
    counts: Longs  # for each item; all 0 between one item's count and the next
    touched: Ints  # the items whose count is not 0


class LocalPairCounter:
    """Implements `PairCounter` for weighted rows that repeat no item.

    It sorts the rows in place, which is quick if they are nearly in order.
    """

    is_thread_safe = True

    def __init__(self, baskets: Rows, weights: Longs, n_items: int, cuts: Sequence[int]) -> None:
        n_dense = min(n_items, tuning.dense_pair_items)
        triangle = np.zeros(row_start(n_dense), np.int32)
        self._index, self._n_items = _Index(baskets, weights, n_dense, triangle), n_items
        longest = int(baskets.lengths.max(initial=0))
        band_of_size = np.searchsorted(cuts, np.arange(longest + 1), "right")
        n_bands = int(band_of_size[-1]) + 1
        self._size_limits = np.array([*cuts[: n_bands - 1], longest])
        self.bands = SizeBands(np.zeros(n_bands, np.int64), np.zeros((n_items, n_bands), np.int64))
        _count_baskets(self._index, band_of_size, self.bands)

    def count(self, first: Ints, second: Ints) -> Longs:
        rarer, commoner = np.maximum(first, second), np.minimum(first, second)
        pairs = CountedPairs(rarer, commoner, np.empty(len(first), np.int64))
        _count_given(self._index, *self._workspace(rarer.max(initial=0) + 1), pairs)
        return pairs.counts

    def seen(self, items: range, min_count: int) -> CountedPairs:
        is_dense = items.stop <= self._index.n_dense
        room = sum(items) if is_dense else self._reach[items.start : items.stop].sum()
        pairs = CountedPairs(*(np.empty(room, dtype) for dtype in ("i4", "i4", "i8")))
        workspace, least = self._workspace(items.stop), max(min_count, 1)
        size = _count_seen(self._index, *workspace, items.start, items.stop, least, pairs)
        return CountedPairs(pairs.first[:size], pairs.second[:size], pairs.counts[:size])

    def _workspace(self, n_items: int) -> tuple[Rows, _Scratch]:
        """Return the tidlists and the scratch space for counting the first `n_items` items."""
        if n_items <= self._index.n_dense:
            return _NO_WORKSPACE
        scratch = _Scratch(np.zeros(n_items, np.int64), np.empty(n_items + 1, np.int32))
        return self._tidlists, scratch

    @cached_property
    def _tidlists(self) -> Rows:
        return transpose(self._index.baskets, self._n_items)

    @cached_property
    def _reach(self) -> Longs:
        """For each item, a bound on the number of commoner items that it is seen with."""
        cells: Longs = self.bands.item_counts @ self._size_limits
        return np.minimum(cells, np.arange(self._n_items))


_NO_WORKSPACE = Rows.of([]), _Scratch(np.empty(0, np.int64), np.empty(0, np.int32))


@inline_kernel
def row_start(item: int) -> int:
    """Return where an item's pairs with the commoner items start in the triangle."""
    return item * (item - 1) // 2


@kernel
def _count_baskets(index: _Index, band_of_size: Longs, bands: SizeBands) -> None:
    """Sort each basket by insertion, and add it to `bands` and to the triangle."""
    (offsets, items), weights, n_dense, triangle = index
    for row in range(len(weights)):
        start, stop, weight = offsets[row], offsets[row + 1], weights[row]
        band = band_of_size[stop - start]
        bands.baskets[band] += weight
        for at in range(start, stop):
            item, place = items[at], at
            bands.item_counts[item, band] += weight
            while place > start and items[place - 1] > item:
                items[place] = items[place - 1]
                place -= 1
            items[place] = item
        for at in range(start + 1, stop):
            if items[at] >= n_dense:
                break
            first_pair = row_start(items[at])
            for earlier in range(start, at):
                triangle[first_pair + items[earlier]] += weight


@inline_kernel
def _count_partners(index: _Index, tidlists: Rows, scratch: _Scratch, item: int) -> int:
    """Count the commoner items in the baskets that hold `item`. Return how many were touched."""
    (offsets, items), (counts, touched) = index.baskets, scratch
    n_touched = 0
    for entry in range(tidlists.offsets[item], tidlists.offsets[item + 1]):
        row = tidlists.values[entry]
        for at in range(offsets[row], offsets[row + 1]):
            partner = items[at]
            if partner == item:
                break
            touched[n_touched] = partner
            n_touched += counts[partner] == 0
            counts[partner] += index.weights[row]
    return n_touched


@kernel
def _count_given(index: _Index, tidlists: Rows, scratch: _Scratch, pairs: CountedPairs) -> None:
    """Fill in the counts of pairs whose first item is the rarer."""
    in_scratch, n_touched = -1, 0
    for at in range(len(pairs.counts)):
        item, partner = pairs.first[at], pairs.second[at]
        if item == partner:
            pairs.counts[at] = 0
        elif item < index.n_dense:
            pairs.counts[at] = index.triangle[row_start(item) + partner]
        else:
            if item != in_scratch:
                for entry in range(n_touched):
                    scratch.counts[scratch.touched[entry]] = 0
                in_scratch, n_touched = item, _count_partners(index, tidlists, scratch, item)
            pairs.counts[at] = scratch.counts[partner]


@kernel
def _count_seen(
    index: _Index,
    tidlists: Rows,
    scratch: _Scratch,
    start: int,
    stop: int,
    min_count: int,
    pairs: CountedPairs,
) -> int:
    size = 0
    for item in range(start, stop):
        is_dense = item < index.n_dense
        for entry in range(item if is_dense else _count_partners(index, tidlists, scratch, item)):
            if is_dense:
                partner, count = entry, index.triangle[row_start(item) + entry]
            else:
                partner = scratch.touched[entry]
                count, scratch.counts[partner] = scratch.counts[partner], 0
            if count >= min_count:
                pairs.first[size], pairs.second[size], pairs.counts[size] = item, partner, count
                size += 1
    return size
