"""The counts of one stretch of baskets, by label, since two stretches may not share their ids."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from ruletide.engine.findings.pair_counts import ViewPairCounts
from ruletide.engine.findings.pairs import MIN_COUNT
from ruletide.engine.views.view import BaseView
from ruletide.model.arrays import Floats, Indices, Longs, Rows, offsets_of
from ruletide.model.event import Item
from ruletide.model.story import StretchCounts

#: One item, or a pair as antecedent and consequent.
Key = tuple[Item, ...]


class StretchTable:
    """Counts items and pairs in a view that has one taxonomy level, and no tags."""

    def __init__(self, view: BaseView) -> None:
        self.view, self.n, self.n_lines = view, view.n, int(view.item_counts.sum())

    @cached_property
    def pairs(self) -> ViewPairCounts:
        return ViewPairCounts(self.view)

    def common_items(self) -> Sequence[Item]:
        return self.pairs.items if self.n_lines >= MIN_COUNT else ()

    def item_counts(self, labels: Sequence[Item]) -> Longs:
        return np.append(self.view.item_counts, 0)[self.view.ids(labels)]  # an unknown id is -1

    def places(self, labels: Sequence[Item]) -> Indices:
        """Return each item's place in `pairs.items`, or -1 if it is too rare to have one."""
        return np.fromiter((self._places.get(label, -1) for label in labels), np.intp, len(labels))

    def design_effects(self, keys: Sequence[Key]) -> Floats:
        """Return, for a basket with each key, the mean number of its customer's that have it."""
        if not (keys and self.view.has_customers):
            return np.ones(len(keys))
        itemsets = self._itemsets(keys)
        counts, (_, squares) = self.view.count_many(itemsets), self.view.count_visits(itemsets)
        return np.divide(squares, counts, np.ones(len(keys)), where=counts > 0)

    def measure(self, key: Key) -> StretchCounts:
        counts = self.item_counts(key).tolist()
        if len(key) == 1:
            return StretchCounts(counts[0], self.n, self.n_lines)
        if min(counts) >= MIN_COUNT:
            pair = self.pairs.of(*self.places(key))
            count, expected = int(pair.count[0]), float(pair.expected[0])
        else:
            count, expected = int(self.view.count_many(self._itemsets([key]))[0]), None
        return StretchCounts(count, self.n, self.n_lines, (counts[0], counts[1]), expected)

    @cached_property
    def _places(self) -> dict[Item, int]:
        return {label: place for place, label in enumerate(self.common_items())}

    def _itemsets(self, keys: Sequence[Key]) -> Rows:
        offsets = offsets_of(np.fromiter(map(len, keys), np.int64, len(keys)))
        return Rows(offsets, self.view.ids([*chain(*keys)]))
