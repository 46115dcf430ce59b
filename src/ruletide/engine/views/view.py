"""What all views share, given their items' counts and a way to cut baskets down to some items."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import accumulate, chain

import numpy as np

from ruletide.engine.kernels.rows import (
    add_counts,
    as_masks,
    from_masks,
    renumber,
    sorted_rows,
    transpose,
)
from ruletide.engine.kernels.threads import map_on_cores, n_cores
from ruletide.engine.tree.dictionary import Dictionary
from ruletide.engine.views.bitmaps import bitmaps_of, count_extensions
from ruletide.engine.views.trie import EMPTY, ItemsetTrie
from ruletide.hooks.view import Header, Live, Paths
from ruletide.model.arrays import Bools, Indices, Ints, Longs, Rows, offsets_of, places_of
from ruletide.model.event import Item
from ruletide.model.itemsets import Itemsets, Task
from ruletide.model.tuning import tuning

_NO_LABELS = Dictionary()


class BaseView(ABC):
    """An implementation of `protocols.View`."""

    n: int
    item_counts: Longs
    dictionary: Dictionary
    live: Live | None = None
    #: If the baskets are elsewhere, the way to have the algorithm of some name run there.
    search: Callable[[str, Task], Itemsets] | None = None
    _header: tuple[int, Header] | None = None  # the latest, since one query asks several times

    def in_order(self, wanted: Bools) -> Ints:
        """The wanted ids, in the order of the header table: here, the most frequent first."""
        items = np.flatnonzero(wanted).astype(np.int32)
        return items[np.argsort(-self.item_counts[items], kind="stable")]

    @abstractmethod
    def project(self, items: Ints) -> tuple[Rows, Longs]:
        """The baskets as weighted rows of places in `items`, which must be `in_order`."""

    @abstractmethod
    def as_table(self) -> BaseView:
        """The same baskets, in the form from which it is quick to take many parts."""

    def containing(self, items: Sequence[int]) -> BaseView:
        """The baskets that hold all these ids, without them."""
        return self.as_table().containing(items)

    def without(self, hidden: Indices | Bools, follow: bool = True) -> BaseView:
        """The same baskets, as if they held none of some items. Only if it `follow`s is it live."""
        return _Without(self, hidden, follow)

    def relabelled(self, items: Ints, labels: Sequence[Sequence[Item]]) -> BaseView:
        """With each of the header's `items` replaced by its own few `labels`."""
        dictionary = Dictionary()
        ids = dictionary.ids(list(chain.from_iterable(labels)), learn=True)
        replacements = Rows(offsets_of(np.fromiter(map(len, labels), np.int64)), ids)
        rows, weights = self.project(items)
        new = replacements.take(rows.values)
        return TableView(Rows(new.offsets[rows.offsets], new.values), dictionary, weights)

    def by_size(self, cuts: Sequence[int]) -> Iterator[tuple[range, BaseView]]:
        """The baskets in bands that start at those sizes, each with the sizes that it has."""
        header, rows, weights = self.paths()
        sizes = rows.lengths
        bands = np.digitize(sizes, sorted(cuts))
        for band in np.unique(bands):
            some = np.flatnonzero(bands == band)
            baskets = rows.take(some).renumber(header.items)
            span = range(sizes[some].min(), sizes[some].max() + 1)
            yield span, TableView(baskets, self.dictionary, weights[some], self.n_ids)

    def longest(self, n_shown: int) -> tuple[int, list[Item]]:
        """The size of the longest basket, and its first items. Of several, the first by those."""
        header, rows, _ = self.paths()
        ids, labels = self.dictionary.in_label_order(header.items)
        ranks, size = places_of(ids, self.n_ids)[header.items], int(rows.lengths.max())
        tied = rows.take(np.flatnonzero(rows.lengths == size)).renumber(ranks)
        firsts = np.sort(tied.values.reshape(tied.n, size))[:, :n_shown]
        for column in range(firsts.shape[1]):
            firsts = firsts[firsts[:, column] == firsts[:, column].min()]
        return size, [labels[rank] for rank in firsts[0]]

    @property
    def n_ids(self) -> int:
        return len(self.item_counts)

    def header(self, min_count: int = 1) -> Header:
        if self._header is None or self._header[0] != min_count:
            items = self.in_order(self.item_counts >= min(max(min_count, 1), self.n + 1))
            self._header = min_count, Header(items, self.item_counts[items])
        items, counts = self._header[1]
        return Header(items.copy(), counts.copy())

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
        asked = 1 + np.flatnonzero(np.bincount(nodes)[1:])
        asked = asked[np.argsort(trie.ranks()[asked])]
        trie.count[asked], trie.count[EMPTY] = 0, self.n
        rows, weights = self.project(items)
        for bitmaps in bitmaps_of(renumber(rows, numbers[items]), weights, len(items) + 1):
            trie.count[asked] += count_extensions(
                trie, trie.parent[asked], trie.item[asked], bitmaps
            )
        return trie.count[nodes]


