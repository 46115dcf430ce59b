"""Counts the pairs of items in some baskets, one item at a time, so that no matrix is needed.

Items are numbered from 0 to `n_items`. An item's pairs are counted by reading each of its baskets.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ruletide.engine.kernels.jit import inline_kernel, kernel
from ruletide.engine.kernels.ragged_rows import transpose
from ruletide.model.arrays import Ints, Longs, Rows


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
        """Count the given pairs. Each run of equal values of `first` reads that item's baskets."""

    def seen(self, items: range, min_count: int) -> CountedPairs:
        """Return the pairs of each of `items` with a lower number that reach `min_count`."""


class _Index(NamedTuple):
    baskets: Rows
    weights: Longs
    tidlists: Rows


class _Scratch(NamedTuple):
    counts: Longs  # for each item; all 0 between one item's count and the next
    touched: Ints  # the items whose count is not 0


class LocalPairCounter:
    """Implements `PairCounter` for weighted rows that repeat no item."""

    is_thread_safe = True

    def __init__(self, baskets: Rows, weights: Longs, n_items: int, cuts: Sequence[int]) -> None:
        self._index, self._n_items = _Index(baskets, weights, transpose(baskets, n_items)), n_items
        band_of_size = np.searchsorted(cuts, np.arange(baskets.lengths.max(initial=0) + 1), "right")
        n_bands = int(band_of_size[-1]) + 1
        self.bands = SizeBands(np.zeros(n_bands, np.int64), np.zeros((n_items, n_bands), np.int64))
        self._reach = np.zeros(n_items, np.int64)  # the size of all of an item's baskets together
        _count_by_size(self._index, band_of_size, self.bands, self._reach)

    def count(self, first: Ints, second: Ints) -> Longs:
        pairs = CountedPairs(first, second, np.empty(len(first), np.int64))
        _count_given(self._index, self._scratch(), pairs)
        return pairs.counts

    def seen(self, items: range, min_count: int) -> CountedPairs:
        room = int(np.minimum(self._reach[items.start : items.stop], items.stop).sum())
        pairs = CountedPairs(*(np.empty(room, dtype) for dtype in ("i4", "i4", "i8")))
        size = _count_seen(self._index, self._scratch(), items.start, items.stop, min_count, pairs)
        return CountedPairs(pairs.first[:size], pairs.second[:size], pairs.counts[:size])

    def _scratch(self) -> _Scratch:
        return _Scratch(np.zeros(self._n_items, np.int64), np.empty(self._n_items + 1, np.int32))


@kernel
def _count_by_size(index: _Index, band_of_size: Longs, bands: SizeBands, reach: Longs) -> None:
    baskets, weights, _ = index
    for row in range(len(weights)):
        start, stop = baskets.offsets[row], baskets.offsets[row + 1]
        band = band_of_size[stop - start]
        bands.baskets[band] += weights[row]
        for at in range(start, stop):
            bands.item_counts[baskets.values[at], band] += weights[row]
            reach[baskets.values[at]] += stop - start


@inline_kernel
def _count_partners(index: _Index, scratch: _Scratch, item: int) -> int:
    """Count every item in the baskets that hold `item`. Return how many were touched."""
    baskets, weights, tidlists = index
    counts, touched = scratch
    n_touched = 0
    for entry in range(tidlists.offsets[item], tidlists.offsets[item + 1]):
        row = tidlists.values[entry]
        weight = weights[row]
        for at in range(baskets.offsets[row], baskets.offsets[row + 1]):
            partner = baskets.values[at]
            touched[n_touched] = partner
            n_touched += counts[partner] == 0
            counts[partner] += weight
    return n_touched


@kernel
def _count_given(index: _Index, scratch: _Scratch, pairs: CountedPairs) -> None:
    at = 0
    while at < len(pairs.first):
        item = pairs.first[at]
        n_touched = _count_partners(index, scratch, item)
        while at < len(pairs.first) and pairs.first[at] == item:
            pairs.counts[at] = scratch.counts[pairs.second[at]]
            at += 1
        for entry in range(n_touched):
            scratch.counts[scratch.touched[entry]] = 0


@kernel
def _count_seen(
    index: _Index, scratch: _Scratch, start: int, stop: int, min_count: int, pairs: CountedPairs
) -> int:
    size = 0
    for item in range(start, stop):
        for entry in range(_count_partners(index, scratch, item)):
            partner = scratch.touched[entry]
            if partner < item and scratch.counts[partner] >= min_count:
                pairs.first[size], pairs.second[size] = item, partner
                pairs.counts[size] = scratch.counts[partner]
                size += 1
            scratch.counts[partner] = 0
    return size
