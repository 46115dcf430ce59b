"""The counts of one stretch of baskets, by label, since two stretches may not share their ids."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from ruletide.engine.findings.pair_counts import ViewPairCounts
from ruletide.engine.findings.pairs import MIN_COUNT, PairArrays
from ruletide.engine.views.view import BaseView
from ruletide.model.arrays import Bools, Floats, Indices, Longs, Rows, offsets_of
from ruletide.model.event import Item
from ruletide.model.story import StretchCounts
from ruletide.query.news.shares import Visits

#: One item, or a pair as antecedent and consequent.
Key = tuple[Item, ...]

#: Two items that moved are a bundle at this level, which is not adjusted.
_BUNDLE_LEVEL = 1e-3
#: A pair's confidence or cosine is high from this, at a lift that a shared season seldom gives.
_HIGH, _MIN_LIFT = 0.4, 3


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

    def visits(self, keys: Sequence[Key]) -> Visits:
        ones = np.ones(len(keys))
        if not (keys and self.view.has_customers):
            return Visits(ones, ones * np.inf)
        itemsets = self._itemsets(keys)
        counts = self.view.count_many(itemsets)
        customers, squares = self.view.count_visits(itemsets)
        return Visits(np.divide(squares, counts, ones, where=counts > 0), customers.astype(float))

    def bundles_among(self, items: Collection[Item]) -> dict[frozenset[Item], bool]:
        """Return the pairs of some items that are surely above chance, and if each is confident."""
        if not (labels := self.common_items()):
            return {}
        is_wanted = np.fromiter((label in items for label in labels), np.bool_, len(labels))
        pairs = self.pairs.above_chance
        pairs = pairs.take(is_wanted[pairs.antecedent] & is_wanted[pairs.consequent])
        pairs = pairs.take(pairs.p_value <= _BUNDLE_LEVEL)
        is_confident = _is_high(pairs.confidence, pairs)
        return dict(zip(_labelled(pairs, labels), is_confident.tolist(), strict=True))

    def companions_among(self, items: Collection[Item]) -> list[frozenset[Item]]:
        """Return the pairs of some items that share many of their baskets, however large those."""
        if len(common := [item for item in items if item in self._places]) < 2:
            return []
        is_other = self.view.item_counts > 0
        is_other[self.view.ids(common)] = False
        counts = ViewPairCounts(self.view.without(is_other))
        pairs = counts.frequent(MIN_COUNT)
        cosines = pairs.count / np.sqrt(pairs.independent * self.n)
        return _labelled(pairs.take(_is_high(cosines, pairs)), counts.items)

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


def _is_high(values: Floats, pairs: PairArrays) -> Bools:
    return (values >= _HIGH) & (pairs.count >= _MIN_LIFT * pairs.independent)


def _labelled(pairs: PairArrays, labels: Sequence[Item]) -> list[frozenset[Item]]:
    ends = zip(pairs.antecedent.tolist(), pairs.consequent.tolist(), strict=True)
    return [frozenset((labels[first], labels[second])) for first, second in ends]
