"""What all views share, given their items' counts and a way to cut baskets down to some items."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ruletide.kernels.rows import merge_equal, transpose
from ruletide.model.arrays import Bools, Ints, Longs, Rows, places_of
from ruletide.model.event import Item
from ruletide.protocols.view import Header, Live, Paths
from ruletide.tree.dictionary import Dictionary
from ruletide.views.bitmaps import bitmaps_of, count_extensions
from ruletide.views.trie import EMPTY, ItemsetTrie

#: With this few items, enough paths are equal that merging them pays.
_FEW_ITEMS = 128
_NO_LABELS = Dictionary()


class BaseView(ABC):
    """An implementation of `protocols.View`."""

    n: int
    item_counts: Ints | Longs
    dictionary: Dictionary
    live: Live | None = None

    @abstractmethod
    def in_order(self, wanted: Bools) -> Ints:
        """The wanted ids, in the order of the header table."""

    @abstractmethod
    def project(self, items: Ints) -> tuple[Rows, Longs]:
        """The baskets as weighted rows of places in `items`, which must be `in_order`."""

    @abstractmethod
    def as_table(self) -> BaseView:
        """The same baskets, in the form from which it is quick to take many parts."""

    def holding(self, items: Sequence[int]) -> BaseView:
        """The baskets that hold all these ids, without them."""
        return self.as_table().holding(items)

    @property
    def n_ids(self) -> int:
        return len(self.item_counts)

    def header(self, min_count: int = 1) -> Header:
        items = self.in_order(self.item_counts >= min(max(min_count, 1), self.n + 1))
        return Header(items, self.item_counts[items].astype(np.int64))

    def paths(self, min_count: int = 1) -> Paths:
        header = self.header(min_count)
        return Paths(header, *self.project(header.items))

    def pattern_bases(self, min_count: int = 1) -> Iterator[tuple[int, int, TableView]]:
        paths = self.paths(min_count)
        items, counts = paths.header
        holders = transpose(paths.rows, len(items))
        for place, (item, count) in enumerate(zip(items.tolist(), counts.tolist(), strict=True)):
            rows, weights = pattern_base(paths, holders, place)
            yield item, count, TableView(rows.renumber(items), self.dictionary, weights)

    def labels(self, ids: Ints) -> list[Item]:
        ids = np.asarray(ids, np.int32)
        if len(ids) and (ids.min() < 0 or not self.item_counts[ids].all()):
            raise KeyError("no basket of this view holds one of those ids")
        return self.dictionary.labels(ids)

    def ids(self, labels: Sequence[Item]) -> Ints:
        return self.dictionary.ids(labels)

    def count_many(self, itemsets: Rows) -> Longs:
        # The id -1 is the last entry of these arrays: an item that no basket holds.
        wanted = np.zeros(self.n_ids + 1, np.bool_)
        wanted[itemsets.values] = True
        items = self.in_order(wanted[:-1] & (self.item_counts > 0))
        # Number the items from the rarest up, with 0 for those that no basket holds.
        numbers = np.zeros(len(wanted), np.int32)
        numbers[items] = np.arange(len(items), 0, -1)

        trie = ItemsetTrie(len(items) + 1, itemsets.n)
        nodes = trie.add_rows(itemsets.renumber(numbers))
        asked = np.unique(nodes[nodes != EMPTY])
        asked = asked[np.argsort(trie.ranks()[asked])]
        trie.count[asked], trie.count[EMPTY] = 0, self.n
        rows, weights = self.project(items)
        for bitmaps in bitmaps_of(rows.renumber(numbers[items]), weights, len(items) + 1):
            trie.count[asked] += count_extensions(
                trie, trie.parent[asked], trie.item[asked], bitmaps
            )
        return trie.count[nodes]


class TableView(BaseView):
    """Baskets that are in no tree: those of a one-shot run, or a copy, or a part of a window."""

    def __init__(
        self,
        baskets: Rows,
        dictionary: Dictionary = _NO_LABELS,
        weights: Longs | None = None,
        n_ids: int | None = None,
    ) -> None:
        self.dictionary = dictionary
        self._baskets, self._weights = baskets, weights
        self._n_ids = dictionary.capacity if n_ids is None else n_ids
        self.n = baskets.n if weights is None else int(weights.sum())

    @cached_property
    def _holders(self) -> Rows:
        return transpose(self._baskets, self._n_ids)

    @cached_property
    def item_counts(self) -> Longs:  # type: ignore[override]
        if self._weights is None:
            return self._holders.lengths
        return self._holders.sums(self._weights)

    def in_order(self, wanted: Bools) -> Ints:
        items = np.flatnonzero(wanted).astype(np.int32)
        return items[np.argsort(-self.item_counts[items], kind="stable")]

    def as_table(self) -> BaseView:
        return self

    def holding(self, items: Sequence[int]) -> BaseView:
        baskets, holds = self._baskets, np.ones(self._baskets.n, np.bool_)
        for item in items:
            holds &= baskets.holding(item)
        rows, numbers = np.flatnonzero(holds), np.arange(self._n_ids, dtype=np.int32)
        numbers[[item for item in items if item >= 0]] = -1
        weights = None if self._weights is None else self._weights[rows]
        return TableView(
            baskets.take(rows).renumber(numbers), self.dictionary, weights, self._n_ids
        )

    def project(self, items: Ints) -> tuple[Rows, Longs]:
        rows = transpose(self._holders, self._baskets.n, items)
        weights = np.ones(rows.n, np.int64) if self._weights is None else self._weights
        return merge_equal(rows, weights) if len(items) <= _FEW_ITEMS else (rows, weights)


def pattern_base(paths: Paths, holders: Rows, place: int) -> tuple[Rows, Longs]:
    """The paths through one item, cut off before it. `holders` is the paths transposed."""
    through = holders.row(place)
    before = places_of(np.arange(place), holders.n)
    return paths.rows.take(through).renumber(before), paths.weights[through]
