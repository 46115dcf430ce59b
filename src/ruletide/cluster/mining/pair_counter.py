"""Counts pairs of items on every shard, and adds the counts up."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ruletide.engine.views.pair_counter import CountedPairs, SizeBands
from ruletide.model.arrays import Ints, Longs


class ShardedPairCounter:
    """Implements `PairCounter`. `call` lists what a method of each shard's counter returns."""

    is_thread_safe = False

    def __init__(self, bands: list[SizeBands], call: Callable[..., list[Any]]) -> None:
        self._call = call
        widest = max(bands, key=lambda each: len(each.baskets))
        self.bands = SizeBands(*map(np.zeros_like, widest))
        for baskets, item_counts in bands:
            self.bands.baskets[: len(baskets)] += baskets
            self.bands.item_counts[:, : len(baskets)] += item_counts

    def count(self, first: Ints, second: Ints) -> Longs:
        return sum(self._call("count", first, second), np.zeros(len(first), np.int64))

    def seen(self, items: range, min_count: int) -> CountedPairs:
        replies = self._call("seen", items, 1)  # a frequent pair may be rare on every shard
        first, second, counts = map(np.concatenate, zip(*replies, strict=True))
        keys = first.astype(np.int64) << 32 | second
        _, rows, pair_of = np.unique(keys, return_index=True, return_inverse=True)
        totals = np.bincount(pair_of, counts).astype(np.int64)
        kept = totals >= min_count
        return CountedPairs(first[rows[kept]], second[rows[kept]], totals[kept])