class TableView(BaseView):
    """Baskets that are in no tree: those of a one-shot run, or a copy, or a part of a window.

    They are worked on in blocks, which fit the processor's cache and go to any core.
    """

    def __init__(
        self,
        baskets: Rows | list[Rows],
        dictionary: Dictionary = _NO_LABELS,
        weights: Longs | None = None,
        n_ids: int | None = None,
    ) -> None:
        if isinstance(baskets, Rows):
            baskets = [baskets.between(block.start, block.stop) for block in blocks_of(baskets.n)]
        self.dictionary, self._blocks = dictionary, baskets
        self._n_ids = dictionary.capacity if n_ids is None else n_ids
        self._n_cells = sum(len(block.values) for block in baskets)
        self._starts = [0, *accumulate(block.n for block in baskets)]
        self._weights = np.ones(self._starts[-1], np.int64) if weights is None else weights
        self.n, self._n_scans = int(self._weights.sum()), 0

    @cached_property
    def item_counts(self) -> Longs:  # type: ignore[override]
        def count(share: range) -> Longs:
            counts = np.zeros(self._n_ids, np.int64)
            for at in share:
                weights = self._weights[self._starts[at] : self._starts[at + 1]]
                add_counts(self._blocks[at], weights, counts)
            return counts

        n_shares = min(n_cores(), len(self._blocks))
        shares = [range(first, len(self._blocks), n_shares) for first in range(n_shares)]
        return reduce(np.add, map_on_cores(count, shares, self._n_cells // 8))

    def as_table(self) -> BaseView:
        return self

    def containing(self, items: Sequence[int]) -> BaseView:
        baskets, others = self._baskets, np.arange(self._n_ids, dtype=np.int32)
        others[[item for item in items if item >= 0]] = -1
        rows = reduce(partial(np.intersect1d, assume_unique=True), map(self._rows_holding, items))
        part = renumber(baskets.take(rows), others)
        return TableView(part, self.dictionary, self._weights[rows], self._n_ids)

    def _rows_holding(self, item: int) -> Indices:
        """By a scan, until there have been enough of those to pay for an index."""
        self._n_scans += 1
        if self._n_scans <= tuning.scans_before_index or item < 0:
            return np.flatnonzero(self._baskets.containing(item))
        return self._holders.row(item)

    @cached_property
    def _baskets(self) -> Rows:
        return Rows.concatenate(self._blocks)

    @cached_property
    def _holders(self) -> Rows:
        return transpose(self._baskets, self._n_ids)

    def project(self, items: Ints) -> tuple[Rows, Longs]:
        if len(items) > tuning.max_mask_items:
            cut = partial(self._cut, places=places_of(items, self._n_ids), n_items=len(items))
            parts = map_on_cores(cut, self._blocks, self._n_cells // 4)
            return Rows.concatenate(parts), self._weights
        bits = np.zeros(self._n_ids, np.int64)
        bits[items] = 1 << np.arange(len(items))
        each = map_on_cores(partial(as_masks, bits=bits), self._blocks, self._n_cells // 16)
        masks = np.concatenate(each)
        if self.n == len(masks):
            distinct, weights = np.unique(masks, return_counts=True)
        else:
            distinct, which = np.unique(masks, return_inverse=True)
            weights = np.bincount(which, self._weights).astype(np.int64)
        return from_masks(distinct), weights

    def _cut(self, block: Rows, places: Ints, n_items: int) -> Rows:
        return sorted_rows(block, places, n_items)


class _Without(BaseView):
    def __init__(self, view: BaseView, hidden: Indices | Bools, follow: bool) -> None:
        self._view, self.n, self.dictionary = view, view.n, view.dictionary
        self.live = view.live if follow else None
        self.item_counts = view.item_counts.copy()
        self.item_counts[hidden] = 0

    def in_order(self, wanted: Bools) -> Ints:
        return self._view.in_order(wanted)

    def project(self, items: Ints) -> tuple[Rows, Longs]:
        return self._view.project(items)

    def as_table(self) -> BaseView:
        return self._view.as_table().without(self.item_counts == 0)

    def containing(self, items: Sequence[int]) -> BaseView:
        hidden = self.item_counts == 0
        return self._view.containing([-1 if hidden[item] else item for item in items]).without(
            hidden
        )


def blocks_of(n_baskets: int) -> list[slice]:
    """There is always one, even if it is empty."""
    return [slice(at, at + tuning.view_block) for at in range(0, n_baskets or 1, tuning.view_block)]


def pattern_base(paths: Paths, holders: Rows, place: int) -> tuple[Rows, Longs]:
    """The paths through one item, cut off before it. `tidlists` is the paths transposed."""
    through = holders.row(place)
    before = places_of(np.arange(place), holders.n)
    return renumber(paths.rows.take(through), before), paths.weights[through]
